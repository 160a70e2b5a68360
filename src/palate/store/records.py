"""The records of a log, format version 3. Ids are the caller's, and times are microseconds since 1970 in UTC."""

import hashlib
import secrets
import zlib
from collections.abc import Collection
from typing import Any, NamedTuple

import polars as pl

from palate.data.limits import CONTEXT_TEXT
from palate.data.names import CONTEXT
from palate.store.settings import StoreSettings

FORMAT_VERSION = 3

EVENT_COLUMNS = pl.Schema(
    {
        "user": pl.String(),
        "item": pl.String(),
        "kind": pl.String(),
        "rating": pl.Float64(),
        "count": pl.Float64(),
        "time": pl.Datetime("us", "UTC"),
        "id": pl.String(),
        "value": pl.Float64(),
        "order": pl.String(),
        "duration": pl.Float64(),
        "context": pl.String(),  # a JSON object
    }
)


def with_event_columns(events: pl.DataFrame) -> pl.DataFrame:
    """A frame of `EVENT_COLUMNS`, in which those that `events` lacks are empty.

    The columns of context that `palate.read` kept become one.
    """
    if names := [name for name in events.columns if name.startswith(CONTEXT)]:
        values = (pl.col(name).str.slice(0, CONTEXT_TEXT).alias(name.removeprefix(CONTEXT)) for name in names)
        has_any = pl.any_horizontal(pl.col(name).is_not_null() for name in names)
        events = events.with_columns(context=pl.when(has_any).then(pl.struct(values).struct.json_encode()))
    absent = [pl.lit(None, kind).alias(name) for name, kind in EVENT_COLUMNS.items() if name not in events]
    return events.with_columns(absent).select(EVENT_COLUMNS.names())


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
    arm: int | None = None  # in the experiment that was running
    shares: list[float] | None = None  # of the arms, for a list that counts only once feedback shows that it was seen
    source: str | None = None  # of a placement that learns its blend,
    features: list[list[float] | None] | None = None  # and what that blend was given of the first items
    pair: list[int] | None = None  # of an interleaved list: its two arms,
    teams: list[int | None] | None = None  # and the one that gave each item, unless both did

    @property
    def placement(self) -> str:
        return self.request.get("placement", "home")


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
    shown_at: int
    context: dict[str, Any] | None = None
    arm: int | None = None
    placement: str = "home"
    source: str | None = None
    features: list[list[float] | None] | None = None
    from_browser: bool = False  # it adds no item to the store
    personal: bool = False  # it teaches about its own user alone
    time: int | None = None  # when it happened, if that was not when it was logged
    shown_for: int | None = None  # the time that the slate's request named
    pair: list[int] | None = None
    teams: list[int | None] | None = None
    query: str | None = None

    def happened_at(self, logged_at: int) -> int:
        return logged_at if self.time is None else self.time


class ValueFeedback(NamedTuple):
    """As `Feedback`, for a slate of an attribute's values."""

    user: str | None
    slate: int
    of: str  # the attribute
    values: list[str]
    outcomes: list[int]
    earlier_outcomes: list[int] | None
    placement: str
    personal: bool = False


class Event(NamedTuple):
    """Something that a user did outside a list."""

    user: str
    item: str
    kind: str
    rating: float | None
    quantity: float | None
    time: int
    id: str | None
    value: float | None = None  # of the whole event, such as the price times the quantity
    order: str | None = None
    duration: float | None = None  # in seconds
    context: dict[str, Any] | None = None
    from_browser: bool = False  # it adds no item to the store, and is never a sale or a conversion
    personal: bool = False  # it teaches about its own user alone


class Credit(NamedTuple):
    """A purchase that came of a slate. It outlives the slate."""

    user: str
    item: str
    value: float
    shown: int  # the slate's offset
    shown_at: int
    placement: str
    arm: int | None
    purchases: int = 1  # of a refund, whose value is below 0: −1 if nothing of the purchase is left, and else 0


class Merge(NamedTuple):
    """A visitor turned out to be a user."""

    user: str
    visitor: str


class PlacementChange(NamedTuple):
    name: str
    settings: dict[str, Any] | None  # None to delete it


class Block(NamedTuple):
    """Events of an import, as a frame of `EVENT_COLUMNS`."""

    bulk: bool  # a `Fit` follows the import; else its events are learned one by one
    events: pl.DataFrame
    expected: int = 0  # in an import's first block, about how many pairs it holds in all: room is made for them at once
    is_backfill: bool = False  # it is older than what the store holds, and is learned only by learning the log again


