"""Each user's latest items, in order of time. A visit is all of a user's events at one moment."""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import CLICKED, Interaction
from palate.kernels.jit import inline, kernel, slicer

RECENT = 32
REACH = 10  # events of a user, within which one has to do with another
SESSION = 1800.0  # seconds since a user's last event, within which they are in a session


class Recent(NamedTuple):
    items: Ints  # by user, the newest first
    seconds: Floats  # of each
    events: Ints  # by user
    visits: Ints
    is_undated: Ints  # by user: whether their last event has only its place in a file


def new_recent(users: int) -> Recent:
    counts = np.zeros(users, np.int64), np.zeros(users, np.int64)
    return Recent(np.zeros((users, RECENT), np.uint32), np.zeros((users, RECENT)), *counts, np.zeros(users, np.uint8))


@slicer
def recent_items(recent: Recent, user: int) -> Ints:
    return recent.items[user, : min(recent.events[user], RECENT)]


@inline
def place_for(recent: Recent, user: int, seconds: float) -> int:
    """How many of a user's recent events are later than that."""
    at, n = 0, min(recent.events[user], RECENT)
    while at < n and recent.seconds[user, at] > seconds:
        at += 1
    return at


@kernel
def insert(recent: Recent, user: int, at: int, item: int, seconds: float) -> None:
    items, times = recent.items[user], recent.seconds[user]
    for slot in range(min(recent.events[user], RECENT - 1), at, -1):
        items[slot], times[slot] = items[slot - 1], times[slot - 1]
    if at < RECENT:
        items[at], times[at] = item, seconds
    recent.events[user] += 1


@kernel
def remove(recent: Recent, user: int, item: int) -> None:
    """In a full row, the oldest that remains fills the places left."""
    items, times, kept = recent_items(recent, user), recent.seconds[user], 0
    for slot in range(len(items)):
        if items[slot] != item:
            items[kept], times[kept], kept = items[slot], times[slot], kept + 1
    for slot in range(kept, len(items) if kept else 0):
        items[slot], times[slot] = items[kept - 1], times[kept - 1]
    recent.events[user] = recent.events[user] - len(items) + kept if kept else 0


@inline
def opens_visit(recent: Recent, interaction: Interaction, seconds: float) -> bool:
    """A click in a list always does, as does each row of a file without times."""
    if interaction.in_order or interaction.outcome == CLICKED:
        return True
    at = place_for(recent, interaction.user, seconds)
    return not (at < min(recent.events[interaction.user], RECENT) and recent.seconds[interaction.user, at] == seconds)


@inline
def weights_at(age: int) -> tuple[float, float, float]:
    """Of a recent item in three sums: of the last alone, of the last few, and of many."""
    return 1.0 * (age == 0), 0.3 * 0.7**age * (age < REACH), 0.05 * 0.95**age
