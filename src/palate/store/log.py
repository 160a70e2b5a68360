"""What the engine needs of a log."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import BinaryIO, Protocol

from palate.store.records import Entry, Feedback, StoreSettings
from palate.store.snapshot import Piece


class Log(Protocol):
    """An append-only sequence of records, numbered from 1. One thread uses it at a time."""

    name: str  # for messages
    durable: bool  # it outlasts the process, and others may write to it
    reconnections: int  # after each, it may be a standby or a restored copy that lacks the last entries

    def writing(self, long: bool = False) -> AbstractContextManager[object]:
        """A transaction, during which nobody else appends. It commits whole or not at all. A `long` one may idle."""

    def append(self, entry: Entry) -> None:
        """Add the entry that follows the last, inside `writing`."""

    def last(self) -> int:
        """The offset of the last entry, or 0."""

    def read(self, after: int, upto: int, slates: bool = False) -> Iterator[Entry]:
        """The entries in that range of offsets. Learned state does not depend on slates."""

    def reader(self) -> AbstractContextManager["Log"]:
        """The same log, for a long read in another thread."""

    def settings(self) -> StoreSettings | None:
        """The latest settings."""

    def experiments(self, most: int = -1) -> list[Entry]:
        """The starts and ends of experiments, in order: all, or the last `most`."""

    def slate(self, offset: int) -> tuple[Entry | None, Feedback | None]:
        """The slate at an offset, if there is one and it is still kept, and its latest feedback."""

    def erase(self, user: str) -> bool:
        """Delete all that is logged of a user, inside `writing`, and say whether there was any."""

    def last_erasure(self) -> int:
        """The offset of the last erasure, or 0."""

    def expire(self, before: int, most: int) -> tuple[int, int]:
        """Delete the oldest slates shown before a time, inside `writing`. Returns how many, and the last offset."""

    def last_expired(self) -> int:
        """The offset up to which slates are no longer kept, or 0."""

    def known(self, ids: list[str]) -> set[str]:
        """Those of the event ids that are in the log."""

    def save_snapshot(self, pieces: Iterable[Piece]) -> None:
        """Replace the snapshot that is kept beside the log, whole or not at all."""

    def open_snapshot(self) -> BinaryIO | None:
        """A real file, which can be mapped."""

    def discard_snapshot(self) -> None: ...

    def close(self) -> None: ...
