"""Keeping learned state level with a log: from a snapshot where one fits, and else from the start."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from palate.data.table import warn
from palate.engine.replica import replay, snapshots
from palate.engine.replica.relearning import Relearning, WarmUp
from palate.engine.replica.replay import Basis
from palate.engine.replica.replayed import Replayed
from palate.errors import PalateError, StoreError
from palate.store.log import Log
from palate.store.records import Attributes, Block, Entry, Erasure, Experiment, Fit, Network, Replacement, Revision
from palate.store.settings import StoreSettings

LULL_SECONDS, _RETRY_SECONDS = 1.0, 30.0
_OF_BASIS = StoreSettings, Erasure, Experiment, Revision  # records that may change what a state is learned under
_OF_IMPORTS = Block, Fit, Network, Attributes, Replacement  # and those that may take long to learn
_MANY_EVENTS, _MANY_ATTRIBUTES = 16_000, 5_000_000  # bytes: about 2,000 events, and more than a request can bring


class Replica:
    """One process's copy of the learned state. After an erasure, new settings or new arms it relearns the log.

    With `warm_up` it does that in the background, as it learns a large import, and the old state serves until the new
    one is whole. A policy or an experiment that cannot be learned here is set aside with a warning, so that no logged
    setting stops a store.
    """

    def __init__(self, log: Log, warm_up: WarmUp | None = None) -> None:
        self._log, self._reconnections, self.warm_up = log, log.reconnections, warm_up
        self.replayed: Replayed | None = None  # None while it is being changed, so an interrupt leaves no half state
        self.relearning: Relearning | None = None
        self.set_aside: dict[str | int, str] = {}  # why, for each such policy, and the offset of each such experiment
        self._working_policy, self._lull, self._unchecked = StoreSettings().policy, 0.0, True
        self._importing = False
        self.level_at = time.monotonic()  # when it last had all of the log

    def current(self, advance: Callable[[int], None] | None = None) -> Replayed:
        """The state, with every committed entry applied. `advance` is told of each that it takes."""
        if self.relearning and self.relearning.replayed.done():
            self._take_over(self.relearning)
        last = self._log.last()
        if self._reconnections != self._log.reconnections:
            if self.replayed and (last < self.replayed.offset or not replay.holds(self._log, *self.replayed.anchor)):
                self.replayed = None
            self._reconnections = self._log.reconnections
        if self.replayed and not self._unchecked and self._follow(self.replayed, last):
            self.level_at = self.level_at if self.replayed.provisional else time.monotonic()
            return self.replayed
        while True:
            basis = self._wanted()
            try:
                return self._level_with(basis, advance)
            except StoreError:
                raise
            except Exception as error:
                if self._importing or not self._give_up(basis, error):
                    raise

    def _follow(self, replayed: Replayed, last: int) -> bool:
        """Apply a site's usual traffic. Returns False if it has stopped before any other record."""
        for entry in self._log.read(replayed.offset, last) if replayed.offset < last else ():
            if isinstance(entry.record, _OF_BASIS + _OF_IMPORTS):
                return False
            self.apply((entry,))
        replayed.offset = last
        return True

    def _slow_kinds(self, after: int, last: int) -> list[str]:
        """Those in a part of the log that a server leaves to the background."""
        if not self.warm_up:
            return []
        sizes = self._log.bytes_by_kind(after, last)
        has_events = sizes.get("block", 0) + sizes.get("network", 0) > _MANY_EVENTS
        has_attributes = sizes.get("attributes", 0) > _MANY_ATTRIBUTES
        return ["block", "fit", "network"] * has_events + ["attributes", "replacement"] * has_attributes

    def _level_with(self, basis: Basis, advance: Callable[[int], None] | None) -> Replayed:
        last = self._log.last()
        self.replayed = replayed = self.replayed or snapshots.load(self._log)
        replayed = replayed and _reused(replayed, basis)
        if slow := self._slow_kinds(replayed.offset, last) if replayed else []:
            replayed.provisional = True  # type: ignore[union-attr]
        if replayed and not replayed.provisional and Basis.held_by(replayed) == basis:
            if self.relearning and self.relearning.basis != basis:
                self.stop_relearning()
        elif replayed and self.warm_up:
            self._relearn(replayed, basis, self.warm_up)
        else:
            self.replayed = replayed = None  # which frees its memory
            self.replayed = replayed = replay.learn(self._log, basis)
            last = replayed.offset
        self._unchecked = True
        after = replayed.offset
        for entry in self._log.read_without(after, last, slow) if slow else self._log.read(after, last):
            self.apply((entry,))
            if advance:
                advance(1)
        replayed.offset, replayed.serving = max(last, after), self._log.settings() or StoreSettings()
        self._working_policy = replayed.state.settings.policy
        self._unchecked = self._wanted() != basis  # another process changed it meanwhile
        return replayed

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

    def _relearn(self, replayed: Replayed, basis: Basis, warm_up: WarmUp) -> None:
        """One that is under way is let finish after a further erasure, or a stream of them would never be unlearned."""
        if self.relearning and self.relearning.basis.differs_from(basis):
            self.stop_relearning()
        if not self.relearning:
            urgent = replayed.provisional or Basis.held_by(replayed).differs_from(basis)
            self.relearning = Relearning(self._log, basis, warm_up, max(self._lull, 0 if urgent else LULL_SECONDS))

    def stop_relearning(self) -> None:
        if self.relearning:
            self.relearning.abandoned.set()
            self.relearning = None

    def _take_over(self, relearning: Relearning) -> None:
        self.relearning, self._unchecked, self._lull = None, True, 0.0
        if (error := relearning.replayed.exception()) is None:
            self.offer(relearning.replayed.result())
        elif isinstance(error, StoreError) or not self._give_up(relearning.basis, error):
            self._lull = _RETRY_SECONDS
            warn(f"Relearning failed, and will be tried again. {error}")

    def offer(self, replayed: Replayed) -> None:
        """Take a state that was learned elsewhere, if it is of this log."""
        if replayed.offset <= self._log.last() and replay.holds(self._log, *replayed.anchor):
            self.replayed, self._unchecked = replayed, True

    def apply(self, entries: Iterable[Entry]) -> None:
        """Take in the next entries, once they are committed."""
        replayed, self.replayed = self.replayed, None
        assert replayed is not None
        for entry in entries:
            replayed.apply(entry)
        self.replayed = replayed

    def learn_ahead(self, log: Log, advance: Callable[[int], None]) -> None:
        """Inside `importing`: learn a change that has yet to be committed, from the log as it will then be."""
        real, self._log = self._log, log
        try:
            self.current(advance)
        finally:
            self._log = real

    def forget(self) -> None:
        self.replayed = None

    @contextmanager
    def importing(self) -> Iterator[None]:
        """If this fails, so does whatever was learned meanwhile."""
        before, offset = self.replayed, self.replayed and self.replayed.offset
        try:
            self._importing = True
            yield
        except BaseException:
            if self.replayed is not before or (before and before.offset != offset):
                self.replayed = None
            raise
        finally:
            self._importing = False

    def refresh_if_large(self) -> bool:
        """Whether the state is too large to copy. If a snapshot is due, one is then learned from the last, and serves.

        That state is mapped from its file. So workers share its pages, and those of long-gone users are never read.
        """
        if not (self.replayed and self.warm_up and replay.is_large(self.replayed.state)):
            return False
        if not self.relearning and snapshots.is_due(self._log, self.replayed):
            self.relearning = Relearning(self._log, Basis.held_by(self.replayed), self.warm_up, 0)
        return True

    def is_relearning(self) -> bool:
        """Whether the state that serves lacks something that is being learned."""
        replayed, relearning = self.replayed, self.relearning  # it is also asked without the lock
        return bool(relearning and replayed and (replayed.provisional or relearning.basis != Basis.held_by(replayed)))

    def capture(self, copy: bool) -> Callable[[], None]:
        """The function that writes a snapshot, if enough has changed since the last one."""
        if self.replayed and not self.relearning and snapshots.is_due(self._log, self.replayed):
            return snapshots.capture(self._log, self.replayed, copy)
        return lambda: None


def _reused(replayed: Replayed, basis: Basis) -> Replayed:
    """What is of use under another basis: after a promotion, the winner's own state."""
    if (arms := replayed.arms) and arms.start != basis.experiment:
        replayed.arms, policy = None, basis.settings.policy
        winner = next((own for own in arms.own if own.settings.policy == policy), None)
        if winner and replayed.state.settings.policy != policy:
            replayed.state, replayed.unsaved = winner, winner.events + 1
            replayed.provisional = arms.separate  # it has yet to learn from the other arms' users
    return replayed
