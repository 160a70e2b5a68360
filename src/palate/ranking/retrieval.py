"""Narrowing a large catalogue to the items that can be in a list, in one pass for several requests."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from palate.kernels.arrays import Array, Floats, Ints, union
from palate.kernels.scan import GROUP, LARGE, TopK
from palate.policies.capabilities import Retrieves, Search, has_capability
from palate.ranking.eligibility import Filter, barred_rows
from palate.ranking.terms import Term
from palate.ranking.view import StateView


class Retrieved(NamedTuple):
    search: Search | None  # None if a placement's own source found the rows
    eligible: int  # in the whole catalogue
    rows: Ints


class Wanted(NamedTuple):
    user: int
    k: int
    depth: int  # how many of the best items
    filter: Filter
    viewed: Ints
    context: Ints
    seed: bytes
    time: int
    tiers: Sequence[Array] = ()  # sets of items, by a mark for each, whose own best are wanted too


def retrieves(state: StateView) -> bool:
    return len(state.items) >= LARGE and has_capability(state.learner, Retrieves)


def retrieve(state: StateView, wanted: list[Wanted]) -> list[Retrieved | None]:
    """None where every item must be scored."""
    assert has_capability(state.learner, Retrieves)
    searches, counts = list[list[Search]](), list[int]()
    for user, k, depth, filter, viewed, context, seed, time, tiers in wanted:
        barred, count = barred_rows(state, user, filter)
        first = Search(user, k, TopK(depth, filter.allowed, barred), viewed, context, seed, time)
        tops = [TopK(depth, tier if filter.allowed is None else tier & filter.allowed, barred) for tier in tiers]
        further = [first._replace(top=top, is_first=False) for top in tops]
        is_narrowed = filter.named is None and count > depth  # else resting items may be called back
        searches.append([first, *further] if is_narrowed else [])
        counts.append(count)
    every, n = [search for own in searches for search in own], len(state.items)
    found = (rows for at in range(0, len(every), GROUP) for rows in state.learner.retrieve(every[at : at + GROUP], n))
    return [_joined(own, count, [next(found) for _ in own]) for own, count in zip(searches, counts, strict=True)]


def _joined(searches: list[Search], eligible: int, found: list[Any]) -> Retrieved | None:
    if not found or any(rows is None for rows in found):
        return None
    return Retrieved(searches[0], eligible, functools.reduce(union, found))


def shifts_of(state: StateView, terms: Sequence[Term], spread: float) -> tuple[Floats, float]:
    """What the terms add to each item's score, and the most by which any of those is off."""
    shifts, error = np.zeros(len(state.items), np.float32), 0.0
    for term in terms:
        values, off = term.for_all(len(state.items))
        unit = spread if term.relative else 1.0
        shifts += np.float32(unit) * values
        error += unit * off
    return shifts, error


def widen(state: StateView, first: Retrieved, depth: int, shifts: Floats | None, error: float) -> Ints | None:
    """Those rows, and the best by the score with its further terms."""
    assert has_capability(state.learner, Retrieves)
    assert first.search
    search = first.search._replace(top=first.search.top._replace(k=depth, shifts=shifts, error=error), is_first=False)
    (rows,) = state.learner.retrieve([search], len(state.items))
    return None if rows is None else union(first.rows, rows)
