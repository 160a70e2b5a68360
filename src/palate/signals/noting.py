"""Taking an interaction into its user's history, on its way to the signals and the policy.

Whether an item is used up, refunded or hidden follows the events' own times, in whatever order they arrive.
"""

import math
from typing import NamedTuple

from numba.np.unsafe.ndarray import to_fixed_tuple

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.contract import (
    BUYS,
    CLICKED,
    CONTEXT_TRAITS,
    DISLIKES,
    ELSEWHERE,
    HOME,
    KEEPS_ITEM,
    OUTSIDE,
    PERSONAL,
    SKIPPED,
    UNDOES,
    UNDONE,
    VIEWS,
    Handle,
    Interaction,
    Scale,
    confirms_skip,
    interest,
    new_interaction,
    tell,
    with_rating,
    with_weight,
)
from palate.kernels.jit import inline, kernel, shared, slicer
from palate.kernels.rows import active_rows, append, find, span
from palate.signals.baskets import add_line, take_back
from palate.signals.clock import MICROSECONDS
from palate.signals.history import (
    BOUGHT_LAST,
    BY_ATTENTION,
    BY_POLICY,
    DISLIKED,
    FANS,
    FOREVER,
    RESTING,
    SKIPPED_LAST,
    USED_UP,
    VIEWED,
    History,
)
from palate.signals.recent import SESSION
from palate.signals.skips import Skips, look_at

SKIP = -1  # in place of the bits of an event's kind
_LEAST_AMOUNT = 1e-6
_WHOLE = 1 - 1e-5  # of an amount, but for rounding


@slicer
def amounts_of(history: History, kind: int) -> Floats:
    return history.bought if kind & BUYS else history.kept if kind & KEEPS_ITEM else history.used


@kernel
def withdraw(history: History, user: int, item: int, pair: int) -> None:
    history.is_chosen[pair] = 0
    if history.is_fan[pair]:
        history.is_fan[pair] = 0
        history.tallies[item, FANS] -= 1
        take_back(history.purchases, user, item)
        take_back(history.sessions, user, item)


