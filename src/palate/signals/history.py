"""What each user has done with each item. Every live interaction passes through here on its way to the policy."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Array, Floats, Ints, int64
from palate.kernels.contract import (
    CLICKED,
    OUTSIDE,
    SKIPPED,
    Handle,
    Interaction,
    Scale,
    new_interaction,
    tell,
    with_rating,
)
from palate.kernels.growth import Growable
from palate.kernels.jit import kernel
from palate.kernels.rows import Rows, active_rows, append, cells_of, find, new_rows, span

REPEATS = ("never", "rest", "always")
FANS = 0  # a column of `tallies`; the others are numbered by outcome
FOREVER = 2**32 - 1


class History(NamedTuple):
    by_user: Rows
    back: Ints  # by pair: the user's count of answered slates from which the item may be shown again
    rating: Floats  # by pair: the user's opinion
    rated_at: Ints  # by pair
    is_rated: Ints  # by pair
    is_used: Ints  # by pair: clicked, rated or bought
    answered: Ints  # by user: slates with feedback
    actions: Ints  # by user: ratings, clicks and purchases
    taught: Ints  # by user: interactions that the policy was given
    tallies: Ints  # by item: its users who clicked, rated or bought; its skips, clicks and outside events
    skip_rest: int
    action_rest: int


def new_history(repeats: str, rest: int, users: int, items: int, pairs: int) -> History:
    return History(
        by_user=new_rows(users, pairs),
        back=np.zeros(pairs, np.uint32),
        rating=np.zeros(pairs),
        rated_at=np.zeros(pairs, np.int64),
        is_rated=np.zeros(pairs, np.uint8),
        is_used=np.zeros(pairs, np.uint8),
        answered=np.zeros(users, np.int64),
        actions=np.zeros(users, np.int64),
        taught=np.zeros(users, np.int64),
        tallies=np.zeros((items, 4), np.int64),
        skip_rest=rest,
        action_rest={"never": FOREVER, "rest": rest, "always": 0}[repeats],
    )


def growable_history(repeats: str, rest: int, capacity: Sequence[int], saved: dict[str, Array] | None) -> Growable:
    return Growable(functools.partial(new_history, repeats, rest), capacity, saved)


@kernel
def note(history: History, policy: Handle, interaction: Interaction) -> None:
    """A rating older than the user's opinion teaches nothing, and one outside the scale counts as its nearer end."""
    user, item, outcome, rating, replaced = interaction.user, interaction.item, interaction.outcome, math.nan, math.nan
    pair = find(history.by_user, user, item)
    if pair < 0:
        pair = append(history.by_user, user, item)
    if history.back[pair] != FOREVER:
        rest = history.skip_rest if outcome == SKIPPED else history.action_rest
        history.back[pair] = min(history.answered[user] + rest, FOREVER)
    history.actions[user] += outcome != SKIPPED and interaction.earlier != CLICKED
    history.tallies[item, FANS] += outcome != SKIPPED and not history.is_used[pair]
    history.tallies[item, outcome] += outcome != interaction.earlier
    history.tallies[item, SKIPPED] -= interaction.earlier == SKIPPED
    history.is_used[pair] |= outcome != SKIPPED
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
    history: History, policy: Handle, scale: Scale, user: int, time: int, position: int, item: int, outcome: int,
    earlier: int, rating: float,
) -> None:  # fmt: skip
    note(
        history,
        policy,
        new_interaction(scale, user, item, outcome, rating, earlier=earlier, position=position, time=time),
    )


class Events(NamedTuple):
    """Events outside lists, as columns."""

    users: Ints
    items: Ints
    ratings: Floats
    kinds: Ints
    weights: Floats
    times: Ints
    in_order: bool  # their rows say which came first, and their times do not


@kernel
def note_events(history: History, policy: Handle, scale: Scale, events: Events, bulk: bool) -> None:
    for n, user in enumerate(events.users):
        event = new_interaction(
            scale, user, events.items[n], OUTSIDE, events.ratings[n],
            kind=events.kinds[n], weight=events.weights[n], time=events.times[n], bulk=bulk, in_order=events.in_order,
        )  # fmt: skip
        note(history, policy, event)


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
    """The items that a user clicked, rated or bought, in the order that they were met."""
    items, pairs = cells_of(history.by_user, user)
    return items[history.is_used[pairs] > 0]


@kernel
def shared_users(history: History, item: int, both: Floats) -> None:
    """For every item, count the users who used both it and `item`."""
    rows = history.by_user
    for user in rows.active[: active_rows(rows)]:
        own = find(rows, int64(user), item)
        if own >= 0 and history.is_used[own]:
            for slot in range(*span(rows, user)):
                both[rows.other[slot]] += history.is_used[rows.pair[slot]]
