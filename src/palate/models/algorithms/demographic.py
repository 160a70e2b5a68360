"""Demographic filtering (Guillou 2016, section 2.2.2): each item's ridge regression on the users' attributes.

score = b_i + w_i·x_u,  fitted to the item's ratings, or to whether each user had an event with it
"""

from collections.abc import Iterator

import numpy as np

from palate.kernels.alternating import solve_rows
from palate.kernels.arrays import Ints
from palate.kernels.lanes import vectors
from palate.kernels.sparse import lengths
from palate.models.base import Model
from palate.models.training import Parameters, Training
from palate.settings import setting

MEAN_RIDGE = 3.0  # on an item's mean rating


class Demographic(Model):
    """It needs nothing of what a user did, so it serves those who are new. It uses the most common `traits`."""

    name = "demographic"
    learns_from = "either"
    takes_tables = True
    biases = 1

    traits: int = setting(63, 1, 1023)
    regularization: float | None = setting(None, 1e-3, search=(1, 1_000))

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        return {"regularization": (40, 3)}

    def needs_table(self, side: str) -> bool:
        return side == "user"

    def taught(self, data: Training) -> Ints:
        return data.features(0).described.astype(int)

    def train(self, data: Training) -> Iterator[Parameters]:
        features, active, cells = data.features(0), lengths(data.by_user) > 0, data.by_item
        counts = np.bincount(features.matrix[active].indices, minlength=len(features.traits))
        X = features.matrix[:, np.argsort(-counts, kind="stable")[: self.traits]].toarray()
        k = 1 + X.shape[1]
        P, Q = vectors(data.users, k), vectors(data.items, k)
        P[:, 0], P[:, 1:k] = 1, (X - X[active].mean(axis=0)) * features.described[:, None]
        shared = np.diag([MEAN_RIDGE] + [0.0] * (k - 1))
        if not data.units:
            shared, cells = shared + (P[active].T @ P[active])[:k, :k], cells._replace(weights=0 * cells.weights)
        solve_rows(Q, P, cells, shared, np.zeros(k), np.full(data.items, self.regularization), data.spread, free=1)
        yield {"P": P, "Q": Q}
