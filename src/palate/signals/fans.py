"""Sums over all users' histories, for a policy that has no vectors."""

from palate.kernels.arrays import Floats, int64
from palate.kernels.jit import kernel
from palate.kernels.rows import active_rows, find, span
from palate.signals.history import History


@kernel
def shared_users(history: History, item: int, both: Floats) -> None:
    """For every item, count the fans of both it and `item`."""
    rows = history.by_user
    for user in rows.active[: active_rows(rows)]:
        pair = find(rows, int64(user), item)
        if pair >= 0 and history.is_fan[pair]:
            for slot in range(*span(rows, user)):
                both[rows.other[slot]] += history.is_fan[rows.pair[slot]]


@kernel
def sums_by_user(history: History, values: Floats, sums: Floats) -> None:
    """For every user, add up the `values` of the items that they chose."""
    rows = history.by_user
    for user in rows.active[: active_rows(rows)]:
        for slot in range(*span(rows, user)):
            sums[user] += values[rows.other[slot]] * history.is_chosen[rows.pair[slot]]
