"""What an algorithm is trained on: row numbers and standardised values, with the ids left behind."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy.sparse

from palate.data.matrix import Matrix
from palate.data.names import CONTEXT
from palate.data.visits import in_order, is_sorted_by_id
from palate.kernels.arrays import Array, Floats, Ints
from palate.kernels.contract import scale_between
from palate.kernels.lanes import vectors
from palate.kernels.sparse import Sparse, grouped, lengths, row_numbers, select, sparse, transpose
from palate.kernels.threads import Spread
from palate.models.encoding import Encoded

Parameters = dict[str, Array]
Solve = Callable[[Floats, Floats, Spread], None]
"""Half a pass of alternating least squares: it sets each row of one side, given the other side."""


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
    tables: tuple[Encoded | None, ...] = (None, None)  # of the users and the items
    events: pl.DataFrame | None = None  # with their context and time, and their `cell` and `value`
    order: Ints | None = None  # the cell of each event, from the earliest

    def sequences(self) -> Sparse:
        """Each user's items in order. Where none is known it is a random one, so that no order of ids is learned."""
        order = self.rng().permutation(self.pairs) if self.order is None else self.order
        return grouped(row_numbers(self.by_user)[order], self.by_user.columns[order], self.users)

    def features(self, side: int) -> Encoded:
        """Those of the users (side 0) or the items (side 1). Without a table there are no columns."""
        none = scipy.sparse.csr_array((self.items if side else self.users, 0), dtype=np.float32)
        return self.tables[side] or Encoded(none, [])

    @property
    def users(self) -> int:
        return len(self.by_user.starts) - 1

    @property
    def pairs(self) -> int:
        return len(self.by_user.values)

    @functools.cached_property
    def by_item(self) -> Sparse:
        return transpose(self.by_user, self.items)

    def counts(self, side: int) -> Ints:
        """The number of cells of each user (side 0) or item."""
        return np.bincount(self.by_user.columns, minlength=self.items) if side else lengths(self.by_user)

    def solver(self, half: Callable[[int, Sparse], Solve], side: int, warm: bool) -> Callable[[Floats, Floats], None]:
        """What `half` makes of a side's cells. An algorithm that sees its data only so can also run on a cluster.

        A `warm` solve starts from the rows as they are.
        """
        solve = half(side, self.by_item if side else self.by_user)
        return lambda X, Y: solve(X, Y, self.spread)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def random_factors(self, k: int, deviation: float) -> tuple[Floats, Floats]:
        """Users' and items' starting factors. An empty row's are 0."""
        rng, P, Q = self.rng(), vectors(self.users, k), vectors(self.items, k)
        for X, counts in (P, self.counts(0)), (Q, self.counts(1)):
            X[counts > 0, :k] = rng.normal(0, deviation, (np.count_nonzero(counts), k))
        return P, Q

    def held_cells(self, share: float) -> Array:
        return np.random.default_rng([self.seed, 1]).random(len(self.by_user.values)) < share

    def hold_out(self, share: float) -> tuple["Training", Sparse]:
        """This data without a random share of its cells, and those cells."""
        held = self.held_cells(share)
        return self.keeping(~held), select(self.by_user, held)

    def keeping(self, kept: Array) -> "Training":
        """This data with only the cells where `kept` is true."""
        events = self.events
        if events is not None:
            cells = events["cell"].to_numpy()
            events = events.with_columns(cell=(np.cumsum(kept) - 1)[cells]).filter(kept[cells])
        order = None if self.order is None else among_kept(self.order, kept)
        return replace(self, by_user=select(self.by_user, kept), events=events, order=order)

    def positives(self) -> "Training":
        """As events: the ratings from the mean up."""
        if not self.units:
            return self
        cells = self.by_user
        as_events = replace(self, by_user=cells._replace(values=cells.weights), units=None, events=None)
        return as_events.keeping(cells.values >= min(0, cells.values.max()))


def among_kept(cells: Ints, kept: Array) -> Ints:
    """Those of `cells` that are kept, by their new numbers."""
    return (np.cumsum(kept) - 1)[cells[kept[cells]]]