class SetAside(NamedTuple):
    """Imported events that do not count: they were undone, or another import had them. An undo may need them."""

    events: pl.DataFrame


class Duplicate(NamedTuple):
    """A live event that an import already had. It counts if that import is undone."""

    user: str
    event: dict[str, Any]  # its other fields


class Import(NamedTuple):
    """What is known of the blocks that were logged together, before this record."""

    change: int  # whose events they are, or 0 for duplicates
    blocks: list[list[int]]  # the offset of each, and the times of its first and its last event
    known: list[int]  # the offsets of the records that hold its other rows
    fits: list[int]  # those of its `Fit` and its networks
    rows: int  # of its source,
    span: list[int]  # and their first and last time
    now: int  # the time that rows without one were given
    kind: str | None  # that all its rows were given
    assumes_kind: bool  # its source said nothing of kinds
    skips_known: bool
    backfills_until: int | None = None  # if it is a backfill: up to which time all events are then learned in order
    is_top_up: bool = False  # an undo added it, with what that left missing of its change
    counts: bool = True  # else its blocks have been set aside


class Revision(NamedTuple):
    """Earlier records have changed, or their order has. Every process learns the log again."""

    revised: bool = True


class Change(NamedTuple):
    """The last record of something that can be undone. Its offset is its number."""

    kind: str  # import, items, feed, users, settings, placement, promotion or undo
    summary: str
    records: int = 0  # of attributes, that come just before it
    values: dict[str, list[Any]] | None = None  # before and after: of each placement by name, and of the settings by ""
    undoes: list[int] | None = None  # changes


class Fit(NamedTuple):
    """The end of a bulk import: the policy is fitted to everything up to here."""

    first: int  # the offset of the import's first block
    seed: int
    factors: pl.DataFrame | None = None  # each `item` and its `vector`, if they were fitted elsewhere
    settings: dict[str, Any] | None = None  # under which they were; with any others, the store fits its own


class Network(NamedTuple):
    """The result of fitting the sequence model of `auto`, so that no replay fits it again. An erasure voids it."""

    events: int  # that the store had
    vectors: pl.DataFrame | None = None  # as `models.recurrent.packing` has them; None if there is nothing to use
    continues: bool = False  # from the last one, and so is of no use if that was not
    ignored: list[str] | None = None  # that setting, as it stood. A change to it voids the fit too
    why: str | None = None  # there are no vectors


class Attributes(NamedTuple):
    """Changes to items or users. A value of None removes the attribute, and those not named stay."""

    side: str  # "item" or "user"
    rows: dict[str, dict[str, Any]]
    counts: bool = True  # else it was undone


class Replacement(NamedTuple):
    """A feed is the whole catalogue, so any other item is unavailable. Its attributes follow."""

    items: list[str]
    counts: bool = True


class Sale(NamedTuple):
    """A fall in an item's stock. It is apart from its purchase, so that erasing the buyer restocks nothing."""

    item: str
    quantity: float


class Erasing(NamedTuple):
    """An erasure that has begun. It is itself erased when that ends."""

    users: list[str]


class Erased(NamedTuple):
    """What stands in the place of an erased record."""

    erased: bool = True


class Erasure(NamedTuple):
    """Some users' records were erased. Their digests tell other processes whom to drop, without keeping the ids."""

    salt: str
    digest: str  # one for each user, with spaces between
    hints: list[int] | None = None  # a byte of each id's CRC, which spares hashing most other ids

    @staticmethod
    def hint(user: str) -> int:
        return zlib.crc32(user.encode()) & 0xFF

    @classmethod
    def of(cls, users: list[str], salt: str | None = None) -> "Erasure":
        salt = salt or secrets.token_hex(16)
        return cls(salt, " ".join(salted_digest(salt, user) for user in users), sorted(set(map(cls.hint, users))))

    def among(self, users: list[str]) -> list[str]:
        """Those of `users` who were erased."""
        digests, hints = set(self.digest.split()), set(self.hints or range(256))
        likely = [user for user in users if zlib.crc32(user.encode()) & 0xFF in hints]
        return [user for user in likely if salted_digest(self.salt, user) in digests]


class Tombstone(NamedTuple):
    """As an `Erasure`, of users of whom the store held nothing yet. Both keep earlier events out of later imports."""

    salt: str
    digest: str
    hints: list[int] | None = None


