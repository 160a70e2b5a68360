"""The user's own items by their counts, and then what is trending."""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats
from palate.kernels.contract import Interaction, Query
from palate.kernels.jit import kernel
from palate.kernels.rows import span
from palate.policies import trending
from palate.policies.base import Policy, Task
from palate.signals.repeats import COUNT
from palate.signals.signals import Signals, new_signals, observe

_TIE_BREAK = 1e-6  # the most that trending adds


class CountingState(NamedTuple):
    signals: Signals
    work: Floats  # by item: zeros, but while a list is scored


@kernel
def learn(state: CountingState, interaction: Interaction) -> None:
    observe(state.signals, interaction, 1.0)


@kernel
def before_trending(state: CountingState, query: Query) -> None:
    """Score by `work`, and where that ties, by trending."""
    trending.score(state.signals, query)
    for n, item in enumerate(query.candidates):
        query.scores[n] = state.work[item] + _TIE_BREAK * query.scores[n] / (1 + query.scores[n])


@kernel
def score(state: CountingState, query: Query) -> float:
    repeats, rows = state.signals.repeats, state.signals.repeats.by_user
    for slot in range(*span(rows, query.user)):
        state.work[rows.other[slot]] = repeats.counts[rows.pair[slot], COUNT]
    before_trending(state, query)
    for slot in range(*span(rows, query.user)):
        state.work[rows.other[slot]] = 0
    return 0.0


class BuyAgain(Policy):
    """A baseline for a store with `repeats="always"`."""

    name = "buy-again"
    score = staticmethod(score)
    learn = staticmethod(learn)
    hears_clicks = True

    def start(self, task: Task) -> CountingState:
        return CountingState(new_signals(task.users, task.items, task.pairs, links_all=True), np.zeros(task.items))
