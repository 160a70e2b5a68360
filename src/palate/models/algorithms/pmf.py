"""Probabilistic matrix factorization (Salakhutdinov and Mnih 2008), at its posterior mode.

    r ~ N(μ + p_u·q_i, σ²),  p, q ~ N(0, σ² / λ)

The mode minimises Σ w (r − r̂)² + λ (‖P‖² + ‖Q‖²), and is found here by alternating least squares.
"""

from collections.abc import Iterator

import numpy as np

from palate.kernels.alternating import solve_rows
from palate.kernels.sparse import lengths
from palate.models.base import Model
from palate.models.training import Parameters, Training
from palate.settings import setting


class PMF(Model):
    """Factors with Gaussian priors and no biases. `regularization` is λ. An unknown user is the average one."""

    name = "pmf"
    takes_weights = True

    factors: int | None = setting(None, 1, 1024, search=(2, 64))
    regularization: float | None = setting(None, 1e-2, 1e6, search=(1, 50))
    epochs: int = setting(15, 1, 10_000)

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        return {"regularization": (7, 1.4), "factors": (8, 2)}

    def train(self, data: Training) -> Iterator[Parameters]:
        assert self.factors
        k, (P, Q) = self.factors, data.random_factors(self.factors, 0.1)
        A, known = self.regularization * np.eye(k), lengths(data.by_user) > 0  # type: ignore[operator]
        for _ in range(self.epochs):
            for X, Y, cells in (P, Q, data.by_user), (Q, P, data.by_item):
                weighted_targets = cells._replace(values=cells.values * cells.weights)
                solve_rows(X, Y, weighted_targets, A, np.zeros(k), np.zeros(len(X)), data.spread)
            P[~known] = P[known].mean(axis=0)
            yield {"P": P, "Q": Q}
