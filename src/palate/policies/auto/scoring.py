"""A list's scores: retrieve a shortlist, describe it, and give each item the logarithm of its chance of a click."""

import math

import numpy as np

from palate.kernels.arrays import Floats, Ints, boolean, int64
from palate.kernels.contract import Query
from palate.kernels.jit import inline, kernel, shared
from palate.kernels.logistic import sigmoid
from palate.kernels.rows import active_rows
from palate.kernels.selection import top
from palate.policies.auto import constants as c
from palate.policies.auto.features import (
    BY_ADJUSTMENT,
    BY_TASTE,
    describe,
    mark_chosen,
    prepare,
    retrieve,
)
from palate.policies.auto.state import AutoState
from palate.policies.auto.taste import history_of, optimism_of
from palate.policies.auto.trials import add_promising, draw_trial
from palate.policies.auto.want import find_logits
from palate.policies.bayes_mf.click import score_optimistically
from palate.signals.base import Subject
from palate.signals.shortlist import BARRED, add, empty, keep_best, offer
from palate.signals.table import subject_of

FEW_CANDIDATES = 256  # which are all described
_LOGITS_A_TASTE = 8.0  # roughly
_LOWEST_LOGIT = -20.0  # below which logits draw together, so that their chances still differ


@shared
def subject_for(
    state: AutoState, user: int, viewed: Ints, context: Ints, time: int, placement: int, is_few: bool
) -> Subject:
    """Of a user's next list."""
    number = int64(state.signals.skips.lists[user] + 1)
    return subject_of(state.signals, user, viewed, context, time, placement, number, is_few)


@kernel
def add_by_taste(state: AutoState, items: Ints, tastes: Floats) -> None:
    """The best of the items that are new to the user."""
    shortlist = state.work.shortlist
    priorities, best = shortlist.priorities[: len(items)], state.work.by_taste[: min(BY_TASTE, len(items))]
    for n, item in enumerate(items):
        priorities[n] = -np.inf if shortlist.marks[item] else tastes[n]
    top(priorities, np.uint64(0), best)
    for n in best:
        if priorities[n] > -np.inf:
            add(shortlist, items[n])


@kernel
def _fill_shortlist(state: AutoState, subject: Subject, query: Query) -> None:
    shortlist, eligible, candidates = state.work.shortlist, state.work.eligible, query.candidates
    empty(shortlist)
    if max(len(candidates), query.narrowed_from) <= FEW_CANDIDATES:
        for item in candidates:
            add(shortlist, item)
        return
    for item in candidates:
        eligible[item] = 1
    mark_chosen(shortlist, subject, True)
    add_by_taste(state, candidates, query.scores)
    retrieve(state, subject, shortlist, eligible)
    mark_chosen(shortlist, subject, False)
    for item in candidates:
        eligible[item] = 0
    if history_of(state.mf) == 1:
        add_promising(state, candidates[: len(eligible)])
    if len(query.adjustments):
        for n, item in enumerate(candidates[: len(eligible)]):
            offer(
                shortlist, item, query.adjustments[item] + _LOGITS_A_TASTE * query.scores[n], not shortlist.place[item]
            )
        keep_best(shortlist, int64(BY_ADJUSTMENT))


@inline
def _log_chance(logit: float, floor: float) -> float:
    logit = logit if logit > _LOWEST_LOGIT else _LOWEST_LOGIT - math.log1p(_LOWEST_LOGIT - logit)
    return math.log(floor + (1 - floor) * sigmoid(logit))


@kernel
def score(state: AutoState, query: Query) -> float:
    """Items outside the shortlist have about the least chance, in the order of their tastes.

    In a store with history, so do items that nobody ever chose.
    """
    work, candidates, scores = state.work, query.candidates, query.scores
    is_few = boolean(len(candidates) <= 2)
    subject = subject_for(state, query.user, query.recent, query.context, query.time, query.placement, is_few)
    prepare(state, subject)
    taste = state.models.taste
    score_optimistically(state.mf, taste.work.user, optimism_of(taste), candidates, scores, query.bonuses)
    has_history = history_of(state.mf) == 1
    if has_history:
        query.trial[0] = draw_trial(state, query.rng[0], query.k, query.time, candidates, scores)
    _fill_shortlist(state, subject, query)
    describe(state, subject, work.shortlist, work.table)
    find_logits(state, subject, work.table, work.shortlist.length[0])
    floor = min(c.FLOOR / max(active_rows(state.mf.items.rows), 1), c.HIGHEST_FLOOR)
    below_floor = math.log(floor) - 0.1
    for n, item in enumerate(candidates):
        place = work.shortlist.place[item]
        if place and (state.signals.age.is_chosen[item] or not has_history):
            scores[n] = _log_chance(work.logits[place - 1], floor)
        else:
            scores[n] = below_floor + 0.1 * scores[n] / (1 + abs(scores[n]))
    return 0.0


@kernel
def retrieve_by_signals(state: AutoState, user: int, viewed: Ints, context: Ints, allowed: Ints, barred: Ints) -> None:
    """Fill the shortlist with what the signals give of a whole catalogue, and leave the user's taste prepared."""
    shortlist = state.work.shortlist
    subject = subject_for(state, user, viewed, context, int64(0), int64(0), boolean(False))
    prepare(state, subject)
    empty(shortlist)
    for item in barred:
        shortlist.marks[item] = BARRED
    mark_chosen(shortlist, subject, True)
    retrieve(state, subject, shortlist, allowed)
    mark_chosen(shortlist, subject, False)
    for item in barred:
        shortlist.marks[item] = 0
