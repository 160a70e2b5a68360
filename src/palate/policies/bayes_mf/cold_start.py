"""A fair trial for items that came too late for the history that the others are judged by.

History has no skips, so it scores items far above their real click rates, and a late item, known only from lists,
cannot compete. Its score is therefore raised by the ratio between what was predicted for the older items shown and
what they earned. A late item keeps the place that its pessimistic score then deserves. Optimism earns only the last
place, and at most one place in 25, so that a large batch of new items cannot flood the lists.
"""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import Query
from palate.kernels.jit import inline, kernel, shared
from palate.kernels.selection import top
from palate.policies.bayes_mf import constants as c

SLATES, PREDICTED, EARNED = range(3)


class Trials(NamedTuple):
    late: Floats  # by item: the share of history that it missed
    listed: Floats  # by item: the share of its evidence that is from lists
    showings: Floats  # by item
    untried: Ints  # by item: it is late, and is still owed its first showings
    totals: Floats


def new_trials(items: int) -> Trials:
    late, listed, showings = (np.full(items, value, np.float32) for value in (1, 0, 0))
    return Trials(late, listed, showings, np.ones(items, bool), np.zeros(3))


@inline
def review_trial(trials: Trials, item: int, late: float, history: float) -> None:
    showings = trials.showings[item]
    trials.late[item], trials.listed[item] = late, showings / max(1.0, showings + history)
    trials.untried[item] = late > 0.5 and showings < c.FIRST_SHOWINGS


@shared
def inflation_of(trials: Trials) -> float:
    return max(0.0, (trials.totals[PREDICTED] + 1) / (trials.totals[EARNED] + 1) - 1)


@shared
def is_trial_due(trials: Trials, k: int) -> bool:
    return bool(trials.totals[SLATES] > 0 and trials.totals[SLATES] % c.PLACES_A_TRIAL < k)


@inline
def count_trial(trials: Trials, item: int, opens: bool, first: bool, predicted: float, earned: float) -> None:
    """Take in a showing, or if this is not the `first` feedback on it, only what more it `earned`."""
    old, totals = 1 - trials.late[item], trials.totals
    keep = 1 - old * first / c.INFLATION_MEMORY
    totals[SLATES] += opens
    totals[PREDICTED] = keep * totals[PREDICTED] + old * first * predicted
    totals[EARNED] = keep * totals[EARNED] + old * earned
    trials.showings[item] += first


@kernel
def ask_for_trial(trials: Trials, query: Query, chosen: Ints) -> None:
    """Rewrite optimistic `scores`, given in `query.bonuses` how much of each is optimism, and name the trial."""
    scores, k, inflation = query.scores, query.k, inflation_of(trials)
    if inflation > 0:
        for n, item in enumerate(query.candidates):
            if trials.late[item] > 0:
                raised = 1 + inflation * trials.late[item] * trials.listed[item]
                scores[n] = max(scores[n], raised * (scores[n] - 2 * query.bonuses[n]))
    if not (0 < k < len(scores) and is_trial_due(trials, k)):
        return
    last, best, best_optimistic = np.inf, -1, -np.inf
    for n, item in enumerate(query.candidates):
        if trials.late[item] > 0.5:
            if last == np.inf:
                top(scores, np.uint64(0), chosen[:k])
                last = scores[chosen[k - 1]]
            optimistic = scores[n] * (1 + inflation * trials.late[item])
            deserves = optimistic > last or trials.showings[item] < c.FIRST_SHOWINGS
            if scores[n] < last and optimistic > best_optimistic and deserves:
                best, best_optimistic = n, optimistic
    query.trial[0] = best + 1
