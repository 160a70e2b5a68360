"""All that a process has learned of a log: the store's state, a running experiment's, and how far it has read."""

import operator
from collections.abc import Collection
from typing import Any, Self

from palate.engine.experiments.arms import Arms, Serving
from palate.engine.experiments.following import follow
from palate.engine.experiments.holdout import HELD_OUT, Holdout
from palate.engine.state import learning
from palate.engine.state.state import State, memory_of, part_of
from palate.kernels.arrays import Array
from palate.memory import require_memory
from palate.ranking.placements.settings import as_best_sellers
from palate.store.records import Attributes, Block, Entry, Shown
from palate.store.settings import LearningSettings, StoreSettings

_FEW_IDS = 100  # new ones, which are taken without asking whether they fit


class Replayed:
    def __init__(self, state: State, arms: Arms | None = None, anchor: tuple[int, int] = (0, 0)) -> None:
        self.state, self.arms, self.serving = state, arms, StoreSettings()
        self.offset, self.time = self.anchor = anchor  # the last is of the last entry that changed anything
        self.holdout: Holdout | None = None
        self.unsaved = 0  # events since its last snapshot
        self.provisional = False  # it serves only until the log has been learned again

    def states(self) -> list[State]:
        return [self.state, *(self.arms.own if self.arms else ())]

    def assign(self, user: str | None, placement: str = "home") -> Serving:
        """A user who is held out is in no experiment."""
        if user and self.is_held_out(user):
            return Serving(self.state, placement=as_best_sellers(self.state.placements[placement]))
        if user and self.arms and self.arms.assignment.plan.placement in (None, placement):
            return self.arms.assign(user, placement)
        return Serving(self.state)

    def is_held_out(self, user: str) -> bool:
        return bool(self.holdout and self.holdout.own_arm(self.state.identities.owner(user)) == HELD_OUT)

    def is_interleaved(self, user: str, placement: str) -> bool:
        plan = self.arms.assignment.plan if self.arms else None
        return bool(plan and plan.interleave and plan.placement in (None, placement)) and not self.is_held_out(user)

    def _follow_holdout(self, entry: Entry) -> None:
        record = entry.record
        if isinstance(record, StoreSettings) and record.holdout != (self.holdout.share if self.holdout else 0):
            self.holdout = Holdout(record.holdout, entry.offset, entry.time) if record.holdout else None
        elif self.holdout:
            follow(self.holdout, self.state, entry, self.holdout.offset)

    def learn(self, entry: Entry) -> None:
        """Ahead of its place in the log, in every state."""
        for state in self.states():
            learning.apply(state, entry)

    def apply(self, entry: Entry, is_learned: bool = False) -> None:
        """Take in the next entry, once it is committed. A backfill waits until the log is learned again."""
        self.offset, self.time, record = entry
        if type(record) is not Shown:
            events, self.anchor = self.state.events, (self.offset, self.time)
            waits = type(record) is Block and record.is_backfill and entry.offset > self.state.revision
            if not (is_learned or waits):
                learning.apply(self.state, entry)
                if self.arms:
                    self.arms.teach(entry)
            if self.arms and entry.offset > self.arms.start.offset:
                follow(self.arms.assignment, self.state, entry, self.arms.start.offset)
            self._follow_holdout(entry)
            self.unsaved += max(1, self.state.events - events, len(record.rows) if type(record) is Attributes else 0)

    def require_room(self, users: Collection[str], items: Collection[str], pairs: int, job: str, cure: str) -> None:
        """Before a commit: refuse a job whose new ids and pairs would not fit in memory."""
        if len(users) + len(items) > _FEW_IDS:
            sizes, more = (
                self.state.sizes(),
                (self.state.users.count_new(users), self.state.items.count_new(items), pairs),
            )
            if more[0] + more[1] > _FEW_IDS or pairs > 1000 * _FEW_IDS:
                grown = list(map(operator.add, sizes, more))
                needed = sum(memory_of(own.settings, *grown) - memory_of(own.settings, *sizes) for own in self.states())
                require_memory(needed, job, cure)

    def save(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """For a snapshot. The JSON is a copy, and the arrays are not."""
        saved = {"anchor": self.anchor, "states": [own.as_json() for own in self.states()]}
        arrays = {f"{n}.{path}": array for n, own in enumerate(self.states()) for path, array in own.arrays().items()}
        if self.arms:
            saved["experiment"], arrays["assignment"] = self.arms.as_json(), self.arms.assignment.table
        if self.holdout:
            saved["holdout"], arrays["holdout"] = self.holdout.as_json(), self.holdout.table
        return saved, arrays

    @classmethod
    def restore(cls, saved: dict[str, Any], arrays: dict[str, Array]) -> Self:
        state, *own = (
            State(LearningSettings(*its["settings"]), its, part_of(arrays, f"{n}."))
            for n, its in enumerate(saved["states"])
        )
        arms = Arms.restore(state, own, saved["experiment"], arrays["assignment"]) if "experiment" in saved else None
        replayed = cls(state, arms, tuple(saved["anchor"]))
        replayed.holdout = Holdout.restore(saved["holdout"], arrays["holdout"]) if "holdout" in saved else None
        return replayed
