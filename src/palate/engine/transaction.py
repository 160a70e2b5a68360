"""What an operation sees while it holds the log's write lock."""

import itertools
import time
from collections.abc import Callable
from typing import Any, TypeVar

from palate.engine.replica.replayed import Replayed
from palate.errors import PalateError, StoreError
from palate.kernels.contract import CLICKED
from palate.store.log import Log
from palate.store.records import Entry, Feedback, Record

T = TypeVar("T")
Append = Callable[[Record], int]
"""Appends a record, and returns its offset."""


def now_after(replayed: Replayed) -> int:
    """In microseconds. Which rating is the latest must survive a change of the clock."""
    return max(time.time_ns() // 1000, replayed.time)


def appender(log: Log) -> Append:
    """For a change that needs no learned state. It comes before any deletion, so that no offset is used twice."""
    offsets = itertools.count(log.last() + 1)

    def append(record: Record) -> int:
        log.append(entry := Entry(next(offsets), time.time_ns() // 1000, record))
        return entry.offset

    return append


class Transaction:
    __slots__ = "_last", "clicks", "entries", "log", "now", "replayed"

    def __init__(self, replayed: Replayed, log: Log, last: int) -> None:
        """`last` is the log's last offset. The state has reached it, unless only slates are to be appended."""
        self.replayed, self._last = replayed, last
        self.log = log  # with the records of earlier operations in the same transaction
        self.entries: list[Entry] = []
        self.clicks: dict[tuple[str, str], int] = {}  # in those entries: by user and item, the offset of the last
        self.now = now_after(replayed)

    def append(self, record: Record) -> int:
        """Returns its offset."""
        self.entries.append(entry := Entry(offset := self._last + len(self.entries) + 1, self.now, record))
        self.log.append(entry)
        if isinstance(record, Feedback) and record.user:
            user = self.replayed.state.identities.owner(record.user)
            for item, outcome in zip(record.items, record.outcomes, strict=True):
                if outcome == CLICKED:
                    self.clicks[user, item] = offset
        return offset

    def run(self, operation: "Operation[Any]") -> Any:
        """Its answer, or the error with which it was refused."""
        try:
            return operation(self)
        except StoreError:
            raise
        except PalateError as error:
            return error


Operation = Callable[[Transaction], T]
"""Appends its records once it knows that it will not be refused, and returns the caller's answer."""
