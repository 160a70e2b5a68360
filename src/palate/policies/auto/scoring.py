"""A score weighs the blend's logit against the score of `bayes-mf`, and is in the units of the second.

Exploring pays only where lists get feedback, so optimism counts by the share of the evidence that came from lists.
"""

import numpy as np

from palate.kernels.arrays import Floats, Ints, boolean
from palate.kernels.contract import Query, new_query
from palate.kernels.jit import inline, kernel
from palate.kernels.least_squares import dot
from palate.kernels.selection import kth_highest
from palate.policies.auto.blend import forward
from palate.policies.auto.features import case_of, describe, expect
from palate.policies.auto.shortlist import clear_user, shortlist, spread_user
from palate.policies.auto.state import LEARNED, AutoState
from palate.policies.auto.weighting import proven_share
from palate.policies.bayes_mf import click
from palate.policies.bayes_mf.click_model import history_share
from palate.policies.bayes_mf.cold_start import SLATES, inflation_of, is_trial_due
from palate.signals.signals import request_seconds
from palate.signals.trending import EVER

LOGITS = 8.0  # to a unit of taste
# Until the blend has learned from a few visits, that share of a score is the taste's, if the user has a few events.
_LEANING, _FEW_VISITS, _FEW_EVENTS = 0.85, 100, 5
_SOME_HISTORY = 0.1  # the `history_share` from which a late item gets no optimism, but only its trials


@kernel
def shares_of(state: AutoState, events: int) -> tuple[float, float]:
    """That of lists in the evidence, and that of the blend in the scores of a user with that many events."""
    slates, visits = state.mf.trials.totals[SLATES], state.visit.counts[LEARNED]
    listed = slates / (slates + visits + 1)
    leaning = _LEANING * _FEW_VISITS / (_FEW_VISITS + visits) * events / (_FEW_EVENTS + events)
    return listed, (1 - listed) * (1 - leaning) + listed * proven_share(state.showings)


@kernel
def combine(state: AutoState, user: int, items: Ints, tastes: Floats, logits: Floats) -> None:
    """Turn `logits` into scores without optimism, and `tastes` into those with what a new user's attributes say.

    The blend is not told of those, for it may have been learned before anyone had any.
    """
    share, mf = shares_of(state, state.signals.recent.events[user])[1], state.mf
    for n in range(len(items)):
        logits[n] = share * logits[n] / LOGITS + (1 - share) * tastes[n]
    if not mf.users.rows.length[user]:
        click.expected_user(mf, user, mf.work.user)
        for n, item in enumerate(items):
            taste = dot(mf.work.user, 0, mf.items.posterior.mean, item)
            logits[n], tastes[n] = logits[n] + (1 + share) * (taste - tastes[n]), taste


@inline
def _kth_best(query: Query, tastes: Floats, by_taste: bool) -> float:
    for n, item in enumerate(query.candidates):
        query.bonuses[n] = tastes[item] if by_taste else query.scores[n]
    return kth_highest(query.bonuses, query.k)


@inline
def _give_last_place(state: AutoState, query: Query, has_history: bool) -> None:
    """To the most promising late item: in a trial, or because its clicks in lists have put it among the best by taste.

    The blend cannot see that, for it counts an item's events and not its showings.
    """
    trials, scores, tastes, is_due = (
        state.mf.trials,
        query.scores,
        state.work.taste,
        is_trial_due(state.mf.trials, query.k),
    )
    best, last, bar, inflation = -1, np.inf, np.inf, is_due * inflation_of(trials)
    for n, item in enumerate(
        query.candidates if is_due or (has_history and trials.totals[SLATES]) else query.candidates[:0]
    ):
        is_owed, is_tested = (
            is_due and trials.untried[item],
            has_history and min(trials.late[item], trials.listed[item]) > 0.5,
        )
        if is_owed or is_tested:
            if last == np.inf:
                last, bar = _kth_best(query, tastes, False), _kth_best(query, tastes, True)
            deserves = is_owed or tastes[item] * (1 + inflation * trials.late[item]) >= bar
            if deserves and scores[n] < last and (best < 0 or tastes[item] > tastes[query.candidates[best]]):
                best = n
    if best >= 0:
        scores[best] = last + 1e-9 * (1 + abs(last))


@kernel
def score(state: AutoState, query: Query) -> float:
    """Items outside the shortlist come after it, in the order of their tastes.

    In a store with history, so do items that nobody ever chose: no visit taught the blend what to make of them.
    """
    work, user, viewed, candidates, scores = state.work, query.user, query.recent, query.candidates, query.scores
    click.score(state.mf, new_query(query.scale, user, 0, query.rng, candidates, query))  # a list of 0 has no trial
    for n, item in enumerate(candidates):
        work.eligible[item], work.taste[item] = 1, scores[n]
    seconds, reached = request_seconds(state.signals, query.time), spread_user(state, user, viewed)
    length, case = (
        shortlist(state, user, viewed, reached, candidates, scores, boolean(False)),
        case_of(state, user, viewed, seconds),
    )
    items, blended, tastes = work.shortlist[:length], work.scores[:length], work.priorities[:length]
    expect(state, user, items, tastes)
    describe(state, user, viewed, seconds, items, tastes, work.features)
    forward(state.blend, state.blend.average, case, work.features, work.hidden, blended)
    combine(state, user, items, tastes, blended)
    (listed, share), rationed = (
        shares_of(state, state.signals.recent.events[user]),
        min(history_share(state.mf) / _SOME_HISTORY, 1.0),
    )
    lowest, highest = np.inf, -np.inf
    for n, item in enumerate(items):
        optimism = 1 - share + share * listed * (1 - rationed * state.mf.trials.late[item])
        blended[n] += optimism * (work.taste[item] - tastes[n])
        lowest, highest = min(lowest, blended[n]), max(highest, work.taste[item])
        if rationed == 1 and not state.signals.trending.counts[item, EVER]:
            work.place[item] = 0
    for n, item in enumerate(candidates):
        place, work.eligible[item] = work.place[item], 0
        scores[n] = blended[place - 1] if place else lowest - 1e-6 + min(work.taste[item] - highest, 0.0)
    clear_user(state, user, reached, length)
    if 0 < query.k < len(scores):
        _give_last_place(state, query, rationed == 1)
    return 0.0
