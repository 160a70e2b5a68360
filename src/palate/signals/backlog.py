"""The last events of an import, held back until the rest is fitted. The blend learns from them as if they were live."""

from typing import NamedTuple

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from palate.kernels.arrays import Array, Floats, Ints
from palate.kernels.contract import CONTEXT_TRAITS, IMPORTED, Interaction, Scale, new_interaction
from palate.kernels.jit import inline

EVENTS = 2**17  # the most that are held
VISITS = 16_000  # the most that the blend learns from,
_SHARE = 0.75  # and the largest share of an import
_USER, _ITEM, _OUTCOME, _POSITION, _PLACEMENT, _KIND, _TIME, _IN_ORDER, _CONTEXT = range(9)
_LOW, _HIGH, _RATING, _REPLACED, _WEIGHT, _DURATION = range(6)
_GOLDEN = (5**0.5 - 1) / 2


class Backlog(NamedTuple):
    """A ring, with a row in each array for each event."""

    integers: Ints
    amounts: Floats
    events: Ints  # [how many this import has had]


def new_backlog(length: int) -> Backlog:
    return Backlog(
        np.zeros((length, _CONTEXT + CONTEXT_TRAITS), np.int64), np.zeros((length, 6)), np.zeros(1, np.int64)
    )


@inline
def write(backlog: Backlog, at: int, event: Interaction) -> None:
    integers = event.user, event.item, event.outcome, event.position, event.placement, event.kind, event.time
    for column, integer in enumerate(integers):
        backlog.integers[at, column] = integer
    backlog.integers[at, _IN_ORDER] = event.in_order
    for column, trait in enumerate(event.context):
        backlog.integers[at, _CONTEXT + column] = trait
    amounts = event.scale.low, event.scale.high, event.rating, event.replaced, event.weight, event.duration
    for column, amount in enumerate(amounts):
        backlog.amounts[at, column] = amount


@inline
def read(backlog: Backlog, at: int, bulk: bool) -> Interaction:
    integers, amounts = backlog.integers[at], backlog.amounts[at]
    return new_interaction(
        Scale(amounts[_LOW], amounts[_HIGH]), integers[_USER], integers[_ITEM], integers[_OUTCOME],
        amounts[_RATING], amounts[_REPLACED], position=integers[_POSITION], placement=integers[_PLACEMENT],
        kind=integers[_KIND] | IMPORTED, weight=amounts[_WEIGHT], duration=amounts[_DURATION], time=integers[_TIME],
        bulk=bulk, in_order=integers[_IN_ORDER] > 0, context=to_fixed_tuple(integers[_CONTEXT:], CONTEXT_TRAITS),
    )  # fmt: skip


def split(users: Ints, times: Array, in_order: Array, count: int) -> tuple[Ints, Ints]:
    """Of the last events of an import of `count`: the places of those to fit, and of those to learn the blend from."""
    order = np.arange(len(users))
    if not count or not (in_order.any() or np.ptp(times)):  # they have no order
        return order, order[:0]
    if in_order.all():  # the users of such a file may be sorted, and the last ones unlike the rest
        _, firsts, inverse = np.unique(users, return_index=True, return_inverse=True)
        order = np.argsort(firsts[inverse] * _GOLDEN % 1, kind="stable")
    opens = np.diff([users[order], times[order]], prepend=np.nan).any(axis=0) | in_order[order]
    starts = np.flatnonzero(opens)[-VISITS:]
    first = min(starts[starts >= len(order) - _SHARE * count], default=len(order))
    return order[:first], order[first:]


def held(backlog: Backlog) -> tuple[Ints, Ints]:
    """The places of its events in the ring, as they are `split`."""
    count = int(backlog.events[0])
    places = np.arange(max(count - EVENTS, 0), count) % EVENTS
    users, times, in_order = (backlog.integers[places, column] for column in (_USER, _TIME, _IN_ORDER))
    earlier, later = split(users, times, in_order > 0, count)
    return places[earlier], places[later]


def clear(backlog: Backlog) -> None:
    count = int(backlog.events[0])
    for array in backlog:
        array[:count] = 0
