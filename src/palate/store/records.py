"""The records of a log, format version 1. Ids are the caller's, and times are microseconds since 1970 in UTC."""

from typing import Any, NamedTuple

import polars as pl

FORMAT_VERSION = 1

EVENT_COLUMNS = pl.Schema(
    {
        "user": pl.String(),
        "item": pl.String(),
        "kind": pl.String(),
        "rating": pl.Float64(),
        "count": pl.Float64(),
        "time": pl.Datetime("us", "UTC"),
        "id": pl.String(),
    }
)


class StoreSettings(NamedTuple):
    """How the store learns and serves. The last of these in a log holds for all of it."""

    policy: str = "bayes-mf"  # a SPEC
    seed: int = 0
    scale: list[float] | None = None  # None for the range seen so far
    repeats: str = "never"
    rest: int = 10
    objective: str = "click"
    explore: float = 0.0  # the share of lists that are wholly random
    weights: dict[str, float] | None = None  # of each kind of event outside a list; 1 for any other


class Shown(NamedTuple):
    """A slate, with all that an off-policy estimate needs to know of how it was made."""

    user: str | None
    token: str  # the slate's id is its offset and this
    policy: str
    items: list[str]
    scores: list[float]
    propensities: list[float | None]  # of each item at its position; None where unknown
    eligible: int
    request: dict[str, Any]  # k, and each filter that was given


class Feedback(NamedTuple):
    """All that is known of a slate's reception, and what was known before. It outlives its slate."""

    user: str | None
    slate: int  # the slate's offset
    token: str
    policy: str
    items: list[str]
    outcomes: list[int]  # 0 unseen, 1 skipped, 2 clicked
    ratings: list[float | None]
    earlier_outcomes: list[int] | None  # None in a slate's first feedback
    earlier_ratings: list[float | None] | None


class Event(NamedTuple):
    """Something that a user did outside a list."""

    user: str
    item: str
    kind: str
    rating: float | None
    quantity: float | None
    time: int
    id: str | None


class Block(NamedTuple):
    """Events of an import, as a frame of `EVENT_COLUMNS`."""

    bulk: bool  # a `Fit` follows the import; else its events are learned one by one
    events: pl.DataFrame


class Fit(NamedTuple):
    """The end of a bulk import: the policy is fitted to everything up to here."""

    first: int  # the offset of the import's first block
    seed: int


Record = StoreSettings | Shown | Feedback | Event | Block | Fit

KINDS: dict[str, type[Record]] = {
    "settings": StoreSettings,
    "slate": Shown,
    "feedback": Feedback,
    "event": Event,
    "block": Block,
    "fit": Fit,
}


class Entry(NamedTuple):
    """A record in its place."""

    offset: int
    time: int
    record: Record


def event_ids(record: Record) -> list[str]:
    """The ids by which a record's events count once."""
    if isinstance(record, Block):
        return record.events["id"].drop_nulls().to_list()
    return [record.id] if isinstance(record, Event) and record.id is not None else []
