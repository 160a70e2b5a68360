"""Implicit ALS (Hu, Koren and Volinsky 2008), with a penalty that follows each row's total weight (Rendle,
Krichene, Zhang and Koren 2022).

    minimise Σ_all (p_u·q_i)² + α Σ_events s (1 − p_u·q_i)² + Σ_rows λ (columns + α Σ s) ‖row‖²

s is a pair's strength. The sum over all cells costs one k × k Gramian a pass.
"""

from collections.abc import Iterator

import numpy as np

from palate.kernels.alternating import solve_rows
from palate.kernels.sparse import row_sums
from palate.models.base import Model
from palate.models.training import Parameters, Training
from palate.settings import setting


class IALS(Model):
    """The usual first choice for clicks, plays and purchases. `confidence` is α, and `regularization` is λ."""

    name = "ials"
    learns_from = "events"

    factors: int = setting(64, 1, 1024)
    confidence: float | None = setting(None, 1e-2, 1e4)
    regularization: float | None = setting(None, 1e-6, 1e3)
    epochs: int = setting(10, 1, 10_000)

    def ladders(self, data: Training) -> dict[str, tuple[float, float]]:
        density = len(data.by_user.values) / (data.users * data.items)
        confidence = self.confidence or 0.5 / np.sqrt(density)
        return {"regularization": (0.15 * confidence * density, 1.7), "confidence": (confidence, 1.7)}

    def train(self, data: Training) -> Iterator[Parameters]:
        k, (P, Q) = self.factors, data.random_factors(self.factors, 0.1)
        halves = []
        for X, Y, cells in (P, Q, data.by_user), (Q, P, data.by_item):
            weights = np.float32(self.confidence) * cells.values
            ridge = self.regularization * (len(Y) + row_sums(cells, weights))
            halves.append((X, Y, cells._replace(values=weights, weights=weights), ridge))
        for _ in range(self.epochs):
            for X, Y, cells, ridge in halves:
                solve_rows(X, Y, cells, (Y.T @ Y)[:k, :k], np.zeros(k), ridge, data.spread)
            yield {"P": P, "Q": Q}
