"""What each user passed over in lists, each time by the chance that they looked at it.

How far a skip lowers an item, and for how many lists, is learned from what users then click. That is its rest.
"""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.contract import CLICKED, NO_CELL, OUTSIDE, PERSONAL, SKIPPED, UNSEEN, Interaction, opens_slate
from palate.kernels.jit import inline, kernel
from palate.kernels.rows import Rows, append, find, new_rows, span
from palate.signals.attention import CLICKS, MISSES, SHOWINGS, cell_of, count, looked_without_click, new_attention
from palate.signals.base import NOBODY, Feature, Observation, Signal, Subject
from palate.signals.clock import DAY, MICROSECONDS
from palate.signals.recent import REACH
from palate.signals.shortlist import Shortlist

QUICK, SLOW, EVER = range(3)  # sums of a pair's skips, which are also the features
LOOKED, TRUST = 3, 4  # of its last skip
LIST, CELL, EVENTS, STATUS = range(4)  # of its last skip: the user's counts of lists and events, and where it was
SETTLED, DOUBTFUL, MISSED = range(3)  # whether that skip may yet turn out to have been missed
_KEPT = 0.5, 0.9, 1.0  # of each sum, with each list that the user answers
_TAKEN = 0.95  # the chance that a wanted item is clicked once it is looked at
_REDRAWN = 60 * MICROSECONDS  # within which an item that is shown again was redrawn


class Skips(NamedTuple):
    by_user: Rows
    sums: Floats  # by pair
    last: Ints  # by pair
    time: Ints  # by pair: of its last skip
    lists: Ints  # by user: those that they have answered
    attention: Floats


def new_skips(users: int, items: int, pairs: int) -> Skips:
    return Skips(
        by_user=new_rows(users, pairs),
        sums=np.zeros((pairs, 5), np.float32),
        last=np.zeros((pairs, 4), np.int32),
        time=np.zeros(pairs, np.int64),
        lists=np.zeros(users, np.int32),
        attention=new_attention(),
    )


@inline
def count_list(skips: Skips, interaction: Interaction) -> None:
    if interaction.outcome != OUTSIDE and opens_slate(interaction):
        skips.lists[interaction.user] += 1


@kernel
def list_number(skips: Skips, showing: Interaction) -> int:
    """A correction may come after the user has answered other lists."""
    pair = find(skips.by_user, showing.user, showing.item) if showing.earlier == SKIPPED else -1
    return int64(skips.last[pair, LIST] if pair >= 0 else skips.lists[showing.user])


@kernel
def look_at(
    skips: Skips, user: int, item: int, time: int, earlier: int, shelf: int, shares_page: bool, position: int,
    is_sure: bool,
) -> tuple[int, float]:  # fmt: skip
    """A showing's `cell` and `looked`. It `is_sure` to have been looked at if it, or an item below it, was clicked."""
    pair = find(skips.by_user, user, item)
    if earlier == SKIPPED and pair >= 0:
        return int64(skips.last[pair, CELL]), 1.0 - skips.sums[pair, LOOKED]
    if earlier != UNSEEN:
        return int64(NO_CELL), 0.0
    is_redrawn = pair >= 0 and abs(time - skips.time[pair]) < _REDRAWN
    cell = cell_of(shelf, shares_page or is_redrawn, position)
    return cell, 1.0 if is_sure else looked_without_click(skips.attention, cell)


@inline
def _weight_of(looked: float) -> float:
    """From 0 to 1. A wanted item is skipped if it is not looked at, so its odds fall by that chance."""
    return math.log(1 - _TAKEN * min(looked, 1.0)) / math.log(1 - _TAKEN)


