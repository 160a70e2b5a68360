"""Events as a sparse user × item matrix."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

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


def number_pairs(events: pl.DataFrame, more: Sequence[Iterable[str]] = ((), ())) -> tuple[Matrix, Ints]:
    """The matrix of each pair's number of events, and for each event the place of its pair.

    `more` are users and items that get a row or a column even without an event.
    """
    users, items = (
        pl.concat([events[side].unique(), pl.Series([*ids], dtype=pl.String)]).unique().sort()
        for side, ids in zip(("user", "item"), more, strict=True)
    )
    keys = rows_of(events["user"], users).astype(np.int64) * len(items) + rows_of(events["item"], items)
    pairs, pair = np.unique(keys, return_inverse=True)
    starts = np.searchsorted(pairs, np.arange(len(users) + 1) * len(items))
    return Matrix(users, items, starts, (pairs % len(items)).astype(np.uint32), np.bincount(pair).astype(float)), pair


def require_ratings(events: pl.DataFrame, who: str) -> None:
    if not has_ratings(events):
        raise DataError(
            f"{who} needs ratings, and the data has no ratings. "
            "If a column holds them, name it with --rating-column (rating= in Python)."
        )


def has_ratings(events: pl.DataFrame) -> bool:
    return "rating" in events.columns and events["rating"].null_count() < len(events)


def rating_matrix(events: pl.DataFrame) -> Matrix:
    """Each pair's mean rating. Events without a rating are left out."""
    require_ratings(events, "A simulation")
    rated = events.select("user", "item", "rating").drop_nulls()
    counts, pair = number_pairs(rated)
    return replace(counts, values=np.bincount(pair, rated["rating"].to_numpy()) / counts.values)
