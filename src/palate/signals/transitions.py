"""For each item, the other items that most often stand in some relation to it, with their weights.

A row doubles as it fills, up to `SLOTS`, and only while the table has no more than a few slots for each pair of a user
and an item. A newcomer to a full row wears down a weak entry, and replaces it once that is spent.
"""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.jit import inline, kernel, slicer
from palate.kernels.rows import slot_of

SLOTS = 256
_FIRST_SLOTS = 4
_SLOTS_A_PAIR = 16
_PROBED = 16  # entries of a full row, among which the weakest is taken
_PRIOR_TOTAL = 2.0  # so that one event does not make a share of 1


class Transitions(NamedTuple):
    start: Ints  # by item
    length: Ints
    room: Ints
    total: Floats  # of all that its row was given
    other: Ints  # the rows, end to end
    weight: Floats
    used: Ints  # [slots]


def new_transitions(items: int, pairs: int) -> Transitions:
    slots, (length, room) = min(_SLOTS_A_PAIR * pairs, 2 * SLOTS * items), (np.zeros(items, np.uint16) for _ in "12")
    entries = np.zeros(slots, np.uint32), np.zeros(slots, np.float32)
    return Transitions(np.zeros(items, np.int64), length, room, np.zeros(items), *entries, np.zeros(1, np.int64))


@slicer
def row_of(table: Transitions, item: int) -> tuple[Ints, Floats]:
    start, stop = table.start[item], table.start[item] + table.length[item]
    return table.other[start:stop], table.weight[start:stop]


@inline
def share_unit(table: Transitions, item: int) -> float:
    """What turns a weight in an item's row into its share of the row."""
    return 1 / (table.total[item] + _PRIOR_TOTAL)


@kernel
def share_of(table: Transitions, item: int, other: int) -> float:
    others, weights = row_of(table, item)
    at = slot_of(others, other)
    return weights[at] * share_unit(table, item) if at >= 0 else 0.0


@inline
def _grow(table: Transitions, item: int, pairs: int) -> None:
    room, start = max(_FIRST_SLOTS, 2 * int64(table.room[item])), table.used[0]
    if room <= SLOTS and start + room <= _SLOTS_A_PAIR * pairs:
        others, weights = row_of(table, item)
        for slot in range(len(others)):
            table.other[start + slot], table.weight[start + slot] = others[slot], weights[slot]
        table.start[item], table.room[item], table.used[0] = start, room, start + room


@kernel
def link(table: Transitions, item: int, other: int, weight: float, pairs: int) -> None:
    """`pairs` is how many the store has. It decides the room, where capacity would make a state depend on its past."""
    others, weights = row_of(table, item)
    at, n = slot_of(others, other), len(others)
    table.total[item] += weight
    if at >= 0:
        weights[at] += weight
        return
    if n == table.room[item]:
        _grow(table, item, pairs)
    if n < table.room[item]:
        table.other[table.start[item] + n], table.weight[table.start[item] + n] = other, weight
        table.length[item] += 1
    elif n:
        weakest = first = int(table.total[item] * 7919) % n // _PROBED * _PROBED
        for slot in range(first, min(first + _PROBED, n)):
            weakest = slot if weights[slot] < weights[weakest] else weakest
        if weights[weakest] <= weight:
            others[weakest], weights[weakest] = other, weight
        else:
            weights[weakest] -= weight / 4
