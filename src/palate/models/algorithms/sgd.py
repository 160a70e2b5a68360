"""Factorization with biases by stochastic gradient descent (Koren, Bell and Volinsky 2009; Guillou 2016, algorithm 2).

e = r − (μ + b_u + b_i + p_u·q_i),  p_u += γ w (e q_i − λ p_u),  q_i += γ w (e p_u − λ q_i)
"""

from collections.abc import Iterator

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import kernel
from palate.kernels.lanes import LANES, load, store
from palate.kernels.least_squares import dot
from palate.kernels.sparse import row_numbers, take
from palate.models.base import Model
from palate.models.training import Parameters, Training
from palate.settings import setting


@kernel
def descend(
    P: Floats, Q: Floats, users: Ints, items: Ints, ratings: Floats, weights: Floats, rate: float, masks: Floats
) -> None:
    """One step for each rating. P = (b_u, 1, p_u) and Q = (1, b_i, q_i).

    The rows of `masks` give each column's λ, and whether it moves in P and in Q.
    """
    for n in range(len(users)):
        u, i = users[n], items[n]
        step = np.float32(rate) * weights[n]
        error = ratings[n] - dot(P, u, Q, i)
        for column in range(0, P.shape[1], LANES):
            p, q, shrink = load(P, u, column), load(Q, i, column), load(masks, 0, column)
            store(P, u, column, p + step * (load(masks, 1, column) * error * q - shrink * p))
            store(Q, i, column, q + step * (load(masks, 2, column) * error * p - shrink * q))


class SGD(Model):
    """Funk's SVD. `learning_rate` is γ at first, and falls in a line to 0. `regularization` is λ."""

    name = "sgd"
    takes_weights = True
    biases = 2

    factors: int = setting(62, 1, 1022, search=(4, 126))
    regularization: float | None = setting(None, 0, 10, search=(0.01, 0.3))
    learning_rate: float = setting(0.025, 1e-9, search=(0.003, 0.06))
    epochs: int = setting(30, 1, 100_000)

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        return {"regularization": (0.06, 1.35)}

    def train(self, data: Training) -> Iterator[Parameters]:
        (P, Q), cells = data.random_factors(self.factors + 2, 0.03), data.by_user
        P[:, :2], Q[:, :2] = (0, 1), (1, 0)
        order = data.rng().permutation(len(cells.values))
        users, (_, items, ratings, weights) = row_numbers(cells)[order], take(cells, order)
        masks = np.ones((3, P.shape[1]), np.float32)
        masks[0], masks[0, :2], masks[1, 1], masks[2, 0] = self.regularization, 0, 0, 0
        for epoch in range(self.epochs):
            descend(P, Q, users, items, ratings, weights, self.learning_rate * (1 - epoch / self.epochs), masks)
            yield {"P": P, "Q": Q}
