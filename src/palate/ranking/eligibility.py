"""Which items a list may hold: by the request, the catalogue and the user's history. The one place that decides it."""

import math
from typing import NamedTuple

import numpy as np

from palate.data.where import NO_REFERENTS, Referents, Where, references_of
from palate.errors import DataError, unknown
from palate.kernels.arrays import Array, Floats, Ints, union
from palate.kernels.draws import word
from palate.kernels.jit import kernel
from palate.kernels.rows import find, span
from palate.kernels.selection import top
from palate.ranking.request import Request
from palate.ranking.view import StateView
from palate.signals.clock import MICROSECONDS
from palate.signals.history import FOREVER, HOLDS_SESSION, UNFILTERED, VIEWS_USE_UP, History, wait_of
from palate.signals.recent import SESSION
from palate.signals.repeats import users_come_back
from palate.store.settings import AUTO, REPEATS

NO_ROWS: Ints = np.zeros(0, np.uint32)


class Candidates(NamedTuple):
    """Room for the eligible items of one list, and their scores."""

    blocked: Ints  # by item: not 0 while it may not be shown. For a store, the answered slates until it may
    every_item: Ints
    items: Ints
    positions: Ints  # of each in the pool that it came from
    scores: Floats
    bonuses: Floats
    trial: Ints


def new_candidates(items: int, pool: int = 0) -> Candidates:
    room = max(items, pool)
    return Candidates(
        blocked=np.zeros(items, np.uint32),
        every_item=np.arange(items, dtype=np.uint32),
        items=np.zeros(room, np.uint32),
        positions=np.zeros(room, np.uint32),
        scores=np.zeros(room),
        bonuses=np.zeros(room),
        trial=np.zeros(1, np.uint32),
    )


class Filter(NamedTuple):
    """What a request and the catalogue allow, before the user's history has its say."""

    allowed: Array | None  # by item; None for all
    excluded: Ints
    named: list[str] | None = None  # the request's candidates, less those that the other two rule out
    rule: int = UNFILTERED  # of `wait_of`
    products: Ints | None = None  # by item, if a list holds one variant of each,
    listable: Array | None = None  # and then which of the allowed ones may be that


def filter_of(
    state: StateView,
    request: Request,
    rule: int,
    where: Where | None = None,
    among: Ints | None = None,
    time: int | None = None,
    referents: Referents | None = None,
) -> Filter:
    """`where` and `among` are a placement's. Raises a `DataError` for a condition that the catalogue cannot test."""
    for side, name in references_of(request.where) if request.where else ():
        if name not in (table := state.catalogue if side == "item" else state.profiles).names:
            raise DataError(str(unknown(f"attribute of {side}s", name, list(table.names)[:50]))).at("where")
    size = len(state.items) + 1
    allowed = state.catalogue.allowed(size, time, request.where, where, referents=referents or NO_REFERENTS)
    exclude = [] if request.of else [*(request.earlier or ()), *request.viewed]
    exclude += request.exclude or ()
    excluded = state.items.rows(exclude) if exclude else NO_ROWS
    if request.candidates is None:
        filter = Filter(allowed, excluded, None, rule)
    else:
        unwanted, row = set(exclude), state.items.row
        named = [id for id in request.candidates if id not in unwanted and (allowed is None or allowed[row(id)])]
        filter = Filter(None, excluded[excluded < size - 1], named, rule)
    return filter if among is None else within(state, filter, among)


def within(state: StateView, filter: Filter, rows: Ints) -> Filter:
    marks = np.zeros(len(state.items) + 1, bool)
    marks[rows] = True
    if filter.named is not None:
        return filter._replace(named=[id for id in filter.named if marks[state.items.row(id)]])
    return filter._replace(allowed=marks if filter.allowed is None else marks & filter.allowed)


def referents_of(state: StateView, user: int, viewed: list[str]) -> Referents:
    """The last of the viewed items is the one that a filter refers to."""
    item = state.catalogue.rows.get(state.items.row(viewed[-1]), {}) if viewed else {}
    return Referents(item, state.profiles.rows.get(user, {}))


