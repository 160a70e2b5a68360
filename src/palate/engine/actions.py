"""Users' actions as one table: into the log from an import, and out of it for an export."""

import itertools
from collections.abc import Iterable
from typing import Any

import polars as pl

from palate.data.read import default_kind
from palate.kernels.contract import CLICKED
from palate.store.log import Log
from palate.store.records import EVENT_COLUMNS, Block, Entry, Event, Feedback, Fit, Record

BLOCK_ROWS = 250_000
_BULK_SHARE = 0.1  # a smaller import is learned event by event, which costs less than a fit to the whole store


def new_events(events: pl.DataFrame, log: Log, now: int) -> pl.DataFrame:
    """Events in the log's form and in order of time, without those whose id the log or an earlier row has."""
    missing = [pl.lit(None, kind).alias(name) for name, kind in EVENT_COLUMNS.items() if name not in events]
    events = events.with_columns(missing).select(EVENT_COLUMNS.names())
    if ids := events["id"].drop_nulls().to_list():
        known = {id for at in range(0, len(ids), BLOCK_ROWS) for id in log.known(ids[at : at + BLOCK_ROWS])}
        fresh = pl.col("id").is_first_distinct() & ~pl.col("id").is_in(
            pl.Series(list(known), dtype=pl.String).implode()
        )
        events = events.filter(pl.col("id").is_null() | fresh)
    return events.with_columns(
        pl.col("kind").fill_null(default_kind()),
        pl.col("time").fill_null(pl.lit(now).cast(EVENT_COLUMNS["time"])),
    ).sort("time", maintain_order=True)


def import_records(events: pl.DataFrame, stored: int, first: int, seed: int) -> list[Record]:
    """The records of an import into a store of `stored` events, starting at the offset `first`."""
    bulk = len(events) > _BULK_SHARE * stored
    return [*(Block(bulk, rows) for rows in events.iter_slices(BLOCK_ROWS)), *[Fit(first, seed)] * bulk]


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
