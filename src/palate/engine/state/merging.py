"""Giving a user all that they did as a visitor."""

from typing import Any

from palate.engine.state.state import NAMELESS, State
from palate.kernels.rows import cells_of
from palate.signals.baskets import adopt_lines, items_of, lines_of_user
from palate.signals.clock import MICROSECONDS
from palate.signals.moving import move_pair
from palate.signals.recent import SESSION
from palate.store.records import Merge


def _last_times(state: State, user: int) -> dict[int, int]:
    """Of each item that a user showed interest in, as far as the latest baskets say."""
    rings = state.history.sessions, state.history.purchases
    lines = [(baskets, lines_of_user(baskets, user)) for baskets in rings]
    events = sorted(
        pair
        for baskets, own in lines
        for pair in zip(baskets.times[own].tolist(), items_of(baskets, own).tolist(), strict=True)
    )
    return {item: time for time, item in events}


def _move_history(state: State, visitor: int, user: int, now: int) -> None:
    items, times = cells_of(state.history.by_user, visitor)[0].tolist(), _last_times(state, visitor)
    state.reserve(len(items))
    history, earliest = state.history, min(times.values(), default=now)
    history.session[user] += history.last_time[visitor] > history.last_time[user] + SESSION * MICROSECONDS
    for time, item in sorted(((times.get(item, earliest), item) for item in items), key=lambda pair: pair[0]):
        move_pair(history, state.learner.learning, state.scale, visitor, user, item, time)
    for baskets in history.sessions, history.purchases:
        adopt_lines(baskets, visitor, user)
    history.last_time[user] = max(history.last_time[user], history.last_time[visitor])
    for counts in history.actions, history.shared_actions, history.taught:
        counts[user], counts[visitor] = counts[user] + counts[visitor], 0


def merge(state: State, record: Merge, now: int) -> dict[str, Any]:
    """Returns the visitor's attributes that the user lacks."""
    users, visitor, user = state.users, record.visitor, state.identities.owner(record.user)
    if visitor == user or state.identities.owner(visitor) != visitor:
        return {}
    source, attributes = users.row(visitor), {}
    if source == len(users):
        users.add(user)
    elif users.row(user) == len(users):
        users.rename(visitor, user)
    else:
        _move_history(state, source, users.row(user), now)
        state.value_clicks.merge(source, users.row(user), list(state.catalogue.names))
        users.rename(visitor, f"{NAMELESS}merged {source}")
        theirs, own = dict(state.profiles.rows.get(source, {})), state.profiles.rows.get(users.row(user), {})
        state.profiles.update(source, dict.fromkeys(theirs))
        attributes = {name: value for name, value in theirs.items() if name not in own}
    state.identities.join(visitor, user)
    state.reserve(0)
    return attributes
