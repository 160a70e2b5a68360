"""The `site` protocol: a log replayed through an engine, with lists on the page that some users read and click.

A user wants the items of their visit, and those of their next few events. One who reads a list clicks the first of
those, and no longer has to find it by themselves.
"""

import itertools
from collections import defaultdict, deque
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from palate.engine import operations, recording
from palate.engine.engine import Engine
from palate.engine.spool import Spool
from palate.evaluation.backtest.stream import Made, Stream, Tables, events_by_visit
from palate.ranking.request import Request
from palate.store.records import Event

REST = 10  # lists, for which a caller without feedback leaves out what was skipped
_NEXT_EVENTS, _HORIZON = 10, 30 * 86_400 * 10**6
_LEAST_ATTENTION = 0.5  # from which that pays
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Readers(NamedTuple):
    attention: float  # the chance that a list is read
    organic: float  # the chance that what is left of a visit happens anyway
    seed: int


class Pending(NamedTuple):
    """An event that has yet to happen."""

    visit: int
    event: Event
    is_wanted: bool
    is_repeat: bool


def _futures(stream: Stream) -> dict[str, deque[Pending]]:
    futures = defaultdict[str, deque[Pending]](deque)
    events = itertools.chain.from_iterable(events_by_visit(stream))
    for event, (visit, is_wanted, is_repeat) in zip(
        events, stream.later["visit", "wanted", "repeat"].rows(), strict=True
    ):
        futures[event.user].append(Pending(visit, event, is_wanted, is_repeat))
    return futures


def _wanted(future: deque[Pending]) -> dict[str, Pending]:
    """By item, the earliest event that has it."""
    now = list(itertools.takewhile(lambda pending: pending.visit == future[0].visit, future))
    coming = itertools.islice(future, len(now), len(now) + _NEXT_EVENTS)
    soon = [pending for pending in coming if pending.event.time <= now[0].event.time + _HORIZON]
    return {pending.event.item: pending for pending in reversed(now + soon) if pending.is_wanted}


def _stocked(stream: Stream, tables: Tables, settings: dict[str, Any]) -> Engine:
    engine = Engine(**settings)
    engine.put_items(tables["items"])
    engine.put_users(tables["users"])
    engine.import_events(Spool([stream.imported]), progress=False)
    return engine


def replay_site(
    stream: Stream,
    tables: Tables,
    settings: dict[str, Any],
    readers: Readers,
    k: int,
    most_lists: int,
    sends_feedback: bool,
    advance: Callable[[int], None],
) -> Made:
    """Without feedback, a click is sent as an event. Whether a list is read depends on its visit alone."""
    futures, skipped = _futures(stream), defaultdict[str, deque[list[str]]](lambda: deque(maxlen=REST))
    draws = np.random.default_rng(readers.seed).random((len(stream.visits), 2))
    lists, wanted_rows = list[tuple[Any, ...]](), list[tuple[int, str, bool]]()
    with _stocked(stream, tables, settings) as engine:
        commit = engine._transactions.commit
        for visit, user in enumerate(stream.visits["user"]):
            future = futures[user]
            if len(lists) == most_lists or not (future and future[0].visit == visit):
                continue
            first, wanted = future[0].event, _wanted(future)
            rested = [*itertools.chain(*skipped[user])] if readers.attention >= _LEAST_ATTENTION else []
            request = Request(k, exclude=rested or None, context=first.context, time=first.time)
            slate = commit(operations.recommend(user, request))
            is_read = draws[visit, 0] < readers.attention
            clicked = [item for item in slate.items if item in wanted][: int(is_read)]
            happened = []
            if sends_feedback:
                engine.feedback(slate.id, clicked, time=_EPOCH + timedelta(microseconds=first.time))
            else:
                skipped[user].append(slate.items[: slate.items.index(clicked[0])] if clicked else slate.items)
                happened += [
                    Event(user, item, "click", None, None, first.time, None, context=first.context) for item in clicked
                ]
            for item in clicked:
                future.remove(wanted[item])
            while future and future[0].visit == visit:
                happened += [future.popleft().event][: int(draws[visit, 1] < readers.organic)]
            if happened:
                commit(recording.record([recording.Reported(event) for event in happened]))
            lists.append((visit, slate.items, slate.scores))
            wanted_rows += [(visit, item, pending.is_repeat) for item, pending in wanted.items()]
            advance(1)
    wanted_frame = pl.DataFrame(
        wanted_rows, {"visit": pl.UInt32, "item": pl.String, "repeat": pl.Boolean}, orient="row"
    )
    return Made.of(lists, wanted_frame)
