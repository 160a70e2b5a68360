"""The shelves of one page, which hold no item twice.

The most particular shelf chooses first, since a general one has other items that are nearly as good. On Online Retail
that found more wanted items than letting the shelves take turns did.
"""

from typing import NamedTuple

import numpy as np

from palate.ranking.eligibility import without
from palate.ranking.job import Job
from palate.ranking.listing import Listing
from palate.ranking.pipeline import Pipeline
from palate.ranking.variants import siblings_of
from palate.ranking.view import StateView

MAX_SHELVES = 20
_ORDER = "query", "search", "readers", "viewed", "buy-again", "similar", "together", "new", "trending"  # of sources


class Ranking(NamedTuple):
    """A shelf has one, or two if it is interleaved."""

    shelf: int
    pipeline: Pipeline
    state: StateView
    job: Job


def _turn(own: Ranking) -> tuple[int, float]:
    """Among shelves of one source, that with fewer items to choose from is the more particular."""
    filter = own.job.filter
    allowed = np.inf if filter.allowed is None else int(np.count_nonzero(filter.allowed))
    return (*_ORDER, own.job.source).index(own.job.source), allowed if filter.named is None else len(filter.named)


def _claim(own: Ranking, items: list[str], shelves: dict[str, int]) -> None:
    for item in siblings_of(own.state, items):
        shelves.setdefault(item, own.shelf)


def page_lists(rankings: list[Ranking], explore: float) -> list[Listing]:
    """An item that two shelves pin stays on the first. A list of an attribute's values takes no items from any."""
    shelves: dict[str, int] = {}  # of the items that are taken
    for own in rankings:
        if pins := own.job.pins:
            _claim(own, list(pins.values()), shelves)
            own.job.pins = {place: item for place, item in pins.items() if shelves[item] == own.shelf}
            own.job.k = max((own.job.request.k or own.job.k) - len(own.job.pins), 1)
    listings = {}
    for number, own in sorted(enumerate(rankings), key=lambda pair: _turn(pair[1])):
        _, pipeline, state, job = own
        if not job.request.of and (taken := [item for item, shelf in shelves.items() if shelf != own.shelf]):
            job.filter = without(state, job.filter, taken)
        (listings[number],) = pipeline.lists(state, [job], explore)
        _claim(own, [] if job.request.of else listings[number].items, shelves)
    return [listings[number] for number in range(len(rankings))]
