"""The few items whose ratings would say most about a user, among those that they are likely to know.

Users' vectors are taken as Gaussian, with the covariance Σ that the known ones have. Rating the item q lowers the
squared error of the other predictions by qᵀ Σ G Σ q / (qᵀ Σ q + noise), where G is the mean of q qᵀ over what people
use: an A-optimal design. Each question is the item with the most of that, times the share of users who know it.
"""

from collections.abc import Callable

import numpy as np

from palate.engine.history import FANS, eligible, used_by
from palate.engine.lists import offer
from palate.engine.requests import Request
from palate.engine.state import State
from palate.kernels.arrays import Floats, Ints
from palate.kernels.draws import stream
from palate.policies.base import Factors

BEST_KNOWN = 2_000  # items that are considered
SAMPLED_USERS = 5_000


def _evenly(rows: Ints, most: int) -> Ints:
    return rows[:: -(-len(rows) // most) or 1]


def design(factors: Factors, known: Floats, answered: int, k: int) -> tuple[list[int], list[float]]:
    """`k` of the items that have a chance `known`, and each one's gain. The `answered` ones come after them."""
    P, Q, noise = factors
    Q, asked = Q[: len(Q) - answered], Q[len(Q) - answered :]
    spread = np.cov(P.T, bias=True)
    spread = spread @ np.linalg.inv(np.eye(len(spread)) + asked.T @ asked @ spread / noise)
    gram, chosen, gains = (Q.T * known) @ Q / known.sum(), list[int](), []
    for _ in range(k):
        along = Q @ spread
        doubt = (along * Q).sum(axis=1) + noise
        gain = known * (((along @ gram) * along).sum(axis=1) / doubt + 1e-12)
        gain[chosen] = -np.inf
        chosen.append(at := int(gain.argmax()))
        gains.append(float(gain[at]))
        spread = spread - np.outer(along[at], along[at]) / doubt[at]
    return chosen, gains


def questions(state: State, user: str | None, request: Request) -> Callable[[], tuple[list[str], list[float]]]:
    """The function that chooses them, which is slow, and needs the state no longer.

    With a policy that has no vectors, or nothing learned yet, they are the best-known items.
    """
    row, history, (pool, _, excluded) = state.users.row(user), state.history, offer(state, request)
    answered, pool = used_by(history, row), pool[pool < len(state.items)]
    pool = state.work.candidates[
        : eligible(history, state.work, row, pool, np.append(excluded, answered), 0, stream(0))
    ]
    users, fans = np.flatnonzero(history.actions), history.tallies[pool, FANS]
    best = np.argsort(-fans, kind="stable")[:BEST_KNOWN]
    pool, known, k = pool[best], (fans[best] + 0.5) / (len(users) + 1), min(request["k"], len(pool))
    rows = _evenly(users, SAMPLED_USERS), np.append(pool, _evenly(answered, BEST_KNOWN))
    factors = state.learner.policy.factors_of(state.learner.pinned, *rows) if k and len(users) > 1 else None
    ids, asked = [state.items.ids[row] for row in pool.tolist()], len(rows[1]) - len(pool)

    def choose() -> tuple[list[str], list[float]]:
        chosen, gains = design(factors, known, asked, k) if factors else (range(k), known[:k].tolist())
        return [ids[at] for at in chosen], gains

    return choose
