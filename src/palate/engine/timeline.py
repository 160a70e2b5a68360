"""All that one user did, and passed over, by time."""

from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from palate.kernels.contract import CLICKED, UNSEEN
from palate.store.records import EVENT_COLUMNS, Block, Entry, Event, Feedback

_COLUMNS = {"time": pl.Int64, "item": pl.String, "kind": pl.String, "rating": pl.Float64, "value": pl.Float64}
_COLUMNS |= {"placement": pl.String, "count": pl.Float64}


def _rows(entries: Iterable[Entry], ids: list[str]) -> Iterator[tuple[Any, ...]]:
    for _, time, record in entries:
        if isinstance(record, Block):
            own = record.events.filter(pl.col("user").is_in(ids))
            yield from own.select(
                pl.col("time").to_physical(),
                "item",
                "kind",
                "rating",
                "value",
                pl.lit(None).alias("placement"),
                "count",
            ).rows()
        elif isinstance(record, Event):
            yield record.time, record.item, record.kind, record.rating, record.value, None, record.quantity
        elif isinstance(record, Feedback):
            n = len(record.items)
            earlier = zip(record.earlier_outcomes or [UNSEEN] * n, record.earlier_ratings or [None] * n, strict=True)
            for item, outcome, rating, before in zip(
                record.items, record.outcomes, record.ratings, earlier, strict=True
            ):
                if (outcome, rating) != before:
                    kind = "skip" if outcome != CLICKED else "click" if rating is None else "rating"
                    yield record.happened_at(time), item, kind, rating, None, record.placement, None


def timeline(entries: Iterable[Entry], ids: list[str]) -> pl.DataFrame:
    """Of the user who has those `ids`, the newest first. What came of a list has its `placement`."""
    rows = pl.DataFrame(list(_rows(entries, ids)), _COLUMNS, orient="row")
    return rows.sort("time", maintain_order=True).reverse().with_columns(pl.col("time").cast(EVENT_COLUMNS["time"]))
