"""What each user has done with each item. Every live interaction passes through here on its way to the policy."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Array, Floats, Ints, int64
from palate.kernels.contract import (
    BUYS,
    CLICKED,
    DISLIKES,
    ELSEWHERE,
    HOME,
    KEEPS_ITEM,
    MOVED,
    OUTSIDE,
    PERSONAL,
    SKIPPED,
    UNDOES,
    UNDONE,
    Handle,
    Interaction,
    Scale,
    new_interaction,
    tell,
    with_rating,
    with_weight,
)
from palate.kernels.growth import Growable
from palate.kernels.jit import inline, kernel, shared, slicer
from palate.kernels.rows import Rows, active_rows, append, cells_of, find, new_rows, span
from palate.signals.baskets import take_back
from palate.signals.shop import Shop, lose_fan, new_shop, note_arrival, note_interest, note_personal_interest
from palate.signals.signals import interest

REPEATS = ("never", "rest", "always")
NEVER, REST, ALWAYS, UNFILTERED = range(4)  # those rules, and that of a list which holds back nothing
STORES_RULE = -1
FANS = 0  # a column of `tallies`; the others are numbered by outcome
SKIP = -1  # in place of the bits of an event's kind
FOREVER = 2**32 - 1
USED_UP, SKIPPED_LAST, DISLIKED = 1, 2, 4  # the bits of a pair's status
_LEAST_AMOUNT = 1e-6


class History(NamedTuple):
    by_user: Rows
    status: Ints  # by pair
    back: Ints  # by pair: the user's count of answered slates at which its rest ends
    rating: Floats  # by pair: the user's opinion
    rated_at: Ints  # by pair
    is_rated: Ints  # by pair
    is_chosen: Ints  # by pair: viewed, clicked, rated or bought, and since then neither disliked nor undone
    is_fan: Ints  # by pair: chosen, and not only by personal events
    clicked_in: Ints  # by pair: the offset of the feedback that has its last click, or 0
    kept: Floats  # by pair: the summed weight of its events that leave the item eligible,
    bought: Floats  # of its purchases,
    used: Floats  # and of the others
    answered: Ints  # by user: slates with feedback
    actions: Ints  # by user: events, and clicks in lists
    shared_actions: Ints  # by user: those of them that are not personal
    taught: Ints  # by user: interactions that the policy was given
    tallies: Ints  # by item: its fans; its skips, clicks and outside events, less the personal ones
    shop: Shop
    rest: int
    repeats: int


def new_history(repeats: str, rest: int, users: int, items: int, pairs: int, lines: int) -> History:
    return History(
        by_user=new_rows(users, pairs),
        status=np.zeros(pairs, np.uint8),
        back=np.zeros(pairs, np.uint32),
        rating=np.zeros(pairs),
        rated_at=np.zeros(pairs, np.int64),
        is_rated=np.zeros(pairs, np.uint8),
        is_chosen=np.zeros(pairs, np.uint8),
        is_fan=np.zeros(pairs, np.uint8),
        clicked_in=np.zeros(pairs, np.int64),
        kept=np.zeros(pairs, np.float32),
        bought=np.zeros(pairs, np.float32),
        used=np.zeros(pairs, np.float32),
        answered=np.zeros(users, np.int64),
        actions=np.zeros(users, np.int64),
        shared_actions=np.zeros(users, np.uint32),
        taught=np.zeros(users, np.int64),
        tallies=np.zeros((items, 4), np.int64),
        shop=new_shop(users, items, pairs, lines),
        rest=rest,
        repeats=REPEATS.index(repeats),
    )


def growable_history(repeats: str, rest: int, capacity: Sequence[int], saved: dict[str, Array] | None) -> Growable:
    return Growable(functools.partial(new_history, repeats, rest), capacity, saved)


@inline
def wait_of(history: History, user: int, pair: int, rule: int) -> int:
    """How many more slates a user must answer before an item may be shown to them, or FOREVER."""
    status, rule = history.status[pair], history.repeats if rule == STORES_RULE else rule
    if rule == UNFILTERED:
        return 0
    if status & DISLIKED or (status & USED_UP and rule == NEVER):
        return FOREVER
    rests = status & SKIPPED_LAST or (status & USED_UP and rule == REST)
    return max(0, history.back[pair] - history.answered[user]) if rests else 0


@slicer
def _amounts(history: History, kind: int) -> Floats:
    return history.bought if kind & BUYS else history.kept if kind & KEEPS_ITEM else history.used


@kernel
def _withdraw(history: History, user: int, item: int, pair: int) -> None:
    history.is_chosen[pair] = 0
    if history.is_fan[pair]:
        history.is_fan[pair] = 0
        history.tallies[item, FANS] -= 1
        lose_fan(history.shop, item, pair)
        take_back(history.shop.purchases, user, item)
        take_back(history.shop.sessions, user, item)


@kernel
def _undo(history: History, policy: Handle, event: Interaction) -> None:
    """It takes back no more than the user's earlier events of its kind gave."""
    user, item, amounts = event.user, event.item, _amounts(history, event.kind)
    pair = find(history.by_user, user, item)
    if pair < 0 or not amounts[pair] or history.status[pair] & DISLIKED:
        return
    is_whole = -event.weight > amounts[pair] * (1 - 1e-5)
    taken, kind = float(amounts[pair]) if is_whole else -event.weight, event.kind
    amounts[pair] -= taken
    if is_whole and kind & BUYS and not kind & PERSONAL:
        take_back(history.shop.purchases, user, item)
    if not (history.bought[pair] or history.used[pair] or history.is_rated[pair]):
        history.status[pair] &= SKIPPED_LAST
        if not history.kept[pair]:
            _withdraw(history, user, item, pair)
            kind |= UNDONE
    tell(policy, with_rating(with_weight(event, kind, -taken), math.nan, math.nan))