def salted_digest(salt: str, user: str) -> str:
    return hashlib.sha256(f"{salt}{user}".encode()).hexdigest()


class Expiry(NamedTuple):
    """The slates up to an offset were deleted."""

    upto: int


class Experiment(NamedTuple):
    """The start of an experiment, or with a `result`, its end. One runs at a time."""

    name: str
    policies: list[str]  # a SPEC for each arm, or nothing for the store's own
    shares: list[float]
    learning: str  # "shared" or "separate"
    bandit: bool
    metric: str
    result: dict[str, Any] | None = None
    logs_allocations: bool = False  # else, as in format 1, a replay makes a bandit's decisions again
    placement: str | None = None  # whose lists alone take part
    settings: list[dict[str, Any]] | None = None  # of that placement, in each arm
    original: dict[str, Any] | None = None  # its own settings at the start, which those are changes to
    interleave: bool = False


class Exposure(NamedTuple):
    """A list that counts in the running experiment. It is apart from its slate, so that expiry changes no result."""

    user: str
    arm: int
    shares: list[float]  # as they stood
    placement: str = "home"
    pair: list[int] | None = None  # of arms, if it is interleaved
    of_holdout: bool = False  # it counts there, and not in the experiment


class Allocation(NamedTuple):
    """A bandit's decision. It is logged, since a replay after an erasure would decide otherwise."""

    shares: list[float]  # of new users
    heirs: list[int]  # the arm that serves each arm's users: itself, until it is dropped
    settled: list[list[Any]]  # two arms, and their difference and its radius when one was dropped


Record = (
    StoreSettings
    | Shown
    | Feedback
    | ValueFeedback
    | Event
    | Credit
    | Merge
    | PlacementChange
    | Block
    | SetAside
    | Duplicate
    | Import
    | Revision
    | Change
    | Replacement
    | Fit
    | Network
    | Attributes
    | Sale
    | Erasing
    | Erased
    | Erasure
    | Tombstone
    | Expiry
    | Experiment
    | Exposure
    | Allocation
)

KINDS: dict[str, type[Record]] = {
    "settings": StoreSettings,
    "slate": Shown,
    "feedback": Feedback,
    "value_feedback": ValueFeedback,
    "event": Event,
    "credit": Credit,
    "merge": Merge,
    "placement": PlacementChange,
    "block": Block,
    "set_aside": SetAside,
    "duplicate": Duplicate,
    "import": Import,
    "revision": Revision,
    "change": Change,
    "replacement": Replacement,
    "fit": Fit,
    "network": Network,
    "attributes": Attributes,
    "sale": Sale,
    "erasing": Erasing,
    "erased": Erased,
    "erasure": Erasure,
    "tombstone": Tombstone,
    "expiry": Expiry,
    "experiment": Experiment,
    "exposure": Exposure,
    "allocation": Allocation,
}
KIND_OF = {record: kind for kind, record in KINDS.items()}


class Entry(NamedTuple):
    """A record in its place."""

    offset: int
    time: int
    record: Record


def event_key(id: str, item: str) -> str:
    """What counts once. One id may be that of a whole order."""
    return f"{id}\n{item}"


EVENT_KEYS = pl.col("id") + "\n" + pl.col("item")  # the same of a frame, and null without an id


def event_keys(record: Record) -> list[str]:
    if isinstance(record, Block):
        return record.events.select(EVENT_KEYS.drop_nulls()).to_series().to_list()
    return [event_key(record.id, record.item)] if isinstance(record, Event) and record.id is not None else []


def users_of(record: Record) -> Collection[str]:
    if isinstance(record, Block | SetAside):
        return record.events["user"].unique().to_list()
    if isinstance(record, Attributes):
        return record.rows.keys() if record.side == "user" else ()
    if isinstance(record, Merge):
        return record.user, record.visitor
    return [user] if (user := getattr(record, "user", None)) else []


def without(record: Record, users: Collection[str]) -> Record | None:
    """What is left of a record once some users are erased: the same object if it holds nothing of theirs."""
    if isinstance(record, Block | SetAside) and (theirs := record.events["user"].is_in(list(users))).any():
        return None if theirs.all() else record._replace(events=record.events.filter(~theirs))
    if isinstance(record, Attributes) and record.side == "user" and not record.rows.keys().isdisjoint(users):
        return record._replace(rows={id: row for id, row in record.rows.items() if id not in users})
    return None if getattr(record, "user", None) in users else record
