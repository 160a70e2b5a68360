"""Baseline estimates (Koren 2008).

r̂ = μ + b_u + b_i,  minimising Σ w (r − r̂)² + λ (Σ b_u² + Σ b_i²)
"""

from collections.abc import Iterator

import numpy as np

from palate.kernels.arrays import Floats
from palate.kernels.lanes import vectors
from palate.kernels.sparse import row_numbers
from palate.models.base import Model
from palate.models.training import Parameters, Training
from palate.settings import choice, setting

_SWEEPS = 10


def fit_biases(
    data: Training, regularization: float, mean: float = 0.0, sides: tuple[bool, bool] = (True, True)
) -> list[Floats]:
    """The users' and the items' biases about `mean`, each solved in turn given the other."""
    cells = data.by_user
    rows = row_numbers(cells).astype(np.intp), cells.columns.astype(np.intp)
    weights = cells.weights.astype(float)
    biases: list[Floats] = [np.zeros(data.users), np.zeros(data.items)]
    totals = [np.bincount(rows[side], weights, len(biases[side])) + regularization for side in (0, 1)]
    weighted_targets = [np.bincount(rows[side], weights * (cells.values - mean), len(biases[side])) for side in (0, 1)]
    for side in [1, 0] * _SWEEPS:
        if sides[side]:
            explained = np.bincount(rows[side], weights * biases[1 - side][rows[1 - side]], len(biases[side]))
            biases[side] = (weighted_targets[side] - explained) / totals[side]
    return biases


class Bias(Model):
    """The baseline for ratings. `mean`, `user` and `item` each switch one of its terms."""

    name = "bias"
    takes_weights = True
    biases = 2

    mean: bool = choice(True, False)
    user: bool = choice(True, False)
    item: bool = choice(True, False)
    regularization: float | None = setting(None, 1e-3, search=(0.1, 100))

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        return {"regularization": (4, 2)}

    def train(self, data: Training) -> Iterator[Parameters]:
        assert data.units
        assert self.regularization
        mean = 0.0 if self.mean else -data.units.mean / data.units.deviation  # where a rating of 0 lies
        P, Q = vectors(data.users, 2), vectors(data.items, 2)
        P[:, 0], Q[:, 1] = fit_biases(data, self.regularization, mean, (self.user, self.item))
        P[:, 0] += mean
        P[:, 1] = Q[:, 0] = 1
        yield {"P": P, "Q": Q}
