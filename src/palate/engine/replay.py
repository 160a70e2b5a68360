"""Learning a log from its start, under the settings, erasures and experiment that hold at its end."""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from palate.engine.arms import Arms, own_policies
from palate.engine.lists import listing
from palate.engine.state import State, memory_of
from palate.memory import free_bytes, require_memory
from palate.store.log import Log
from palate.store.records import Entry, Shown, StoreSettings

LARGE = 2_000_000  # events from which a copy of the state would take too long, and too much memory
_WITH_A_COPY = 3  # a smaller state is copied for its snapshot, at a capacity of up to twice its size


class Basis(NamedTuple):
    """What a state is learned under. A change to any part means learning the log again."""

    settings: StoreSettings
    erasure: int  # the offset of the last one
    experiment: Entry | None  # the start of the one that is running

    @classmethod
    def of(cls, log: Log) -> Self:
        running: list[Any] = log.experiments(1)
        return cls(
            log.settings() or StoreSettings(),
            log.last_erasure(),
            next((entry for entry in running if not entry.record.result), None),
        )

    @classmethod
    def held_by(cls, state: State) -> Self:
        return cls(state.settings, state.erasure, state.arms.start if state.arms else None)

    def differs_from(self, other: Self) -> bool:
        """In more than erasures."""
        return not self.settings.learns_like(other.settings) or self.experiment != other.experiment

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


def new_state(basis: Basis) -> State:
    state = State(basis.settings)
    state.arms = basis.experiment and Arms(state, basis.experiment)
    for own in state.with_arms():
        own.erasure = basis.erasure
    return state


def apply(state: State, entry: Entry) -> None:
    """Take in the next entry, once it is committed."""
    if isinstance(entry.record, Shown):
        state.offset, state.time = entry.offset, entry.time
        return
    events = state.events
    state.apply(entry)
    if state.arms:
        state.arms.apply(entry)
    state.anchor = entry.offset, entry.time
    state.unsaved += max(1, state.events - events, len(getattr(entry.record, "rows", ())))


def catch_up(state: State, log: Log, last: int, advance: Callable[[int], None] | None = None) -> None:
    """`advance` is told of each entry."""
    for entry in log.read(state.offset, last):
        apply(state, entry)
        if advance:
            advance(1)
    state.offset = last


def holds(log: Log, offset: int, time: int) -> bool:
    """Whether a log has that entry. Else a state is of another log, or of a later one than the backup now in use."""
    return not offset or [entry.time for entry in log.read(offset - 1, offset)] == [time]


def learn(log: Log, basis: Basis, proposed: bool = False, abandoned: threading.Event | None = None) -> State:
    """A new state, level with the log. It stops with a `SettingError` once it can tell that it will not fit.

    Under a basis that is only `proposed`, it must leave room to spare. The default policy is always let try.
    """

    def check(_: int) -> None:
        if abandoned and abandoned.is_set():
            raise InterruptedError

    log.verify()
    free, state = free_bytes(), new_state(basis)
    if proposed or basis.policies() != [StoreSettings().policy]:
        state.before_growing = functools.partial(basis.require_room, free, proposed)
    catch_up(state, log, log.last(), check)
    state.before_growing = None
    return state


def try_out(state: State) -> None:
    """Make a list with each policy: one that is fitted on demand is then ready, or has shown that it cannot be."""
    for own in state.with_arms():
        listing(own, own.offset, None, {"k": 1})
