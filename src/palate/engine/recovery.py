"""Keeping learned state level with a log: from a snapshot where one fits, and else from the start."""

import functools
import hashlib
from pathlib import Path

from palate.data.ids import Index
from palate.engine.state import State
from palate.kernels.arrays import restore
from palate.kernels.contract import scale_between
from palate.store import snapshot
from palate.store.log import Log
from palate.store.records import Entry, Shown, StoreSettings

_SNAPSHOT_SHARE = 0.01  # replaying that share of the events costs about as much as writing a snapshot


@functools.cache
def _code() -> str:
    """A digest of the code that turns a log into state. Any other code's snapshot is discarded."""
    digest, package = hashlib.sha256(), Path(__file__).parents[1]
    for folder in "kernels", "policies", "engine":
        for source in sorted((package / folder).rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()


class Replica:
    """One process's copy of the learned state."""

    def __init__(self, log: Log, folder: Path | None) -> None:
        self._log, self._folder = log, folder
        self._state: State | None = None  # None while it is being changed, so an interrupt leaves no half state
        self._anchor = 0, 0  # the offset and time of the last entry that changed the state
        self._unsaved = 0.0

    def current(self) -> State:
        """The state, with every committed entry applied."""
        state, last = self._state or self._open(), self._log.last()
        if state.offset < last:
            for entry in self._log.read(state.offset, last):
                self.apply(entry)
            state.offset = last
            if self._log.settings() != state.settings:
                self._state = None
                return self.current()
        return state

    def apply(self, entry: Entry) -> None:
        """Take in the next entry, once it is committed."""
        state, self._state = self._state, None
        assert state is not None
        events = state.events
        state.apply(entry)
        self._state = state
        if not isinstance(entry.record, Shown):
            self._anchor = entry.offset, entry.time
            self._unsaved += max(1, state.events - events)

    def _open(self) -> State:
        settings = self._log.settings()
        assert settings is not None
        self._state, self._unsaved = self._load(settings) or State(settings), 0
        self._anchor = self._state.offset, self._state.time
        return self._state

    def _load(self, settings: StoreSettings) -> State | None:
        facts, arrays = (self._folder and snapshot.load(self._folder)) or ({}, {})
        if facts.get("code") != _code() or facts["settings"] != list(settings):
            return None
        offset, time = facts["anchor"]
        if [entry.time for entry in self._log.read(offset - 1, offset)] != [time]:
            return None  # of another log, or of a later one than the backup that was restored
        state = State(settings, facts["capacity"])
        state.users, state.items = Index(facts["users"]), Index(facts["items"])
        state.offset, state.time, state.events, state.seen = offset, time, facts["events"], facts["seen"]
        state.scale = scale_between(*state.seen or (1, 5))
        restore(state.arrays(), arrays)
        return state

    def save(self) -> None:
        """Write a snapshot, if enough has changed since the last one."""
        state = self._state
        if self._folder and state and self._unsaved > _SNAPSHOT_SHARE * state.events:
            facts = {
                "code": _code(),
                "settings": state.settings,
                "anchor": self._anchor,
                "capacity": state.capacity,
                "events": state.events,
                "seen": state.seen,
                "users": state.users.ids,
                "items": state.items.ids,
            }
            snapshot.save(self._folder, facts, state.arrays())
            self._unsaved = 0
