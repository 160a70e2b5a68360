"""The user's own items by their counts, and then what is trending."""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats
from palate.kernels.contract import Query
from palate.kernels.jit import kernel
from palate.kernels.rows import span
from palate.policies import best_sellers
from palate.policies.base import Policy, Task
from palate.policies.best_sellers import Counting
from palate.signals.repeats import COUNT
from palate.signals.trending import WEEK

_TIE_BREAK = 1e-6  # the most that trending adds


class BeforeTrending(NamedTuple):
    trending: Counting
    work: Floats  # by item: zeros, but while a list is scored


def new_before_trending(task: Task, life: int) -> BeforeTrending:
    return BeforeTrending(Counting(task.signals(), life), np.zeros(task.items))


@kernel
def score_before_trending(state: BeforeTrending, query: Query) -> None:
    """Score by `work`, and where that ties, by trending."""
    best_sellers.score(state.trending, query)
    for n, item in enumerate(query.candidates):
        query.scores[n] = state.work[item] + _TIE_BREAK * query.scores[n] / (1 + query.scores[n])


@kernel
def score(state: BeforeTrending, query: Query) -> float:
    rows, counts = state.trending.signals.pairs, state.trending.signals.repeat.counts
    for slot in range(*span(rows, query.user)):
        state.work[rows.other[slot]] = counts[rows.pair[slot], COUNT]
    score_before_trending(state, query)
    for slot in range(*span(rows, query.user)):
        state.work[rows.other[slot]] = 0
    return 0.0


class BuyAgain(Policy):
    """A baseline for a store with `repeats="always"`."""

    name = "buy-again"
    score = staticmethod(score)
    hears_clicks = True
    reads_signals = True

    def start(self, task: Task) -> BeforeTrending:
        return new_before_trending(task, WEEK)
