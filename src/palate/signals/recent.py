"""Each user's latest items, in order of time. A visit is all of a user's events at one moment."""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.jit import inline, kernel, slicer

RECENT = 32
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


@inline
def joins_visit(recent: Recent, user: int, at: int, seconds: float) -> bool:
    return bool(at < min(recent.events[user], RECENT) and recent.seconds[user, at] == seconds)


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
def latest(viewed: Ints, own: Ints, age: int) -> int:
    """The items that a request names, of which the last is the newest, count as later than all the user's own."""
    return int64(viewed[len(viewed) - 1 - age] if age < len(viewed) else own[age - len(viewed)])
