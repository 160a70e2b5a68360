"""A running experiment: a learned state for each arm, and the assignment that says whom each one serves."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np

from palate.data.ids import Index
from palate.engine.experiments.assignment import Assignment, Progress
from palate.engine.experiments.duels import Duels
from palate.engine.state import learning
from palate.engine.state.state import State
from palate.kernels.arrays import Floats
from palate.ranking.placements.rebasing import rebased
from palate.ranking.placements.settings import Placement
from palate.store.records import Block, Entry, Event, Experiment, Exposure, Feedback
from palate.store.settings import LearningSettings


class Serving(NamedTuple):
    """How a user's list is made."""

    state: State
    arm: int | None = None
    exposure: Exposure | None = None  # the record that counts it in an experiment, if it counts
    placement: Placement | None = None  # the arm's own settings


def plan_of(entry: Entry) -> Experiment:
    assert isinstance(entry.record, Experiment)
    return entry.record


def assignment_for(plan: Experiment) -> Assignment:
    return Duels(plan) if plan.interleave else Assignment(plan)


def original_of(plan: Experiment) -> dict[str, Any]:
    """The placement as it was at the start. Format 2 did not keep that, and the first arm is nearest to it."""
    assert plan.settings
    return plan.original or plan.settings[0]


def own_policies(settings: LearningSettings, start: Entry) -> list[str]:
    """Those of the arms that need a state of their own. Arms that learn the same from the same share one."""
    plan = plan_of(start)
    specs = [spec or settings.policy for spec in plan.policies]
    if plan.learning == "separate":
        return specs
    return [spec for spec in dict.fromkeys(specs) if spec != settings.policy]


class Arms:
    """The store's own state goes on learning from everything, so that stopping costs nothing."""

    def __init__(self, store: State, start: Entry, restored: list[State] | None = None) -> None:
        plan, specs = plan_of(start), own_policies(store.settings, start)
        self.start, self.assignment, self.separate = start, assignment_for(plan), plan.learning == "separate"
        self.own = restored or [State(store.settings._replace(policy=spec)) for spec in specs]
        by_spec = {"": store, store.settings.policy: store} | dict(zip(specs, self.own, strict=True))
        self._store = store
        self._placements: tuple[Placement | None, list[Placement]] = None, []  # the store's, and each arm's of that
        self._states = self.own if self.separate else [by_spec[spec] for spec in plan.policies]

    def as_json(self) -> list[Any]:
        return [self.start, self.assignment.users.ids.copy(), dataclasses.asdict(self.assignment.progress)]

    @classmethod
    def restore(cls, store: State, own: list[State], saved: list[Any], table: Floats) -> Self:
        (offset, time, plan), users, progress = saved
        assignment = (arms := cls(store, Entry(offset, time, Experiment(*plan)), own)).assignment
        assignment.users, assignment.progress, assignment.table = Index(users), Progress(**progress), table.copy()
        return arms

    def begin(self, start: Entry) -> None:
        """For arms that learned the history before their experiment was logged."""
        self.start, self.assignment = start, assignment_for(plan_of(start))

    def assign(self, id: str, placement: str = "home") -> Serving:
        if isinstance(self.assignment, Duels):
            return Serving(self._store)
        progress, user = self.assignment.progress, self._store.identities.owner(id)
        arm = progress.heirs[own := self.assignment.own_arm(user)]
        exposure = Exposure(user, arm, progress.shares, placement) if arm == own else None
        return Serving(self._states[arm], arm, exposure, self._placement(arm))

    def duel(self, user: str, placement: str, rng: np.random.Generator) -> list[Serving]:
        """The two arms of an interleaved list, or the one that is left."""
        assert isinstance(self.assignment, Duels)
        pair = self.assignment.draw_pair(rng)
        exposure = Exposure(user, pair[0], self.assignment.progress.shares, placement, pair) if len(pair) > 1 else None
        return [Serving(self._states[arm], arm, exposure, self._placement(arm)) for arm in pair]

    def _placement(self, arm: int) -> Placement | None:
        plan = self.assignment.plan
        if not plan.settings or not (current := self._store.placements.settings.get(plan.placement or "")):
            return None
        if self._placements[0] is not current:
            self._placements = current, [rebased(settings, original_of(plan), current) for settings in plan.settings]
        return self._placements[1][arm]

    def _teach_apart(self, entry: Entry) -> None:
        """Every arm keeps every user's history, and its policy learns only from its own users."""
        record = entry.record
        if isinstance(record, Block):
            served = {user: self.assign(user).arm for user in record.events["user"].unique()}
            arms = record.events["user"].replace_strict(served)
            for arm, state in enumerate(self.own):
                for rows, heard in (arms == arm, None), (arms != arm, ()):
                    if rows.any():
                        learning.apply(
                            state, entry._replace(record=record._replace(events=record.events.filter(rows))), heard
                        )
            return
        user = record.user if isinstance(record, Feedback | Event) else None
        only = self.assign(user).state if user else None
        for state in self.own:
            learning.apply(state, entry, None if only in (None, state) else ())

    def teach(self, entry: Entry) -> None:
        if self.separate and entry.offset > self.start.offset:
            self._teach_apart(entry)
        else:
            for state in self.own:
                learning.apply(state, entry)
