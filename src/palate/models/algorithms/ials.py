"""Implicit ALS (Hu, Koren and Volinsky 2008), with a penalty that follows each row's total weight (Rendle,
Krichene, Zhang and Koren 2022).

    minimise Σ_all (p_u·q_i)² + α Σ_events s (1 − p_u·q_i)² + Σ_rows λ (columns + α Σ s) ‖row‖²

s is a pair's strength. The sum over all cells costs one k × k Gramian a pass. Rows move by a few steps of
conjugate gradients.
"""

from collections.abc import Iterator

import numpy as np

from palate.kernels.conjugate import improve_rows
from palate.kernels.sparse import Sparse, row_sums
from palate.models.base import Model
from palate.models.training import Parameters, Solve, Training, alternate
from palate.settings import setting


class IALS(Model):
    """The usual first choice for clicks, plays and purchases. `confidence` is α, and `regularization` is λ."""

    name = "ials"
    learns_from = "events"

    factors: int = setting(64, 1, 1024, search=(8, 256))
    confidence: float | None = setting(None, 1e-2, 1e4, search=(0.3, 300))
    regularization: float | None = setting(None, 1e-6, 1e3, search=(0.001, 1))
    epochs: int = setting(10, 1, 10_000)

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        density = data.pairs / (data.users * data.items)
        confidence = self.confidence or 0.5 / np.sqrt(density)
        return {"regularization": (0.15 * confidence * density, 1.7), "confidence": (confidence, 1.7)}

    def half(self, side: int, cells: Sparse) -> Solve:
        weighted = cells._replace(weights=np.float32(self.confidence) * cells.values)
        totals = row_sums(cells, weighted.weights)
        return lambda X, Y, spread: improve_rows(X, Y, weighted, self.regularization * (len(Y) + totals), spread)

    def train(self, data: Training) -> Iterator[Parameters]:
        return alternate(self, data, *data.random_factors(self.factors, 0.1), warm=True)
