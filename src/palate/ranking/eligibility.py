"""Which items a list may hold: by the request, the catalogue and the user's history. The one place that decides it."""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Array, Floats, Ints, union
from palate.kernels.draws import stream, word
from palate.kernels.jit import inline, kernel, pin
from palate.kernels.rows import span
from palate.kernels.selection import top
from palate.ranking.request import VIEWED, Request
from palate.ranking.view import StateView
from palate.signals.history import FOREVER, History

NO_ROWS: Ints = np.zeros(0, np.uint32)


class Candidates(NamedTuple):
    """Room for the eligible items of one list, and their scores."""

    blocked: Ints  # by item: not 0 while it may not be shown. For a store, the answered slates until it may
    every_item: Ints
    items: Ints
    positions: Ints  # of each in the pool that it came from
    scores: Floats
    bonuses: Floats


def new_candidates(items: int, pool: int = 0) -> Candidates:
    rows, scores = np.zeros((2, max(items, pool)), np.uint32), np.zeros((2, max(items, pool)))
    return Candidates(np.zeros(items, np.uint32), np.arange(items, dtype=np.uint32), *rows, *scores)


class Filter(NamedTuple):
    """What a request and the catalogue allow, before the user's history has its say."""

    allowed: Array | None  # by item; None for all
    excluded: Ints
    named: list[str] | None = None  # the request's candidates, less those that the other two rule out


_ANYTHING = Filter(None, NO_ROWS)


def filter_of(state: StateView, request: Request) -> Filter:
    """Raises a `DataError` for a condition that the catalogue cannot test."""
    allowed = state.catalogue.allowed(len(state.items) + 1, request.get("where"))
    if allowed is None and len(request) == 1:
        return _ANYTHING
    exclude = [*request.get("exclude", ()), *request.get("context", {}).get(VIEWED, ())]
    if "candidates" not in request:
        return Filter(allowed, state.items.rows(exclude) if exclude else NO_ROWS)
    unwanted, row = set(exclude), state.items.row
    named = [id for id in request["candidates"] if id not in unwanted and (allowed is None or allowed[row(id)])]
    return Filter(None, NO_ROWS, named)


def pool_of(state: StateView, filter: Filter) -> Ints | None:
    """The rows to choose from, or None for all. Candidates that the store has never seen share the spare row."""
    if filter.named is not None:
        return state.items.rows(filter.named)
    return None if filter.allowed is None else np.flatnonzero(filter.allowed[:-1]).astype(np.uint32)


@kernel
def keep_unblocked(candidates: Candidates, pool: Ints) -> int:
    """Write down the items of `pool` that are not blocked, and return how many."""
    n, blocked, positions, items = np.uint32(0), candidates.blocked, candidates.positions, candidates.items
    for position in range(len(pool)):
        item = pool[position]
        positions[n], items[n] = position, item
        n = np.uint32(n + (blocked[item] == 0))
    return np.int64(n)  # type: ignore[return-value]


@inline
def _wait(history: History, user: int, slot: int) -> int:
    back = history.back[history.by_user.pair[slot]]
    return FOREVER if back == FOREVER else max(0, back - history.answered[user])


@kernel
def eligible(history: History, candidates: Candidates, user: int, pool: Ints, excluded: Ints, k: int, rng: Ints) -> int:
    """Write down the items of `pool` that a user may be shown, and return how many.

    Resting items are called back only to fill a list of `k`, those with the least rest left first.
    """
    rows, wait = history.by_user, candidates.blocked
    for slot in range(*span(rows, user)):
        wait[rows.other[slot]] = _wait(history, user, slot)
    for item in excluded:
        wait[item] = FOREVER
    found = keep_unblocked(candidates, pool)
    if found < k:
        resting = 0
        for position, item in enumerate(pool):
            rests = 0 < wait[item] < FOREVER
            candidates.scores[position] = -float(wait[item]) if rests else -math.inf
            resting += rests
        recalled = candidates.positions[found : min(k, found + resting)]
        top(candidates.scores[: len(pool)], word(rng), recalled)
        for position in recalled:
            candidates.items[found] = pool[position]
            found += 1
    for slot in range(*span(rows, user)):
        wait[rows.other[slot]] = 0
    for item in excluded:
        wait[item] = 0
    return found


def eligible_rows(state: StateView, user: int, filter: Filter) -> Ints:
    """Of the items that the store knows, with no resting one."""
    n, pool = len(state.items), pool_of(state, filter)
    pool = np.arange(n, dtype=np.uint32) if pool is None else pool[pool < n]
    candidates = pin(new_candidates(n + 1))
    return candidates.items[: eligible(state.history, candidates, user, pool, filter.excluded, 0, stream(0))]


@kernel
def _waiting(history: History, user: int, out: Ints) -> int:
    n = 0
    for slot in range(*span(history.by_user, user)):
        out[n], n = history.by_user.other[slot], n + (_wait(history, user, slot) > 0)
    return n


def barred_rows(state: StateView, user: int, filter: Filter) -> tuple[Ints, int]:
    """For a catalogue too large to go through: the excluded and resting rows, and the number of eligible ones."""
    n, rows = len(state.items), np.empty(state.history.by_user.length[user], np.uint32)
    rows = np.sort(rows[: _waiting(state.history, user, rows)])
    if len(filter.excluded):
        rows = union(rows, filter.excluded[filter.excluded < n])
    if filter.allowed is None:
        return rows, n - len(rows)
    return rows, int(np.count_nonzero(filter.allowed[:n]) - filter.allowed[rows].sum())
