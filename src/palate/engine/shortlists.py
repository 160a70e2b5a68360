"""Narrowing a large catalogue to the items that can be in each list, in one pass for several requests."""

import contextlib
from typing import NamedTuple

import numpy as np

from palate.engine.history import waiting
from palate.engine.requests import Request
from palate.engine.state import State
from palate.errors import DataError
from palate.kernels.arrays import Ints
from palate.kernels.scan import Wish

_NEED_EVERY_SCORE = {"candidates", "context", "diversity", "cap"}


class Shortlist(NamedTuple):
    rows: Ints
    eligible: int  # in the whole catalogue


def shortlists(state: State, asked: list[tuple[str | None, Request]]) -> list[Shortlist | None]:
    """None for a request that must go through the whole catalogue."""
    n, wishes, found = len(state.items), dict[int, Wish](), dict[int, Shortlist]()
    on_offer = state.catalogue.allowed(n + 1, None)
    for at, (user, request) in enumerate(asked):
        if _NEED_EVERY_SCORE.isdisjoint(request):
            with contextlib.suppress(DataError):  # a bad filter is refused in its own turn
                allowed = state.catalogue.allowed(n + 1, request["where"]) if "where" in request else on_offer
                row = state.users.row(user)
                barred = np.union1d(waiting(state.history, row), state.items.rows(request.get("exclude", [])))
                wishes[at] = Wish(row, request["k"], allowed, barred[barred < n])
    narrowed = state.learner.policy.shortlists(state.learner.pinned, n, list(wishes.values()))
    for (at, (_, k, allowed, barred)), rows in zip(wishes.items(), narrowed, strict=True):
        eligible = n - len(barred) if allowed is None else np.count_nonzero(allowed[:n]) - allowed[barred].sum()
        if rows is not None and eligible >= k:  # else resting items are called back
            found[at] = Shortlist(rows, int(eligible))
    return [found.get(at) for at in range(len(asked))]
