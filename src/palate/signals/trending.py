"""Each item's count of events at several half-lives, and the items that lead at each.

An event adds a weight that grows with its time (forward decay: Cormode and others 2009). Counts then keep their order
as time passes, and do not depend on the order in which events arrive.
"""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Array, Floats, Ints
from palate.kernels.jit import inline, kernel
from palate.signals.clock import DAY, HOUR

HALF_LIVES = (HOUR, DAY, 7 * DAY, 60 * DAY, math.inf)
TODAY, WEEK, SEASON, EVER = 1, 2, 3, 4  # their places
LEADERS = 48
_RISING = 1.5  # times its share of all events, that an item has of the latest
_MOST_DOUBLINGS = 500  # of the weights, before the landmark moves. A float holds 1,023


class Trending(NamedTuple):
    counts: Floats  # by item and half-life, as of the landmark
    totals: Floats  # of those, by half-life
    landmarks: Floats
    leaders: Ints  # by half-life: items plus 1, or 0
    floors: Floats  # by half-life: no leader has less
    leads: Ints  # by item: a bit for each half-life


def new_trending(items: int) -> Trending:
    n = len(HALF_LIVES)
    leaders = np.zeros((n, LEADERS), np.uint32)
    return Trending(np.zeros((items, n)), np.zeros(n), np.zeros(n), leaders, np.zeros(n), np.zeros(items, np.uint8))


def are_rising(trending: Trending, items: Ints) -> Array:
    shares = trending.counts[items] / np.maximum(trending.totals, 1e-300)
    return shares[:, : WEEK + 1].max(axis=1) > _RISING * shares[:, EVER]


def daily_rates(trending: Trending, items: Ints, seconds: float, weights: dict[int, float]) -> Floats:
    """Events a day: a weighted sum of what some of the finite half-lives say."""
    units = {
        life: own * decay(trending, life, seconds) * math.log(2) * DAY / HALF_LIVES[life]
        for life, own in weights.items()
    }
    return sum((unit * trending.counts[items, life] for life, unit in units.items()), np.zeros(len(items)))


@inline
def decay(trending: Trending, life: int, seconds: float) -> float:
    """What turns the kept counts of a half-life into those at a time."""
    return 2.0 ** min((trending.landmarks[life] - seconds) / HALF_LIVES[life], 0.0)


@kernel
def _move_landmark(trending: Trending, life: int, seconds: float) -> None:
    factor, counts = decay(trending, life, seconds), trending.counts
    for item in range(len(counts)):
        if counts[item, life]:  # spare rows stay untouched memory
            counts[item, life] *= factor
    trending.floors[life] *= factor
    trending.totals[life] *= factor
    trending.landmarks[life] = seconds


@kernel
def _challenge(trending: Trending, life: int, item: int) -> None:
    """Let an item take the place of the weakest leader, if it has passed it."""
    leaders, weakest, least = trending.leaders[life], 0, math.inf
    for at, leader in enumerate(leaders):
        count = trending.counts[leader - 1, life] if leader else 0.0
        if count < least:
            weakest, least = at, count
    trending.floors[life] = least
    if trending.counts[item, life] > least:
        if leaders[weakest]:
            trending.leads[leaders[weakest] - 1] ^= 1 << life
        leaders[weakest] = item + 1
        trending.leads[item] |= 1 << life


@kernel
def count_event(trending: Trending, item: int, seconds: float, weight: float) -> None:
    for life in range(len(HALF_LIVES)):
        if seconds - trending.landmarks[life] > _MOST_DOUBLINGS * HALF_LIVES[life]:
            _move_landmark(trending, life, seconds)
        added = weight * 2.0 ** ((seconds - trending.landmarks[life]) / HALF_LIVES[life])
        trending.counts[item, life] += added
        trending.totals[life] += added
        if not trending.leads[item] >> life & 1 and trending.counts[item, life] > trending.floors[life]:
            _challenge(trending, life, item)


@kernel
def discount_event(trending: Trending, item: int, seconds: float, weight: float) -> None:
    """Take back one that was counted at that time."""
    for life in range(len(HALF_LIVES)):
        doublings = min((seconds - trending.landmarks[life]) / HALF_LIVES[life], _MOST_DOUBLINGS)
        taken = min(weight * 2.0**doublings, trending.counts[item, life])
        trending.counts[item, life] -= taken
        trending.totals[life] -= taken
        if trending.leads[item] >> life & 1:
            trending.floors[life] = min(trending.floors[life], trending.counts[item, life])
