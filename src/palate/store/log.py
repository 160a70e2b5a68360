"""What the engine needs of a log."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import BinaryIO, Protocol

from palate.store.records import Entry, Feedback, Record, Revision, ValueFeedback
from palate.store.rows import WAIT_SECONDS, Damage
from palate.store.settings import StoreSettings
from palate.store.snapshot import Piece

Appending = Callable[[], AbstractContextManager[Callable[[Record], int]]]
"""Begins a transaction, and gives the function that appends a record to it and returns its offset."""


class Log(Protocol):
    """A sequence of records, numbered from 1. Only an erasure or an undo changes one. One thread uses it at a time."""

    name: str  # for messages
    durable: bool  # it outlasts the process, and others may write to it
    damage: Damage | None  # with one, damaged records are noted there and passed over

    @property
    def reconnections(self) -> int:
        """After each, it may be a standby or a restored copy that lacks the last entries."""

    def migrate(self) -> None:
        """Bring it to the latest format, without which it can only be read."""

    def verify(self) -> None:
        """Before reading all of it: refuse a log from which damage has taken whole records."""

    def probe(self) -> None:
        """Write something of no meaning, to see whether writing works."""

    def writing(self, long: bool = False, patience: float = WAIT_SECONDS) -> AbstractContextManager[object]:
        """A transaction, during which nobody else appends. It commits whole or not at all. A `long` one may idle.

        If it cannot begin within `patience` seconds, it raises `BusyStoreError`.
        """

    def claim_learning(self) -> bool:
        """Take the turn to learn the log and leave a snapshot for all, unless another has it. Closing gives it up."""

    def append(self, entry: Entry) -> None:
        """Add the entry that follows the last, inside `writing`."""

    def rewrite(self, entry: Entry, record: Record) -> None:
        """Put a record in the place of an entry's, inside `writing`. The keys of that one's events are then unknown."""

    def last(self) -> int:
        """The offset of the last entry, or 0."""

    def read(self, after: int, upto: int, slates: bool = False) -> Iterator[Entry]:
        """The entries in that range of offsets. Learned state does not depend on slates."""

    def read_without(self, after: int, upto: int, kinds: Collection[str]) -> Iterator[Entry]:
        """As `read`, but for some kinds of record. Of a durable log."""

    def bytes_by_kind(self, after: int, upto: int) -> dict[str, int]:
        """Of the records in that range of offsets. Of a durable log."""

    def entry_at(self, offset: int) -> Entry | None:
        """One that is no slate."""

    def offsets_of(self, kind: type[Record]) -> list[int]:
        """Of blocks or of networks, in order."""

    def entries_of(self, kind: type[Record], after: int = 0, most: int = -1) -> list[Entry]:
        """Of imports, duplicates, revisions or changes, in order: all that follow an offset, or the last `most`."""

    def live_actions(self, since: int) -> Iterator[Entry]:
        """The events and the feedback that were logged from a time on."""

    def reader(self) -> AbstractContextManager["Log"]:
        """The same log, for a long read in another thread."""

    def settings(self) -> StoreSettings | None:
        """The latest settings."""

    def experiments(self, most: int = -1) -> list[Entry]:
        """The starts and ends of experiments, in order: all, or the last `most`."""

    def slate(self, offset: int) -> tuple[Entry | None, Feedback | ValueFeedback | None]:
        """The slate at an offset, if there is one and it is still kept, and its latest feedback."""

    def slates_since(self, time: int) -> Iterator[Entry]:
        """Those that are still kept."""

    def about(self, users: list[str]) -> Iterator[Entry]:
        """The entries that name any of the users, in order. It reads the users of every import."""

    def was_shown(self, user: str) -> bool:
        """Whether a user was ever given a list. It may read every slate."""

    def expired_slates(self, users: list[str]) -> int:
        """How many of some users' slates were deleted."""

    def erase(self, users: list[str], appending: Appending) -> set[str]:
        """Erase all that is logged of some users, log that, and return those of them that it held."""

    def tombstones(self) -> list[Entry]:
        """Every `Erasure` and `Tombstone`."""

    def finish_erasures(self, seconds: float, appending: Appending) -> None:
        """Finish those that began more than `seconds` ago, and were interrupted."""

    def replace_a_master_key(self) -> bool:
        """One short step towards making erased records unreadable. Returns False if there is none left to take."""

    def scrub(self) -> bool:
        """After those steps, remove the old master keys from the files. Returns False if a reader is in the way."""

    def last_scrubbed(self) -> int:
        """The offset of the last erasure of which nothing is left in any file, or 0."""

    def mark_scrubbed(self, offset: int) -> None: ...

    def last_erasure(self) -> int:
        """The offset of the last erasure, or 0."""

    def expire(self, before: int, most: int) -> tuple[int, int]:
        """Delete the oldest slates shown before a time, inside `writing`. Returns how many, and the last offset."""

    def last_expired(self) -> int:
        """The offset up to which slates are no longer kept, or 0."""

    def known(self, keys: list[str]) -> set[str]:
        """Those of some events' keys that are in the log."""

    def save_snapshot(self, pieces: Iterable[Piece]) -> None:
        """Replace the snapshot that is kept beside the log, whole or not at all."""

    def open_snapshot(self) -> BinaryIO | None:
        """A real file, which can be mapped."""

    def discard_snapshot(self) -> bool:
        """Returns whether it is gone."""

    def close(self) -> None: ...


def last_revision(log: Log) -> int:
    """Its offset, or 0."""
    return next((entry.offset for entry in log.entries_of(Revision, most=1)), 0)
