"""The few items whose ratings would say most about a user, among those that they are likely to know.

Users' vectors are taken as Gaussian, with the covariance Σ that the known ones have. Rating the item q lowers the
squared error of the other predictions by qᵀ Σ G Σ q / (qᵀ Σ q + noise), where G is the mean of q qᵀ over what people
use: an A-optimal design. Each question is the item with the most of that, times the share of users who know it.
"""

from collections.abc import Callable

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.policies.capabilities import Factorizes, Factors, has_capability
from palate.ranking.eligibility import eligible_rows, filter_of, stores_rule
from palate.ranking.request import DEFAULT_K, Request
from palate.ranking.view import StateView
from palate.signals.history import FANS, used_by

BEST_KNOWN = 2_000  # items that are considered
SAMPLED_USERS = 5_000


def _evenly(rows: Ints, most: int) -> Ints:
    return rows[:: -(-len(rows) // most) or 1]


def design(factors: Factors, known: Floats, answered: int, k: int) -> tuple[list[int], list[float]]:
    """`k` of the items that have a chance `known`, and each one's gain. The `answered` ones come after them."""
    P, Q, noise = factors
    Q, asked = Q[: len(Q) - answered], Q[len(Q) - answered :]
    covariance = np.cov(P.T, bias=True)
    covariance = covariance @ np.linalg.inv(np.eye(len(covariance)) + asked.T @ asked @ covariance / noise)
    gram, chosen, gains = (Q.T * known) @ Q / known.sum(), list[int](), []
    for _ in range(k):
        along = Q @ covariance
        variance = (along * Q).sum(axis=1) + noise
        gain = known * (((along @ gram) * along).sum(axis=1) / variance + 1e-12)
        gain[chosen] = -np.inf
        chosen.append(at := int(gain.argmax()))
        gains.append(float(gain[at]))
        covariance = covariance - np.outer(along[at], along[at]) / variance[at]
    return chosen, gains


def questions(state: StateView, user: str | None, request: Request) -> Callable[[], tuple[list[str], list[float]]]:
    """The function that chooses them, which is slow, and needs the state no longer.

    With a policy that has no vectors, or nothing learned yet, they are the best-known items.
    """
    row, history, learner = state.users.row(user), state.history, state.learner
    answered, pool = used_by(history, row), eligible_rows(state, row, filter_of(state, request, stores_rule(state)))
    pool = pool[~np.isin(pool, answered)]
    users, fans = np.flatnonzero(history.shared_actions), history.tallies[pool, FANS]
    best = np.argsort(-fans, kind="stable")[:BEST_KNOWN]
    pool, known, k = pool[best], (fans[best] + 0.5) / (len(users) + 1), min(request.k or DEFAULT_K, len(pool))
    rows = _evenly(users, SAMPLED_USERS), np.append(pool, _evenly(answered, BEST_KNOWN))
    factors = learner.factors(*rows) if k and len(users) > 1 and has_capability(learner, Factorizes) else None
    ids, asked = [state.items.ids[row] for row in pool.tolist()], len(rows[1]) - len(pool)

    def choose() -> tuple[list[str], list[float]]:
        chosen, gains = design(factors, known, asked, k) if factors else (range(k), known[:k].tolist())
        return [ids[at] for at in chosen], gains

    return choose
