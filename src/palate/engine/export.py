"""Users' actions as one table, for an export."""

import itertools
from collections.abc import Iterable
from typing import Any

import polars as pl

from palate.kernels.contract import CLICKED
from palate.store.records import EVENT_COLUMNS, Block, Entry, Event, Feedback


def all_actions(entries: Iterable[Entry]) -> pl.DataFrame:
    """Each rating, click and purchase in the entries, once. One from a slate has the slate's id in its own."""
    frames = [pl.DataFrame(schema=EVENT_COLUMNS)]
    for blocks, group in itertools.groupby(entries, lambda entry: isinstance(entry.record, Block)):
        if blocks:
            frames += [entry.record.events for entry in group]  # type: ignore[union-attr]
        else:
            rows = [row for entry in group for row in _rows(entry)]
            frames.append(pl.DataFrame(rows, {**EVENT_COLUMNS, "time": pl.Int64}, orient="row").cast(EVENT_COLUMNS))
    return pl.concat(frames).filter(pl.col("id").is_null() | pl.col("id").is_last_distinct())


def _rows(entry: Entry) -> list[tuple[Any, ...]]:
    record = entry.record
    if not isinstance(record, Feedback):
        return [record] if isinstance(record, Event) else []
    slate, nothing = f"{record.slate}-{record.token}", [None] * len(record.items)
    earlier = zip(record.earlier_outcomes or nothing, record.earlier_ratings or nothing, strict=True)
    return [
        (
            record.user or f"visitor-{slate}",
            item,
            "click" if rating is None else "rating",
            rating,
            None,
            entry.time,
            f"{slate}/{at}",
        )
        for at, (item, outcome, rating, before) in enumerate(
            zip(record.items, record.outcomes, record.ratings, earlier, strict=True), 1
        )
        if outcome == CLICKED and (outcome, rating) != before
    ]
