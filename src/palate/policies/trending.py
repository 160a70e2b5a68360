"""The items with the most events lately, for everyone alike."""

from palate.kernels.contract import Query
from palate.kernels.jit import kernel
from palate.policies.best_sellers import BestSellers
from palate.signals.signals import Signals, request_seconds
from palate.signals.trending import WEEK, decay


@kernel
def score(signals: Signals, query: Query) -> float:
    factor = decay(signals.trending, WEEK, request_seconds(signals, query.time))
    for n, item in enumerate(query.candidates):
        query.scores[n] = factor * signals.trending.counts[item, WEEK]
    return 0.0


class Trending(BestSellers):
    """A baseline. An item's score is its count of events, at a half-life of seven days."""

    name = "trending"
    score = staticmethod(score)
