"""The users who are most likely to want an item."""

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import Handle, Scale, call_score, new_query
from palate.kernels.jit import kernel, pin
from palate.policies.capabilities import Factorizes, has_capability
from palate.ranking.eligibility import Candidates, mark_eligible_users, new_candidates, stores_rule
from palate.ranking.similarity import by_counting
from palate.ranking.view import StateView
from palate.signals.fans import sums_by_user

_USERS_AT_ONCE = 2**16
_SHORTLIST = 5000  # users beyond twice those that are asked for, whom `auto` scores in full


def _scores(state: StateView, users: Ints, item: int) -> Floats:
    """By the policy's factors, or where it has none, by how similar each user's items are to this one."""
    if has_capability(learner := state.learner, Factorizes):
        parts = np.array_split(users, len(users) // _USERS_AT_ONCE + 1)
        return np.concatenate(
            [P @ Q[0] for P, Q, _ in (learner.factors(own, np.array([item], np.uint32)) for own in parts)]
        )
    sums_by_user(state.history, by_counting(state, item), sums := np.zeros(len(state.users)))
    return sums[users]


@kernel
def _score_for_each(
    policy: Handle, scale: Scale, users: Ints, item: Ints, work: Candidates, rng: Ints, scores: Floats
) -> None:
    for n, user in enumerate(users):
        query = new_query(scale, user, 0, rng, item, work)
        call_score(policy.score, policy.state, query)
        scores[n] = query.scores[0]


def _chances(state: StateView, users: Ints, item: int) -> Floats:
    scores, work = np.empty(len(users)), pin(new_candidates(1))
    items, rng = np.array([item], np.uint32), np.zeros(1, np.uint64)
    _score_for_each(state.learner.handle, state.scale, users, items, work, rng, scores)
    return np.exp(scores)


def audience(state: StateView, users: Ints, item: int, k: int) -> tuple[list[str], list[float]]:
    """The best `k` of some users. Those who may not be shown the item are left out."""
    (marks := np.zeros(len(state.users), bool))[users] = True
    mark_eligible_users(state.history, item, stores_rule(state), marks)
    users = np.flatnonzero(marks).astype(np.uint32)
    scores = _scores(state, users, item).astype(float) if len(users) else np.zeros(0)
    if state.learner.policy.blends_signals:
        users = users[np.argsort(-scores, kind="stable")[: 2 * k + _SHORTLIST]]
        scores = _chances(state, users, item)
    best = np.argsort(-scores, kind="stable")[:k]
    return [state.users.ids[row] for row in users[best]], scores[best].tolist()
