"""A sparse user × item matrix that grows one cell at a time, readable by row from either side.

Cells ("pairs") are numbered in order of arrival, so whoever owns the matrix keeps their values in plain
arrays. Each row is one slice of a shared arena, and moves to a slice twice as long when it is full. The next row
to reach that length takes the slice that it left. Offsets have 64 bits, and the numbers of rows and pairs 32.
"""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import prefetch


class Rows(NamedTuple):
    start: Ints
    length: Ints
    other: Ints  # the arena: for a user's row the items, for an item's row the users
    pair: Ints  # and beside each, its pair's number
    active: Ints  # the rows that hold anything, in order of arrival
    used: Ints  # [arena slots, active rows, pairs]
    vacant: (
        Ints  # for each power of 2, one past the start of a slice that was left, or 0. Its first slot names the next
    )


def new_rows(rows: int, pairs: int) -> Rows:
    # A row of n cells has used slices of 1, 2, 4, ... slots: fewer than 4 n in all.
    other, pair = np.zeros(4 * pairs, np.uint32), np.zeros(4 * pairs, np.uint32)
    start, length, active = np.zeros(rows, np.int64), np.zeros(rows, np.uint32), np.zeros(rows, np.uint32)
    return Rows(start, length, other, pair, active, np.zeros(3, np.int64), np.zeros(33, np.int64))


@inline
def span(rows: Rows, row: int) -> tuple[int, int]:
    """Where a row starts and stops in the arena."""
    return rows.start[row], rows.start[row] + rows.length[row]


@inline
def fetch_row(rows: Rows, row: int) -> None:
    """Ask ahead for the first of a row's cells."""
    prefetch(rows.other, rows.start[row])
    prefetch(rows.pair, rows.start[row])


def cells_of(rows: Rows, row: int) -> tuple[Ints, Ints]:
    """For Python: a row's others, and their pairs. A row beyond the last has none."""
    cells = slice(*span.py_func(rows, row)) if row < len(rows.start) else slice(0)  # type: ignore[attr-defined]
    return rows.other[cells], rows.pair[cells]


@inline
def active_rows(rows: Rows) -> int:
    return rows.used[1]


@inline
def pair_count(rows: Rows) -> int:
    return rows.used[2]


@inline
def slot_of(others: Ints, other: int) -> int:
    """Where an id is, or −1."""
    at = np.uint32(0)
    for slot in range(len(others)):  # no early exit, so that it vectorises
        at = max(at, np.uint32(slot + 1) if others[slot] == np.uint32(other) else np.uint32(0))
    return int64(at) - 1


@kernel
def find(rows: Rows, row: int, other: int) -> int:
    """The number of a pair, or −1."""
    start, stop = span(rows, row)
    at = slot_of(rows.other[start:stop], other)
    return int64(rows.pair[start + at]) if at >= 0 else -1


@kernel
def _move(rows: Rows, start: int, n: int) -> int:
    """Copy a full row of `n` cells to a slice with room, and return where that starts."""
    power = 0
    while 1 << power <= n:
        power += 1
    moved = rows.vacant[power] - 1
    if moved < 0:
        moved = rows.used[0]
        rows.used[0] += 1 << power
    else:
        rows.vacant[power] = int64(rows.other[moved]) << 32 | rows.pair[moved]
    for slot in range(n):
        rows.other[moved + slot], rows.pair[moved + slot] = rows.other[start + slot], rows.pair[start + slot]
    if n:
        rows.other[start], rows.pair[start] = rows.vacant[power - 1] >> 32, rows.vacant[power - 1]
        rows.vacant[power - 1] = start + 1
    return moved


@kernel
def append(rows: Rows, row: int, other: int) -> int:
    """Add a cell that the row lacks, and return its pair's number."""
    n, start = rows.length[row], rows.start[row]
    if n == 0:
        rows.active[rows.used[1]] = row
        rows.used[1] += 1
    if n & (n - 1) == 0:
        start = rows.start[row] = _move(rows, start, int64(n))
    pair = rows.used[2]
    rows.other[start + n], rows.pair[start + n] = other, pair
    rows.length[row] += 1
    rows.used[2] += 1
    return pair


@inline
def mark(rows: Rows, row: int, marks: Ints) -> None:
    """Spread a row over zeroed `marks`, for lookups in constant time: `marks[other]` is its pair plus 1."""
    for slot in range(*span(rows, row)):
        marks[rows.other[slot]] = rows.pair[slot] + 1


@inline
def unmark(rows: Rows, row: int, marks: Ints) -> None:
    for slot in range(*span(rows, row)):
        marks[rows.other[slot]] = 0


class Ratings(NamedTuple):
    """The ratings seen so far, in the caller's units."""

    by_user: Rows
    by_item: Rows
    mean: Floats  # of each pair
    times: Floats  # that each pair was rated; below 1 once that has faded


def new_ratings(users: int, items: int, pairs: int) -> Ratings:
    mean, times = np.zeros(pairs, np.float32), np.zeros(pairs, np.float32)
    return Ratings(new_rows(users, pairs), new_rows(items, pairs), mean, times)


@kernel
def pair_of(ratings: Ratings, user: int, item: int) -> int:
    """The number of a pair, which is added unrated if it is new."""
    pair = find(ratings.by_user, user, item)
    if pair < 0:
        append(ratings.by_user, user, item)
        pair = append(ratings.by_item, item, user)
    return pair


@inline
def rate(ratings: Ratings, pair: int, rating: float, revises: bool) -> None:
    """A revised opinion takes the place of the pair's rating. Any other repeat is averaged with it."""
    ratings.times[pair] = 1 if revises else ratings.times[pair] + 1
    before = float(ratings.mean[pair])
    ratings.mean[pair] = before + (rating - before) / ratings.times[pair]