@inline
def _choose(history: History, interaction: Interaction, pair: int, order: int) -> None:
    """Only what uses an item up takes back a dislike."""
    amounts, uses_up = _amounts(history, interaction.kind), not interaction.kind & KEEPS_ITEM
    history.status[pair] = USED_UP if uses_up else history.status[pair] & (USED_UP | DISLIKED)
    if not history.status[pair] & DISLIKED:
        is_shared = not interaction.kind & PERSONAL
        is_new_fan = is_shared and not history.is_fan[pair]
        if interest(interaction) > 0 and is_shared:
            note_interest(history.shop, interaction, pair, order, is_new_fan, amounts[pair] > 0)
        elif interest(interaction) > 0 and not history.is_fan[pair]:
            note_personal_interest(history.shop, interaction, pair)
        amounts[pair] += max(interaction.weight, _LEAST_AMOUNT) * (interaction.earlier != CLICKED)
        history.tallies[interaction.item, FANS] += is_new_fan
        history.is_fan[pair] |= is_shared
        history.is_chosen[pair] = 1


@inline
def _count(history: History, interaction: Interaction) -> None:
    user, item, outcome = interaction.user, interaction.item, interaction.outcome
    is_action = outcome != SKIPPED and interaction.earlier != CLICKED
    history.actions[user] += is_action
    if not interaction.kind & PERSONAL:
        history.shared_actions[user] += is_action
        history.tallies[item, outcome] += outcome != interaction.earlier
        history.tallies[item, SKIPPED] -= interaction.earlier == SKIPPED
        note_arrival(history.shop, item, interaction.time)


@kernel
def note(history: History, policy: Handle, interaction: Interaction, order: int) -> None:
    """A rating older than the user's opinion teaches nothing, and one outside the scale counts as its nearer end.

    `order` is a hash of the id of the event's order, or 0.
    """
    user, item, outcome, rating, replaced = interaction.user, interaction.item, interaction.outcome, math.nan, math.nan
    _count(history, interaction)
    if interaction.kind & UNDOES:
        _undo(history, policy, interaction)
        return
    if interaction.kind & ~PERSONAL == KEEPS_ITEM and not interaction.weight:
        return
    pair = find(history.by_user, user, item)
    if pair < 0:
        pair = append(history.by_user, user, item)
    if not interaction.kind & KEEPS_ITEM:
        history.back[pair] = min(history.answered[user] + history.rest, FOREVER)
    if outcome == SKIPPED:
        history.status[pair] |= SKIPPED_LAST
    elif interaction.kind & DISLIKES:
        history.status[pair] |= DISLIKED
        _withdraw(history, user, item, pair)
    else:
        _choose(history, interaction, pair, order)
        if history.status[pair] & DISLIKED:
            return
    if not math.isnan(interaction.rating):
        if history.is_rated[pair]:
            if interaction.time < history.rated_at[pair]:
                return
            replaced = history.rating[pair]
        rating = min(max(interaction.rating, interaction.scale.low), interaction.scale.high)
        history.rating[pair], history.rated_at[pair], history.is_rated[pair] = rating, interaction.time, 1
    history.taught[user] += policy.hears_clicks or not math.isnan(rating)
    tell(policy, with_rating(interaction, rating, replaced))


@kernel
def note_showing(
    history: History, policy: Handle, scale: Scale, user: int, time: int, placement: int, position: int, item: int,
    outcome: int, earlier: int, rating: float, kind: int, offset: int,
) -> None:  # fmt: skip
    """`offset` is that of the feedback."""
    showing = new_interaction(
        scale, user, item, outcome, rating, earlier=earlier, position=position, placement=placement, kind=kind,
        time=time,
    )  # fmt: skip
    note(history, policy, showing, int64(0))
    if outcome == CLICKED and earlier != CLICKED:
        history.clicked_in[find(history.by_user, user, item)] = offset


@kernel
def last_click(history: History, user: int, item: int) -> int:
    """The offset of the feedback in which a user last clicked an item, or 0."""
    pair = find(history.by_user, user, item)
    return history.clicked_in[pair] if pair >= 0 else 0


class Events(NamedTuple):
    """Events outside lists, as columns."""

    users: Ints
    items: Ints
    ratings: Floats
    kinds: Ints
    weights: Floats
    times: Ints
    orders: Ints
    in_order: bool  # their rows say which came first, and their times do not


