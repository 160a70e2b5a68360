"""What an algorithm is trained on: row numbers and standardised values, with the ids left behind."""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from palate.data.matrix import Matrix, number_pairs
from palate.kernels.arrays import Array, Floats
from palate.kernels.contract import scale_between
from palate.kernels.lanes import vectors
from palate.kernels.sparse import Sparse, lengths, select, sparse, transpose
from palate.kernels.threads import Spread

Parameters = dict[str, Array]


class Units(NamedTuple):
    """How standardised values map to the caller's ratings."""

    mean: float
    deviation: float
    low: float
    high: float

    def to_stars(self, values: Floats) -> Floats:
        scale = scale_between(self.low, self.high)
        return (1 + 4 * (self.mean + self.deviation * values - scale.low) / (scale.high - scale.low)).astype(np.float32)

    def from_stars(self) -> tuple[float, float]:
        """The slope and the offset that turn stars back into standardised values."""
        zero, one = self.to_stars(np.array([0.0, 1.0])).tolist()
        return 1 / (one - zero), -zero / (one - zero)


@dataclass(frozen=True)
class Training:
    """With `units`, values are ratings with mean 0 and deviation 1. Without, they are strengths of interest: 1 for
    a pair with the median count, growing as its logarithm. Weights average 1.

    Any row or column may be empty. The last of each is, and stands for every unknown id.
    """

    by_user: Sparse
    items: int
    units: Units | None
    seed: int
    spread: Spread

    @property
    def users(self) -> int:
        return len(self.by_user.starts) - 1

    @functools.cached_property
    def by_item(self) -> Sparse:
        return transpose(self.by_user, self.items)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def random_factors(self, k: int, deviation: float) -> tuple[Floats, Floats]:
        """Users' and items' starting factors. An empty row's are 0."""
        rng, P, Q = self.rng(), vectors(self.users, k), vectors(self.items, k)
        for X, counts in (P, lengths(self.by_user)), (Q, np.bincount(self.by_user.columns, minlength=self.items)):
            X[counts > 0, :k] = rng.normal(0, deviation, (np.count_nonzero(counts), k))
        return P, Q

    def hold_out(self, share: float) -> tuple["Training", Sparse]:
        """This data without a random share of its cells, and those cells."""
        held = np.random.default_rng([self.seed, 1]).random(len(self.by_user.values)) < share
        return replace(self, by_user=select(self.by_user, ~held)), select(self.by_user, held)


def standardised(cells: Sparse, ratings: Floats) -> tuple[Sparse, Units]:
    mean = float(np.average(ratings, weights=cells.weights))
    deviation = float(np.sqrt(np.average((ratings - mean) ** 2, weights=cells.weights)))
    low, high = float(ratings.min()), float(ratings.max())
    units = Units(mean, deviation if low < high else max(abs(low), 1.0), low, high)
    return sparse(
        cells.starts, cells.columns, (ratings - mean) / units.deviation, cells.weights / cells.weights.mean()
    ), units


def tabulate(events: pl.DataFrame, rated: bool, weighted: bool) -> tuple[Matrix, Sparse, Units | None]:
    """Every pair that has an event, and the cells to train on. A pair's ratings are averaged, and its counts summed."""
    pairs, pair = number_pairs(events)
    weights = np.bincount(pair, 1 / events["propensity"].to_numpy()) / pairs.values if weighted else None
    cells = sparse(np.append(pairs.starts, pairs.starts[-1]), pairs.columns, pairs.values, weights)
    if rated:
        times = np.bincount(pair, events["rating"].is_not_null().to_numpy())
        totals = np.bincount(pair, events["rating"].fill_null(0).to_numpy())
        return pairs, *standardised(select(cells, times > 0), totals[times > 0] / times[times > 0])
    counts = np.bincount(pair, events["count"].fill_null(1).to_numpy()) if "count" in events else pairs.values
    kept = counts > 0  # a return cancels a purchase
    strengths = np.log2(1 + counts[kept] / np.median(counts[kept])) if kept.any() else counts[kept]
    return pairs, select(cells, kept)._replace(values=strengths.astype(np.float32)), None


def from_star_factors(P: Floats, Q: Floats, data: Training) -> Parameters:
    """Factors whose product is in stars, with a further column that turns it into a standardised rating.

    An empty row becomes the average one, since a product of 0 stars is no guess at all.
    """
    assert data.units
    k, (slope, offset) = P.shape[1], data.units.from_stars()
    wide = {"P": vectors(data.users, k + 1), "Q": vectors(data.items, k + 1)}
    for X, factors, cells, last in (wide["P"], slope * P, data.by_user, offset), (wide["Q"], Q, data.by_item, 1):
        known = lengths(cells) > 0
        X[:, :k], X[:, k] = factors, last
        X[~known, :k] = factors[known].mean(axis=0)
    return wide
