"""What each record of a log tells an experiment or a holdout of its users."""

import polars as pl

from palate.data.meanings import trade
from palate.engine.experiments.assignment import Assignment
from palate.engine.experiments.holdout import Holdout
from palate.engine.state.ignoring import is_ignored, without_ignored
from palate.engine.state.state import State
from palate.store.records import Allocation, Block, Credit, Entry, Event, Exposure, Feedback, Merge


def member(assignment: Assignment, store: State, id: str) -> str:
    """Under which id the answer to a list counts: the one that it was shown to, unless that is now a user's."""
    return id if assignment.has(id) else store.identities.owner(id)


def _note_trade(
    assignment: Assignment, store: State, user: str, kind: str, count: float | None, value: float | None, time: int
) -> None:
    sign, revenue = trade(store.meanings.of(kind), count, value)
    if sign:
        assignment.note_purchase(store.identities.owner(user), time, revenue, sign < 0)


def follow(assignment: Assignment, store: State, entry: Entry, start: int) -> None:
    """Take in an entry that comes after the offset of the `start`."""
    is_holdout = isinstance(assignment, Holdout)
    match record := without_ignored(store, entry.record):
        case Exposure() if record.of_holdout == is_holdout and not is_ignored(store, record.user):
            assignment.note_list(record, entry.time)
        case Allocation() if not is_holdout:
            assignment.allocate(record)
        case Feedback() if record.slate > start and not record.personal:
            assignment.note_feedback(record._replace(user=record.user and member(assignment, store, record.user)))
        case Credit() if record.shown > start and not is_holdout:
            assignment.note_credit(record)
        case Merge():
            assignment.merge(record.visitor, store.identities.owner(record.user))
        case Event() if not record.from_browser:
            _note_trade(assignment, store, record.user, record.kind, record.quantity, record.value, record.time)
        case Block():
            kinds = [kind for kind in record.events["kind"].unique() if store.meanings.of(kind).is_trade]
            trades = record.events.filter(pl.col("kind").is_in(kinds))
            for row in trades.select("user", "kind", "count", "value", pl.col("time").to_physical()).rows():
                _note_trade(assignment, store, *row)
