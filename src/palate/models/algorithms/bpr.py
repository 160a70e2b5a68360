"""Bayesian personalised ranking (Rendle, Freudenthaler, Gantner and Schmidt-Thieme 2009).

    maximise Σ ln σ(x_ui − x_uj) − λ ‖parameters‖²,  x_ui = b_i + p_u·q_i

for an item i that the user has used, and a uniformly drawn item j that they have not.
"""

import math
from collections.abc import Iterator

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import LANES, load, store
from palate.kernels.least_squares import dot
from palate.kernels.sparse import Sparse, row_numbers
from palate.models.base import Model
from palate.models.training import Parameters, Training
from palate.settings import setting


@inline
def contains(ordered: Ints, item: int) -> bool:
    """A binary search without branches, which a CPU could not predict."""
    at, n = 0, len(ordered)
    while n > 1:
        half = n >> 1
        at += half * (ordered[np.uint32(at + half)] <= item)
        n -= half
    return bool(ordered[np.uint32(at)] == item)


@kernel
def ascend(
    P: Floats, Q: Floats, cells: Sparse, users: Ints, items: Ints, others: Ints, rate: float, regularization: float
) -> None:
    """One step for each (user, item, other) in which the user has not used `other`. P = (1, p_u), Q = (b_i, q_i)."""
    keep = np.float32(1 - rate * regularization)
    for n in range(len(users)):
        u, i, j = users[n], items[n], others[n]
        if contains(cells.columns[cells.starts[u] : cells.starts[u + 1]], j):
            continue
        step = np.float32(rate) / (np.float32(1) + math.exp(dot(P, u, Q, i) - dot(P, u, Q, j)))
        for column in range(0, P.shape[1], LANES):
            p, liked, other = load(P, u, column), load(Q, i, column), load(Q, j, column)
            store(P, u, column, keep * p + step * (liked - other))
            store(Q, i, column, keep * liked + step * p)
            store(Q, j, column, keep * other - step * p)
        P[u, 0] = 1


class BPR(Model):
    """Learns to put used items above unused ones. `learning_rate` falls in a line to 0 over the epochs."""

    name = "bpr"
    learns_from = "events"
    biases = 1

    factors: int = setting(63, 1, 1023, search=(8, 255))
    regularization: float | None = setting(None, 0, 10, search=(0.001, 0.1))
    learning_rate: float = setting(0.1, 1e-9, search=(0.01, 0.3))
    epochs: int = setting(50, 1, 100_000)

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        return {"regularization": (0.01, 2)}

    def train(self, data: Training) -> Iterator[Parameters]:
        (P, Q), cells, rng = data.random_factors(self.factors + 1, 0.05), data.by_user, data.rng()
        P[:, 0], Q[:, 0] = 1, 0
        order, catalogue = rng.permutation(len(cells.values)), np.arange(data.items, dtype=np.uint32)
        users, items = row_numbers(cells)[order], cells.columns[order]
        for epoch in range(self.epochs):
            rate = self.learning_rate * (1 - epoch / self.epochs)
            ascend(P, Q, cells, users, items, rng.choice(catalogue, len(users)), rate, self.regularization or 0.0)
            yield {"P": P, "Q": Q}
