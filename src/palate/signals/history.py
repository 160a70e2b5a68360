"""What each user has done with each item, and what that says of whether it may be shown to them."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Array, Floats, Ints
from palate.kernels.growth import Growable
from palate.kernels.jit import inline, kernel
from palate.kernels.rows import Rows, cells_of, find, new_rows
from palate.signals.baskets import Baskets, new_baskets

# A list's rule: when a used item may return, or else that nothing is held back. Two more bits may be set beside it.
NEVER, REST, ALWAYS, UNFILTERED = range(4)
HOLDS_SESSION = 4  # what the user viewed or saved in their latest session is held back
VIEWS_USE_UP = 8
FANS = 0  # a column of `tallies`; the others are numbered by outcome
FOREVER = 2**32 - 1
USED_UP, SKIPPED_LAST, DISLIKED, VIEWED, RESTING, BOUGHT_LAST = 1, 2, 4, 8, 16, 32  # the bits of a pair's status
FIXED, BY_ATTENTION, BY_POLICY = range(3)  # who decides how long a skipped item rests


class Habits(NamedTuple):
    """What a store's settings and policy say of how histories are kept."""

    rest: int  # answered slates
    rest_is: int
    hears_clicks: int


class History(NamedTuple):
    by_user: Rows
    status: Ints  # by pair
    back: Ints  # by pair: the user's count of answered slates at which its rest ends
    kept_in: Ints  # by pair: the user's last session in which they viewed or saved the item
    rating: Floats  # by pair: the user's opinion
    rated_at: Ints  # by pair
    is_rated: Ints  # by pair
    is_chosen: Ints  # by pair: viewed, clicked, rated or bought, and since then neither disliked nor undone
    is_fan: Ints  # by pair: chosen, and not only by personal events
    clicked_in: Ints  # by pair: the offset of the feedback that has its last click, or 0
    kept: Floats  # by pair: the summed weight of its events that leave the item eligible,
    bought: Floats  # of its purchases,
    used: Floats  # and of the others
    used_at: Ints  # by pair, in epoch seconds: of the latest event that used the item up,
    opposed_at: Ints  # and of the latest dislike, or undoing that is `owed`
    owed: Floats  # by pair: the weight that refunds found no purchase for yet. If negative, of other undoings
    answered: Ints  # by user: slates with feedback
    actions: Ints  # by user: events, and clicks in lists
    shared_actions: Ints  # by user: those of them that are not personal
    taught: Ints  # by user: interactions that the policy was given
    session: Ints  # by user: the number of their latest, from 1
    last_time: Ints  # by user: of their last event or feedback
    tallies: Ints  # by item: its fans; its skips, clicks and outside events, less the personal ones
    purchases: Baskets
    sessions: Baskets  # of all other events that show interest
    habits: Habits


def new_history(habits: Habits, users: int, items: int, pairs: int, lines: int) -> History:
    return History(
        by_user=new_rows(users, pairs),
        status=np.zeros(pairs, np.uint8),
        back=np.zeros(pairs, np.uint32),
        kept_in=np.zeros(pairs, np.uint32),
        rating=np.zeros(pairs),
        rated_at=np.zeros(pairs, np.int64),
        is_rated=np.zeros(pairs, np.uint8),
        is_chosen=np.zeros(pairs, np.uint8),
        is_fan=np.zeros(pairs, np.uint8),
        clicked_in=np.zeros(pairs, np.int64),
        kept=np.zeros(pairs, np.float32),
        bought=np.zeros(pairs, np.float32),
        used=np.zeros(pairs, np.float32),
        used_at=np.zeros(pairs, np.uint32),
        opposed_at=np.zeros(pairs, np.uint32),
        owed=np.zeros(pairs, np.float32),
        answered=np.zeros(users, np.int64),
        actions=np.zeros(users, np.int64),
        shared_actions=np.zeros(users, np.uint32),
        taught=np.zeros(users, np.int64),
        session=np.zeros(users, np.uint32),
        last_time=np.zeros(users, np.int64),
        tallies=np.zeros((items, 4), np.int64),
        purchases=new_baskets(users, items, lines),
        sessions=new_baskets(users, items, lines),
        habits=habits,
    )


def growable_history(habits: Habits, capacity: Sequence[int], saved: dict[str, Array] | None) -> Growable[History]:
    return Growable(functools.partial(new_history, habits), capacity, saved)


@inline
def wait_of(history: History, user: int, pair: int, rule: int) -> int:
    """How many more slates a user must answer before an item may be shown to them, or FOREVER."""
    status, repeats = history.status[pair], rule & UNFILTERED
    if repeats == UNFILTERED:
        return 0
    is_used_up = status & USED_UP or (status & VIEWED and rule & VIEWS_USE_UP)
    if status & DISLIKED or (is_used_up and repeats == NEVER):
        return FOREVER
    if rule & HOLDS_SESSION and history.kept_in[pair] == history.session[user]:
        return FOREVER
    rests = status & RESTING or (status & USED_UP and repeats == REST)
    return max(0, history.back[pair] - history.answered[user]) if rests else 0


@kernel
def last_click(history: History, user: int, item: int) -> int:
    """The offset of the feedback in which a user last clicked an item, or 0."""
    pair = find(history.by_user, user, item)
    return history.clicked_in[pair] if pair >= 0 else 0


def used_by(history: History, user: int) -> Ints:
    """The items that a user chose, in the order that they were met."""
    items, pairs = cells_of(history.by_user, user)
    return items[history.is_chosen[pairs] > 0]
