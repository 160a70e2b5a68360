"""Alternating least squares with biases (Zhou, Wilkinson, Schreiber and Pan 2008; Guillou 2016, algorithm 3).

    r̂ = μ + b_u + b_i + p_u·q_i,  minimising Σ w (r − r̂)² + Σ_rows (λ n + ridge) ‖factors‖² + λ_b Σ b²

ALS-WR's penalty grows with a row's number of ratings n. The constant `ridge` holds rows with few.
P = (b_u, 1, p_u) and Q = (1, b_i, q_i), so that one solve finds a bias together with its factors.
"""

from collections.abc import Iterator

import numpy as np

from palate.kernels.alternating import solve_rows
from palate.kernels.least_squares import FIXED
from palate.kernels.sparse import Sparse, row_sums
from palate.models.base import Model
from palate.models.training import Parameters, Solve, Training, alternate
from palate.settings import setting

BIAS_RIDGE = 4.0


class ALS(Model):
    """The usual first choice for ratings. `regularization` is λ."""

    name = "als"
    takes_weights = True
    biases = 2

    factors: int = setting(30, 1, 1022, search=(4, 126))
    regularization: float | None = setting(None, 0, 1e3, search=(0.003, 0.3))
    ridge: float | None = setting(None, 1e-2, 1e6, search=(0.3, 50))
    epochs: int = setting(10, 1, 10_000)

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        return {"regularization": (0.04, 1.4), "ridge": (6, 1.5)}

    def half(self, side: int, cells: Sparse) -> Solve:
        k, one = self.factors + 2, 1 - side
        A, b = np.eye(k) * BIAS_RIDGE, np.zeros(k)
        A[2:, 2:], A[one, one], b[one] = 0, FIXED, FIXED
        ridge = self.regularization * row_sums(cells, cells.weights) + self.ridge  # type: ignore[operator]
        weighted_targets = cells._replace(values=cells.values * cells.weights)
        return lambda X, Y, spread: solve_rows(X, Y, weighted_targets, A, b, ridge, spread, free=2)

    def train(self, data: Training) -> Iterator[Parameters]:
        P, Q = data.random_factors(self.factors + 2, 0.1)
        P[:, :2], Q[:, :2] = (0, 1), (1, 0)
        return alternate(self, data, P, Q)
