"""A log of lists in numbers, and a target policy's probabilities for them."""

from typing import NamedTuple

import numpy as np
import polars as pl

from palate.data.ids import rows_of
from palate.data.limits import MAX_K
from palate.kernels.arrays import Floats, Ints


class LoggedLists(NamedTuple):
    """A row is one item at one position of a list. The lists are in order of time."""

    starts: Ints  # each list's first row
    items: Ints
    positions: Ints  # from 0
    rewards: Floats
    propensities: Floats
    features: Ints  # for each list: the number of its user, and of each value of its context; −1 where it has none


def number(rows: pl.DataFrame, lists: pl.DataFrame) -> tuple[LoggedLists, pl.Series]:
    """The lists and their items' ids, from `rows` in the order of their `list`, and the `lists`' features."""
    items, features, taken = rows["item"].unique().sort(), np.full((lists.height, lists.width), -1), 0
    for at, column in enumerate(lists):
        features[:, at] = (column.rank("dense").cast(pl.Int64) + taken - 1).fill_null(-1)
        taken += column.drop_nulls().n_unique()
    starts = np.append(0, rows["list"].rle().struct.field("len").cum_sum())
    positions, rewards, propensities = (
        rows[name].cast(kind).to_numpy(writable=True)
        for name, kind in (("position", pl.Int64), ("reward", pl.Float64), ("propensity", pl.Float64))
    )
    numbers = rows_of(rows["item"], items).astype(np.int64)
    return LoggedLists(starts.astype(np.int64), numbers, positions, rewards, propensities, features), items


def lists_of(shown: LoggedLists) -> Ints:
    """Each row's list."""
    return np.repeat(np.arange(len(shown.features)), np.diff(shown.starts))


class TargetProbabilities(NamedTuple):
    """What a target policy would have done in each of the logged lists."""

    chances: Floats  # by row: that the policy would have put that item there
    direct: Floats  # by list: what the reward model expects of the policy's own list
    design: Floats  # by term of that model: how much of it all those lists hold
    mass: Floats  # scratch, by item
    chosen: Ints


def new_target_probabilities(shown: LoggedLists, items: int, terms: int) -> TargetProbabilities:
    by_row, by_list = np.zeros(len(shown.items)), np.zeros(len(shown.features))
    return TargetProbabilities(by_row, by_list, np.zeros(terms), np.zeros(items + 1), np.zeros(MAX_K + 1, np.uint32))