@inline
def _second_of(event: Interaction) -> int:
    return min(max(event.time // MICROSECONDS, 0), FOREVER)


@inline
def _owe(history: History, event: Interaction, pair: int, weight: float) -> None:
    """For an earlier event that has yet to arrive."""
    if weight and not event.kind & KEEPS_ITEM:
        history.owed[pair] += weight if event.kind & BUYS else -weight
        history.opposed_at[pair] = max(history.opposed_at[pair], _second_of(event))


@inline
def _was_taken_back(history: History, event: Interaction, pair: int) -> bool:
    """Whether a later event, which arrived first, undid this one or disliked its item."""
    if event.kind & KEEPS_ITEM or _second_of(event) >= history.opposed_at[pair]:
        return False
    sign = 1.0 if event.kind & BUYS else -1.0
    paid = min(max(sign * history.owed[pair], 0.0), event.weight)
    history.owed[pair] -= sign * paid
    if paid > event.weight * _WHOLE or history.status[pair] & DISLIKED:
        return True
    amounts_of(history, event.kind)[pair] -= paid
    return False


@kernel
def undo(history: History, policy: Handle, event: Interaction, pair: int) -> None:
    """It takes back no more than the user's earlier events of its kind gave."""
    user, item, kind = event.user, event.item, event.kind
    amounts = amounts_of(history, kind)
    if history.status[pair] & DISLIKED:
        return
    is_whole = -event.weight > amounts[pair] * _WHOLE
    is_same_kind = not kind & KEEPS_ITEM and (kind & BUYS > 0) == (history.status[pair] & BOUGHT_LAST > 0)
    if not amounts[pair] or (is_whole and is_same_kind and _second_of(event) < history.used_at[pair]):
        _owe(history, event, pair, -event.weight)
        return
    taken = float(amounts[pair]) if is_whole else -event.weight
    _owe(history, event, pair, max(-event.weight - taken, 0.0))
    amounts[pair] -= taken
    if is_whole and kind & BUYS and not kind & PERSONAL:
        take_back(history.purchases, user, item)
    if not (history.bought[pair] or history.used[pair] or history.is_rated[pair]):
        history.status[pair] &= ~USED_UP
        if not history.kept[pair]:
            history.status[pair] &= ~VIEWED
            history.kept_in[pair] = 0
            withdraw(history, user, item, pair)
            kind |= UNDONE
    tell(policy, with_rating(with_weight(event, kind, -taken), math.nan, math.nan))


@inline
def _choose(history: History, interaction: Interaction, pair: int, order: int) -> None:
    """Only what uses an item up takes back a dislike."""
    user, item, kind = interaction.user, interaction.item, interaction.kind
    if kind & KEEPS_ITEM:
        history.status[pair] &= ~(SKIPPED_LAST | RESTING)
        history.status[pair] |= VIEWED if kind & VIEWS else 0
        if interaction.time >= history.last_time[user] - SESSION * MICROSECONDS:
            history.kept_in[pair] = history.session[user]
    else:
        history.status[pair] = USED_UP | history.status[pair] & (VIEWED | BOUGHT_LAST)
        if _second_of(interaction) >= history.used_at[pair]:
            history.used_at[pair] = _second_of(interaction)
            history.status[pair] = history.status[pair] & ~BOUGHT_LAST | (BOUGHT_LAST if kind & BUYS else 0)
        history.back[pair] = min(history.answered[user] + history.habits.rest, FOREVER)
    if history.status[pair] & DISLIKED:
        return
    amounts_of(history, kind)[pair] += max(interaction.weight, _LEAST_AMOUNT) * (interaction.earlier != CLICKED)
    history.is_chosen[pair] = 1
    if not kind & PERSONAL:
        history.tallies[item, FANS] += not history.is_fan[pair]
        history.is_fan[pair] = 1
        if interest(interaction) > 0:
            add_line(history.purchases if kind & BUYS else history.sessions, user, item, interaction.time, order)


@inline
def _skip(history: History, interaction: Interaction, pair: int) -> None:
    history.status[pair] |= SKIPPED_LAST
    rest, rest_is = history.habits.rest, history.habits.rest_is
    if rest_is == BY_ATTENTION and not confirms_skip(interaction):
        rest = round(rest * interaction.looked)
    if rest_is != BY_POLICY and rest:
        history.status[pair] |= RESTING
        history.back[pair] = min(history.answered[interaction.user] + rest, FOREVER)


@inline
def _count(history: History, interaction: Interaction) -> None:
    user, item, outcome = interaction.user, interaction.item, interaction.outcome
    if not history.session[user] or interaction.time > history.last_time[user] + SESSION * MICROSECONDS:
        history.session[user] += 1
        history.last_time[user] = interaction.time
    history.last_time[user] = max(history.last_time[user], interaction.time)
    is_action = outcome != SKIPPED and interaction.earlier != CLICKED
    history.actions[user] += is_action
    if not interaction.kind & PERSONAL:
        history.shared_actions[user] += is_action
        if outcome != interaction.earlier:
            history.tallies[item, outcome] += 1
            history.tallies[item, SKIPPED] -= interaction.earlier == SKIPPED


@kernel
def note(history: History, policy: Handle, interaction: Interaction, order: int) -> None:
    """A rating older than the user's opinion teaches nothing, and one outside the scale counts as its nearer end.

    `order` is a hash of the id of the event's order, or 0.
    """
    user, item = interaction.user, interaction.item
    _count(history, interaction)
    if interaction.kind & KEEPS_ITEM and not interaction.weight:
        return
    pair = find(history.by_user, user, item)
    if pair < 0:
        pair = append(history.by_user, user, item)
    if interaction.kind & UNDOES:
        undo(history, policy, interaction, pair)
        return
    if interaction.outcome == SKIPPED:
        _skip(history, interaction, pair)
    elif interaction.kind & DISLIKES:
        if _second_of(interaction) < history.used_at[pair]:
            return
        history.status[pair] |= DISLIKED
        history.opposed_at[pair] = max(history.opposed_at[pair], _second_of(interaction))
        withdraw(history, user, item, pair)
    elif _was_taken_back(history, interaction, pair):
        return
    else:
        _choose(history, interaction, pair, order)
        if history.status[pair] & DISLIKED:
            return
    rating = replaced = math.nan
    if not math.isnan(interaction.rating):
        if history.is_rated[pair]:
            if interaction.time < history.rated_at[pair]:
                return
            replaced = history.rating[pair]
        rating = min(max(interaction.rating, interaction.scale.low), interaction.scale.high)
        history.rating[pair] = rating
        history.rated_at[pair] = interaction.time
        history.is_rated[pair] = 1
    history.taught[user] += (policy.learn != 0 and history.habits.hears_clicks > 0) or not math.isnan(rating)
    tell(policy, with_rating(interaction, rating, replaced))


class Report(NamedTuple):
    """What a feedback says of all its items."""

    user: int
    time: int
    offset: int  # in the log
    placement: int
    shelf: int  # the number of its placement
    kind: int
    trust: float
    last_click: int  # its position, or −1
    context: tuple[int, ...]
    viewed: tuple[int, ...]


@kernel
def note_showing(
    history: History, policy: Handle, skips: Skips, scale: Scale, report: Report, shares_page: bool,
    position: int, item: int, outcome: int, earlier: int, rating: float,
) -> float:  # fmt: skip
    """Returns its `looked`."""
    is_sure = position <= report.last_click
    cell, looked = look_at(skips, report.user, item, report.time, earlier, report.shelf, shares_page, position, is_sure)
    if outcome == SKIPPED and earlier == SKIPPED and looked < 1e-6:
        return 0.0
    showing = new_interaction(
        scale, report.user, item, outcome, rating, earlier=earlier, position=position, placement=report.placement,
        kind=report.kind, time=report.time, looked=looked, cell=cell, trust=report.trust,
        context=report.context, viewed=report.viewed,
    )  # fmt: skip
    note(history, policy, showing, int64(0))
    if outcome == CLICKED and earlier != CLICKED:
        history.clicked_in[find(history.by_user, report.user, item)] = report.offset
    return looked


class Events(NamedTuple):
    """Events outside lists, as columns."""

    users: Ints
    items: Ints
    ratings: Floats
    kinds: Ints
    weights: Floats
    durations: Floats
    times: Ints
    orders: Ints
    contexts: Ints  # each one's row of `traits`
    traits: Ints
    in_order: bool  # their rows say which came first, and their times do not


@shared
def as_interaction(
    scale: Scale, user: int, item: int, rating: float, kind: int, weight: float, duration: float, time: int,
    context: tuple[int, ...], bulk: bool, in_order: bool,
) -> Interaction:  # fmt: skip
    """An event whose kind is SKIP was passed over in some other system's list."""
    outcome, position, placement, bits = (SKIPPED, 1, ELSEWHERE, 0) if kind == SKIP else (OUTSIDE, 0, HOME, kind)
    return new_interaction(
        scale, user, item, outcome, rating, position=position, placement=placement, kind=bits,
        weight=1.0 if kind == SKIP else weight, duration=duration, time=time, bulk=bulk, in_order=in_order,
        context=context,
    )  # fmt: skip


@kernel
def note_events(history: History, policy: Handle, scale: Scale, events: Events, bulk: bool) -> None:
    for n, user in enumerate(events.users):
        event = as_interaction(
            scale, user, events.items[n], events.ratings[n], events.kinds[n], events.weights[n], events.durations[n],
            events.times[n], to_fixed_tuple(events.traits[events.contexts[n]], CONTEXT_TRAITS), bulk, events.in_order,
        )  # fmt: skip
        note(history, policy, event, events.orders[n])


@kernel
def clip_ratings(history: History, policy: Handle, old: Scale, new: Scale, bulk: bool) -> int:
    """Revise the opinions that a narrower scale leaves outside, and count them."""
    rows, count = history.by_user, 0
    for user in rows.active[: active_rows(rows)]:
        for slot in range(*span(rows, user)):
            pair = rows.pair[slot]
            was = history.rating[pair]
            if history.is_rated[pair] and not new.low <= was <= new.high:
                rating = history.rating[pair] = min(max(was, new.low), new.high)
                tell(policy, new_interaction(old, user, rows.other[slot], OUTSIDE, rating, was, weight=0.0, bulk=bulk))
                count += 1
    return count
