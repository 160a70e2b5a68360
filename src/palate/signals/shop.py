"""What placements are made from, whatever the policy: baskets, rhythms of repurchase, demand and new items."""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import BUYS, KEEPS_ITEM, Interaction
from palate.kernels.jit import inline, kernel
from palate.signals.baskets import Baskets, add_line, new_baskets
from palate.signals.clock import DAY, HOUR, Clock, advance, new_clock, seconds_at
from palate.signals.trending import Trending, count_event, discount_event, new_trending

REPURCHASES, LOG_GAPS = range(2)


class Shop(NamedTuple):
    clock: Clock
    demand: Trending  # a user counts for an item when they first choose it, and then at most once a day
    purchases: Baskets
    sessions: Baskets  # of all other events that show interest
    last_day: Floats  # by pair, on the store's clock: that of its last event that used the item up, or else its first
    rhythm: Floats  # by item: how often users came back to it, and the sum of the logarithms of the days between
    arrival: Ints  # by item: the earliest time that the store has for it, or 0


def new_shop(users: int, items: int, pairs: int, lines: int) -> Shop:
    baskets = new_baskets(users, items, lines), new_baskets(users, items, lines)
    last_day, rhythm = np.zeros(pairs, np.float32), np.zeros((items, 2), np.float32)
    return Shop(new_clock(), new_trending(items), *baskets, last_day, rhythm, np.zeros(items, np.int64))


@inline
def note_arrival(shop: Shop, item: int, time: int) -> None:
    shop.arrival[item] = min(shop.arrival[item], time) if shop.arrival[item] else time


def note_arrivals(shop: Shop, items: list[int], time: int) -> None:
    """Of items that are put in the catalogue."""
    shop.arrival[items] = np.where(shop.arrival[items], shop.arrival[items], time)


@kernel
def note_interest(shop: Shop, event: Interaction, pair: int, order: int, is_first: bool, is_repeat: bool) -> None:
    """`is_first` of any kind for its pair, or a repeat of one of its own kind."""
    advance(shop.clock, event.time)
    seconds, item = seconds_at(shop.clock, event.time), event.item
    is_another_day = not event.kind & KEEPS_ITEM and math.floor(seconds / DAY) > math.floor(shop.last_day[pair])
    if is_first or is_another_day:
        count_event(shop.demand, item, seconds, 1.0)
    if is_first:
        shop.last_day[pair] = seconds / DAY
    if not event.kind & KEEPS_ITEM:
        gap = seconds / DAY - shop.last_day[pair]
        if is_repeat and gap > HOUR / DAY:
            shop.rhythm[item, REPURCHASES] += 1
            shop.rhythm[item, LOG_GAPS] += math.log(gap)
        shop.last_day[pair] += max(gap, 0.0)
    add_line(shop.purchases if event.kind & BUYS else shop.sessions, event.user, item, event.time, order)


@inline
def note_personal_interest(shop: Shop, event: Interaction, pair: int) -> None:
    """It is in nobody's basket, and adds to no demand."""
    advance(shop.clock, event.time)
    if not (event.kind & KEEPS_ITEM and shop.last_day[pair]):
        shop.last_day[pair] = seconds_at(shop.clock, event.time) / DAY


@inline
def lose_fan(shop: Shop, item: int, pair: int) -> None:
    discount_event(shop.demand, item, DAY * shop.last_day[pair], 1.0)
