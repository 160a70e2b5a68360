"""The latest events as baskets: a user's events of one order, or without orders, of one session.

Each event is a line of a ring, which points to its item's line before it and to its user's. Lines are numbered from 1.
"""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.jit import inline, kernel
from palate.signals.recent import SESSION

LINES = 2**21
MOST_OWN_LINES = 5000  # of one user, that are read
_LARGEST = 500  # basket. Further lines open another
# ITEM is the item plus 1, or 0 once the event is taken back. FIRST is the basket's first line, which has LAST and SIZE.
ITEM, USER, OF_ITEM, OF_USER, FIRST, LAST, SIZE = range(7)


class Baskets(NamedTuple):
    lines: Ints
    times: Ints  # by line
    latest_of_item: Ints
    latest_of_user: Ints
    order: Ints  # by user: a hash of their last order's id, or 0
    total: Ints  # [of all lines ever]


def new_baskets(users: int, items: int, lines: int) -> Baskets:
    n, by_row = (
        min(lines + 1, LINES),
        (np.zeros(items, np.uint32), np.zeros(users, np.uint32), np.zeros(users, np.uint32)),
    )
    return Baskets(np.zeros((n, 7), np.uint32), np.zeros(n, np.int64), *by_row, np.zeros(1, np.int64))


@inline
def _is_kept(baskets: Baskets, line: int) -> bool:
    return bool(line > max(baskets.total[0] - LINES, 0))


@kernel
def add_line(baskets: Baskets, user: int, item: int, time: int, order: int) -> None:
    """If the item's last line is the same user's, the new one takes its place there, so nobody can crowd others out."""
    lines, last, before = baskets.lines, int64(baskets.latest_of_user[user]), int64(baskets.latest_of_item[item])
    baskets.total[0] += 1
    line = first = baskets.total[0]
    if _is_kept(baskets, last) and order == baskets.order[user]:
        opened, is_near = int64(lines[last % LINES, FIRST]), abs(time - baskets.times[last % LINES]) <= 1e6 * SESSION
        if (order or is_near) and _is_kept(baskets, opened) and lines[opened % LINES, SIZE] < _LARGEST:
            first = opened
    if _is_kept(baskets, before) and lines[before % LINES, USER] == user:
        before = int64(lines[before % LINES, OF_ITEM])
    own, basket = lines[line % LINES], lines[first % LINES]
    own[ITEM], own[USER], own[OF_ITEM], own[OF_USER], own[FIRST], own[SIZE] = item + 1, user, before, last, first, 0
    basket[LAST], basket[SIZE] = line, basket[SIZE] + 1
    baskets.times[line % LINES], baskets.order[user] = time, order
    baskets.latest_of_item[item] = baskets.latest_of_user[user] = line


@kernel
def take_back(baskets: Baskets, user: int, item: int) -> None:
    line = int64(baskets.latest_of_user[user])
    for _ in range(MOST_OWN_LINES):
        if not _is_kept(baskets, line):
            break
        own = baskets.lines[line % LINES]
        own[ITEM], line = own[ITEM] * (own[ITEM] != item + 1), int64(own[OF_USER])


@kernel
def adopt_lines(baskets: Baskets, visitor: int, user: int) -> None:
    """Put a visitor's lines before a user's own."""
    line = latest = int64(baskets.latest_of_user[visitor])
    if _is_kept(baskets, line):
        while _is_kept(baskets, int64(baskets.lines[line % LINES, OF_USER])):
            line = int64(baskets.lines[line % LINES, OF_USER])
        baskets.lines[line % LINES, OF_USER] = baskets.latest_of_user[user]
        baskets.latest_of_user[user], baskets.latest_of_user[visitor] = latest, 0
        baskets.order[user] = baskets.order[visitor]


@kernel
def _follow(baskets: Baskets, line: int, column: int, places: Ints) -> int:
    found = 0
    for _ in range(len(places)):
        if not _is_kept(baskets, line):
            break
        own = baskets.lines[line % LINES]
        places[found], found = line % LINES, found + (own[ITEM] > 0)
        line = int64(own[column])
    return found


def lines_of_user(baskets: Baskets, user: int) -> Ints:
    """Their places in the ring, the newest first."""
    places = np.empty(MOST_OWN_LINES, np.int64)
    return places[: _follow(baskets, int(baskets.latest_of_user[user]), OF_USER, places)]


def items_of(baskets: Baskets, places: Ints) -> Ints:
    return baskets.lines[places, ITEM] - 1


def sizes_of(baskets: Baskets, firsts: Ints) -> Ints:
    return baskets.lines[firsts % LINES, SIZE]


def baskets_with(baskets: Baskets, item: int, most: int) -> Ints:
    """The first lines of the latest that hold an item."""
    places = np.empty(most, np.int64)
    firsts = baskets.lines[places[: _follow(baskets, int(baskets.latest_of_item[item]), OF_ITEM, places)], FIRST]
    return np.unique(firsts[firsts > baskets.total[0] - LINES])


@kernel
def spread(baskets: Baskets, firsts: Ints, weights: Floats, scores: Floats, marks: Ints) -> None:
    """Add each basket's weight to the score of each item in it, once. `marks` are zeros, by item."""
    for n, first in enumerate(firsts):
        line = baskets.lines[first % LINES, LAST]
        for _ in range(baskets.lines[first % LINES, SIZE]):
            item, line = int64(baskets.lines[line % LINES, ITEM]) - 1, baskets.lines[line % LINES, OF_USER]
            if item >= 0 and marks[item] != first:
                scores[item], marks[item] = scores[item] + weights[n], first
