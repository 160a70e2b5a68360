"""Fitting `als` and `ials` with the cells on the workers, and only ids and factors on the driver.

The algorithm's own `train` runs on the driver, and each half of an epoch on the workers. Ids are numbered, cells held
out and factors started as on one machine, so the result is that machine's.
"""

import functools
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from palate.cluster.events import Events
from palate.cluster.shards import Shard, Shards, assembled, kept
from palate.data.ids import rows_of
from palate.data.matrix import Matrix, number_pairs, require_ratings
from palate.errors import DataError
from palate.kernels.arrays import Array, Floats, Ints
from palate.kernels.lanes import vectors
from palate.kernels.sparse import Sparse, lengths, pair_dots, row_numbers, select, sparse
from palate.kernels.threads import workers
from palate.models.base import Model
from palate.models.fitted import Fitted
from palate.models.fitting import HELD_OUT, MIN_CELLS, coordinate_search, judged_users, learn_from, loss, train
from palate.models.training import Solve, Training, Units, pair_values, strengths, units_of


class Tabulated(NamedTuple):
    """A block of users, with its own numbering."""

    pairs: Matrix
    counted: Array
    values: Floats


@dataclass(frozen=True)
class SpreadTraining(Training):
    """Its `by_user` has every row, and no cell."""

    shards: Shards = field(kw_only=True)

    @functools.cached_property
    def _counts(self) -> list[Ints]:
        return [self.shards.counts(side) for side in (0, 1)]

    @property
    def pairs(self) -> int:
        return int(self.counts(0).sum())

    def counts(self, side: int) -> Ints:
        return self._counts[side]

    def solver(self, half: Callable[[int, Sparse], Solve], side: int, warm: bool) -> Callable[[Floats, Floats], None]:
        def solve_block(shard: Shard, sent: tuple[Floats | None, Floats]) -> Floats:
            earlier, Y = sent
            X, aligned = vectors(len(shard.rows), Y.shape[1]), vectors(*Y.shape)
            X[:], aligned[:] = 0 if earlier is None else earlier[shard.rows], Y
            with workers(1) as spread:
                half(side, shard.cells)(X, aligned, spread)
            return X

        def solve(X: Floats, Y: Floats) -> None:
            for rows, solved in self.shards.each(side, solve_block, (X if warm else None, Y)):
                X[rows] = solved

        return solve


def _tabulated(events: pl.DataFrame, rated: bool) -> Tabulated:
    pairs, pair = number_pairs(events)
    return Tabulated(pairs, *pair_values(events, pairs, pair, rated))


def _summary(block: Tabulated) -> tuple[pl.Series, pl.Series, Floats, Ints]:
    """Its ids, and its values with the count of each."""
    return block.pairs.users, block.pairs.items, *np.unique(block.values, return_counts=True)


