"""Tensor factorization of users × items × context (Guillou 2016, section 2.5; Karatzoglou, Amatriain, Baltrunas and
Oliver 2010), in the canonical form that Xiong and others (2010) use for time.

    r̂ = Σ_k p_uk q_ik c_k,  c = 1 + Σ_l x_l C_l
    minimise Σ w (r − r̂)² + λ (‖P − P₀‖² + ‖Q − Q₀‖²) + λ_c ‖C‖²

x are the features of the context or the time. P₀ and Q₀ are 0 but for some columns of ones, opposite which the other
side has its biases. One pair of those is for the biases alone; the rest let a user's bias differ by context. Each
mode is solved in turn, given the other two.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse

from palate.kernels.alternating import solve_rows
from palate.kernels.arrays import Floats
from palate.kernels.least_squares import FIXED
from palate.kernels.sparse import grouped
from palate.models.contextual import TensorModel
from palate.models.training import Parameters, Training
from palate.settings import setting

_USER_BIASES = 4  # columns in which every item is 1


def solve_contexts(
    C: Floats, features: scipy.sparse.csc_array, products: Floats, weights: Floats, errors: Floats, ridge: float
) -> None:
    """Solve for each row of C in turn. `products` are p ⊙ q for each rating, and `errors` are kept current."""
    for feature, own in enumerate(C):
        cells = slice(*features.indptr[feature : feature + 2])
        rows = features.indices[cells]
        slopes = features.data[cells, None] * products[rows].astype(float)
        weighted, targets = slopes.T * weights[rows], errors[rows] + slopes @ own
        own[:] = np.linalg.solve(weighted @ slopes + ridge * np.eye(len(own)), weighted @ targets)
        errors[rows] = targets - slopes @ own


class Tensor(TensorModel):
    """Ratings that depend on a context, or on the time. `regularization` is λ, and `ridge` is λ_c."""

    name = "tensor"
    takes_weights = True
    biases = 2 + _USER_BIASES

    factors: int = setting(10, 1, 255, search=(2, 58))
    regularization: float | None = setting(None, 1e-3, search=(1, 100))
    ridge: float | None = setting(None, 1e-3, search=(3, 1000))
    epochs: int = setting(15, 1, 10_000)

    def search_grid(self, data: Training) -> dict[str, tuple[float, float]]:
        return {"regularization": (10, 1.5)} | ({} if data.events is None else {"ridge": (80, 2.5)})

    def train(self, data: Training) -> Iterator[Parameters]:
        (rows, features, encoder), k = self.observations(data), self.biases + self.factors
        users, items, values, weights = (column.to_numpy() for column in rows)
        (P, Q), C = data.random_factors(k, 0.1), self.random_contexts(data, features.shape[1], k)
        C[:, :2] = 0
        ones = np.arange(k) < 2, (np.arange(k) < self.biases) & (np.arange(k) != 1)
        P[:, :k][:, ones[0]] = Q[:, :k][:, ones[1]] = 1
        sides = []
        for X, own, fixed in (P, users, ones[0]), (Q, items, ones[1]):
            cells = grouped(own, np.arange(len(own)), len(X))
            cells.weights[:], cells.values[:] = weights[cells.columns], (weights * values)[cells.columns]
            sides.append((cells, np.diag(FIXED * fixed), FIXED * fixed))
        for epoch in range(1, self.epochs + 1):
            # The penalties start low, or each mode would shrink to 0 before the others had found anything.
            share, scales = min(1, 2 * epoch / self.epochs) ** 2 if len(C) else 1, 1 + features @ C
            ridges = np.full(max(len(P), len(Q)), share * (self.regularization or 1.0))
            solve_rows(P, Q[items] * scales, *sides[0], ridges, data.spread)
            solve_rows(Q, P[users] * scales, *sides[1], ridges, data.spread)
            products = P[users] * Q[items]
            errors = values - (products * scales).sum(axis=1)
            solve_contexts(C, features.tocsc(), products, weights, errors, share * (self.ridge or 1.0))
            yield self.assembled(P, Q, C, encoder)
