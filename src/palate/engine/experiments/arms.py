"""A running experiment: a learned state for each arm, and the assignment that says whom each one serves."""

import dataclasses
from typing import Any, Self

import polars as pl

from palate.data.ids import Index
from palate.engine.experiments.assignment import Assignment, Progress
from palate.engine.state import learning
from palate.engine.state.state import State
from palate.kernels.arrays import Floats
from palate.store.records import Allocation, Block, Entry, Event, Experiment, Exposure, Feedback, LearningSettings


def plan_of(entry: Entry) -> Experiment:
    assert isinstance(entry.record, Experiment)
    return entry.record


def own_policies(settings: LearningSettings, start: Entry) -> list[str]:
    """Those of the arms that need a state of their own. Arms that learn the same from the same share one."""
    plan = plan_of(start)
    if plan.learning == "separate":
        return plan.policies
    return [spec for spec in dict.fromkeys(plan.policies) if spec != settings.policy]


class Arms:
    """The store's own state goes on learning from everything, so that stopping costs nothing."""

    def __init__(self, store: State, start: Entry, restored: list[State] | None = None) -> None:
        plan, specs = plan_of(start), own_policies(store.settings, start)
        self.start, self.assignment, self.separate = start, Assignment(plan), plan.learning == "separate"
        self.own = restored or [State(store.settings._replace(policy=spec)) for spec in specs]
        by_spec = {store.settings.policy: store} | dict(zip(specs, self.own, strict=True))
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
        self.start, self.assignment = start, Assignment(plan_of(start))

    def assign(self, user: str) -> tuple[State, int, list[Exposure]]:
        """The state and the arm that serve a user, and the record that counts their list, if it counts."""
        progress, own = self.assignment.progress, self.assignment.own_arm(user)
        arm = progress.heirs[own]
        return self._states[arm], arm, [Exposure(user, arm, progress.shares)] if arm == own else []

    def _teach_apart(self, entry: Entry) -> None:
        """Every arm keeps every user's history, and its policy learns only from its own users."""
        record = entry.record
        if isinstance(record, Block):
            served = {user: self.assign(user)[1] for user in record.events["user"].unique()}
            arms = record.events["user"].replace_strict(served)
            for arm, state in enumerate(self.own):
                for rows, heard in (arms == arm, None), (arms != arm, ()):
                    if rows.any():
                        learning.apply(
                            state, entry._replace(record=record._replace(events=record.events.filter(rows))), heard
                        )
            return
        user = record.user if isinstance(record, Feedback | Event) else None
        only = self.assign(user)[0] if user else None
        for state in self.own:
            learning.apply(state, entry, None if only in (None, state) else ())

    def apply(self, entry: Entry) -> None:
        during = entry.offset > self.start.offset
        if during and self.separate:
            self._teach_apart(entry)
        else:
            for state in self.own:
                learning.apply(state, entry)
        match record := entry.record:
            case Exposure() if during:
                self.assignment.note_list(record, entry.time)
            case Allocation() if during:
                self.assignment.allocate(record)
            case Feedback() if record.slate > self.start.offset:
                self.assignment.note_feedback(record)
            case Event(kind="purchase") if during and (record.quantity is None or record.quantity > 0):
                self.assignment.note_purchase(record.user, record.time)
            case Block() if during:
                bought = record.events.filter(pl.col("count").fill_null(1) > 0, kind="purchase")
                for user, time in bought.select("user", pl.col("time").to_physical()).rows():
                    self.assignment.note_purchase(user, time)
