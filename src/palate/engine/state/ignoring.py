"""Leaving out the events of users who are ignored, such as a crawler. They stay in the log."""

import functools
from collections.abc import Collection

import polars as pl

from palate.engine.state.state import State
from palate.store.records import Block, Credit, Event, Feedback, Record, ValueFeedback
from palate.store.sealing import digest

MAX_IGNORED = 10_000  # users
_digest = functools.lru_cache(maxsize=2**14)(digest)


def heeded(events: pl.DataFrame, ignored: Collection[str]) -> pl.DataFrame:
    """`ignored` are digests."""
    users = [user for user in events["user"].unique() if digest(user) in ignored] if ignored else []
    return events.filter(~pl.col("user").is_in(users)) if users else events


def is_ignored(state: State, user: str | None) -> bool:
    return bool(state.ignored and user and _digest(user) in state.ignored)


def without_ignored(state: State, record: Record) -> Record | None:
    """What is left of a record to learn from."""
    if not state.ignored:
        return record
    if isinstance(record, Block):
        events = heeded(record.events, state.ignored)
        return record._replace(events=events) if len(events) else None
    return (
        None
        if isinstance(record, Event | Feedback | ValueFeedback | Credit) and is_ignored(state, record.user)
        else record
    )
