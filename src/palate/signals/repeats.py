"""How often and how lately each user came back to each of their items, and how soon users come back to an item."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.contract import BUYS, KEEPS_ITEM, VIEWS
from palate.kernels.jit import inline, kernel
from palate.signals.base import NOBODY, Feature, Observation, Signal, Subject, Why
from palate.signals.clock import DAY, HOUR
from palate.signals.recent import SESSION
from palate.signals.shortlist import Shortlist, add, is_allowed, keep_best, offer

COUNT, BY_VISIT, BY_MONTH, BY_HOUR = range(4)  # a pair's counts, which are also the first features
IS_OWN, SHARE_OF_VISITS, WAS_CHOSEN, WAS_JUST_CHOSEN = range(4, 8)
REPURCHASES, LOG_GAPS = range(2)
USED, BOUGHT, VIEWED = range(3)  # the ways to have had an item
EVENTS, AGAIN, RETURNS = range(3)  # of a way: all events, those on a pair that had one, and those in a later session
VISITS_A_HALVING = 2.0
_MONTH = 30 * DAY
_RETRIEVED, _RETRIEVED_VIEWED = 96, 32
_FEW_REPEATS = 0.01  # of the events
_MANY_RETURNS, _FEWEST_RETURNS = 0.1, 30  # their share of the events, and their number
_REGULAR = 3  # uses of an item


class Repeats(NamedTuple):
    counts: Floats  # by pair, as of its last event: plain, and decayed in three ways
    seconds: Floats  # by pair: of its last event
    visit: Ints  # by pair: the number of that event's visit
    ways: Ints  # by pair: a bit for each
    used_day: Floats  # by pair: of its last event that used the item up, or else of its first
    rhythm: Floats  # by item: how often users came back to it, and the sum of the logarithms of the days between
    totals: Floats  # by way


def new_repeats(users: int, items: int, pairs: int) -> Repeats:
    return Repeats(
        counts=np.zeros((pairs, 4), np.float32),
        seconds=np.zeros(pairs),
        visit=np.zeros(pairs, np.uint32),
        ways=np.zeros(pairs, np.uint8),
        used_day=np.zeros(pairs, np.float32),
        rhythm=np.zeros((items, 2), np.float32),
        totals=np.zeros((3, 3)),
    )


@inline
def has_repeats(repeats: Repeats) -> bool:
    """A log with a row for each pair has none, whatever its users did."""
    excess = 0.0
    for totals in repeats.totals:
        excess += totals[AGAIN] - _FEW_REPEATS * totals[EVENTS]
    return excess > 0


@kernel
def users_come_back(repeats: Repeats) -> bool:
    """Whether many events are on an item that their user had in an earlier session. Purchases speak first."""
    totals = repeats.totals
    if totals[BOUGHT, EVENTS] * _MANY_RETURNS >= _FEWEST_RETURNS:
        events, returns = totals[BOUGHT, EVENTS], totals[BOUGHT, RETURNS]
    else:
        way = USED if totals[BOUGHT, EVENTS] or totals[USED, EVENTS] >= totals[VIEWED, EVENTS] else VIEWED
        events, returns = totals[BOUGHT, EVENTS] + totals[way, EVENTS], totals[BOUGHT, RETURNS] + totals[way, RETURNS]
    return bool(returns >= max(_MANY_RETURNS * events, _FEWEST_RETURNS))


@inline
def monthly_uses(repeats: Repeats, pair: int, seconds: float) -> float:
    return repeats.counts[pair, BY_MONTH] * 0.5 ** (max(seconds - repeats.seconds[pair], 0.0) / _MONTH)


@inline
def _counts_at(repeats: Repeats, pair: int, seconds: float, visit: int) -> tuple[float, float, float, float]:
    counts = repeats.counts[pair]
    by_visit = counts[BY_VISIT] * 0.5 ** ((visit - repeats.visit[pair]) / VISITS_A_HALVING)
    by_hour = counts[BY_HOUR] * 0.5 ** (max(seconds - repeats.seconds[pair], 0.0) / HOUR)
    return np.float64(counts[COUNT]), by_visit, monthly_uses(repeats, pair, seconds), by_hour


@inline
def _count_use(repeats: Repeats, event: Observation) -> None:
    pair, weight = event.pair, event.interest
    if not event.pair_uses:
        repeats.seconds[pair] = event.seconds
    count, by_visit, by_month, by_hour = _counts_at(repeats, pair, event.seconds, event.visit)
    late = max(repeats.seconds[pair] - event.seconds, 0.0)
    counts = repeats.counts[pair]
    counts[COUNT] = count + weight
    counts[BY_VISIT] = by_visit + weight * (late == 0)
    counts[BY_MONTH] = by_month + weight * 0.5 ** (late / _MONTH)
    counts[BY_HOUR] = by_hour + weight * 0.5 ** (late / HOUR)
    repeats.seconds[pair] = event.seconds + late
    repeats.visit[pair] = event.visit


@inline
def _count_return(repeats: Repeats, event: Observation) -> None:
    interaction, pair, day = event.interaction, event.pair, event.seconds / DAY
    if not event.pair_uses:
        repeats.used_day[pair] = day
    if interaction.kind & KEEPS_ITEM and not interaction.kind & VIEWS:
        return
    way = BOUGHT if interaction.kind & BUYS else VIEWED if interaction.kind & VIEWS else USED
    away = abs(event.seconds - event.pair_seconds) if way == VIEWED else DAY * abs(day - repeats.used_day[pair])
    returns = repeats.ways[pair] >> way & 1 and (away > SESSION or interaction.in_order)
    if event.vote:
        repeats.totals[way, EVENTS] += 1
        repeats.totals[way, AGAIN] += event.pair_uses > 0
        repeats.totals[way, RETURNS] += returns
    gap = day - repeats.used_day[pair]
    if way != VIEWED and gap > 0:
        if returns and event.vote and gap > HOUR / DAY:
            repeats.rhythm[interaction.item, REPURCHASES] += 1
            repeats.rhythm[interaction.item, LOG_GAPS] += math.log(gap)
        repeats.used_day[pair] = day
    repeats.ways[pair] |= 1 << way


@kernel
def observe(repeats: Repeats, event: Observation) -> None:
    if event.retracts and event.pair >= 0:
        repeats.counts[event.pair] = 0
        repeats.ways[event.pair] = 0
    elif event.interest:
        _count_return(repeats, event)
        _count_use(repeats, event)


@kernel
def retrieve(repeats: Repeats, subject: Subject, shortlist: Shortlist, allowed: Ints) -> None:
    for item, pair in zip(subject.items, subject.pairs):  # noqa: B905, which numba cannot compile
        lately = repeats.counts[pair, BY_VISIT] / (1 + subject.visits - repeats.visit[pair])
        offer(shortlist, item, repeats.counts[pair, COUNT] + 3 * lately, is_allowed(shortlist, allowed, item))
    keep_best(shortlist, int64(_RETRIEVED))
    for item in subject.recent[: subject.viewed]:
        if is_allowed(shortlist, allowed, item):
            add(shortlist, item)


@inline
def _add_uses(X: Floats, place: int, subject: Subject, counts: tuple[float, float, float, float]) -> None:
    for feature, count in enumerate(counts):
        X[feature, place] += count
    X[IS_OWN, place] = 1
    X[SHARE_OF_VISITS, place] = X[COUNT, place] / (subject.visits + subject.viewed)
    X[WAS_CHOSEN, place] = 1
    X[WAS_JUST_CHOSEN, place] = min(X[BY_HOUR, place], 1.0)


@kernel
def describe(repeats: Repeats, subject: Subject, shortlist: Shortlist, X: Floats) -> None:
    """A viewed item counts as a use in a visit of its own, just now."""
    for item, pair in zip(subject.items, subject.pairs):  # noqa: B905
        if shortlist.place[item] and repeats.counts[pair, COUNT]:
            _add_uses(X, shortlist.place[item] - 1, subject, _counts_at(repeats, pair, subject.seconds, subject.visits))
    for age, item in enumerate(subject.recent[: subject.viewed]):
        if shortlist.place[item]:
            _add_uses(X, shortlist.place[item] - 1, subject, (1.0, 0.5 ** (age / VISITS_A_HALVING), 1.0, 1.0))


def reason(repeats: Repeats, subject: Subject, item: int, features: Mapping[str, float]) -> Why | None:
    if subject.user == NOBODY or not len(pairs := subject.pairs[subject.items == item]):
        return None
    return Why("regular" if repeats.counts[pairs[0], COUNT] >= _REGULAR else "repeat")


SIGNAL = Signal(
    name="repeat",
    features=(
        Feature("uses", prior=1.0, scale=1 / 0.3),
        Feature("uses by visit", prior=0.5, scale=10.0),
        Feature("uses by month", prior=1.0, scale=1 / 0.3),
        Feature("uses by hour", prior=0.0, scale=1 / 0.3),
        Feature("is the user's", prior=0.0),
        Feature("share of visits", prior=1.0, scale=20.0),
        Feature("was chosen", prior=0.0, from_lists=True),
        Feature("was just chosen", prior=0.0, from_lists=True),
    ),
    start=new_repeats,
    observe=observe,
    retrieve=retrieve,
    retrieved=_RETRIEVED + _RETRIEVED_VIEWED,
    describe=describe,
    reason=reason,
    wordings={"repeat": "You chose this before", "regular": "You choose this regularly"},
    for_placements=True,
)