@shared
def as_interaction(
    scale: Scale, user: int, item: int, rating: float, kind: int, weight: float, time: int, bulk: bool, in_order: bool
) -> Interaction:
    """An event whose kind is SKIP was passed over in some other system's list."""
    outcome, position, placement, bits = (SKIPPED, 1, ELSEWHERE, 0) if kind == SKIP else (OUTSIDE, 0, HOME, kind)
    return new_interaction(
        scale, user, item, outcome, rating, position=position, placement=placement, kind=bits,
        weight=weight, time=time, bulk=bulk, in_order=in_order,
    )  # fmt: skip


@kernel
def note_events(history: History, policy: Handle, scale: Scale, events: Events, bulk: bool) -> None:
    for n, user in enumerate(events.users):
        event = as_interaction(
            scale, user, events.items[n], events.ratings[n], events.kinds[n], events.weights[n], events.times[n],
            bulk, events.in_order,
        )  # fmt: skip
        note(history, policy, event, events.orders[n])


@kernel
def move_pair(history: History, policy: Handle, scale: Scale, visitor: int, user: int, item: int, time: int) -> None:
    """Give a user what a visitor did with an item, last at that time."""
    source, pair = find(history.by_user, visitor, item), find(history.by_user, user, item)
    if pair < 0:
        pair = append(history.by_user, user, item)
        history.shop.last_day[pair] = history.shop.last_day[source]
    status, rating, replaced = history.status[source], math.nan, math.nan
    if status & (USED_UP | SKIPPED_LAST):
        rest = max(history.back[source] - history.answered[visitor], 0)
        history.back[pair] = max(history.back[pair], history.answered[user] + rest)
    history.status[pair] |= status
    if history.is_rated[source] and (not history.is_rated[pair] or history.rated_at[source] >= history.rated_at[pair]):
        rating, replaced = history.rating[source], history.rating[pair] if history.is_rated[pair] else math.nan
        history.rating[pair], history.rated_at[pair], history.is_rated[pair] = rating, history.rated_at[source], 1
    history.tallies[item, FANS] -= history.is_fan[source] & history.is_fan[pair]
    history.is_fan[pair] |= history.is_fan[source]
    history.clicked_in[pair] = max(history.clicked_in[pair], history.clicked_in[source])
    moved = MOVED | (PERSONAL if history.is_chosen[source] > history.is_fan[source] else 0)
    history.is_chosen[pair] |= history.is_chosen[source]
    weight = 0.0
    for kind in (int64(0), int64(KEEPS_ITEM), int64(BUYS)):
        amounts = _amounts(history, kind)
        amounts[pair], weight = amounts[pair] + amounts[source], weight + amounts[source]
    if history.status[pair] & DISLIKED:
        _withdraw(history, user, item, pair)
    if status & DISLIKED or (history.is_chosen[source] and history.is_chosen[pair]):
        kind = moved | (DISLIKES if status & DISLIKED else 0)
        told = new_interaction(scale, user, item, OUTSIDE, rating, replaced, kind=kind, weight=weight or 1.0, time=time)
        tell(policy, told)
        tell(
            policy, new_interaction(scale, visitor, item, OUTSIDE, kind=moved | UNDOES, weight=-told.weight, time=time)
        )
    history.is_chosen[source] = history.is_fan[source] = 0


@kernel
def clip_ratings(history: History, policy: Handle, old: Scale, new: Scale, bulk: bool) -> int:
    """Revise the opinions that a narrower scale leaves outside, and count them."""
    rows, count = history.by_user, 0
    for user in rows.active[: active_rows(rows)]:
        for slot in range(*span(rows, user)):
            pair, was = rows.pair[slot], history.rating[rows.pair[slot]]
            if history.is_rated[pair] and not new.low <= was <= new.high:
                rating = history.rating[pair] = min(max(was, new.low), new.high)
                tell(policy, new_interaction(old, user, rows.other[slot], OUTSIDE, rating, was, weight=0.0, bulk=bulk))
                count += 1
    return count


def used_by(history: History, user: int) -> Ints:
    """The items that a user chose, in the order that they were met."""
    items, pairs = cells_of(history.by_user, user)
    return items[history.is_chosen[pairs] > 0]


@kernel
def shared_users(history: History, item: int, both: Floats) -> None:
    """For every item, count the fans of both it and `item`."""
    rows = history.by_user
    for user in rows.active[: active_rows(rows)]:
        own = find(rows, int64(user), item)
        if own >= 0 and history.is_fan[own]:
            for slot in range(*span(rows, user)):
                both[rows.other[slot]] += history.is_fan[rows.pair[slot]]


@kernel
def sums_by_user(history: History, values: Floats, sums: Floats) -> None:
    """For every user, add up the `values` of the items that they chose."""
    rows = history.by_user
    for user in rows.active[: active_rows(rows)]:
        for slot in range(*span(rows, user)):
            sums[user] += values[rows.other[slot]] * history.is_chosen[rows.pair[slot]]
