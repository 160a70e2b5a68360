"""The ranges of a record's values, checked on reading: kernels check no bounds, and format 1 had no checksums."""

from typing import Any

import polars as pl

from palate.data.limits import EARLIEST, LATEST, MAX_COUNT, MAX_K, MAX_RATING
from palate.models.recurrent.packing import is_sound
from palate.store.records import (
    EVENT_COLUMNS,
    Allocation,
    Attributes,
    Block,
    Entry,
    Event,
    Experiment,
    Exposure,
    Feedback,
    Merge,
    Network,
    Record,
    Sale,
    SetAside,
    Shown,
    ValueFeedback,
    with_event_columns,
)
from palate.store.settings import StoreSettings

_EARLIER_COLUMNS = EVENT_COLUMNS.names()[:7], EVENT_COLUMNS.names()[:9]  # of formats 1 and 2


def _are_ids(*ids: Any) -> bool:
    return all(type(id) is str and id for id in ids)


def _within(limit: float, *values: Any) -> bool:
    return all(value is None or -limit <= value <= limit for value in values)


def _fits(outcomes: list[int] | None, ratings: list[float | None] | None, length: int) -> bool:
    if outcomes is None or ratings is None:
        return outcomes is ratings
    return len(outcomes) == len(ratings) == length and {0, 1, 2}.issuperset(outcomes) and _within(MAX_RATING, *ratings)


def _block_is_valid(events: pl.DataFrame) -> bool:
    return (
        events.schema == EVENT_COLUMNS
        and not any(events[name].has_nulls() for name in ("user", "item", "kind", "time"))
        and _within(MAX_RATING, events["rating"].nan_max(), events["rating"].min())
        and all(
            _within(MAX_COUNT, events[name].nan_max(), events[name].min()) for name in ("count", "value", "duration")
        )
    )


def _is_valid(record: Record) -> bool:
    match record:
        case Shown(items=items):
            return len(items) == len(record.scores) == len(record.propensities) <= MAX_K
        case Feedback(items=items):
            now, before = (record.outcomes, record.ratings), (record.earlier_outcomes, record.earlier_ratings)
            is_timed = _within(LATEST, record.time, record.shown_for, record.shown_at)
            return is_timed and _are_ids(*items) and _fits(*now, len(items)) and _fits(*before, len(items))
        case Event(user, item, kind, rating, quantity, value=value):
            amounts = quantity, value, record.duration
            return _are_ids(user, item, kind) and _within(MAX_RATING, rating) and _within(MAX_COUNT, *amounts)
        case ValueFeedback(values=values):
            return all(len(own) == len(values) for own in (record.outcomes, record.earlier_outcomes or values))
        case Merge():
            return _are_ids(*record)
        case Block():
            return _block_is_valid(record.events) and 0 <= record.expected < 2**32
        case SetAside(events):
            return _block_is_valid(events)
        case Network(count, vectors):
            return 0 <= count < 2**62 and (vectors is None or is_sound(vectors))
        case Attributes(side, rows):
            return side in ("user", "item") and all(isinstance(row, dict) for row in rows.values())
        case Sale():
            return abs(record.quantity) <= MAX_COUNT
        case StoreSettings(scale=scale):
            return (not scale or -MAX_RATING <= scale[0] < scale[1] <= MAX_RATING) and 0 <= record.explore <= 1
        case Experiment():
            return len(record.policies) == len(record.shares) > 1
        case Exposure(user, arm, shares):
            return _are_ids(user) and 0 <= arm < len(shares) and 0 <= shares[arm] <= 1
        case Allocation(shares, heirs):
            return len(shares) == len(heirs) and all(0 <= heir < len(heirs) for heir in heirs)
    return True


def in_range(entry: Entry) -> Entry:
    """Raises ValueError for a value out of range. Times past the years 1 and 9999, as format 1 took, move to those."""
    offset, time, record = entry
    if isinstance(record, Block) and record.events.columns in _EARLIER_COLUMNS:
        record = record._replace(events=with_event_columns(record.events))
    if not (type(offset) is int and 0 <= time <= LATEST and _is_valid(record)):
        raise ValueError("a value is out of range")
    if isinstance(record, Event) and not EARLIEST <= record.time <= LATEST:
        return Entry(offset, time, record._replace(time=min(max(record.time, EARLIEST), LATEST)))
    if isinstance(record, Block):
        times = record.events["time"].to_physical().clip(EARLIEST, LATEST).cast(EVENT_COLUMNS["time"])
        return Entry(offset, time, record._replace(events=record.events.with_columns(times)))
    return entry
