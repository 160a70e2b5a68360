"""Each item's count of events at several half-lives, and the items that lead at each.

An event adds a weight that grows with its time (forward decay: Cormode and others 2009). Counts then keep their order
as time passes, and do not depend on the order in which events arrive.

One user makes no trend: they count for an item at most once a day, and the two shortest trends are read without their
largest single event.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import inline, kernel
from palate.signals.base import Feature, Observation, Signal, Subject, Why
from palate.signals.clock import DAY, HOUR
from palate.signals.shortlist import Shortlist, add, is_new, listed

HALF_LIVES = (HOUR, DAY, 7 * DAY, 60 * DAY, math.inf)
NAMES = "hour", "day", "week", "season", "ever"
THIS_HOUR, TODAY, WEEK, SEASON, EVER = range(5)  # their places
LEADERS = 48
_RISING = 1.5  # times its share of all events, that an item has of the latest
_MOST_DOUBLINGS = 500  # of the weights, before the landmark moves. A float holds 1,023


class Trending(NamedTuple):
    counts: Floats  # by item and half-life, as of the landmark
    largest: Floats  # the same of its largest event, at the two shortest
    totals: Floats  # of the counts, by half-life
    landmarks: Floats
    leaders: Ints  # by half-life: items plus 1, or 0
    floors: Floats  # by half-life: no leader has less
    leads: Ints  # by item: a bit for each half-life


def new_trending(users: int, items: int, pairs: int) -> Trending:
    lives = len(HALF_LIVES)
    return Trending(
        counts=np.zeros((items, lives)),
        largest=np.zeros((items, TODAY + 1)),
        totals=np.zeros(lives),
        landmarks=np.zeros(lives),
        leaders=np.zeros((lives, LEADERS), np.uint32),
        floors=np.zeros(lives),
        leads=np.zeros(items, np.uint8),
    )


@inline
def crowd_count(trending: Trending, item: int, life: int) -> float:
    """As of the landmark."""
    if life > TODAY:
        return float(trending.counts[item, life])
    return max(trending.counts[item, life] - trending.largest[item, life], 0.0)


@kernel
def daily_rates(trending: Trending, items: Ints, seconds: float, weights: Floats, rates: Floats) -> None:
    """Add to `rates` the events a day: the sum of what the finite half-lives say, each by its weight."""
    for life in range(EVER):
        unit = weights[life] * decay(trending, life, seconds) * math.log(2) * DAY / HALF_LIVES[life]
        for n in range(len(items) if unit else 0):
            rates[n] += unit * crowd_count(trending, items[n], life)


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
        if life <= TODAY and trending.largest[item, life]:
            trending.largest[item, life] *= factor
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
        if life <= TODAY:
            trending.largest[item, life] = max(trending.largest[item, life], added)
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


@kernel
def observe(trending: Trending, event: Observation) -> None:
    item = event.interaction.item
    if event.retracts and event.pair_uses:
        discount_event(
            trending, item, min(event.pair_seconds, event.trend_seconds), event.vote * min(event.pair_uses, 1.0)
        )
    elif event.interest and event.vote:
        fresh = min(abs(event.seconds - event.pair_seconds) / DAY, 1.0) if event.pair_uses else 1.0
        unspent = 1 - min(event.pair_uses, 1.0)  # a purchase adds to the view before it
        count_event(trending, item, event.trend_seconds, event.vote * min(event.interest, max(fresh, unspent)))


@kernel
def retrieve(trending: Trending, subject: Subject, shortlist: Shortlist, allowed: Ints) -> None:
    for leaders in trending.leaders:
        for leader in leaders:
            if leader and is_new(shortlist, allowed, leader - 1):
                add(shortlist, leader - 1)


@kernel
def describe(trending: Trending, subject: Subject, shortlist: Shortlist, X: Floats) -> None:
    for life in range(len(HALF_LIVES)):
        factor = decay(trending, life, subject.trend_seconds)
        for n, item in enumerate(listed(shortlist)):
            X[life, n] = factor * crowd_count(trending, item, life)


def reason(trending: Trending, subject: Subject, item: int, features: Mapping[str, float]) -> Why:
    shares = trending.counts[item] / np.maximum(trending.totals, 1e-300)
    is_rising = features["day"] > 0 and shares[: WEEK + 1].max() > _RISING * shares[EVER]
    return Why("trending" if is_rising else "popular")


SIGNAL = Signal(
    name="trending",
    features=tuple(Feature(name, prior=0.05, scale=1 / 0.3) for name in NAMES),
    start=new_trending,
    observe=observe,
    retrieve=retrieve,
    retrieved=len(HALF_LIVES) * LEADERS,
    describe=describe,
    reason=reason,
    wordings={"trending": "Trending", "popular": "Popular with others"},
    for_placements=True,
)
