"""A running experiment: a learned state for each arm, and the roster that says whom each one serves."""

import polars as pl

from palate.engine.roster import Roster
from palate.engine.state import State
from palate.store.records import Allocation, Block, Entry, Event, Experiment, Exposure, Feedback, StoreSettings


def plan_of(entry: Entry) -> Experiment:
    assert isinstance(entry.record, Experiment)
    return entry.record


def own_policies(settings: StoreSettings, start: Entry) -> list[str]:
    """Those of the arms that need a state of their own. Arms that learn the same from the same share one."""
    plan = plan_of(start)
    if plan.learning == "separate":
        return plan.policies
    return [spec for spec in dict.fromkeys(plan.policies) if spec != settings.policy]


class Arms:
    """The store's own state goes on learning from everything, so that stopping costs nothing."""

    def __init__(self, store: State, start: Entry, restored: list[State] | None = None) -> None:
        plan, specs = plan_of(start), own_policies(store.settings, start)
        self.start, self.roster, self.separate = start, Roster(plan), plan.learning == "separate"
        self.own = restored or [State(store.settings._replace(policy=spec)) for spec in specs]
        by_spec = {store.settings.policy: store} | dict(zip(specs, self.own, strict=True))
        self._states = self.own if self.separate else [by_spec[spec] for spec in plan.policies]

    def begin(self, start: Entry) -> None:
        """For arms that learned the history before their experiment was logged."""
        self.start, self.roster = start, Roster(plan_of(start))

    def assign(self, user: str) -> tuple[State, int, list[Exposure]]:
        """The state and the arm that serve a user, and the record that counts their list, if it counts."""
        course, own = self.roster.course, self.roster.own_arm(user)
        arm = course.heirs[own]
        return self._states[arm], arm, [Exposure(user, arm, course.shares)] if arm == own else []

    def _teach_apart(self, entry: Entry) -> None:
        """Every arm keeps every user's history, and its policy learns only from its own users."""
        record = entry.record
        if isinstance(record, Block):
            served = {user: self.assign(user)[1] for user in record.events["user"].unique()}
            arms = record.events["user"].replace_strict(served)
            for arm, state in enumerate(self.own):
                for rows, heard in (arms == arm, None), (arms != arm, ()):
                    if rows.any():
                        state.apply(entry._replace(record=record._replace(events=record.events.filter(rows))), heard)
            return
        user = record.user if isinstance(record, Feedback | Event) else None
        only = self.assign(user)[0] if user else None
        for state in self.own:
            state.apply(entry, None if only in (None, state) else ())

    def apply(self, entry: Entry) -> None:
        during = entry.offset > self.start.offset
        if during and self.separate:
            self._teach_apart(entry)
        else:
            for state in self.own:
                state.apply(entry)
        match record := entry.record:
            case Exposure() if during:
                self.roster.note_list(record, entry.time)
            case Allocation() if during:
                self.roster.allocate(record)
            case Feedback() if record.slate > self.start.offset:
                self.roster.note_feedback(record)
            case Event(kind="purchase") if during and (record.quantity is None or record.quantity > 0):
                self.roster.note_purchase(record.user, record.time)
            case Block() if during:
                bought = record.events.filter(pl.col("count").fill_null(1) > 0, kind="purchase")
                for user, time in bought.select("user", pl.col("time").to_physical()).rows():
                    self.roster.note_purchase(user, time)
