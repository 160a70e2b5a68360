"""How old an item is, and how long it has gone without an event."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import OUTSIDE, PERSONAL
from palate.kernels.jit import inline, kernel
from palate.signals.base import Feature, Observation, Signal, Subject, Why
from palate.signals.clock import DAY, MICROSECONDS
from palate.signals.shortlist import Shortlist, listed

YOUTH, IDLENESS = range(2)
FIRST, LAST, LAST_TIME, EVENTS, TOTAL_THEN, USERS = range(6)  # of an item. LAST_TIME is real, and the first two are not
TOTAL, LATEST, LATEST_TIME = range(3)  # of the store
_YOUNG, _NEWBORN = 30 * DAY, 600.0  # the ages between which youth falls as its logarithm
_BELIEVED_USERS = 3.0  # of an item, from which its youth counts in full
_YEAR = 365 * DAY
_MISSED_EVENTS = 3.0  # that an item would have had by now, from which its silence is believed
_LONG_SILENCE, _SILENCES = 90 * DAY, 4  # of a whole store; how many of those are remembered


class Ages(NamedTuple):
    items: Floats
    arrival: Ints  # by item: the earliest real time that the store has for it, or 0
    is_chosen: Ints  # by item: whether anyone has chosen it
    totals: Floats
    silences: Floats  # the store's total at each, the latest first


def new_ages(users: int, items: int, pairs: int) -> Ages:
    by_item = np.zeros((items, 6)), np.zeros(items, np.int64), np.zeros(items, np.uint8)
    return Ages(*by_item, np.zeros(3), np.zeros(_SILENCES))


def note_arrivals(ages: Ages, items: Ints, times: Ints) -> None:
    """Keep each item's earliest time. An item may be named more than once."""
    is_new = ages.arrival[items] == 0
    ages.arrival[items[is_new]] = times[is_new]
    np.minimum.at(ages.arrival, items, times)


@kernel
def observe(ages: Ages, event: Observation) -> None:
    interaction, totals = event.interaction, ages.totals
    item = interaction.item
    if interaction.kind & PERSONAL:
        return
    ages.arrival[item] = min(ages.arrival[item], interaction.time) if ages.arrival[item] else interaction.time
    row, time = ages.items[item], interaction.time / MICROSECONDS
    is_choice = event.interest > 0 and event.vote > 0
    if not row[LAST_TIME] and (is_choice or interaction.outcome == OUTSIDE):  # a poor rating dates it too
        row[FIRST], row[LAST_TIME] = event.seconds, time
    if not is_choice:
        return
    if not ages.is_chosen[item]:
        ages.is_chosen[item] = 1
        row[LAST], row[LAST_TIME] = event.seconds, time
    if time > totals[LATEST_TIME] + _LONG_SILENCE:
        for at in range(_SILENCES - 1, -1, -1):
            ages.silences[at] = ages.silences[at - 1] if at else totals[TOTAL]
    row[USERS] += event.vote * (event.pair_uses == 0)
    if interaction.outcome == OUTSIDE and row[USERS] > 1:  # lists give no events to what they leave out
        row[EVENTS] += event.vote
        totals[TOTAL] += event.vote
    row[FIRST] = min(row[FIRST], event.seconds)
    if event.seconds >= row[LAST]:
        row[LAST], row[LAST_TIME], row[TOTAL_THEN] = event.seconds, time, totals[TOTAL]
    if event.seconds >= totals[LATEST]:
        totals[LATEST], totals[LATEST_TIME] = event.seconds, time


@inline
def idleness(ages: Ages, item: int) -> float:
    """The square of the years since its last event, while other items had some.

    The store's clock leaves out long silences, so that an old file serves today. They count once the item has missed
    several events since then, that its earlier share would have given it.
    """
    if not ages.is_chosen[item]:
        return 0.0
    row, totals = ages.items[item], ages.totals
    since = totals[TOTAL]
    for total in ages.silences:
        since = total if total >= row[TOTAL_THEN] else since
    missed = row[EVENTS] / (row[TOTAL_THEN] + 1) * (totals[TOTAL] - since)
    real = min(((totals[LATEST_TIME] - row[LAST_TIME]) / _YEAR) ** 2, missed / _MISSED_EVENTS - 1)
    return max(((totals[LATEST] - row[LAST]) / _YEAR) ** 2, real)


@kernel
def fill_idleness(ages: Ages, items: Ints, values: Floats) -> None:
    for n, item in enumerate(items):
        values[n] = idleness(ages, item)


@kernel
def describe(ages: Ages, subject: Subject, shortlist: Shortlist, X: Floats) -> None:
    """Youth counts little by little from an item's second user, so that no one user can make an item a new hit."""
    is_dated = ages.totals[LATEST] > 0
    for n, item in enumerate(listed(shortlist)):
        if is_dated and ages.is_chosen[item]:
            age = max(subject.trend_seconds - ages.items[item, FIRST], 0.0)
            belief = min(max(ages.items[item, USERS] - 1, 0.0) / (_BELIEVED_USERS - 1), 1.0)
            X[YOUTH, n] = belief * math.log1p(_YOUNG / (age + _NEWBORN)) / 2
            X[IDLENESS, n] = idleness(ages, item)


def reason(ages: Ages, subject: Subject, item: int, features: Mapping[str, float]) -> Why | None:
    """An item is new for a month, and only within the last quarter of the store's life."""
    age = subject.trend_seconds - ages.items[item, FIRST]
    return Why("new") if features["youth"] and age < min(_YOUNG, ages.totals[LATEST] / 4) else None


SIGNAL = Signal(
    name="age",
    features=(
        Feature("youth", prior=0.0),
        Feature("idleness", prior=-5.0, scale=1.0, from_lists=True),
    ),
    start=new_ages,
    observe=observe,
    describe=describe,
    reason=reason,
    wordings={"new": "New"},
    is_optional=True,
    for_placements=True,
)
