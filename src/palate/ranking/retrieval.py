"""Narrowing a large catalogue to the items that can be in a list, in one pass for several requests."""

from typing import NamedTuple

from palate.kernels.arrays import Floats, Ints, union
from palate.kernels.scan import LARGE, TopK
from palate.policies.capabilities import Retrieves, Search, has_capability
from palate.ranking.eligibility import Filter, barred_rows
from palate.ranking.view import StateView


class Retrieved(NamedTuple):
    search: Search
    eligible: int  # in the whole catalogue
    rows: Ints


def retrieves(state: StateView) -> bool:
    return len(state.items) >= LARGE and has_capability(state.learner, Retrieves)


def retrieve(state: StateView, wanted: list[tuple[int, int, int, Filter, Ints]]) -> list[Retrieved | None]:
    """For each user, length of list, number of best items, filter and viewed items. None to score every item."""
    assert has_capability(state.learner, Retrieves)
    searches, counts = dict[int, Search](), dict[int, int]()
    for at, (user, length, depth, filter, viewed) in enumerate(wanted):
        barred, counts[at] = barred_rows(state, user, filter)
        if filter.named is None and counts[at] > depth:  # else resting items may be called back
            searches[at] = Search(user, length, TopK(depth, filter.allowed, barred), viewed)
    found = dict(zip(searches, state.learner.retrieve(list(searches.values()), len(state.items)), strict=True))
    return [None if (rows := found.get(at)) is None else Retrieved(searches[at], counts[at], rows) for at in counts]


def widen(state: StateView, first: Retrieved, depth: int, shifts: Floats | None, error: float) -> Ints | None:
    """Those rows, and the best by the score with its further terms."""
    assert has_capability(state.learner, Retrieves)
    search = first.search._replace(length=0, top=first.search.top._replace(k=depth, shifts=shifts, error=error))
    (rows,) = state.learner.retrieve([search], len(state.items))
    return None if rows is None else union(first.rows, rows)
