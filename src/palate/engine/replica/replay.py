"""Learning a log from its start, under the settings, erasures and experiment that hold at its end."""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from palate.engine.experiments.arms import Arms, own_policies
from palate.engine.replica.backfills import Backfill, last_backfill
from palate.engine.replica.replayed import Replayed
from palate.engine.slates import preview
from palate.engine.state.state import State, memory_of
from palate.memory import free_bytes, require_memory
from palate.ranking.request import Request
from palate.store.log import Log, last_revision
from palate.store.records import Entry
from palate.store.settings import LearningSettings, StoreSettings

LARGE = 2_000_000  # events from which a copy of the state would take too long, and too much memory
_EVENTS_A_USER = 30  # that take as much memory
_WITH_A_COPY = 3  # a smaller state is copied for its snapshot, at a capacity of up to twice its size


class Basis(NamedTuple):
    """What a state is learned under. A change to any part means learning the log again."""

    settings: LearningSettings
    erasure: int  # the offset of the last one
    experiment: Entry | None  # the start of the one that is running
    revision: int  # the offset of the last one

    @classmethod
    def of(cls, log: Log) -> Self:
        running: list[Any] = log.experiments(1)
        return cls(
            (log.settings() or StoreSettings()).learning,
            log.last_erasure(),
            next((entry for entry in running if not entry.record.result), None),
            last_revision(log),
        )

    @classmethod
    def held_by(cls, replayed: Replayed) -> Self:
        state = replayed.state
        return cls(state.settings, state.erasure, replayed.arms.start if replayed.arms else None, state.revision)

    def differs_from(self, other: Self) -> bool:
        """In more than erasures."""
        return self._replace(erasure=other.erasure) != other

    def policies(self) -> list[str]:
        """That of each state."""
        return [self.settings.policy, *(own_policies(self.settings, self.experiment) if self.experiment else ())]

    def require_room(self, free: float, spare: bool, *sizes: int) -> None:
        """Refuse states of that many users, items and pairs that would not fit, or would leave no room to `spare`."""
        needed = sum(memory_of(self.settings._replace(policy=policy), *sizes) for policy in self.policies())
        require_memory(
            needed * (_WITH_A_COPY if spare and sizes[2] < LARGE else 1),
            f"Learning this store with {' and '.join(self.policies())}",
            "Choose a smaller policy, such as one with fewer factors.",
            free,
        )


def is_large(state: State) -> bool:
    return state.events + _EVENTS_A_USER * len(state.users) >= LARGE


def catch_up(replayed: Replayed, log: Log, each: Callable[[int], None] | None = None) -> None:
    """`each` is called after each entry, with 1."""
    for entry in log.read(replayed.offset, last := log.last()):
        replayed.apply(entry)
        if each:
            each(1)
    replayed.offset = last


def _learn_in_order(replayed: Replayed, log: Log, backfill: Backfill, each: Callable[[int], None]) -> None:
    for entry in backfill.early_entries(log):
        replayed.learn(entry)
        each(1)
    for entry in log.read(0, backfill.offset):
        replayed.apply(entry, backfill.is_early(entry))
        each(1)
    replayed.unsaved += replayed.state.events


def holds(log: Log, offset: int, time: int) -> bool:
    """Whether a log has that entry. Else a state is of another log, or of a later one than the backup now in use."""
    return not offset or [entry.time for entry in log.read(offset - 1, offset)] == [time]


def learn(log: Log, basis: Basis, proposed: bool = False, abandoned: threading.Event | None = None) -> Replayed:
    """A new state, level with the log. It stops with a `SettingError` once it can tell that it will not fit.

    Under a basis that is only `proposed`, it must leave room to spare. The default policy is always let try.
    """

    def check(_: int) -> None:
        if abandoned and abandoned.is_set():
            raise InterruptedError

    log.verify()
    free, state = free_bytes(), State(basis.settings)
    replayed = Replayed(state, Arms(state, basis.experiment) if basis.experiment else None)
    for own in replayed.states():
        own.erasure, own.revision = basis.erasure, basis.revision
    if proposed or basis.policies() != [StoreSettings().policy]:
        state.before_growing = functools.partial(basis.require_room, free, proposed)
    if backfill := last_backfill(log):
        _learn_in_order(replayed, log, backfill, check)
    catch_up(replayed, log, check)
    state.before_growing = None
    return replayed


def build_indexes(state: State) -> None:
    """Those that requests are likely to need, so that none waits for them."""
    for is_public in (False, True) if state.queries else ():
        state.indexes.text(is_public).update()
    for index in state.indexes.vectors():
        index.update(len(state.items) + 1)


def try_out(replayed: Replayed) -> None:
    """Make a list with each policy: one that is fitted on demand is then ready, or has shown that it cannot be."""
    for own in replayed.states():
        preview(replayed, None, Request(k=1), own)
        build_indexes(own)
