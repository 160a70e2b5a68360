"""A fair trial for items that came too late for the history that the others are judged by.

History has no skips, so it scores items far above their real click rates, and a late item, known only from lists,
cannot compete. Its score is therefore raised by the ratio between what was predicted for the older items shown and
what they earned. A late item keeps the place that its pessimistic score then deserves. Optimism earns only the last
place, and at most one place in 25, so that a large batch of new items cannot flood the lists.
"""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import Request
from palate.kernels.jit import inline, kernel
from palate.kernels.ranking import top

FIRST_SHOWINGS = 10  # that a late item gets, whatever its score
PLACES_A_TRIAL = 25
_MEMORY = 2_000  # showings over which the two sums fade
SLATES, PREDICTED, EARNED = range(3)


class Trials(NamedTuple):
    late: Floats  # by item: the share of history that it missed
    listed: Floats  # by item: the share of its evidence that is from lists
    showings: Floats  # by item
    totals: Floats


def new_trials(items: int) -> Trials:
    return Trials(np.ones(items, np.float32), np.zeros(items, np.float32), np.zeros(items, np.float32), np.zeros(3))


@inline
def count_trial(trials: Trials, item: int, opens: bool, first: bool, predicted: float, earned: float) -> None:
    """Take in a showing, or if it is not the `first` word of it, only what more it `earned`."""
    old, totals = 1 - trials.late[item], trials.totals
    keep = 1 - old * first / _MEMORY
    totals[SLATES] += opens
    totals[PREDICTED] = keep * totals[PREDICTED] + old * first * predicted
    totals[EARNED] = keep * totals[EARNED] + old * earned
    trials.showings[item] += first


@kernel
def give_trial(trials: Trials, request: Request, chosen: Ints) -> None:
    """Rewrite optimistic `scores`, given in `request.doubts` how much of each is optimism."""
    scores, totals, k = request.scores, trials.totals, request.k
    inflation = max(0.0, (totals[PREDICTED] + 1) / (totals[EARNED] + 1) - 1)
    if inflation > 0:
        for n, item in enumerate(request.candidates):
            if trials.late[item] > 0:
                raised = 1 + inflation * trials.late[item] * trials.listed[item]
                scores[n] = max(scores[n], raised * (scores[n] - 2 * request.doubts[n]))
    if not (0 < k < len(scores) and totals[SLATES] > 0 and totals[SLATES] % PLACES_A_TRIAL < k):
        return
    bar, best, best_hope = np.inf, -1, -np.inf
    for n, item in enumerate(request.candidates):
        if trials.late[item] > 0.5:
            if bar == np.inf:
                top(scores, np.uint64(0), chosen[:k])
                bar = scores[chosen[k - 1]]
            hope = scores[n] * (1 + inflation * trials.late[item])
            if scores[n] < bar and hope > best_hope and (hope > bar or trials.showings[item] < FIRST_SHOWINGS):
                best, best_hope = n, hope
    if best >= 0:
        scores[best] = bar + 1e-9 * (1 + abs(bar))
