"""A score is the blend's logit, plus the optimism of `bayes-mf` about items that it knows little of.

Exploring pays only where lists get feedback, so optimism counts by the share of the evidence that came from lists.
"""

import math

import numpy as np

from palate.kernels.contract import Query, new_query
from palate.kernels.jit import inline, kernel
from palate.kernels.selection import kth_highest
from palate.policies.auto.blend import forward
from palate.policies.auto.features import case_of, describe, expect
from palate.policies.auto.shortlist import clear_user, shortlist, spread_user
from palate.policies.auto.state import LEARNED, AutoState
from palate.policies.bayes_mf import click
from palate.policies.bayes_mf.click_model import history_share
from palate.policies.bayes_mf.cold_start import SLATES, is_trial_due
from palate.signals.signals import request_seconds
from palate.signals.trending import EVER

_OPTIMISM, _TYPICAL_TASTE = 12.0, 0.5  # a bonus adds the first × log(1 + bonus / (taste + the second))
_SOME_HISTORY = 0.1  # the `history_share` from which a late item gets no optimism, but only its trials


@inline
def _give_trial(state: AutoState, query: Query) -> None:
    """Raise to the last place the most promising item that is still owed its first showings."""
    scores, best, last = query.scores, -1, np.inf
    for n, item in enumerate(query.candidates):
        if state.mf.trials.untried[item]:
            if last == np.inf:
                for at in range(len(scores)):
                    query.bonuses[at] = scores[at]
                last = kth_highest(query.bonuses, query.k)
            if scores[n] < last and (best < 0 or state.work.taste[item] > state.work.taste[query.candidates[best]]):
                best = n
    if best >= 0:
        scores[best] = last + 1e-9 * (1 + abs(last))


@kernel
def score(state: AutoState, query: Query) -> float:
    """Items outside the shortlist come after it, in the order of their tastes.

    In a store with history, so do items that nobody ever chose: no visit taught the blend what to make of them.
    """
    work, user, candidates, scores = state.work, query.user, query.candidates, query.scores
    click.score(state.mf, new_query(query.scale, user, 0, query.rng, candidates, query))  # a list of 0 has no trial
    for n, item in enumerate(candidates):
        work.eligible[item], work.taste[item] = 1, scores[n]
    seconds, reached = request_seconds(state.signals, query.time), spread_user(state, user, query.recent)
    length, lowest = shortlist(state, user, reached, candidates, scores, False), np.inf
    items, blended = work.shortlist[:length], work.scores[:length]
    expected = work.priorities[:length]
    expect(state, user, items, expected)
    describe(state, user, query.recent, seconds, items, expected, work.features)
    forward(
        state.blend,
        state.blend.average,
        case_of(state, user, query.recent, seconds),
        work.features,
        work.hidden,
        blended,
    )
    slates, rationed = state.mf.trials.totals[SLATES], min(history_share(state.mf) / _SOME_HISTORY, 1.0)
    optimism = _OPTIMISM * slates / (slates + state.visit.counts[LEARNED] + 1)
    for n, item in enumerate(items):
        bonus = max(work.taste[item] - expected[n], 0.0) * (1 - rationed * state.mf.trials.late[item])
        blended[n] += optimism * math.log(1 + bonus / (max(expected[n], 0.0) + _TYPICAL_TASTE))
        lowest = min(lowest, blended[n])
    for n, item in enumerate(candidates):
        is_ranked = work.place[item] and (rationed < 1 or state.signals.trending.counts[item, EVER] > 0)
        scores[n] = blended[work.place[item] - 1] if is_ranked else lowest - 3 + min(work.taste[item], 2.0)
        work.eligible[item] = 0
    clear_user(state, user, reached, length)
    if 0 < query.k < len(scores) and is_trial_due(state.mf.trials, query.k):
        _give_trial(state, query)
    return 0.0
