"""Non-negative factorization by multiplicative updates (Lee and Seung 2001).

Ratings, in stars: squared error over the rated cells. A row is pulled towards its side's mean row m, for a pull
towards 0 would lower every prediction.

    p_u ← p_u × (Σ w r q_i + λ m) / (Σ w r̂ q_i + λ p_u)

Counts: Kullback-Leibler divergence over all cells, where no event is a count of 0.

    p_u ← p_u × Σ (r / r̂) q_i / (Σ_all q_i + λ p_u)

With `sparseness`, each aspect, a column of Q, is projected after its update onto the vectors with that value of
(√n − ‖q‖₁ / ‖q‖₂) / (√n − 1) (Hoyer 2004). The constraint tightens over the first half of the epochs.
"""

import functools
from collections.abc import Iterator

import numpy as np
import polars as pl

from palate.data.limits import MAX_K
from palate.kernels.arrays import Floats
from palate.kernels.jit import kernel
from palate.kernels.lanes import LANES, load, store, vectors
from palate.kernels.least_squares import copy_system, dot
from palate.kernels.sparse import Sparse, lengths
from palate.models.base import Model
from palate.models.training import Parameters, Training, from_star_factors
from palate.settings import setting, whole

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


def sparseness_of(columns: Floats) -> Floats:
    """From 0 for a column whose entries are equal, to 1 for one with a single entry above 0."""
    root = np.sqrt(len(columns))
    return (root - columns.sum(axis=0) / (np.linalg.norm(columns, axis=0) + TINY)) / (root - 1 + TINY)


def with_sparseness(columns: Floats, sparseness: float) -> Floats:
    """The nearest columns of the same length that are at least so sparse: each is cut at a level, and stretched."""
    low, high = np.zeros(columns.shape[1]), columns.max(axis=0).astype(float)
    for _ in range(20):
        level = (low + high) / 2
        is_enough = sparseness_of(np.maximum(columns - level, 0)) >= sparseness
        low, high = np.where(is_enough, low, level), np.where(is_enough, level, high)
    cut = np.maximum(columns - low, TINY)
    return cut * np.linalg.norm(columns, axis=0) / np.linalg.norm(cut, axis=0)


class NMF(Model):
    """Tastes as sums of parts, from ratings or, where there are none, from counts. `regularization` is λ.

    `sparseness`, from 0 to 1, is the least that each aspect is to have. A sparser aspect has fewer items.
    """

    name = "nmf"
    learns_from = "either"
    takes_weights = True

    factors: int = setting(16, 1, 1024, search=(4, 64))
    regularization: float | None = setting(None, 0, 1e6, search=(0.1, 200))
    epochs: int = setting(130, 1, 100_000)
    sparseness: float = setting(0.0, 0, 1, search=(0, 0.95))

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        return {"regularization": (15, 1.5) if data.units else (10, 4)}

    def train(self, data: Training) -> Iterator[Parameters]:
        k, units, penalty = self.factors, data.units, self.regularization or 0.0
        P, Q = (np.abs(X) for X in data.random_factors(k, 2 / np.sqrt(k)))
        sides = [c._replace(values=units.to_stars(c.values)) if units else c for c in (data.by_user, data.by_item)]

        def update(X: Floats, Y: Floats, cells: Sparse, extra: Floats, first: int, last: int) -> None:
            multiply(X, Y, cells, extra, not units, penalty, vectors(2, k), first, last)

        for epoch in range(1, self.epochs + 1):
            for X, Y, cells in (P, Q, sides[0]), (Q, P, sides[1]):
                extra = vectors(2, k)
                extra[0 if units else 1] = penalty * X[lengths(cells) > 0].mean(axis=0) if units else Y.sum(axis=0)
                data.spread(functools.partial(update, X, Y, cells, extra), len(X), 1024)
            if self.sparseness:
                known = lengths(sides[1]) > 0
                Q[known, :k] = with_sparseness(Q[known, :k], self.sparseness * min(1, 2 * epoch / self.epochs))
            yield from_star_factors(P[:, :k], Q[:, :k], data) if units else {"P": P, "Q": Q}

    def item_similarities(self, parameters: Parameters, item: int) -> Floats | None:
        return super().item_similarities({"Q": parameters["Q"][:, : self.factors]}, item)

    def aspects(self, k: int = 10) -> pl.DataFrame:
        """The `k` items that weigh most in each aspect: rows of `aspect`, `rank`, `item` and `weight`."""
        items = self._fitted.items
        Q = self._fitted.parameters["Q"][: len(items), : self.factors].T
        best = np.argsort(-Q, axis=1, kind="stable")[:, : whole("k", k, 1, MAX_K)]
        aspect, place = np.indices(best.shape).reshape(2, -1)
        found = {"item": items.gather(best.ravel()), "weight": Q[aspect, best.ravel()].astype(float)}
        return pl.DataFrame({"aspect": aspect + 1, "rank": place + 1} | found)
