"""Users' actions as one table, for an export."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from palate.kernels.contract import CLICKED
from palate.store.records import EVENT_COLUMNS, Block, Entry, Event, Feedback

_ENTRIES = 50_000  # that become one frame


def action_frames(entries: Iterable[Entry]) -> Iterator[pl.DataFrame]:
    for blocks, group in itertools.groupby(entries, lambda entry: isinstance(entry.record, Block)):
        if blocks:
            yield from (entry.record.events for entry in group if isinstance(entry.record, Block))
        while some := list(itertools.islice(group, _ENTRIES)):
            rows = [row for entry in some for row in _rows(entry)]
            yield pl.DataFrame(rows, {**EVENT_COLUMNS, "time": pl.Int64}, orient="row").cast(EVENT_COLUMNS)


def all_actions(entries: Iterable[Entry]) -> pl.DataFrame:
    """Each rating, click and purchase in the entries, once. One from a slate has the slate's id in its own."""
    actions = pl.concat([pl.DataFrame(schema=EVENT_COLUMNS), *action_frames(entries)])
    return actions.filter(pl.col("id").is_null() | pl.col("id").is_last_distinct())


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