def repeats_of(state: StateView) -> str:
    """The store's rule of repeats: the one that it was given, or else the one that its log calls for."""
    if state.settings.repeats != AUTO:
        return state.settings.repeats
    return "always" if users_come_back(state.signals.repeat) else "never"


def stores_rule(state: StateView, user: int | None = None, time: int = 0) -> int:
    """Where nothing is sold, there is no more to do with an item than to view it, so a view uses it up."""
    history, names = state.history, state.catalogue.names
    rule = REPEATS.index(repeats_of(state))
    if not (history.purchases.total[0] or "price" in names or "stock" in names):
        rule |= VIEWS_USE_UP
    if user is not None and history.session[user] and time <= history.last_time[user] + SESSION * MICROSECONDS:
        rule |= HOLDS_SESSION
    return rule


def without(state: StateView, filter: Filter, ids: list[str]) -> Filter:
    if filter.named is not None:
        unwanted = set(ids)
        filter = filter._replace(named=[id for id in filter.named if id not in unwanted])
    rows = state.items.rows(ids)
    return filter._replace(excluded=np.append(filter.excluded, rows[rows < len(state.items)]))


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


@kernel
def eligible(
    history: History, candidates: Candidates, user: int, rule: int, pool: Ints, excluded: Ints, k: int, rng: Ints
) -> int:
    """Write down the items of `pool` that a user may be shown, and return how many.

    Resting items are called back only to fill a list of `k`, those with the least rest left first.
    """
    rows, wait = history.by_user, candidates.blocked
    for slot in range(*span(rows, user)):
        wait[rows.other[slot]] = wait_of(history, user, rows.pair[slot], rule)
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
    n = len(state.items)
    marks = np.ones(n + 1, bool) if filter.allowed is None else filter.allowed.copy()
    marks[waiting_rows(state, user, filter)] = marks[filter.excluded] = marks[n] = False
    if filter.named is None:
        return np.flatnonzero(marks).astype(np.uint32)
    return (rows := state.items.rows(filter.named))[marks[rows]]


@kernel
def _waiting(history: History, user: int, rule: int, out: Ints) -> int:
    n = 0
    for slot in range(*span(history.by_user, user)):
        out[n], n = history.by_user.other[slot], n + (wait_of(history, user, history.by_user.pair[slot], rule) > 0)
    return n


def waiting_rows(state: StateView, user: int, filter: Filter) -> Ints:
    rows = np.empty(state.history.by_user.length[user], np.uint32)
    return rows[: _waiting(state.history, user, filter.rule, rows)]


def barred_rows(state: StateView, user: int, filter: Filter) -> tuple[Ints, int]:
    """For a catalogue too large to go through: the excluded and resting rows, and the number of eligible ones."""
    n, rows = len(state.items), np.sort(waiting_rows(state, user, filter))
    if len(filter.excluded):
        rows = union(rows, filter.excluded[filter.excluded < n])
    if filter.allowed is None:
        return rows, n - len(rows)
    return rows, int(np.count_nonzero(filter.allowed[:n]) - filter.allowed[rows].sum())


def are_eligible(state: StateView, user: int, filter: Filter, ids: list[str]) -> list[bool]:
    """Of a few items. One that the store does not know is eligible only as a request's candidate."""

    def passes(id: str, row: int) -> bool:
        if filter.named is not None:
            return id in filter.named
        return row < len(state.items) and row not in filter.excluded and (filter.allowed is None or filter.allowed[row])

    rows = map(state.items.row, ids)
    return [
        passes(id, row) and _may_be_shown(state.history, user, row, filter.rule)
        for id, row in zip(ids, rows, strict=True)
    ]


@kernel
def _may_be_shown(history: History, user: int, item: int, rule: int) -> bool:
    pair = find(history.by_user, user, item)
    return pair < 0 or wait_of(history, user, pair, rule) == 0


@kernel
def mark_eligible_users(history: History, item: int, rule: int, marks: Array) -> None:
    for user in range(len(marks)):
        marks[user] &= _may_be_shown(history, user, item, rule)
