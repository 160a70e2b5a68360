"""Keeping learned state level with a log: from a snapshot where one fits, and else from the start."""

import functools
import hashlib
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from palate.data.table import warn
from palate.engine.arms import Arms
from palate.engine.facts import put_together, take_apart
from palate.engine.state import State
from palate.errors import PalateError
from palate.store import snapshot
from palate.store.log import Log
from palate.store.records import Entry, Shown, StoreSettings

_SNAPSHOT_SHARE = 0.01  # replaying that share of the events costs about as much as writing a snapshot
_PATIENCE = 1.0  # seconds to wait for relearning before serving on without it
_LARGE = 2_000_000  # events from which a copy of the state would take too long, and too much memory


@functools.cache
def _code() -> str:
    """A digest of the code that turns a log into state. Any other code's snapshot is discarded."""
    digest, package = hashlib.sha256(), Path(__file__).parents[1]
    for folder in "kernels", "data", "models", "policies", "engine":
        for source in sorted((package / folder).rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()


class Replica:
    """One process's copy of the learned state. After an erasure, new settings or new arms it relearns the log."""

    def __init__(self, log: Log) -> None:
        self._log, self._reconnections = log, log.reconnections
        self._state: State | None = None  # None while it is being changed, so an interrupt leaves no half state
        self._anchor = 0, 0  # the offset and time of the last entry that changed the state
        self._unsaved = 0.0
        self.patient = True  # it waits for relearning; else that has a thread, and the old state serves meanwhile
        self.successor: Future[Replica] | None = None

    def current(self, advance: Callable[[int], None] | None = None) -> State:
        """The state, with every committed entry applied. `advance` is told of each that it takes."""
        replaced = self.successor is not None and self._take_over()
        state, last = self._state or self._open(), self._log.last()
        if self._reconnections != self._log.reconnections:
            self._reconnections = self._log.reconnections
            if last < state.offset or not self._holds(*self._anchor):
                self._state = None
                return self.current()
        if state.offset == last and not replaced:
            return state
        settings, experiment = self._log.settings(), self._running()
        assert settings is not None
        if state.arms and state.arms.start != (experiment and experiment.offset):
            state.arms = None
        has_arms = bool(state.arms) == bool(experiment)
        if settings.learns_like(state.settings) and self._log.last_erasure() == state.erasure and has_arms:
            for own in state.with_arms():
                own.settings = own.settings._replace(explore=settings.explore)
        elif self.patient:
            self._state = None
            return self.current()
        elif self.successor is None:
            self.successor = Future()
            threading.Thread(target=self._relearn, args=[self.successor], daemon=True).start()
            if wait([self.successor], _PATIENCE).done:
                return self.current()
        for entry in self._log.read(state.offset, last):
            self.apply(entry)
            if advance:
                advance(1)
        state.offset = last
        return state

    @contextmanager
    def provisional(self) -> Iterator[None]:
        """If this fails, so does whatever was learned meanwhile."""
        state, offset = self._state, self._state and self._state.offset
        try:
            yield
        except BaseException:
            if self._state is not state or (state and state.offset != offset):
                self._state = None
            raise

    def _relearn(self, successor: "Future[Replica]") -> None:
        try:
            with self._log.reader() as log:
                fresh = Replica(log)
                if fresh.current().events >= _LARGE:
                    fresh.capture(copy=False)()
                fresh.current()  # what came in meanwhile
            successor.set_result(fresh)
        except Exception as error:
            successor.set_exception(error)

    def _take_over(self) -> bool:
        if not (self.successor and self.successor.done()):
            return False
        done, self.successor, self._state = self.successor, None, None
        fresh = done.result()
        self._state, self._anchor, self._unsaved = fresh._state, fresh._anchor, fresh._unsaved
        return True

    def apply(self, entry: Entry) -> None:
        """Take in the next entry, once it is committed."""
        state = self._state
        assert state is not None
        if isinstance(entry.record, Shown):
            state.offset, state.time = entry.offset, entry.time
            return
        self._state, events = None, state.events
        state.apply(entry)
        if state.arms:
            state.arms.apply(entry)
        self._state, self._anchor = state, (entry.offset, entry.time)
        self._unsaved += max(1, state.events - events, len(getattr(entry.record, "rows", ())))

    def _running(self) -> Entry | None:
        """The start of the experiment that has not ended."""
        return next((entry for entry in self._log.experiments(1) if not entry.record.result), None)  # type: ignore[union-attr]

    def _open(self) -> State:
        settings, erasure, experiment = self._log.settings(), self._log.last_erasure(), self._running()
        assert settings is not None
        state = self._load(settings, erasure, experiment) or State(settings)
        if experiment and not state.arms:
            state.arms = Arms(state, experiment)
        for own in state.with_arms():
            own.erasure = erasure
        self._state, self._anchor, self._unsaved = state, (state.offset, state.time), 0
        return state

    def _holds(self, offset: int, time: int) -> bool:
        """Else what was learned is of another log, or of a later one than the backup that was restored."""
        return not offset or [entry.time for entry in self._log.read(offset - 1, offset)] == [time]

    def _read_snapshot(self) -> tuple[dict[str, Any], dict[str, Any]]:
        try:
            if file := self._log.open_snapshot():
                with file:
                    return snapshot.read(file)
        except (OSError, ValueError):
            warn(f"The snapshot of {self._log.name} is damaged, so the store is being rebuilt from its log.")
        return {}, {}

    def _load(self, settings: StoreSettings, erasure: int, experiment: Entry | None) -> State | None:
        facts, arrays = self._read_snapshot()
        if facts.get("code") != _code() or facts["erasure"] != erasure:
            return None
        offset, time = facts["anchor"]
        if not (self._holds(offset, time) and settings.learns_like(StoreSettings(*facts["settings"]))):
            return None
        if experiment and experiment.offset != facts["experiment"]:
            return None
        state = put_together(settings, experiment, facts, arrays)
        state.offset, state.time = offset, time
        return state

    def capture(self, copy: bool) -> Callable[[], None]:
        """The function that writes a snapshot, if enough has changed since the last one.

        With `copy`, the state may change while that runs. A large one is then not copied, but learned a second time
        from the last snapshot, whose pages the two share.
        """
        state = self._state
        if not (self._log.durable and state and self._unsaved > _SNAPSHOT_SHARE * state.events) or self.successor:
            return lambda: None
        self._unsaved = 0
        if copy and state.events >= _LARGE:
            return self._write_from_a_twin
        facts, arrays = take_apart(state)
        facts |= {"code": _code(), "erasure": state.erasure, "anchor": self._anchor}
        arrays = {path: array.copy() if copy else array for path, array in arrays.items()}
        return functools.partial(self._write, snapshot.pieces_of(facts, arrays), state.erasure)

    def _write_from_a_twin(self) -> None:
        with self._log.reader() as log:
            twin = Replica(log)
            twin.current()
            twin.capture(copy=False)()

    def _write(self, pieces: Iterable[snapshot.Piece], erasure: int) -> None:
        try:
            with self._log.reader() as log:
                log.save_snapshot(pieces)
                if log.last_erasure() != erasure:  # it holds a user who was erased since
                    log.discard_snapshot()
        except PalateError as error:
            warn(f"{error} Nothing is lost, but the next start will be slower.")
