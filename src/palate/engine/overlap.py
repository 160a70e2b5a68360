"""Finding the rows of an import that a store already holds, where they have no ids to say so."""

import numpy as np
import polars as pl

from palate.engine.export import action_frames
from palate.engine.spool import Spool
from palate.kernels.arrays import Array
from palate.store.log import Log

_SAME = "user", "item", "kind", "rating", "count"


def _hashes(events: pl.DataFrame, timed: pl.Expr) -> Array:
    return events.select(pl.struct(*_SAME, pl.when(timed).then("time")).hash()).to_series().to_numpy()


def known_rows(spool: Spool, log: Log) -> Array:
    """A mark for each row. A row without a time matches at any time. Each stored event accounts for one row."""
    hashes = np.concatenate([_hashes(part, pl.lit(True)) for part in spool])
    distinct, places = np.unique(hashes, return_inverse=True)
    stored = np.zeros(len(distinct), np.int64)
    for frame in action_frames(log.read(0, log.last())):
        for timed in (True, False) if spool.untimed else (True,):
            own = np.sort(_hashes(frame, pl.lit(timed)))
            found = np.searchsorted(distinct, own).clip(None, len(distinct) - 1)
            np.add.at(stored, found[distinct[found] == own], 1)
    earlier_twins = pl.DataFrame({"place": places}).select(pl.int_range(pl.len()).over("place")).to_series().to_numpy()
    has_no_id = np.concatenate([part["id"].is_null().to_numpy() for part in spool])
    return (earlier_twins < stored[places]) & has_no_id
