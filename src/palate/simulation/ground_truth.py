"""What a world takes from the data, once for all its runs."""

import functools
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy.sparse
from threadpoolctl import threadpool_limits

from palate.data.ids import rows_of
from palate.data.matrix import Matrix
from palate.errors import DataError, brief
from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import as_stars, scale_between
from palate.metrics.definitions import satisfaction
from palate.simulation.world import Rules

AXES = 3  # of taste, whose signs sort the items into kinds


class Calendar(NamedTuple):
    """The file's times: of each user's events, as compressed rows, and of each item's first and last."""

    starts: Ints
    times: Ints
    first: Ints
    last: Ints


class GroundTruth:
    def __init__(self, truth: Matrix, rules: Rules, events: pl.DataFrame | None = None) -> None:
        world = rules.world
        self.truth, self.rules, self.scale = truth, rules, scale_between(truth.values.min(), truth.values.max())
        self.lengths = np.diff(truth.starts)
        self.fakes = max(1, round(world.fakes * len(truth.users))) if world.fakes else 0
        self.kinds = _kinds(truth) if world.boredom or world.interest else np.zeros(len(truth.items), np.uint8)
        timed = world.churn and world.lifetime is None and events is not None and "time" in events
        self.calendar = _calendar(truth, events) if timed and events is not None else None

    @functools.cached_property
    def appeal(self) -> Floats:
        """Of each item: its mean rating, or where clicks are the objective, its click rate over all users."""
        truth = self.truth
        if self.rules.objective == "click":
            return np.bincount(truth.columns, satisfaction(as_stars(self.scale, truth.values))) / len(truth.users)
        return np.bincount(truth.columns, truth.values) / np.bincount(truth.columns)

    def target(self, rng: np.random.Generator) -> int:
        """Among the better-known half of the items, one of the worst-rated tenth; or to nuke, the most appealing."""
        raters = np.bincount(self.truth.columns)
        known = np.flatnonzero(raters >= np.median(raters))
        if self.rules.world.attack == "nuke":
            return int(known[self.appeal[known].argmax()])
        means = np.bincount(self.truth.columns, self.truth.values)[known] / raters[known]
        return int(rng.choice(known[means <= np.quantile(means, 0.1)]))


def _kinds(truth: Matrix) -> Ints:
    """Eight kinds: an item's side of the median on each of the main axes of taste, found by power iteration."""
    means = np.bincount(truth.columns, truth.values) / np.bincount(truth.columns)
    rest = truth.values - means[truth.columns]
    rest -= np.repeat(np.add.reduceat(rest, truth.starts[:-1]) / np.diff(truth.starts), np.diff(truth.starts))
    matrix = scipy.sparse.csr_array((rest, truth.columns, truth.starts))
    axes = np.random.default_rng(0).normal(size=(len(means), AXES))
    with threadpool_limits(1):
        for _ in range(20):
            axes = np.linalg.qr(matrix.T @ (matrix @ axes)).Q
    return ((axes > np.median(axes, axis=0)) @ 2 ** np.arange(axes.shape[1])).astype(np.uint8)


def _calendar(truth: Matrix, events: pl.DataFrame) -> Calendar:
    events = events.drop_nulls("time").filter(
        pl.col("user").is_in(truth.users.implode()), pl.col("item").is_in(truth.items.implode())
    )
    for side, ids in ("user", truth.users), ("item", truth.items):
        if len(untimed := ids.filter(~ids.is_in(events[side].implode()))):
            raise DataError(
                f"No event of the {side} {brief(untimed[0])} has a time. Mend that, or make times up with --lifetime."
            )
    events = events.select(
        user=rows_of(events["user"], truth.users),
        item=rows_of(events["item"], truth.items),
        time=pl.col("time").to_physical(),
    ).sort("user", "time")
    spans = events.group_by("item").agg(first=pl.min("time"), last=pl.max("time")).sort("item")
    starts = np.searchsorted(events["user"].to_numpy(), np.arange(len(truth.users) + 1))
    return Calendar(starts, events["time"].to_numpy(), spans["first"].to_numpy(), spans["last"].to_numpy())
