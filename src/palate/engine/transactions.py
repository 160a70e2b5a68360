"""A log and the state learned from it, behind one lock. Every change to a store passes through here."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, TypeVar, cast

from palate.engine.changes import history
from palate.engine.group_commit import TURN_SECONDS, UNREACHABLE, UNWRITABLE, GroupCommit, Work
from palate.engine.replica import replay
from palate.engine.replica.relearning import WarmUp
from palate.engine.replica.replayed import Replayed
from palate.engine.replica.replica import Replica
from palate.engine.replica.scrubbing import Scrubber
from palate.engine.state.ignoring import MAX_IGNORED
from palate.engine.transaction import Append, appender
from palate.errors import BusyStoreError, PalateError, SettingError, StoreError
from palate.files import PathLike
from palate.memory import free_bytes
from palate.store.draft import Draft, OutdatedDraftError
from palate.store.in_memory import MemoryLog
from palate.store.log import Log
from palate.store.places import open_log
from palate.store.records import Entry, Experiment, Expiry
from palate.store.rows import WAIT_SECONDS, Damage
from palate.store.sealing import digest
from palate.store.settings import StoreSettings
from palate.store.sql import SQLLog

T = TypeVar("T")
_EXPIRY_BATCH = 1_000  # slates a transaction, so that serving goes on in between
_PATIENCE = 3.0  # seconds for which whoever asked for a change waits for a server's relearning
_INTERRUPTED_SECONDS = 60.0  # after which another process's unfinished erasure is taken over
_DRAFTS = 4  # of a long change, after which it is made under the write lock


class Transactions:
    def __init__(self, store: PathLike | None, settings: dict[str, Any], warm_up: WarmUp | None = None) -> None:
        """With `warm_up` it is a server's: slow work is done in the background, and damage is passed over."""
        self.log: Log = MemoryLog() if store is None else open_log(store)
        self.replica, self._lock, self._closed = Replica(self.log, warm_up), threading.Lock(), False
        self._scrubber, self.group = Scrubber(self.log, self._locked), GroupCommit(self.log, self.replica)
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

    def commit(self, work: Work) -> Any:
        (answer,) = self.commit_all((work,))
        if isinstance(answer, PalateError):
            raise answer
        return answer

    def attempt(self, work: Sequence[Work]) -> list[Any]:
        """As `GroupCommit.attempt`. What was answered with a `BusyStoreError` may be tried again."""
        with self._lock:
            self.refuse_if_closed()
            return self.group.attempt(work)

    def commit_all(self, work: Sequence[Work]) -> list[Any]:
        """Make lists and run operations in one transaction, and learn from their records once those are durable.

        One that is refused gets its error for an answer, and harms no other. A failure of the store is raised.
        """
        answers, deadline = self.attempt(work), time.monotonic() + WAIT_SECONDS
        while failed := [at for at, answer in enumerate(answers) if isinstance(answer, StoreError)]:
            if not isinstance(answers[failed[0]], BusyStoreError) or time.monotonic() > deadline:
                raise answers[failed[0]]
            time.sleep(TURN_SECONDS)  # in which other threads get their lists
            for at, answer in zip(failed, self.attempt([work[at] for at in failed]), strict=True):
                answers[at] = answer
        return answers

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._lock:
            self.refuse_if_closed()
            self.group.refuse_if_unreachable()
            yield

    @contextmanager
    def view(self) -> Iterator[Replayed]:
        """The latest state, which stands still meanwhile. A server that has lost its log has the last that it knew."""
        with self._lock:
            self.refuse_if_closed()
            is_cut_off = self.replica.warm_up and self.group.fault == UNREACHABLE
            yield (is_cut_off and self.replica.replayed) or self.group.current()

    def check(self) -> None:
        """Catch up, and see whether a log that failed works again: a balancer may send no request that would."""
        if self.group.fault == UNREACHABLE:
            with self.log.reader():  # which may take long to fail, and so comes before the lock
                self.group.fault = UNWRITABLE
        with self.view():
            if self.group.fault == UNWRITABLE:
                self.log.probe()
                self.group.fault = None

    @contextmanager
    def _writing(self, long: bool = False) -> Iterator[None]:
        """Both locks. While another process has the log's, this one's threads go on."""
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            with self._locked(), ExitStack() as transaction:
                try:
                    transaction.enter_context(self.log.writing(long, TURN_SECONDS))
                except BusyStoreError:
                    if time.monotonic() > deadline:
                        raise
                else:
                    yield
                    return
            time.sleep(TURN_SECONDS)

    @contextmanager
    def appending(self, long: bool = False) -> Iterator[Append]:
        """A transaction that needs no learned state."""
        with self._writing(long):
            yield appender(self.log)

    def _commit_draft(self, draft: Draft, reader: SQLLog, try_learning: Callable[[Log], None] | None) -> int:
        """Returns its last offset. What was learned of it is kept only if nothing else was logged meanwhile."""
        log = cast(SQLLog, self.log)
        if not try_learning:
            draft.check(reader)
            with self._writing(long=True):
                return draft.last() + draft.commit(log)
        with self._locked(), self.replica.importing():
            try_learning(cast(Log, draft))
            draft.check(reader)
            with log.writing(long=True):
                shift = draft.commit(log)
            if shift:
                self.replica.forget()
            return draft.last() + shift

    def commit_long(
        self, write: Callable[[Log, Append], T], try_learning: Callable[[Log], None] | None = None
    ) -> tuple[T, int]:
        """A change that takes long to work out, during which other processes go on. Returns its last offset too.

        `write` may be called several times. With `try_learning`, it is committed only once that has returned.
        """
        for number in range(_DRAFTS if isinstance(self.log, SQLLog) else 0):
            with cast(SQLLog, self.log).reader() as reader, closing(Draft(reader)) as draft:
                answer = write(cast(Log, draft), appender(cast(Log, draft)))
                with suppress(OutdatedDraftError):
                    return answer, self._commit_draft(draft, reader, None if number else try_learning)
        with self._locked(), self.replica.importing(), self.log.writing(long=True):
            answer = write(self.log, appender(self.log))
            if try_learning and not self.log.durable:
                try_learning(self.log)
            return answer, self.log.last()

    @contextmanager
    def prepared_for(self, settings: dict[str, Any], plan: Experiment | None = None) -> Iterator[None]:
        """For logging new settings or a new experiment. What will not fit in memory is refused first.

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
        yield
        if learned:
            with self._locked():
                start = replay.Basis.of(self.log).experiment
                is_ours = start and start.offset > learned.offset and plan and start.record[1:] == plan[1:]
                if learned.arms and start and is_ours:
                    learned.arms.begin(start)  # only now has it an offset, and maybe a name
                self.replica.offer(learned)
        self.await_relearning()

    @contextmanager
    def changing(self, settings: dict[str, Any], plan: Experiment | None = None) -> Iterator[Append]:
        with self.prepared_for(settings, plan), self.appending() as append:
            yield append

    def await_relearning(self) -> None:
        """For a moment, and without the lock: on a small store, the caller's next call then sees its change."""
        with self.view():
            relearning = self.replica.is_relearning() and self.replica.relearning
        if relearning:
            wait([relearning.replayed], _PATIENCE)

    def _append_settings(self, append: Append, given: dict[str, Any]) -> StoreSettings:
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

    def save(self) -> None:
        """Write a snapshot if one is due."""
        with self._locked():
            self.replica.capture(copy=False)()

    def save_in_background(self, writes_small: bool = True) -> None:
        """For a server, whose lists wait only while a small state is copied. One of its workers `writes_small` ones."""
        with self._locked():
            is_large = self.replica.refresh_if_large()
            write = self.replica.capture(copy=True) if writes_small and not is_large else None
        if write:
            write()

    def refuse_if_closed(self) -> None:
        if self._closed:
            raise StoreError("This engine is closed. Open the store again with palate.Engine.")

    def close(self, saves: bool = True) -> None:
        self._scrubber.close()
        with self._lock:
            if not self._closed:
                self._closed = True
                try:
                    if saves:
                        self.replica.capture(copy=False)()
                finally:
                    self.replica.stop_relearning()
                    self.log.close()
