"""The `stream` protocol: import the start of a log, and then at each visit make a list before learning the visit."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import orjson
import polars as pl

from palate.data.meanings import Meanings
from palate.data.parsing import default_kind
from palate.data.table import warn
from palate.data.tables import Features
from palate.data.visits import is_sorted_by_id
from palate.engine.changes.batches import bulk_records
from palate.engine.refitting import fit_networks, wants_network
from palate.engine.spool import blocks_of
from palate.engine.state import learning
from palate.engine.state.state import State
from palate.errors import DataError
from palate.kernels.draws import seed_of
from palate.ranking.job import new_job
from palate.ranking.request import Request
from palate.signals.recent import SESSION
from palate.store.records import EVENT_COLUMNS, Attributes, Block, Entry, Event, Fit, with_event_columns
from palate.store.settings import LearningSettings

Tables = dict[str, Features]  # of the "items" and the "users"


class Stream(NamedTuple):
    imported: pl.DataFrame
    later: pl.DataFrame  # each event with its `visit`, whether it is a `repeat` for its user, and if `wanted` at all
    visits: pl.DataFrame  # `user`, `time`, and the user's `case`: new, in-session or returning
    catalogue: int  # items, by the last visit


class Made(NamedTuple):
    """One policy's lists, and what they were to foresee."""

    lists: pl.DataFrame  # each `visit`, with its `item` and `score` as lists
    wanted: pl.DataFrame  # `visit`, `item` and `repeat`

    @classmethod
    def of(cls, lists: list[tuple[Any, ...]], wanted: pl.DataFrame) -> Self:
        columns = {"visit": pl.UInt32(), "item": pl.List(pl.String), "score": pl.List(pl.Float64)}
        return cls(pl.DataFrame(lists, columns, orient="row"), wanted)


def _in_order_of_time(events: pl.DataFrame) -> pl.DataFrame:
    if "time" not in events:
        if is_sorted_by_id(events):
            raise DataError("A backtest needs the order of events. These have no times, and are sorted by id.")
        warn("The events have no times, so each row counts as a visit, a second after the row before.")
        events = events.with_columns(time=(pl.int_range(pl.len()) * 1_000_000).cast(EVENT_COLUMNS["time"]))
    if missing := events["time"].null_count():
        raise DataError(f"A backtest needs the order of events, and {missing:,} of these have no time.")
    events = with_event_columns(events).with_columns(pl.col("kind").fill_null(default_kind()))
    return events.unique(["user", "item", "time"], keep="first", maintain_order=True).sort("time", maintain_order=True)


def stream_of(
    events: pl.DataFrame, history: float, most_visits: int | None, meanings: Meanings, looks_ahead: bool = False
) -> Stream:
    """The events from the time of the one at the share `history` on are replayed.

    If it `looks_ahead`, the users of those visits keep all their later ones too.
    """
    events, visit = _in_order_of_time(events), ("user", "time")
    cut = events["time"][min(int(len(events) * history), len(events) - 1)] if len(events) else None
    if cut is None or not len(imported := events.filter(pl.col("time") < cut)):
        raise DataError("A backtest needs events before its cut and after it. These have too few different times.")
    away = pl.col("time").diff().over("user").dt.total_microseconds() / 1e6
    case = pl.when(away.is_null()).then(pl.lit("new")).when(away <= SESSION).then(pl.lit("in-session"))
    visits = events.select(visit).unique(maintain_order=True).with_columns(case=case.otherwise(pl.lit("returning")))
    visits = visits.filter(pl.col("time") >= cut)
    first = visits[:most_visits]
    visits = (visits.filter(pl.col("user").is_in(first["user"].implode())) if looks_ahead else first).with_row_index(
        "visit"
    )
    wanted = meanings.show_interest(events["kind"])
    later = events.with_columns(repeat=~pl.struct("user", "item").is_first_distinct(), wanted=wanted)
    later = later.join(visits.drop("case"), on=visit, maintain_order="left").sort("visit", maintain_order=True)
    if not later["wanted"].any():
        raise DataError(
            "A backtest needs events that show interest after its cut. These all undo, dislike or have unknown kinds. "
            "To say what a kind means, give --meaning KIND=MEANING (meanings=)."
        )
    return Stream(imported, later, visits, pl.concat([imported["item"], later["item"]]).n_unique())


def events_by_visit(stream: Stream) -> Iterator[list[Event]]:
    rows = stream.later.select(EVENT_COLUMNS.names()).with_columns(pl.col("time").to_physical()).iter_rows()
    events = (Event(*columns, context=context and orjson.loads(context)) for *columns, context in rows)  # type: ignore[misc]
    for size in np.bincount(stream.later["visit"].to_numpy()).tolist():
        yield [next(events) for _ in range(size)]


def _stocked(stream: Stream, tables: Tables, settings: LearningSettings) -> State:
    state, now = State(settings), stream.visits["time"].to_physical()[0]
    blocks = list(blocks_of(stream.imported, n := len(stream.imported)))
    networks = fit_networks(blocks, n, n, settings) if wants_network(state, n) else None
    attributes = [Attributes(side.removesuffix("s"), table.rows) for side, table in tables.items() if table]
    for record in *attributes, *(Block(True, rows) for rows in blocks), *bulk_records(networks, Fit(1, settings.seed)):
        learning.apply(state, Entry(1, now, record))
    return state


def replay(stream: Stream, tables: Tables, settings: LearningSettings, k: int, advance: Callable[[int], None]) -> Made:
    """A list for each visit. The state, the records and the pipeline are a store's, and only the log is left out."""
    return replay_on(_stocked(stream, tables, settings), stream, k, advance)


def replay_on(state: State, stream: Stream, k: int, advance: Callable[[int], None]) -> Made:
    lists = list[tuple[Any, ...]]()
    for visit, events in enumerate(events_by_visit(stream)):
        job = new_job(state, events[0].user, Request(k, context=events[0].context), events[0].time)
        job.seed = seed_of(state.settings.seed, visit)
        (listing,) = state.pipeline.lists(state, [job], 0.0)
        lists.append((visit, listing.items, listing.scores))
        for event in events:
            learning.apply(state, Entry(1, event.time, event))
        advance(1)
    return Made.of(lists, stream.later.filter("wanted").select("visit", "item", "repeat"))
