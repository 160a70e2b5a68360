"""Events as a sparse user × item matrix."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from palate.data.ids import rows_of
from palate.errors import DataError
from palate.kernels.arrays import Floats, Ints


@dataclass(frozen=True)
class Matrix:
    """Compressed sparse rows. Ids are numbered in sorted order, so nothing depends on the order of a file."""

    users: pl.Series
    items: pl.Series
    starts: Ints
    columns: Ints
    values: Floats


def rating_matrix(events: pl.DataFrame) -> Matrix:
    """Each pair's mean rating. Events without a rating are left out."""
    if "rating" not in events.columns or events["rating"].null_count() == len(events):
        raise DataError("The data has no ratings. If a column holds them, name it with --rating-column (rating=).")
    rated = events.select("user", "item", "rating").drop_nulls()
    users, items = rated["user"].unique().sort(), rated["item"].unique().sort()
    keys = rows_of(rated["user"], users).astype(np.int64) * len(items) + rows_of(rated["item"], items)
    pairs, pair = np.unique(keys, return_inverse=True)
    means = np.bincount(pair, rated["rating"].to_numpy()) / np.bincount(pair)
    starts = np.searchsorted(pairs, np.arange(len(users) + 1) * len(items))
    return Matrix(users, items, starts, (pairs % len(items)).astype(np.uint32), means)
