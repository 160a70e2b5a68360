"""The items with the most events ever, for everyone alike."""

from typing import NamedTuple

from palate.kernels.contract import Query
from palate.kernels.jit import kernel
from palate.policies.base import Policy, Task
from palate.signals.clock import request_seconds
from palate.signals.table import Signals
from palate.signals.trending import EVER, decay


class Counting(NamedTuple):
    signals: Signals
    life: int  # the place of its half-life


@kernel
def score(state: Counting, query: Query) -> float:
    trending = state.signals.trending
    factor = decay(trending, state.life, request_seconds(state.signals.clock, query.time))
    for n, item in enumerate(query.candidates):
        query.scores[n] = factor * trending.counts[item, state.life]
    return 0.0


class BestSellers(Policy):
    """A baseline. An item's score is its count of events, in which a user counts at most once a day."""

    name = "best-sellers"
    score = staticmethod(score)
    personal = False
    hears_clicks = True
    reads_signals = True

    def start(self, task: Task) -> Counting:
        return Counting(task.signals(), EVER)
