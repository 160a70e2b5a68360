"""The few hundred items that get features: the best of each signal, among those that are allowed.

The user's own items come through their repeats alone. So whether they are eligible changes nothing for the others,
and a blend that was learned with them serves a store that never shows them.
"""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import inline, kernel, slicer
from palate.kernels.selection import kth_highest

CHOSEN, BARRED = 1, 2  # the marks of an item that the user has chosen, and of one that the request rules out
MOST_TWINS = 4096  # offers of one signal, beyond one for each item


class Shortlist(NamedTuple):
    items: Ints
    length: Ints  # [of `items`]
    place: Ints  # by item: its place plus 1, or 0
    marks: Ints  # by item
    offered: Ints  # items, from which one signal keeps its best
    priorities: Floats  # beside each
    offers: Ints  # [how many]
    sorted_priorities: Floats


def new_shortlist(items: int, longest: int) -> Shortlist:
    return Shortlist(
        items=np.zeros(longest, np.uint32),
        length=np.zeros(1, np.int64),
        place=np.zeros(items, np.uint16),
        marks=np.zeros(items, np.uint8),
        offered=np.zeros(items + MOST_TWINS, np.uint32),
        priorities=np.zeros(items + MOST_TWINS),
        offers=np.zeros(1, np.int64),
        sorted_priorities=np.zeros(items + MOST_TWINS),
    )


@slicer
def listed(shortlist: Shortlist) -> Ints:
    return shortlist.items[: shortlist.length[0]]


@kernel
def empty(shortlist: Shortlist) -> None:
    for item in listed(shortlist):
        shortlist.place[item] = 0
    shortlist.length[0] = 0


@inline
def add(shortlist: Shortlist, item: int) -> None:
    length = shortlist.length[0]
    if not shortlist.place[item] and length < len(shortlist.items):
        shortlist.items[length] = item
        shortlist.place[item] = length + 1
        shortlist.length[0] = length + 1


@inline
def is_allowed(shortlist: Shortlist, allowed: Ints, item: int) -> bool:
    """`allowed` has a mark for each item, or is empty to allow all."""
    return bool((len(allowed) == 0 or allowed[item] > 0) & (shortlist.marks[item] & BARRED == 0))


@inline
def is_new(shortlist: Shortlist, allowed: Ints, item: int) -> bool:
    """Whether it is allowed, and the user has not chosen it."""
    return bool((len(allowed) == 0 or allowed[item] > 0) & (shortlist.marks[item] == 0))


@inline
def offer(shortlist: Shortlist, item: int, priority: float, counts: bool) -> None:
    """Without a branch, for whether an offer `counts` is hard to predict."""
    at = np.uint32(shortlist.offers[0])
    shortlist.offered[at] = item
    shortlist.priorities[at] = priority
    shortlist.offers[0] += counts


@inline
def _kth_priority(priorities: Floats, k: int, spare: Floats) -> float:
    """Of a long array, only what passes the k-th highest so far is kept to be selected from."""
    kept, lowest = 0, -np.inf
    for priority in priorities:
        if priority > lowest:
            spare[kept] = priority
            kept += 1
            if kept == 4 * k:
                lowest = kth_highest(spare[:kept], k)
                kept = k
    return kth_highest(spare[:kept], k) if kept >= k else lowest


@kernel
def keep_best(shortlist: Shortlist, most: int) -> None:
    """Add the `most` offers with the highest priorities, and forget the others."""
    priorities = shortlist.priorities[: shortlist.offers[0]]
    shortlist.offers[0] = 0
    lowest = -np.inf
    if len(priorities) > most:
        lowest = _kth_priority(priorities, most, shortlist.sorted_priorities)
    ties = most
    for n in range(len(priorities)):
        ties -= priorities[n] > lowest
    for n in range(len(priorities)):
        if priorities[n] > lowest or (priorities[n] == lowest and ties > 0):
            add(shortlist, shortlist.offered[n])
            ties -= priorities[n] == lowest
