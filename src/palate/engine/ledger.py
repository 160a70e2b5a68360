"""A log and the state learned from it, behind one lock. Every change to a store passes through here."""

import itertools
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple, TypeVar

from palate.engine.recovery import Replica
from palate.engine.state import State
from palate.errors import PalateError, StoreError
from palate.files import PathLike
from palate.store.log import Log
from palate.store.memory import MemoryLog
from palate.store.places import open_log
from palate.store.records import Entry, Erasure, Expiry, Record, StoreSettings

T = TypeVar("T")
_EXPIRY_BATCH = 5_000  # slates a transaction, so that serving goes on in between


class Turn(NamedTuple):
    """What an operation decides on."""

    state: State  # as of the last commit
    log: Log  # with the records of earlier operations in the same transaction
    offset: int  # that its first record will get
    now: int
    group: Sequence[Any]  # the operations of its transaction


Operation = Callable[[Turn], tuple[list[Record], T]]
"""Returns the records to append, and the caller's answer."""


class Ledger:
    def __init__(self, store: PathLike | None, settings: dict[str, Any]) -> None:
        self.log: Log = MemoryLog() if store is None else open_log(store)
        self.replica, self._lock, self._closed = Replica(self.log), threading.Lock(), False
        try:
            self.configure(settings)
            self.replica.current()
        except BaseException:
            self.log.close()
            raise

    def commit(self, operation: Operation[T]) -> T:
        (answer,) = self.commit_all((operation,))
        if isinstance(answer, PalateError):
            raise answer
        return answer

    def commit_all(self, operations: Sequence[Operation[Any]]) -> list[Any]:
        """Run operations in one transaction, and learn from their records once those are durable.

        One that is refused gets its error for an answer, and harms no other. A failure of the store fails them all.
        """
        entries, answers = list[Entry](), []
        with self._lock:
            self._refuse_if_closed()
            if self.log.durable:
                self.replica.current()  # most catching up happens here, where it holds up no other process
            with self.log.writing():
                state = self.replica.current()
                now = max(time.time_ns() // 1000, state.time)  # which rating is the latest must survive a clock change
                for operation in operations:
                    try:
                        turn = Turn(state, self.log, state.offset + len(entries) + 1, now, operations)
                        records, answer = operation(turn)
                    except StoreError:
                        raise
                    except PalateError as error:
                        records, answer = [], error
                    answers.append(answer)
                    for record in records:
                        entries.append(Entry(state.offset + len(entries) + 1, now, record))
                        self.log.append(entries[-1])
            for entry in entries:
                self.replica.apply(entry)
        return answers

    @contextmanager
    def view(self) -> Iterator[State]:
        """The latest state, which stands still meanwhile."""
        with self._lock:
            self._refuse_if_closed()
            yield self.replica.current()

    @contextmanager
    def amending(self, learning: bool = False) -> Iterator[Callable[[Record], None]]:
        """A transaction that needs no learned state, and the function that appends a record to it.

        With `learning`, the caller may catch the replica up before the commit. If there is none, that is forgotten.
        """
        with self._lock:
            self._refuse_if_closed()
            with self.replica.provisional() if learning else nullcontext(), self.log.writing(long=learning):
                offsets = itertools.count(self.log.last() + 1)  # taken before any deletion, so that none is used twice
                yield lambda record: self.log.append(Entry(next(offsets), time.time_ns() // 1000, record))

    def configure(self, given: dict[str, Any]) -> StoreSettings:
        with self._lock:
            self._refuse_if_closed()
            settings = self.log.settings()
        if settings is None or settings._replace(**given) != settings:
            with self.amending() as append:
                append(settings := (self.log.settings() or StoreSettings())._replace(**given))
        return settings

    def erase(self, user: str) -> bool:
        with self.amending() as append:
            if found := self.log.erase(user):
                append(Erasure.of(user, secrets.token_hex(16)))
        if found:
            with self._lock:
                self.log.discard_snapshot()
        return found

    def expire(self, before: int) -> int:
        total, count = 0, _EXPIRY_BATCH
        while count == _EXPIRY_BATCH:
            with self.amending() as append:
                count, upto = self.log.expire(before, _EXPIRY_BATCH)
                if count:
                    append(Expiry(upto))
            total += count
            time.sleep(0.02 * (count == _EXPIRY_BATCH))  # a lock is not fair to those who wait for it
        return total

    def save(self, copy: bool = False) -> None:
        """Write a snapshot if one is due. With a `copy` of the state, other threads wait only while that is made."""
        with self._lock:
            write = self.replica.capture(copy)
            if not copy:
                write()
        if copy:
            write()

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise StoreError("This engine is closed. Open the store again with palate.Engine.")

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._closed = True
                try:
                    self.replica.capture(copy=False)()
                finally:
                    self.log.close()
