"""The last events of an import, held back until the rest is fitted. The blend learns from them as if they were live."""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Array, Floats, Ints
from palate.kernels.contract import Interaction, Scale, new_interaction
from palate.kernels.jit import inline

EVENTS = 2**17  # the most that are held
VISITS = 16_000  # the most that the blend learns from,
_SHARE = 0.75  # and the largest share of an import
_USER, _TIME, _IN_ORDER = 2, 8, 9
_GOLDEN = (5**0.5 - 1) / 2


class Backlog(NamedTuple):
    rows: Floats  # a ring
    events: Ints  # [how many this import has had]


def new_backlog() -> Backlog:
    return Backlog(np.zeros((EVENTS, 13)), np.zeros(1, np.int64))


@inline
def write(row: Floats, event: Interaction) -> None:
    row[0], row[1], row[2], row[3], row[4] = event.scale.low, event.scale.high, event.user, event.item, event.rating
    row[5], row[6], row[7], row[8], row[9] = event.replaced, event.kind, event.weight, event.time, event.in_order
    row[10], row[11], row[12] = event.outcome, event.position, event.placement


@inline
def read(row: Floats, bulk: bool) -> Interaction:
    return new_interaction(
        Scale(row[0], row[1]), row[2], row[3], row[10], row[4], row[5], position=row[11], placement=row[12],
        kind=row[6], weight=row[7], time=row[8], bulk=bulk, in_order=row[9] > 0,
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


def drain(backlog: Backlog) -> tuple[Floats, Floats]:
    """Empty it, and return its events as they are `split`."""
    count = int(backlog.events[0])
    rows = np.roll(backlog.rows[:count], -count * (count > EVENTS), axis=0)
    backlog.rows[:count], backlog.events[0] = 0, 0
    earlier, later = split(rows[:, _USER].astype(int), rows[:, _TIME], rows[:, _IN_ORDER] > 0, count)
    return rows[earlier], rows[later]
