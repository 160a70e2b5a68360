"""A network as one table of `item` and `vector`, in the bits of half-precision floats, for a store's log.

The rows without an item come first: the mean vector of the events, and then the weights.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from palate.kernels.arrays import Floats, Ints
from palate.kernels.lanes import LANES
from palate.models.recurrent.network import Weights, weight_count

_LARGEST = 1e3  # of a number in a fit that has not diverged


class Unpacked(NamedTuple):
    centre: Floats
    weights: Floats
    items: pl.Series
    Q: Floats


def pack(items: pl.Series, weights: Weights, Q: Floats, counts: Ints) -> pl.DataFrame | None:
    """With the items that have events, the most frequent first. None if the fit diverged."""
    known = np.argsort(-counts.astype(np.int64), kind="stable")[: np.count_nonzero(counts)]
    rows = np.vstack([np.average(Q, axis=0, weights=counts), weights.flat.reshape(-1, Q.shape[1]), Q[known]])
    if not np.abs(rows).max() < _LARGEST:
        return None
    names = pl.concat([items.clear(len(rows) - len(known)), items[known]])
    return pl.DataFrame({"item": names, "vector": rows.astype(np.float16).view(np.uint16)})


def unpack(table: pl.DataFrame) -> Unpacked:
    rows, first = table["vector"].to_numpy().view(np.float16).astype(np.float32), table["item"].null_count()
    return Unpacked(rows[0], rows[1:first].ravel(), table["item"][first:], rows[first:])


def is_sound(table: pl.DataFrame) -> bool:
    d = getattr(table.schema.get("vector"), "size", 0)
    if not d or d % LANES or table.schema != {"item": pl.String, "vector": pl.Array(pl.UInt16, d)}:
        return False
    centre, weights, items, Q = unpack(table)
    return (
        len(weights) == weight_count(d)
        and not items.has_nulls()
        and all(np.isfinite(own).all() for own in (centre, weights, Q))
    )
