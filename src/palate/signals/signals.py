"""All the signals of time and order, and what an interaction adds to each."""

import math
from typing import NamedTuple

from palate.kernels.arrays import int64
from palate.kernels.contract import CLICKED, DISLIKES, MOVED, OUTSIDE, PERSONAL, UNDONE, Interaction, as_stars
from palate.kernels.jit import inline, kernel
from palate.kernels.rows import find, pair_count
from palate.signals.clock import LATEST, Clock, advance, new_clock, seconds_at
from palate.signals.recent import Recent, insert, joins_visit, new_recent, place_for, recent_items, remove
from palate.signals.repeats import COUNT, Repeats, count_use, new_repeats
from palate.signals.transitions import Transitions, link, new_transitions
from palate.signals.trending import Trending, count_event, discount_event, new_trending

REACH = 10  # events of a user, within which two items are linked
_FULL_REPEATS = 3.0  # of one item by one user in about a month. Further ones count less and less for other users


class Signals(NamedTuple):
    clock: Clock
    trending: Trending
    recent: Recent
    repeats: Repeats
    after: Transitions  # what came after an item
    beside: Transitions  # what came before it, or in the same visit
    links_all: int  # whether an item also comes after itself, and after those that arrived earlier in its visit


def new_signals(users: int, items: int, pairs: int, links_all: bool = False) -> Signals:
    tables = new_transitions(items, pairs), new_transitions(items, pairs)
    return Signals(
        new_clock(), new_trending(items), new_recent(users), new_repeats(users, pairs), *tables, int(links_all)
    )


@inline
def interest(interaction: Interaction) -> float:
    """From 0 to 1. It is 0 for a skip, a click that was already told, a dislike, and two stars or fewer."""
    if interaction.kind & DISLIKES or interaction.weight < 0:
        return 0.0
    if interaction.outcome == OUTSIDE or (interaction.outcome == CLICKED and interaction.earlier != CLICKED):
        stars = 4.0 if math.isnan(interaction.rating) else as_stars(interaction.scale, interaction.rating)
        return min(interaction.weight, 1.0) * min(max(stars / 2 - 1, 0.0), 1.0)
    return 0.0


@inline
def request_seconds(signals: Signals, time: int) -> float:
    """A request is never earlier than the latest event."""
    return seconds_at(signals.clock, max(time, signals.clock.now[LATEST]))


@inline
def latest_seconds(signals: Signals) -> float:
    return seconds_at(signals.clock, signals.clock.now[LATEST])


@inline
def opens_visit(signals: Signals, interaction: Interaction, seconds: float) -> bool:
    recent, user = signals.recent, interaction.user
    in_order = interaction.in_order or interaction.outcome == CLICKED
    return in_order or not joins_visit(recent, user, place_for(recent, user, seconds), seconds)


@inline
def _link_neighbours(signals: Signals, user: int, item: int, seconds: float, opens: bool, weight: float) -> None:
    items, times = recent_items(signals.recent, user), signals.recent.seconds[user]
    at, pairs, together = place_for(signals.recent, user, seconds), pair_count(signals.repeats.by_user), 0
    while not opens and at + together < len(items) and times[at + together] == seconds:
        together += 1
    for slot in range(max(at - REACH, 0), min(at + REACH, len(items))):
        other, is_together = int64(items[slot]), at <= slot < at + together
        first, second, distance = (other, item, slot - at + 1) if slot >= at else (item, other, at - slot)
        if signals.links_all or (other != item and not is_together):
            link(signals.after, first, second, weight / distance, pairs)
        if other != item and is_together:
            link(signals.beside, first, second, weight / math.sqrt(together + 1), pairs)
            link(signals.beside, second, first, weight / math.sqrt(together + 1), pairs)
        elif other != item:
            link(signals.beside, second, first, weight / distance, pairs)


@inline
def retracts(interaction: Interaction) -> bool:
    return interaction.kind & (DISLIKES | UNDONE) > 0


@kernel
def _retract(signals: Signals, user: int, item: int, vote: float) -> None:
    """The item is no longer among the user's, nor is their last event in its trend. Transitions keep theirs."""
    repeats, pair = signals.repeats, find(signals.repeats.by_user, user, item)
    if pair >= 0:
        discount_event(signals.trending, item, repeats.seconds[pair], vote * min(repeats.counts[pair, COUNT], 1.0))
        repeats.counts[pair] = 0
        remove(signals.recent, user, item)


@kernel
def observe(signals: Signals, interaction: Interaction, vote: float) -> None:
    """`vote` is how much it counts for other users."""
    user, item, weight, recent = interaction.user, interaction.item, interest(interaction), signals.recent
    if retracts(interaction):
        _retract(signals, user, item, vote)
    elif weight > 0:
        advance(signals.clock, interaction.time)
        seconds = seconds_at(signals.clock, interaction.time)
        opens = opens_visit(signals, interaction, seconds)
        is_shared = not interaction.kind & PERSONAL
        recent.visits[user] += opens
        recent.is_undated[user] = interaction.in_order
        earlier = count_use(signals.repeats, user, item, seconds, recent.visits[user], weight, is_shared)
        weight *= vote / max(1.0, earlier + 2 - _FULL_REPEATS) ** 2
        if is_shared and not interaction.kind & MOVED:
            count_event(signals.trending, item, seconds, weight)
            _link_neighbours(signals, user, item, seconds, opens, weight)
        insert(recent, user, place_for(recent, user, seconds), item, seconds)
