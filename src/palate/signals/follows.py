"""What came after each item for other users, and what came before it or in the same visit."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.jit import inline, kernel
from palate.signals.base import Feature, Observation, Signal, Subject, Why
from palate.signals.recent import REACH, RECENT, weights_at
from palate.signals.shortlist import Shortlist, is_new, keep_best, listed, offer
from palate.signals.transitions import SLOTS, Transitions, link, new_transitions, row_of, share_of, share_unit

_RETRIEVED = 160
# The features: for each table, an item's shares of the rows of the last recent item, of the last few, and of many.
AFTER, BESIDE, FEATURES = 0, 3, 6
_FEW, _MANY = 1, 2
_IS_REACHED = 7  # a further column of `shares`


class Spread(NamedTuple):
    shares: Floats  # by item: its features for the latest subject
    reached: Ints  # the items that have any
    length: Ints  # [of those]


class Follows(NamedTuple):
    after: Transitions
    beside: Transitions
    work: Spread


def new_follows(users: int, items: int, pairs: int) -> Follows:
    work = Spread(np.zeros((items, 8), np.float32), np.zeros(2 * RECENT * SLOTS + 1, np.uint32), np.zeros(1, np.int64))
    return Follows(new_transitions(items, pairs), new_transitions(items, pairs), work)


@kernel
def observe(follows: Follows, event: Observation) -> None:
    """Link an item with its user's nearest events, by 1 over their distance."""
    item, weight, at = event.interaction.item, event.interest * event.vote, event.later
    if not weight:
        return
    together = 0  # the user's other events in the same visit
    while not event.opens_visit and at + together < len(event.recent):
        if event.recent_seconds[at + together] != event.seconds:
            break
        together += 1
    for slot in range(max(at - REACH, 0), min(at + REACH, len(event.recent))):
        other = int64(event.recent[slot])
        if other == item:
            continue
        if at <= slot < at + together:
            link(follows.beside, other, item, weight / math.sqrt(together + 1), event.pairs)
            link(follows.beside, item, other, weight / math.sqrt(together + 1), event.pairs)
        else:
            first, second = (other, item) if slot >= at else (item, other)
            distance = slot - at + 1 if slot >= at else at - slot
            link(follows.after, first, second, weight / distance, event.pairs)
            link(follows.beside, second, first, weight / distance, event.pairs)


@kernel
def _spread_row(work: Spread, table: Transitions, first: int, item: int, age: int) -> None:
    others, weights = row_of(table, item)
    unit = share_unit(table, item)
    last, few, many = weights_at(age)
    of_last, of_few, of_many = np.float32(unit * last), np.float32(unit * few), np.float32(unit * many)
    shares, count = work.shares, work.length[0]
    for slot in range(len(others)):
        other = others[slot]
        work.reached[np.uint32(count)] = other
        count += shares[other, _IS_REACHED] == 0
        shares[other, _IS_REACHED] = 1
        shares[other, np.uint32(first + _MANY)] += of_many * weights[slot]
    for slot in range(len(others) if few else 0):
        shares[others[slot], np.uint32(first + _FEW)] += of_few * weights[slot]
    for slot in range(len(others) if last else 0):
        shares[others[slot], np.uint32(first)] += of_last * weights[slot]
    work.length[0] = count


@kernel
def prepare(follows: Follows, subject: Subject) -> None:
    if subject.is_few:
        return
    work = follows.work
    for item in work.reached[: work.length[0]]:
        for column in range(8):
            work.shares[item, column] = 0
    work.length[0] = 0
    for age, item in enumerate(subject.recent):
        _spread_row(work, follows.after, int64(AFTER), int64(item), int64(age))
        _spread_row(work, follows.beside, int64(BESIDE), int64(item), int64(age))


@kernel
def retrieve(follows: Follows, subject: Subject, shortlist: Shortlist, allowed: Ints) -> None:
    for item in follows.work.reached[: follows.work.length[0]]:
        shares = follows.work.shares[item]
        priority = shares[AFTER + _FEW] + shares[AFTER + _MANY] + shares[BESIDE + _FEW] + shares[BESIDE + _MANY]
        offer(shortlist, item, priority, is_new(shortlist, allowed, item))
    keep_best(shortlist, int64(_RETRIEVED))


@inline
def _look_up(follows: Follows, subject: Subject, item: int, X: Floats, place: int) -> None:
    for age, earlier in enumerate(subject.recent):
        after, beside = share_of(follows.after, int64(earlier), item), share_of(follows.beside, int64(earlier), item)
        if after or beside:
            for column, weight in enumerate(weights_at(age)):
                X[AFTER + column, place] += weight * after
                X[BESIDE + column, place] += weight * beside


@kernel
def describe(follows: Follows, subject: Subject, shortlist: Shortlist, X: Floats) -> None:
    for n, item in enumerate(listed(shortlist)):
        if subject.is_few:
            _look_up(follows, subject, int64(item), X, n)
        else:
            for feature in range(FEATURES):
                X[feature, n] = follows.work.shares[item, feature]


def reason(follows: Follows, subject: Subject, item: int, features: Mapping[str, float]) -> Why | None:
    """It names the recent item with the strongest link."""
    if not any(features.values()):
        return None
    recent = subject.recent.tolist()
    shares = np.array([[share_of(table, row, item) for table in (follows.after, follows.beside)] for row in recent])
    age = int((shares.sum(axis=1) * [sum(weights_at(age)) for age in range(len(recent))]).argmax())
    after, beside = shares[age]
    return Why("follows" if after >= beside else "beside", (recent[age],))


SIGNAL = Signal(
    name="follows",
    features=tuple(
        Feature(f"{table} {span}", prior=0.3, scale=300.0)
        for table in ("after", "beside")
        for span in ("the last", "the last few", "many")
    ),
    start=new_follows,
    observe=observe,
    prepare=prepare,
    retrieve=retrieve,
    retrieved=_RETRIEVED,
    describe=describe,
    reason=reason,
    wordings={"follows": "Often follows {}", "beside": "Often goes with {}"},
)