def order_of(events: pl.DataFrame, pairs: Matrix, pair: Ints) -> Ints | None:
    """`Training.order`: by time, or by row unless the rows are sorted by id."""
    if ("time" not in events or events["time"].n_unique() == 1) and is_sorted_by_id(events):
        return None
    ordered = in_order(events.with_columns(pair=pair))
    ordered = ordered.filter(pl.col("count").fill_null(1) > 0) if "count" in events else ordered
    return among_kept(ordered["pair"].to_numpy(), pair_values(events, pairs, pair, False)[0])


def alternate(algorithm: Any, data: Training, P: Floats, Q: Floats, warm: bool = False) -> Iterator[Parameters]:
    """The `epochs` of an algorithm that has a `half`."""
    users, items = (data.solver(algorithm.half, side, warm) for side in (0, 1))
    for _ in range(algorithm.epochs):
        users(P, Q)
        items(Q, P)
        yield {"P": P, "Q": Q}


class AdaGrad:
    """Gradient steps on some arrays under an L2 penalty, sized for each entry by its past gradients."""

    def __init__(self, arrays: Sequence[Floats], rate: float, regularization: float) -> None:
        self.arrays, self.rate, self.regularization = arrays, rate, regularization
        self.squares = [np.full_like(X, 1e-12) for X in arrays]

    def descend(self, *gradients: Floats) -> None:
        for X, gradient, squares in zip(self.arrays, gradients, self.squares, strict=True):
            gradient += self.regularization * X
            squares += gradient**2
            X -= self.rate * gradient / np.sqrt(squares)


def units_of(mean: float, deviation: float, low: float, high: float) -> Units:
    return Units(mean, deviation if low < high else max(abs(low), 1.0), low, high)


def standardised(cells: Sparse, ratings: Floats) -> tuple[Sparse, Units]:
    mean = float(np.average(ratings, weights=cells.weights))
    deviation = float(np.sqrt(np.average((ratings - mean) ** 2, weights=cells.weights)))
    units = units_of(mean, deviation, float(ratings.min()), float(ratings.max()))
    return sparse(
        cells.starts, cells.columns, (ratings - mean) / units.deviation, cells.weights / cells.weights.mean()
    ), units


def tabulate(
    events: pl.DataFrame, pairs: Matrix, pair: Ints, rated: bool, weighted: bool
) -> tuple[Sparse, Units | None]:
    """The cells to train on. A pair's ratings are averaged, and its counts summed."""
    weights = np.bincount(pair, 1 / events["propensity"].to_numpy()) / pairs.values if weighted else None
    cells = sparse(np.append(pairs.starts, pairs.starts[-1]), pairs.columns, pairs.values, weights)
    kept, values = pair_values(events, pairs, pair, rated)
    if rated:
        return standardised(select(cells, kept), values)
    return select(cells, kept)._replace(values=strengths(values, float(np.median(values)) if len(values) else 1)), None


def pair_values(events: pl.DataFrame, pairs: Matrix, pair: Ints, rated: bool) -> tuple[Array, Floats]:
    """Which pairs count, and the mean rating or the total count of each that does."""
    if rated:
        times = np.bincount(pair, events["rating"].is_not_null().to_numpy())
        totals = np.bincount(pair, events["rating"].fill_null(0).to_numpy())
        return times > 0, totals[times > 0] / times[times > 0]
    counts: Array = np.bincount(pair, events["count"].fill_null(1).to_numpy()) if "count" in events else pairs.values
    return counts > 0, counts[counts > 0]  # a return cancels a purchase


def strengths(counts: Floats, median: float) -> Floats:
    return np.log2(1 + counts / median).astype(np.float32)


def events_by_cell(
    events: pl.DataFrame, pairs: Matrix, pair: Ints, units: Units | None, weighted: bool
) -> pl.DataFrame:
    """`Training.events`, in an order that owes nothing to the file's."""
    value = (pl.col("rating") - units.mean) / units.deviation if units else pl.lit(1.0)
    weight, kept = 1 / pl.col("propensity") if weighted else pl.lit(1.0), pl.selectors.matches(f"^({CONTEXT}|time$)")
    counted = events.with_columns(pair=pair).filter(pair_values(events, pairs, pair, units is not None)[0][pair])
    counted = counted.select(kept, "pair", value=value, weight=weight).drop_nulls("value")
    return counted.sort(pl.all()).with_columns(cell=pl.col("pair").rank("dense") - 1)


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
