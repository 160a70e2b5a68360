"""What the engine needs of a log."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Protocol

from palate.store.records import Entry, Feedback, Shown, StoreSettings


class Log(Protocol):
    """An append-only sequence of records, numbered from 1. One thread uses it at a time."""

    def writing(self) -> AbstractContextManager[object]:
        """A transaction, during which nobody else appends. It commits whole or not at all."""

    def append(self, entry: Entry) -> None:
        """Add the entry that follows the last, inside `writing`."""

    def last(self) -> int:
        """The offset of the last entry, or 0."""

    def read(self, after: int, upto: int) -> Iterator[Entry]:
        """The entries in that range of offsets that learned state depends on: all but slates."""

    def settings(self) -> StoreSettings | None:
        """The latest settings."""

    def slate(self, offset: int) -> tuple[Shown | None, Feedback | None]:
        """The slate at an offset, if there is one and it is still kept, and its latest feedback."""

    def expired(self, offset: int) -> bool:
        """Whether a slate was at this offset and is no longer kept."""

    def known(self, ids: list[str]) -> set[str]:
        """Those of the event ids that are in the log."""

    def close(self) -> None: ...
