"""The users who are most likely to want an item."""

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.policies.capabilities import Factorizes, has_capability
from palate.ranking.eligibility import mark_eligible_users
from palate.ranking.similarity import by_counting
from palate.ranking.view import StateView
from palate.signals.history import sums_by_user

_USERS_AT_ONCE = 2**16


def _scores(state: StateView, users: Ints, item: int) -> Floats:
    """By the policy's factors, or where it has none, by how similar each user's items are to this one."""
    if has_capability(learner := state.learner, Factorizes):
        parts = np.array_split(users, len(users) // _USERS_AT_ONCE + 1)
        return np.concatenate(
            [P @ Q[0] for P, Q, _ in (learner.factors(own, np.array([item], np.uint32)) for own in parts)]
        )
    sums_by_user(state.history, by_counting(state, item), sums := np.zeros(len(state.users)))
    return sums[users]


def audience(state: StateView, users: Ints, item: int, k: int) -> tuple[list[str], list[float]]:
    """The best `k` of some users. Those who may not be shown the item are left out."""
    (marks := np.zeros(len(state.users), bool))[users] = True
    mark_eligible_users(state.history, item, marks)
    users = np.flatnonzero(marks).astype(np.uint32)
    scores = _scores(state, users, item).astype(float) if len(users) else np.zeros(0)
    best = np.argsort(-scores, kind="stable")[:k]
    return [state.users.ids[row] for row in users[best]], scores[best].tolist()