@inline
def _note_skip(skips: Skips, event: Observation, pair: int, trust: float) -> None:
    showing, sums, last = event.interaction, skips.sums[pair], skips.last[pair]
    if showing.earlier == UNSEEN:
        for column, kept in enumerate(_KEPT):
            sums[column] *= kept ** (skips.lists[showing.user] - last[LIST])
        sums[LOOKED], sums[TRUST] = 0, trust
        last[LIST], last[CELL], last[EVENTS] = skips.lists[showing.user], showing.cell, event.events
        skips.time[pair] = showing.time
    gain = _weight_of(sums[LOOKED] + showing.looked) - _weight_of(sums[LOOKED])
    for column in range(len(_KEPT)):
        sums[column] += gain
    sums[LOOKED] += showing.looked
    last[STATUS] = DOUBTFUL if sums[LOOKED] < 1 - 1e-6 and showing.cell != NO_CELL else SETTLED


@inline
def _note_choice(skips: Skips, event: Observation, pair: int) -> None:
    """Of an item that the user had skipped. A click that corrects the skip may come after the event that it led to."""
    interaction, sums, last = event.interaction, skips.sums[pair], skips.last[pair]
    away = interaction.time - skips.time[pair]
    is_soon = away == 0 or (0 < away < DAY * MICROSECONDS and event.events - last[EVENTS] <= REACH)
    if interaction.earlier == SKIPPED:
        if last[STATUS] == MISSED:
            count(skips.attention, int64(last[CELL]), int64(MISSES), -float(sums[TRUST]))
        last[STATUS] = SETTLED
    elif last[STATUS] == DOUBTFUL:
        last[STATUS] = MISSED if is_soon and event.vote else SETTLED
        if last[STATUS] == MISSED:
            count(skips.attention, int64(last[CELL]), int64(MISSES), float(sums[TRUST]))
    sums[:LOOKED] = 0


@kernel
def observe(skips: Skips, event: Observation) -> None:
    interaction = event.interaction
    trust = 0.0 if interaction.kind & PERSONAL else interaction.trust
    if interaction.cell != NO_CELL and interaction.earlier == UNSEEN:
        count(skips.attention, interaction.cell, int64(SHOWINGS), trust)
    if interaction.cell != NO_CELL and interaction.outcome == CLICKED:
        count(skips.attention, interaction.cell, int64(CLICKS), trust)
    pair = find(skips.by_user, interaction.user, interaction.item)
    if interaction.outcome == SKIPPED:
        _note_skip(
            skips, event, pair if pair >= 0 else append(skips.by_user, interaction.user, interaction.item), trust
        )
    elif event.interest and pair >= 0:
        _note_choice(skips, event, pair)


@inline
def _sum_before(skips: Skips, pair: int, column: int, list_number: int) -> float:
    """Of the skips in the lists before the one with that number."""
    lists_between = list_number - skips.last[pair, LIST] - 1
    if lists_between < 0:
        return max(skips.sums[pair, column] - _weight_of(skips.sums[pair, LOOKED]), 0.0) / _KEPT[column]
    return skips.sums[pair, column] * _KEPT[column] ** lists_between


@kernel
def fill_skips(skips: Skips, user: int, items: Ints, values: Floats) -> None:
    """Of a few items, the slow sums."""
    for n in range(len(items) if skips.by_user.length[user] else 0):
        pair = find(skips.by_user, user, int64(items[n]))
        values[n] = _sum_before(skips, pair, SLOW, skips.lists[user] + 1) if pair >= 0 else 0.0


@kernel
def describe(skips: Skips, subject: Subject, shortlist: Shortlist, X: Floats) -> None:
    if subject.user == NOBODY:
        return
    for slot in range(*span(skips.by_user, subject.user)):
        place = shortlist.place[skips.by_user.other[slot]]
        for column in range(len(_KEPT) if place else 0):
            X[column, place - 1] = _sum_before(skips, skips.by_user.pair[slot], column, subject.list_number)


SIGNAL = Signal(
    name="skips",
    features=(
        Feature("just skipped", prior=-1.3, from_lists=True),
        Feature("lately skipped", prior=-0.7, from_lists=True),
        Feature("ever skipped", prior=-0.5, scale=3.0, from_lists=True),
    ),
    start=new_skips,
    observe=observe,
    describe=describe,
    for_placements=True,
)
