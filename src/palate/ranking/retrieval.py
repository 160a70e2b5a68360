"""Narrowing a large catalogue to the items that can be in a list, in one pass for several requests."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from palate.kernels.arrays import Array, Floats, Ints, union
from palate.kernels.scan import GROUP, LARGE, TopK
from palate.policies.capabilities import Retrieves, Search, has_capability
from palate.ranking.eligibility import Filter, barred_rows
from palate.ranking.view import StateView


class Retrieved(NamedTuple):
    search: Search | None  # None if a placement's own source found the rows
    eligible: int  # in the whole catalogue
    rows: Ints


class Wanted(NamedTuple):
    user: int
    length: int  # of the list
    depth: int  # how many of the best items
    filter: Filter
    viewed: Ints
    tiers: Sequence[Array] = ()  # sets of items, by a mark for each, whose own best are wanted too


def retrieves(state: StateView) -> bool:
    return len(state.items) >= LARGE and has_capability(state.learner, Retrieves)


def retrieve(state: StateView, wanted: list[Wanted]) -> list[Retrieved | None]:
    """None where every item must be scored."""
    assert has_capability(state.learner, Retrieves)
    searches, counts = list[list[Search]](), list[int]()
    for user, length, depth, filter, viewed, tiers in wanted:
        (barred, count), allowed = barred_rows(state, user, filter), filter.allowed
        tops = [TopK(depth, tier if allowed is None else tier & allowed, barred) for tier in tiers]
        own = [
            Search(user, length, TopK(depth, allowed, barred), viewed),
            *(Search(user, 0, top, viewed, True) for top in tops),
        ]
        searches.append(own if filter.named is None and count > depth else [])  # else resting items may be called back
        counts.append(count)
    every, n = [search for own in searches for search in own], len(state.items)
    found = (rows for at in range(0, len(every), GROUP) for rows in state.learner.retrieve(every[at : at + GROUP], n))
    return [_joined(own, count, [next(found) for _ in own]) for own, count in zip(searches, counts, strict=True)]


def _joined(searches: list[Search], eligible: int, found: list[Any]) -> Retrieved | None:
    if not found or any(rows is None for rows in found):
        return None
    return Retrieved(searches[0], eligible, functools.reduce(union, found))


def widen(state: StateView, first: Retrieved, depth: int, shifts: Floats | None, error: float) -> Ints | None:
    """Those rows, and the best by the score with its further terms."""
    assert has_capability(state.learner, Retrieves)
    assert first.search
    search = first.search._replace(length=0, top=first.search.top._replace(k=depth, shifts=shifts, error=error))
    (rows,) = state.learner.retrieve([search], len(state.items))
    return None if rows is None else union(first.rows, rows)
