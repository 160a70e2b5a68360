"""Bayesian PMF by Gibbs sampling (Salakhutdinov and Mnih 2008), with biases and a learned noise level.

    r ~ N(μ + b_u + b_i + p_u·q_i, 1 / τ),  (b, p) ~ N(m, Λ⁻¹) on each side,  (m, Λ) ~ Normal-Wishart

Draws are kept side by side in P and Q, scaled so that P·Q is their mean prediction.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import scipy

from palate.kernels.alternating import solve_rows
from palate.kernels.arrays import Floats
from palate.kernels.lanes import vectors
from palate.kernels.least_squares import FIXED
from palate.kernels.sparse import Sparse, lengths, pair_dots, row_numbers
from palate.models.base import Model
from palate.models.training import Parameters, Training
from palate.settings import number, setting


def draw_prior(rows: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Equation 14 of the paper, with μ₀ = 0, β₀ = 2, ν₀ = k and W₀ = I: a mean and a precision for the rows."""
    (n, k), mean = rows.shape, rows.mean(axis=0)
    scatter = np.eye(k) + (rows - mean).T @ (rows - mean) + 2 * n / (2 + n) * np.outer(mean, mean)
    precision = scipy.stats.wishart.rvs(k + n, np.linalg.inv(scatter), random_state=rng).reshape(k, k)
    offset = np.linalg.solve(np.linalg.cholesky((2 + n) * precision).T, rng.normal(size=k))
    return n * mean / (2 + n) + offset, precision


def draw_side(
    X: Floats, Y: Floats, k: int, cells: Sparse, one: int, noise: float, data: Training, rng: np.random.Generator
) -> None:
    """Draw a side's prior and then its rows. Column `one` stays 1."""
    free = np.delete(np.arange(k), one)
    mean, precision = draw_prior(X[lengths(cells) > 0][:, free].astype(float), rng)
    A, b = FIXED * np.eye(k), np.full(k, FIXED)
    A[np.ix_(free, free)], b[free] = precision, precision @ mean
    weights = cells.weights / np.float32(noise)
    cells = cells._replace(values=cells.values * weights, weights=weights)
    solve_rows(X, Y, cells, A, b, np.zeros(len(X)), data.spread, salt=int(rng.integers(1, 2**62)))


class BPMF(Model):
    """The most accurate model of ratings here, with nothing to tune, and with predictive intervals.

    It keeps `samples` draws, evenly spaced over the last four fifths of its `epochs`.
    """

    name = "bpmf"

    factors: int = setting(30, 1, 254, search=(4, 62))
    epochs: int = setting(150, 1, 100_000)
    samples: int = setting(60, 1, 1000)

    def train(self, data: Training) -> Iterator[Parameters]:
        k, rng, cells = self.factors + 2, data.rng(), data.by_user
        P, Q = data.random_factors(k, 0.1)
        P[:, :2], Q[:, :2] = (0, 1), (1, 0)
        kept = np.unique(np.linspace(self.epochs, 1 + self.epochs // 5, self.samples).round())
        draws = {"P": vectors(data.users, len(kept) * k), "Q": vectors(data.items, len(kept) * k)}
        users, predicted, noise, noises = row_numbers(cells), np.zeros(len(cells.values)), 0.5, list[float]()
        for epoch in range(1, self.epochs + 1):
            draw_side(P, Q, k, data.by_user, 1, noise, data, rng)
            draw_side(Q, P, k, data.by_item, 0, noise, data, rng)
            pair_dots(P, users, Q, cells.columns, predicted)
            errors = predicted - cells.values
            noise = float((1 + errors @ errors) / rng.chisquare(1 + len(errors)))
            if epoch in kept:
                place = np.s_[:, len(noises) * k : (len(noises) + 1) * k]
                draws["P"][place], draws["Q"][place] = P[:, :k] / len(kept), Q[:, :k]
                noises.append(noise)
            # A mean of draws only gains from more of them, so there is nothing to stop early at.
            yield draws | {"noise": np.array(noises)} if epoch == self.epochs else {}

    def item_similarities(self, parameters: Parameters, item: int) -> Floats | None:
        factors = np.arange(parameters["Q"].shape[1]) % (self.factors + 2) >= 2
        return super().item_similarities({"Q": parameters["Q"][:, factors]}, item)

    def interval(self, users: Any, items: Any, level: float = 0.95) -> pl.DataFrame:
        """For each pair, the predicted `rating`, and the `low` and `high` within which the real one has that chance.

        The interval is Gaussian, with the variance of the draws' predictions plus that of the noise.
        """
        fitted, (users, items), k = self._fitted, self._pairs(users, items), self.factors + 2
        P, Q, noise = (fitted.parameters[name] for name in ("P", "Q", "noise"))
        variance = np.zeros(len(users))
        for block in (np.s_[first : first + 1024] for first in range(0, len(users), 1024)):
            products = (P[users[block]] * Q[items[block]])[:, : len(noise) * k]
            variance[block] = (len(noise) * products.reshape(-1, len(noise), k).sum(axis=2)).var(axis=1)
        half = scipy.special.ndtri(0.5 + number("level", level, 0, 0.9999) / 2) * np.sqrt(variance + noise.mean())
        mean, units = fitted.pair_scores(users, items), fitted.units
        assert units
        ends = {"rating": mean, "low": mean - half, "high": mean + half}
        return pl.DataFrame({name: fitted.in_units(end).clip(units.low, units.high) for name, end in ends.items()})