def _scaling(values: Floats, counts: Ints, rated: bool) -> tuple[Units | None, Callable[[Floats], Floats]]:
    if rated:
        mean = float(np.average(values, weights=counts))
        deviation = float(np.sqrt(np.average((values - mean) ** 2, weights=counts)))
        units = units_of(mean, deviation, float(values.min()), float(values.max()))
        return units, lambda own: (own - units.mean) / units.deviation
    order, n = np.argsort(values), counts.sum()
    median = values[order][np.searchsorted(counts[order].cumsum(), [(n - 1) // 2, n // 2], "right")].mean()
    return None, lambda own: strengths(own, median)


def _held(shard: Shard, starts: Ints, seed: int) -> Array:
    """This block's share of the draws of `Training.hold_out`."""
    rng, draws, at = np.random.default_rng([seed, 1]), [np.zeros(0)], 0
    for start, stop in zip(starts[shard.rows].tolist(), starts[shard.rows + 1].tolist(), strict=True):
        rng.bit_generator.advance(start - at)  # type: ignore[attr-defined]
        draws.append(rng.random(stop - start))
        at = stop
    return np.concatenate(draws) < HELD_OUT


def _squared_error(shard: Shard, factors: dict[str, Floats]) -> float:
    cells, predicted = shard.cells, np.zeros(len(shard.cells.values))
    pair_dots(factors["P"], shard.rows[row_numbers(cells)], factors["Q"], cells.columns, predicted)
    return float(((predicted - cells.values) ** 2).sum())


def _rows_of(shards: Shards, wanted: Ints) -> Sparse:
    def own(shard: Shard, _: None) -> tuple[Array, ...]:
        cells = select(shard.cells, np.isin(shard.rows, wanted)[row_numbers(shard.cells)])
        return lengths(cells), cells.columns, cells.values

    return assembled(shards.each(0, own), shards.sizes[0])


def _tuned(model: Model, data: SpreadTraining, stack: ExitStack) -> Model:
    """As `fitting.tune`. A ranking is judged on a few thousand users, whose rows the driver fetches."""
    search_grid, by_user, seed = model.search_grid(data), data.shards.sides[0], data.seed
    if data.pairs < MIN_CELLS or all(getattr(model, key) is not None for key in search_grid):
        return coordinate_search(model, search_grid, None)
    starts = by_user.context.broadcast(np.append(0, data.counts(0).cumsum()))

    def part(held: bool) -> Shards:
        chosen = by_user.map(lambda own: own._replace(cells=select(own.cells, _held(own, starts.value, seed) == held)))
        return Shards(chosen, *data.shards.sizes, stack)

    rest, held = SpreadTraining(data.by_user, data.items, data.units, seed, data.spread, shards=part(False)), part(True)
    if data.units:
        return coordinate_search(
            model, search_grid, lambda trial: sum(e for _, e in held.each(0, _squared_error, train(trial, rest)[0]))
        )
    judged = judged_users(held.counts(0))
    few, cells = Training(_rows_of(rest.shards, judged), data.items, None, seed, data.spread), _rows_of(held, judged)
    return coordinate_search(model, search_grid, lambda trial: loss(trial, train(trial, rest)[0], few, cells))


def fit(model: Model, events: Events, seed: int, seen: bool, progress: bool) -> Fitted:
    rated = model.learns_from == "ratings"
    with ExitStack() as stack, workers(None) as spread:
        blocks = kept(events.by_user().map(lambda own: _tabulated(own, rated)), stack)
        *ids, values, counts = zip(*blocks.map(_summary).collect(), strict=True)
        users, items = (pl.concat(own).unique().sort() for own in ids)
        if not any(map(len, values)):
            if rated:
                require_ratings(pl.DataFrame(), model.name)
            raise DataError("No user has a count above 0 for any item. To ignore counts, give count='none'.")
        units, scaled = _scaling(np.concatenate(values), np.concatenate(counts), rated)
        names = blocks.context.broadcast((users, items))

        def numbered(block: Tabulated) -> Shard:
            """With every pair."""
            rows, columns = map(rows_of, (block.pairs.users, block.pairs.items), names.value)
            return Shard(rows, sparse(block.pairs.starts, columns[block.pairs.columns], block.pairs.values))

        def to_train_on(block: Tabulated) -> Shard:
            rows, cells = numbered(block)
            return Shard(rows, select(cells, block.counted)._replace(values=scaled(block.values).astype(np.float32)))

        shards = Shards(blocks.map(to_train_on), len(users) + 1, len(items) + 1, stack)
        data = SpreadTraining(assembled([], len(users) + 1), len(items) + 1, units, seed, spread, shards=shards)
        began = time.perf_counter()
        model, tuning = _tuned(model, data, stack), time.perf_counter() - began
        trained = learn_from(model, data, progress=progress)
        trained.summary["validation_seconds"] = tuning
        history = blocks.map(numbered).map(lambda own: (own.rows, (lengths(own.cells), own.cells.columns)))
        used = assembled(list(history.toLocalIterator()) if seen else [], len(users) + 1)
    return Fitted(**vars(trained), users=users, items=items, seen=used)
