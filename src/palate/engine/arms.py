"""A running experiment: a learned state for each arm, and the roster that says whom each one serves."""

from palate.engine.roster import Roster
from palate.engine.state import State
from palate.store.records import Entry, Event, Experiment, Exposure, Feedback


class Arms:
    """The store's own state goes on learning from everything, so that stopping costs nothing."""

    def __init__(self, store: State, start: Entry, restored: list[State] | None = None) -> None:
        plan = start.record
        assert isinstance(plan, Experiment)
        self.start, self.roster, self._separate = start.offset, Roster(plan), plan.learning == "separate"
        specs = plan.policies
        if not self._separate:  # arms that learn the same from the same share one state
            specs = [spec for spec in dict.fromkeys(specs) if spec != store.settings.policy]
        self.own = restored or [State(store.settings._replace(policy=spec)) for spec in specs]
        by_spec = {store.settings.policy: store} | dict(zip(specs, self.own, strict=True))
        self._states = self.own if self._separate else [by_spec[spec] for spec in plan.policies]

    def assign(self, user: str) -> tuple[State, int, list[Exposure]]:
        """The state and the arm that serve a user, and the record that counts their list, if it counts."""
        course, own = self.roster.course, self.roster.own_arm(user)
        arm = course.heirs[own]
        return self._states[arm], arm, [Exposure(user, arm, course.shares)] if arm == own else []

    def apply(self, entry: Entry) -> None:
        record, during = entry.record, entry.offset > self.start
        user = record.user if isinstance(record, Feedback | Event) else None
        only = self.assign(user)[0] if user and during and self._separate else None
        for state in self.own:
            state.apply(entry, None if only in (None, state) else ())
        match record:
            case Exposure() if during:
                self.roster.note_list(record)
            case Feedback() if record.slate > self.start:
                self.roster.note_feedback(record)
            case Event(kind="purchase") if during:
                self.roster.note_purchase(record.user)
