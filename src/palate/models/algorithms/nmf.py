"""Non-negative factorization by multiplicative updates (Lee and Seung 2001).

Ratings, in stars: squared error over the rated cells. A row is pulled towards its side's mean row m, for a pull
towards 0 would lower every prediction.

    p_u ← p_u × (Σ w r q_i + λ m) / (Σ w r̂ q_i + λ p_u)

Counts: Kullback-Leibler divergence over all cells, where no event is a count of 0.

    p_u ← p_u × Σ (r / r̂) q_i / (Σ_all q_i + λ p_u)
"""

import functools
from collections.abc import Iterator

import numpy as np

from palate.kernels.arrays import Floats
from palate.kernels.jit import kernel
from palate.kernels.lanes import LANES, load, store, vectors
from palate.kernels.least_squares import copy_system, dot
from palate.kernels.sparse import Sparse, lengths
from palate.models.base import Model
from palate.models.training import Parameters, Training, from_star_factors
from palate.settings import setting

TINY = 1e-9  # keeps a factor off 0, from which no multiplication returns


@kernel
def multiply(
    X: Floats,
    Y: Floats,
    cells: Sparse,
    extra: Floats,
    counts: bool,
    regularization: float,
    work: Floats,
    first: int,
    last: int,
) -> None:
    """Update the rows of X from `first` to `last`. The rows of `extra` join each numerator and denominator."""
    for row in range(first, last):
        copy_system(extra, work)
        for at in range(cells.starts[row], cells.starts[row + 1]):
            other, w, value = cells.columns[at], cells.weights[at], cells.values[at]
            predicted = dot(X, row, Y, other)
            up, down = (value / predicted, np.float32(0)) if counts else (w * value, w * predicted)
            for column in range(0, X.shape[1], LANES):
                y = load(Y, other, column)
                store(work, 0, column, load(work, 0, column) + up * y)
                store(work, 1, column, load(work, 1, column) + down * y)
        for column in range(0, X.shape[1], LANES):
            x = load(X, row, column)
            below = load(work, 1, column) + regularization * x
            store(X, row, column, (x + TINY) * load(work, 0, column) / (below + TINY))


class NMF(Model):
    """Tastes as sums of parts, from ratings or, where there are none, from counts. `regularization` is λ."""

    name = "nmf"
    learns_from = "either"
    takes_weights = True

    factors: int = setting(16, 1, 1024, search=(4, 64))
    regularization: float | None = setting(None, 0, 1e6, search=(0.1, 200))
    epochs: int = setting(130, 1, 100_000)

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        return {"regularization": (15, 1.5) if data.units else (10, 4)}

    def train(self, data: Training) -> Iterator[Parameters]:
        k, units, penalty = self.factors, data.units, self.regularization or 0.0
        P, Q = (np.abs(X) for X in data.random_factors(k, 2 / np.sqrt(k)))
        sides = [c._replace(values=units.to_stars(c.values)) if units else c for c in (data.by_user, data.by_item)]

        def update(X: Floats, Y: Floats, cells: Sparse, extra: Floats, first: int, last: int) -> None:
            multiply(X, Y, cells, extra, not units, penalty, vectors(2, k), first, last)

        for _ in range(self.epochs):
            for X, Y, cells in (P, Q, sides[0]), (Q, P, sides[1]):
                extra = vectors(2, k)
                extra[0 if units else 1] = penalty * X[lengths(cells) > 0].mean(axis=0) if units else Y.sum(axis=0)
                data.spread(functools.partial(update, X, Y, cells, extra), len(X), 1024)
            yield from_star_factors(P[:, :k], Q[:, :k], data) if units else {"P": P, "Q": Q}

    def item_similarities(self, parameters: Parameters, item: int) -> Floats | None:
        return super().item_similarities({"Q": parameters["Q"][:, : self.factors]}, item)
