"""A log and the state learned from it, behind one lock. Every change to a store passes through here."""

import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

from palate.engine import slates
from palate.engine.changes import history
from palate.engine.replica import replay
from palate.engine.replica.relearning import WarmUp
from palate.engine.replica.replayed import Replayed
from palate.engine.replica.replica import Replica
from palate.engine.replica.scrubbing import Scrubber
from palate.engine.slates import Recommend
from palate.engine.state.ignoring import MAX_IGNORED
from palate.errors import PalateError, SettingError, StoreError
from palate.files import PathLike
from palate.kernels.contract import CLICKED
from palate.memory import free_bytes
from palate.store.in_memory import MemoryLog
from palate.store.log import Log
from palate.store.places import open_log
from palate.store.records import Entry, Experiment, Expiry, Feedback, Record, Shown
from palate.store.rows import Damage
from palate.store.sealing import digest
from palate.store.settings import StoreSettings

T = TypeVar("T")
_EXPIRY_BATCH = 1_000  # slates a transaction, so that serving goes on in between
_PATIENCE = 3.0  # seconds for which whoever asked for a change waits for a server's relearning
_INTERRUPTED_SECONDS = 60.0  # after which another process's unfinished erasure is taken over


class Transaction:
    """What an operation decides on, and appends to."""

    __slots__ = "clicks", "entries", "log", "now", "replayed"

    def __init__(self, replayed: Replayed, log: Log) -> None:
        self.replayed = replayed  # as of the last commit
        self.log = log  # with the records of earlier operations in the same transaction
        self.entries: list[Entry] = []
        self.clicks: dict[tuple[str, str], int] = {}  # in those entries: by user and item, the offset of the last
        self.now = max(time.time_ns() // 1000, replayed.time)  # which rating is the latest must survive a clock change

    def append(self, record: Record) -> int:
        """Returns its offset."""
        self.entries.append(entry := Entry(offset := self.replayed.offset + len(self.entries) + 1, self.now, record))
        self.log.append(entry)
        if isinstance(record, Feedback) and record.user:
            user = self.replayed.state.identities.owner(record.user)
            for item, outcome in zip(record.items, record.outcomes, strict=True):
                if outcome == CLICKED:
                    self.clicks[user, item] = offset
        return offset

    def run(self, operations: Sequence["Operation[Any] | Recommend"]) -> list[Any]:
        """The lists come last, since they are made together. None of them could have seen the others' records."""
        answers, lists, replayed = list[Any](operations), list[int](), self.replayed
        for at, operation in enumerate(operations):
            if isinstance(operation, Recommend):
                lists.append(at)
                continue
            try:
                answers[at] = operation(self)
            except StoreError:
                raise
            except PalateError as error:
                answers[at] = error
        if lists:
            asked, offset = [answers[at] for at in lists], replayed.offset + len(self.entries) + 1
            for at, slate in zip(
                lists, slates.serve(replayed, self.log, asked, offset, self.now, self.append), strict=True
            ):
                answers[at] = slate
        if replayed.arms and replayed.arms.assignment.progress.allocation_due:
            self.append(replayed.arms.assignment.decide())
        return answers


Operation = Callable[[Transaction], T]
"""Appends its records once it knows that it will not be refused, and returns the caller's answer."""


class Transactions:
    def __init__(self, store: PathLike | None, settings: dict[str, Any], warm_up: WarmUp | None = None) -> None:
        """With `warm_up` it is a server's: slow work is done in the background, and damage is passed over."""
        self.log: Log = MemoryLog() if store is None else open_log(store)
        self.replica, self._lock, self._closed = Replica(self.log, warm_up), threading.Lock(), False
        self._scrubber, self._rehearsed = Scrubber(self.log, self._locked), set[tuple[object, ...]]()
        self.lists = Counter[str]()  # that a server made, by placement
        try:
            self.log.migrate()
            self.log.damage = Damage() if warm_up else None
            self.finish_erasures(0)
            self.configure(settings)
            with self.view():
                pass
        except BaseException:
            self._scrubber.close()
            self.log.close()
            raise

    def commit(self, operation: Operation[Any] | Recommend) -> Any:
        (answer,) = self.commit_all((operation,))
        if isinstance(answer, PalateError):
            raise answer
        return answer

    def commit_all(self, operations: Sequence[Operation[Any] | Recommend]) -> list[Any]:
        """Run operations in one transaction, and learn from their records once those are durable.

        One that is refused gets its error for an answer, and harms no other. A failure of the store fails them all.
        """
        with self._lock:
            self.refuse_if_closed()
            if self.log.durable:
                replayed = self.replica.current()  # most catching up happens here, where it holds up no other process
                for operation in operations:
                    if isinstance(operation, Recommend):
                        slates.rehearse(replayed, operation, self._rehearsed)
            with self.log.writing():
                answers = (transaction := Transaction(self.replica.current(), self.log)).run(operations)
            self.replica.apply(transaction.entries)
            if self.replica.warm_up:
                self.lists.update(own.placement for _, _, own in transaction.entries if isinstance(own, Shown))
        return answers

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._lock:
            self.refuse_if_closed()
            yield

    @contextmanager
    def view(self) -> Iterator[Replayed]:
        """The latest state, which stands still meanwhile."""
        with self._locked():
            yield self.replica.current()

    @contextmanager
    def appending(self, learning: bool = False, long: bool = False) -> Iterator[Callable[[Record], int]]:
        """A transaction that needs no learned state, and the function that appends a record and returns its offset.

        With `learning`, the caller may catch the replica up before the commit. If there is none, that is forgotten.
        """

        def append(record: Record) -> int:
            self.log.append(entry := Entry(next(offsets), time.time_ns() // 1000, record))
            return entry.offset

        importing = self.replica.importing() if learning else nullcontext()
        with self._locked(), importing, self.log.writing(learning or long):
            offsets = itertools.count(self.log.last() + 1)  # taken before any deletion, so that none is used twice
            yield append

    @contextmanager
    def changing(
        self, settings: dict[str, Any], plan: Experiment | None = None, long: bool = False
    ) -> Iterator[Callable[[Record], int]]:
        """As `appending`, for new settings or a new experiment. What will not fit in memory is refused first.

        Outside a server the new state is also learned first, so that a change that fails is never logged.
        """
        with self._locked():
            held, working, learned = replay.Basis.of(self.log), self.replica.replayed, None
            basis = held._replace(settings=(self.log.settings() or StoreSettings())._replace(**settings).learning)
            basis = basis._replace(experiment=basis.experiment or (plan and Entry(2**62, 0, plan)))
            relearns = self.log.last() > 0 and basis.differs_from(held)
        if relearns and working:
            basis.require_room(free_bytes(), True, *working.state.sizes())
        if relearns and not self.replica.warm_up:
            with self.log.reader() as log:
                replay.try_out(learned := replay.learn(log, basis, proposed=True))
        with self.appending(long=long) as append:
            yield append
            start = replay.Basis.of(self.log).experiment
        if learned:
            is_ours = start and start.offset > learned.offset and plan and start.record[1:] == plan[1:]
            if learned.arms and start and is_ours:
                learned.arms.begin(start)  # only now has it an offset, and maybe a name
            with self._locked():
                self.replica.offer(learned)
        self.await_relearning()

    def await_relearning(self) -> None:
        """For a moment, and without the lock: on a small store, the caller's next call then sees its change."""
        with self.view():
            relearning = self.replica.relearning
        if relearning:
            wait([relearning.replayed], _PATIENCE)

    def _append_settings(self, append: Callable[[Record], int], given: dict[str, Any]) -> StoreSettings:
        """A new store's first settings are no change."""
        before = self.log.settings()
        append(after := (before or StoreSettings())._replace(**given))
        if before and before != after:
            append(history.of_settings(before, after))
        return after

    def configure(self, given: dict[str, Any]) -> StoreSettings:
        with self._locked():
            settings = earlier = self.log.settings()
        if settings is None or settings._replace(**given) != settings:
            self.replica.set_aside.pop(given.get("policy", ""), None)
            with self.changing(given) as append:
                settings = self._append_settings(append, given)
            with self.view():
                cause = self.replica.set_aside.get(given.get("policy", ""))
            if cause and earlier:
                with self.appending() as append:
                    self._append_settings(append, earlier._asdict())
                raise SettingError(cause)
        return settings

    def ignore(self, users: list[str], ignored: bool) -> list[str]:
        """With all the other ids of each. Returns the digests of all who are ignored."""
        with self.view() as replayed:
            identities, earlier = replayed.state.identities, set(replayed.serving.ignored or ())
            owners = [identities.owner(user) for user in users]
            digests = {digest(id) for owner in owners for id in (owner, *identities.aliases(owner))}
        if len(now := sorted(earlier | digests if ignored else earlier - digests)) > MAX_IGNORED:
            raise SettingError(f"A store may ignore {MAX_IGNORED:,} users. Erase some instead.")
        self.configure({"ignored": now or None})
        return now

    def erase(self, users: list[str]) -> int:
        """With all the other ids of each. Returns how many people the log held."""
        with self.view() as replayed:
            owners = list(dict.fromkeys(map(replayed.state.identities.owner, users)))
            aliases = [alias for user in owners for alias in replayed.state.identities.aliases(user)]
        found = self.log.erase(owners + aliases, self.appending)
        if self.replica.warm_up:
            self._scrubber.start()
        else:
            self._scrubber.scrub()
        return len(found.intersection(owners))

    def finish_erasures(self, seconds: float = _INTERRUPTED_SECONDS) -> None:
        """Finish what a crash, or a reader that was in the way, left of any process's erasures."""
        self.log.finish_erasures(seconds, self.appending)
        with self._locked():
            unscrubbed = self.log.last_erasure() > self.log.last_scrubbed()
        if unscrubbed and seconds:
            self._scrubber.start()
        elif unscrubbed:
            self._scrubber.scrub()

    def probe(self) -> None:
        """Raise a `StoreError` unless the store can be written to."""
        with self._locked():
            self.log.probe()

    def expire(self, before: int) -> int:
        total, count = 0, _EXPIRY_BATCH
        while count == _EXPIRY_BATCH:
            with self.appending() as append:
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

    def refuse_if_closed(self) -> None:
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
