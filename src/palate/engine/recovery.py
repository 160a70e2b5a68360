"""Keeping learned state level with a log: from a snapshot where one fits, and else from the start."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from palate.data.table import warn
from palate.engine import replay, snapshots
from palate.engine.relearning import Relearning, WarmUp
from palate.engine.replay import Basis
from palate.engine.state import State
from palate.errors import PalateError, StoreError
from palate.store.log import Log
from palate.store.records import Entry, StoreSettings

LULL_SECONDS, _RETRY_SECONDS = 1.0, 30.0


class Replica:
    """One process's copy of the learned state. After an erasure, new settings or new arms it relearns the log.

    With `warm_up` it does so in the background, and the old state serves until the new one is whole. A policy or an
    experiment that cannot be learned here is set aside with a warning, so that no logged setting stops a store.
    """

    def __init__(self, log: Log, warm_up: WarmUp | None = None) -> None:
        self._log, self._reconnections, self.warm_up = log, log.reconnections, warm_up
        self.state: State | None = None  # None while it is being changed, so an interrupt leaves no half state
        self.relearning: Relearning | None = None
        self.set_aside: dict[str | int, str] = {}  # why, for each such policy, and the offset of each such experiment
        self._working_policy, self._lull, self._unchecked = StoreSettings().policy, 0.0, True
        self._importing = False

    def current(self, advance: Callable[[int], None] | None = None) -> State:
        """The state, with every committed entry applied. `advance` is told of each that it takes."""
        if self.relearning and self.relearning.state.done():
            self._take_over(self.relearning)
        last = self._log.last()
        if self._reconnections != self._log.reconnections:
            if self.state and (last < self.state.offset or not replay.holds(self._log, *self.state.anchor)):
                self.state = None
            self._reconnections = self._log.reconnections
        if self.state and self.state.offset == last and not self._unchecked:
            return self.state
        while True:
            basis = self._wanted()
            try:
                return self._level_with(basis, advance)
            except StoreError:
                raise
            except Exception as error:
                if self._importing or not self._give_up(basis, error):
                    raise

    def _level_with(self, basis: Basis, advance: Callable[[int], None] | None) -> State:
        state, self.state = self.state or snapshots.load(self._log), None
        state = state and _reused(state, basis)
        if state and _suits(state, basis):
            self.stop_relearning()
        elif state and self.warm_up:
            self._relearn(state, basis, self.warm_up)
        else:
            state = None  # which frees its memory
            state = replay.learn(self._log, basis)
        for own in state.with_arms():
            own.settings = own.settings._replace(explore=basis.settings.explore)
        self.state, last = state, self._log.last()
        for entry in self._log.read(state.offset, last):
            self.apply(entry)
            if advance:
                advance(1)
        state.offset, self._working_policy = last, state.settings.policy
        self._unchecked = self._wanted() != basis  # another process changed it meanwhile
        return state

    def _wanted(self) -> Basis:
        basis = Basis.of(self._log)
        if basis.settings.policy in self.set_aside:
            basis = basis._replace(settings=basis.settings._replace(policy=self._working_policy))
        if basis.experiment and basis.experiment.offset in self.set_aside:
            basis = basis._replace(experiment=None)
        return basis

    def _give_up(self, basis: Basis, error: BaseException) -> bool:
        """Set aside the part of a basis that could not be learned. Returns False if there is no such part."""
        cause = str(error) if isinstance(error, PalateError) else f"{error!r}."
        if basis.experiment:
            self.set_aside[basis.experiment.offset] = cause
            warn(f"The experiment's arms cannot be learned, so it assigns no users. {cause}")
            return True
        if basis.settings.policy == self._working_policy:
            self._working_policy = StoreSettings().policy
        if basis.settings.policy == self._working_policy:
            return False
        self.set_aside[basis.settings.policy] = cause
        warn(f"{basis.settings.policy} cannot be learned, so {self._working_policy} serves in its place. {cause}")
        return True

    def _relearn(self, state: State, basis: Basis, warm_up: WarmUp) -> None:
        """One that is under way is let finish after a further erasure, or a stream of them would never be unlearned."""
        if self.relearning and self.relearning.basis.differs_from(basis):
            self.stop_relearning()
        if not self.relearning:
            urgent = state.provisional or Basis.held_by(state).differs_from(basis)
            self.relearning = Relearning(self._log, basis, warm_up, max(self._lull, 0 if urgent else LULL_SECONDS))

    def stop_relearning(self) -> None:
        if self.relearning:
            self.relearning.abandoned.set()
            self.relearning = None

    def _take_over(self, relearning: Relearning) -> None:
        self.relearning, self._unchecked, self._lull = None, True, 0.0
        if (error := relearning.state.exception()) is None:
            self.offer(relearning.state.result())
        elif isinstance(error, StoreError) or not self._give_up(relearning.basis, error):
            self._lull = _RETRY_SECONDS
            warn(f"Relearning failed, and will be tried again. {error}")

    def offer(self, state: State) -> None:
        """Take a state that was learned elsewhere, if it is of this log."""
        if state.offset <= self._log.last() and replay.holds(self._log, *state.anchor):
            self.state, self._unchecked = state, True

    def apply(self, entry: Entry) -> None:
        """Take in the next entry, once it is committed."""
        state, self.state = self.state, None
        assert state is not None
        replay.apply(state, entry)
        self.state = state

    @contextmanager
    def provisional(self) -> Iterator[None]:
        """If this fails, so does whatever was learned meanwhile."""
        state, offset = self.state, self.state and self.state.offset
        try:
            self._importing = True
            yield
        except BaseException:
            if self.state is not state or (state and state.offset != offset):
                self.state = None
            raise
        finally:
            self._importing = False

    def capture(self, copy: bool) -> Callable[[], None]:
        """The function that writes a snapshot, if enough has changed since the last one."""
        if self.state and not self.relearning and snapshots.is_due(self._log, self.state):
            return snapshots.capture(self._log, self.state, copy)
        return lambda: None


def _suits(state: State, basis: Basis) -> bool:
    return not (state.provisional or state.erasure != basis.erasure or Basis.held_by(state).differs_from(basis))


def _reused(state: State, basis: Basis) -> State:
    """What is of use in a state under another basis: after a promotion, the winner's own."""
    if (arms := state.arms) is None or arms.start == basis.experiment:
        return state
    state.arms = None
    winner = next((own for own in arms.own if own.settings.policy == basis.settings.policy), None)
    if winner is None or state.settings.policy == basis.settings.policy:
        return state
    winner.offset, winner.time, winner.anchor, winner.unsaved = state.offset, state.time, state.anchor, state.events + 1
    winner.provisional = arms.separate  # it has yet to learn from the other arms' users
    return winner
