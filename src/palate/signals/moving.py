"""Giving a user what they did with an item as a visitor."""

import math

import numpy as np

from palate.kernels.arrays import int64
from palate.kernels.contract import (
    BUYS,
    DISLIKES,
    KEEPS_ITEM,
    MOVED,
    OUTSIDE,
    PERSONAL,
    UNDOES,
    Handle,
    Scale,
    new_interaction,
    tell,
)
from palate.kernels.jit import inline, kernel
from palate.kernels.rows import append, find
from palate.signals.clock import MICROSECONDS
from palate.signals.history import BOUGHT_LAST, DISLIKED, FANS, RESTING, USED_UP, History
from palate.signals.noting import amounts_of, undo, withdraw


@inline
def _move_rating(history: History, source: int, pair: int) -> tuple[float, float]:
    """The later opinion holds. Returns it if it is the visitor's, and the one that it replaces."""
    if not history.is_rated[source] or (history.is_rated[pair] and history.rated_at[source] < history.rated_at[pair]):
        return math.nan, math.nan
    replaced = history.rating[pair] if history.is_rated[pair] else math.nan
    history.rating[pair] = history.rating[source]
    history.rated_at[pair] = history.rated_at[source]
    history.is_rated[pair] = 1
    return history.rating[pair], replaced


@inline
def _move_amounts(history: History, source: int, pair: int) -> float:
    moved = 0.0
    for kind in (int64(0), int64(KEEPS_ITEM), int64(BUYS)):
        amounts = amounts_of(history, kind)
        amounts[pair] += amounts[source]
        moved += amounts[source]
    return moved


@inline
def _move_status(history: History, source: int, pair: int) -> int:
    """A dislike holds unless the item was used after it. Returns what the user takes of the visitor's status."""
    status = history.status[source]
    if history.opposed_at[source] < history.used_at[pair]:
        status &= ~DISLIKED
    if history.opposed_at[pair] < history.used_at[source]:
        history.status[pair] &= ~DISLIKED
    if history.used_at[source] >= history.used_at[pair]:
        history.status[pair] &= ~BOUGHT_LAST
    else:
        status &= ~BOUGHT_LAST
    history.status[pair] |= status
    for times in history.used_at, history.opposed_at:
        times[pair] = max(times[pair], times[source])
    return status


@inline
def _settle(history: History, policy: Handle, scale: Scale, user: int, item: int, pair: int, owed: float) -> None:
    """Let what one of the two undid take back what the other did."""
    if owed:
        kind, time = MOVED | UNDOES | (BUYS if owed > 0 else 0), int64(history.opposed_at[pair]) * MICROSECONDS
        undoing = new_interaction(scale, user, item, OUTSIDE, kind=kind, weight=-abs(owed), time=time)
        undo(history, policy, undoing, pair)


@kernel
def move_pair(history: History, policy: Handle, scale: Scale, visitor: int, user: int, item: int, time: int) -> None:
    """`time` is when the visitor last met the item."""
    source, pair = find(history.by_user, visitor, item), find(history.by_user, user, item)
    if pair < 0:
        pair = append(history.by_user, user, item)
    status = _move_status(history, source, pair)
    if status & (USED_UP | RESTING):
        rest = max(history.back[source] - history.answered[visitor], 0)
        history.back[pair] = max(history.back[pair], history.answered[user] + rest)
    if history.kept_in[source] == history.session[visitor] and history.last_time[visitor] >= history.last_time[user]:
        history.kept_in[pair] = history.session[user]
    rating, replaced = _move_rating(history, source, pair)
    history.tallies[item, FANS] -= history.is_fan[source] & history.is_fan[pair]
    history.is_fan[pair] |= history.is_fan[source]
    history.clicked_in[pair] = max(history.clicked_in[pair], history.clicked_in[source])
    moved = MOVED | (PERSONAL if history.is_chosen[source] > history.is_fan[source] else 0)
    history.is_chosen[pair] |= history.is_chosen[source]
    weight = _move_amounts(history, source, pair) or 1.0
    if history.status[pair] & DISLIKED:
        withdraw(history, user, item, pair)
    if status & DISLIKED or (history.is_chosen[source] and history.is_chosen[pair]):
        kind = moved | (DISLIKES if status & DISLIKED else 0)
        tell(policy, new_interaction(scale, user, item, OUTSIDE, rating, replaced, kind=kind, weight=weight, time=time))
        tell(policy, new_interaction(scale, visitor, item, OUTSIDE, kind=moved | UNDOES, weight=-weight, time=time))
    history.is_chosen[source] = history.is_fan[source] = 0
    owed, history.owed[pair] = np.float64(history.owed[pair] + history.owed[source]), 0
    _settle(history, policy, scale, user, item, pair, owed)
