"""A log and the state learned from it, behind one lock. Every change to a store passes through here."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple, TypeVar

from palate.engine import replay
from palate.engine.recovery import Replica
from palate.engine.relearning import WarmUp
from palate.engine.scrubbing import Scrubber
from palate.engine.state import State
from palate.errors import PalateError, SettingError, StoreError
from palate.files import PathLike
from palate.memory import free_bytes
from palate.store.log import Log
from palate.store.memory import MemoryLog
from palate.store.places import open_log
from palate.store.records import Entry, Experiment, Expiry, Record, StoreSettings

T = TypeVar("T")
_EXPIRY_BATCH = 1_000  # slates a transaction, so that serving goes on in between
_PATIENCE = 3.0  # seconds for which whoever asked for a change waits for a server's relearning
_INTERRUPTED_SECONDS = 60.0  # after which another process's unfinished erasure is taken over


class Turn(NamedTuple):
    """What an operation decides on."""

    state: State  # as of the last commit
    log: Log  # with the records of earlier operations in the same transaction
    offset: int  # that its first record will get
    now: int
    group: Sequence[Any]  # the operations of its transaction


Operation = Callable[[Turn], tuple[list[Record], T]]
"""Returns the records to append, and the caller's answer. One that may first have to compile or to fit also has a
method `rehearse(state)`, which is called while other processes can still write."""


class Ledger:
    def __init__(self, store: PathLike | None, settings: dict[str, Any], warm_up: WarmUp | None = None) -> None:
        """With `warm_up` it is a server's: slow work is done in the background."""
        self.log: Log = MemoryLog() if store is None else open_log(store)
        self.replica, self._lock, self._closed = Replica(self.log, warm_up), threading.Lock(), False
        self._scrubber = Scrubber(self.log, self._locked)
        try:
            self.log.migrate()
            self.finish_erasures(0)
            self.configure(settings)
            with self.view():
                pass
        except BaseException:
            self._scrubber.close()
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
                state = self.replica.current()  # most catching up happens here, where it holds up no other process
                for operation in operations:
                    if rehearse := getattr(operation, "rehearse", None):
                        rehearse(state)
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
                if state.arms and state.arms.roster.course.allocation_due:
                    entries.append(Entry(state.offset + len(entries) + 1, now, state.arms.roster.decide()))
                    self.log.append(entries[-1])
            for entry in entries:
                self.replica.apply(entry)
        return answers

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._lock:
            self._refuse_if_closed()
            yield

    @contextmanager
    def view(self) -> Iterator[State]:
        """The latest state, which stands still meanwhile."""
        with self._locked():
            yield self.replica.current()

    @contextmanager
    def amending(self, learning: bool = False) -> Iterator[Callable[[Record], int]]:
        """A transaction that needs no learned state, and the function that appends a record and returns its offset.

        With `learning`, the caller may catch the replica up before the commit. If there is none, that is forgotten.
        """

        def append(record: Record) -> int:
            self.log.append(entry := Entry(next(offsets), time.time_ns() // 1000, record))
            return entry.offset

        with self._locked(), self.replica.provisional() if learning else nullcontext(), self.log.writing(learning):
            offsets = itertools.count(self.log.last() + 1)  # taken before any deletion, so that none is used twice
            yield append

    @contextmanager
    def changing(self, settings: dict[str, Any], plan: Experiment | None = None) -> Iterator[Callable[[Record], int]]:
        """As `amending`, for new settings or a new experiment. What will not fit in memory is refused first.

        Outside a server the new state is also learned first, so that a change that fails is never logged.
        """
        with self._locked():
            held, state, learned = replay.Basis.of(self.log), self.replica.state, None
            basis = held._replace(settings=held.settings._replace(**settings))
            basis = basis._replace(experiment=basis.experiment or (plan and Entry(2**62, 0, plan)))
            relearns = self.log.last() > 0 and basis.differs_from(held)
        if relearns and state:
            basis.require_room(free_bytes(), True, *state.sizes())
        if relearns and not self.replica.warm_up:
            with self.log.reader() as log:
                replay.try_out(learned := replay.learn(log, basis, proposed=True))
        with self.amending() as append:
            yield append
            start = replay.Basis.of(self.log).experiment
        if learned:
            if (
                learned.arms
                and start
                and start.offset > learned.offset
                and start.record[1:] == learned.arms.start.record[1:]
            ):
                learned.arms.begin(start)  # only now has it an offset, and maybe a name
            with self._locked():
                self.replica.offer(learned)
        self.await_relearning()

    def await_relearning(self) -> None:
        """For a moment, and without the lock: on a small store, the caller's next call then sees its change."""
        with self.view():
            relearning = self.replica.relearning
        if relearning:
            wait([relearning.state], _PATIENCE)

    def configure(self, given: dict[str, Any]) -> StoreSettings:
        with self._locked():
            settings = earlier = self.log.settings()
        if settings is None or settings._replace(**given) != settings:
            self.replica.set_aside.pop(given.get("policy", ""), None)
            with self.changing(given) as append:
                append(settings := (self.log.settings() or StoreSettings())._replace(**given))
            with self.view():
                cause = self.replica.set_aside.get(given.get("policy", ""))
            if cause and earlier:
                with self.amending() as append:
                    append(earlier)
                raise SettingError(cause)
        return settings

    def erase(self, users: list[str]) -> int:
        if found := self.log.erase(users, self.amending):
            self._scrubber.scrub(thorough=not self.replica.warm_up)
        return found

    def finish_erasures(self, seconds: float = _INTERRUPTED_SECONDS) -> None:
        """Finish what a crash, or a reader that was in the way, left of any process's erasures."""
        self.log.finish_erasures(seconds, self.amending)
        with self._locked():
            unscrubbed = self.log.last_erasure() > self.log.last_scrubbed()
        if unscrubbed and seconds:
            self._scrubber.start()
        elif unscrubbed:
            self._scrubber.scrub(thorough=True)

    def probe(self) -> None:
        """Raise a `StoreError` unless the store can be written to."""
        with self._locked():
            self.log.probe()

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
        self._scrubber.close()
        with self._lock:
            if not self._closed:
                self._closed = True
                try:
                    self.replica.capture(copy=False)()
                finally:
                    self.replica.stop_relearning()
                    self.log.close()
