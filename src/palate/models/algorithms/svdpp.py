"""SVD++ (Koren 2008): which items a user rated says something of them, whatever the ratings were.

    r̂ = μ + b_u + b_i + q_i·(p_u + |N(u)|^−½ Σ_{j ∈ N(u)} y_j)

Stochastic gradient descent takes a user's ratings together, and sums the steps of their y_j into one. So an
epoch is linear in the ratings, where a step on every y_j for each rating is quadratic in a user's.
"""

import math
from collections.abc import Iterator

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import kernel
from palate.kernels.lanes import LANES, load, store, vectors
from palate.kernels.least_squares import dot
from palate.kernels.sparse import Sparse, as_scipy, lengths, row_numbers, take
from palate.models.base import Model
from palate.models.training import Parameters, Training
from palate.settings import setting


@kernel
def descend(
    P: Floats, Q: Floats, Y: Floats, cells: Sparse, users: Ints, rate: float, masks: Floats, work: Floats
) -> None:
    """One pass over `users`. The rows of `masks` give each column's λ, and whether it moves in P, Q and Y."""
    whole, implicit, pending = 0, 1, 2  # rows of `work`: the user's vector, its part from Y, and Y's step
    for u in users:
        start, stop = cells.starts[u], cells.starts[u + 1]
        share = 1 / math.sqrt(stop - start)
        work[:] = 0
        for column in range(0, P.shape[1], LANES):
            for j in cells.columns[start:stop]:
                store(work, implicit, column, load(work, implicit, column) + share * load(Y, j, column))
            store(work, whole, column, load(P, u, column) + load(work, implicit, column))
        for at in range(start, stop):
            i, step = cells.columns[at], np.float32(rate) * cells.weights[at]
            error = cells.values[at] - dot(work, whole, Q, i)
            for column in range(0, P.shape[1], LANES):
                p, q, z, shrink = (
                    load(P, u, column),
                    load(Q, i, column),
                    load(work, whole, column),
                    load(masks, 0, column),
                )
                move = step * error * q * load(masks, 3, column)
                p += step * (load(masks, 1, column) * error * q - shrink * p)
                store(P, u, column, p)
                store(Q, i, column, q + step * (load(masks, 2, column) * error * z - shrink * q))
                store(work, pending, column, load(work, pending, column) + move)
                store(work, whole, column, p + load(work, implicit, column) + load(work, pending, column))
        for column in range(0, P.shape[1], LANES):
            keep = 1 - rate * load(masks, 0, column)
            for j in cells.columns[start:stop]:
                store(Y, j, column, keep * load(Y, j, column) + share * load(work, pending, column))


class SVDpp(Model):
    """`learning_rate` falls in a line to 0 over the epochs."""

    name = "svdpp"
    takes_weights = True
    biases = 2

    factors: int = setting(62, 1, 1022, search=(4, 126))
    regularization: float | None = setting(None, 0, 10, search=(0.01, 0.3))
    learning_rate: float = setting(0.01, 1e-9, search=(0.002, 0.03))
    epochs: int = setting(30, 1, 100_000)

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        return {"regularization": (0.06, 1.35)}

    def train(self, data: Training) -> Iterator[Parameters]:
        k, cells, rng = self.factors + 2, data.by_user, data.rng()
        (P, Q), Y = data.random_factors(k, 0.03), vectors(data.items, k)
        P[:, :2], Q[:, :2] = (0, 1), (1, 0)
        masks = np.ones((4, P.shape[1]), np.float32)
        masks[0], masks[0, :2], masks[1, 1], masks[2, 0], masks[3, :2] = self.regularization, 0, 0, 0, 0
        rows, users = row_numbers(cells), np.flatnonzero(lengths(cells))
        rated = as_scipy(cells, data.items, (lengths(cells)[rows] ** -0.5).astype(np.float32))
        cells = take(cells, np.argsort(rows + rng.random(len(rows))))  # each user's ratings, shuffled
        for epoch in range(self.epochs):
            rate = self.learning_rate * (1 - epoch / self.epochs)
            descend(P, Q, Y, cells, rng.permutation(users), rate, masks, vectors(3, k))
            yield {"P": P + rated @ Y, "Q": Q}
