"""What each kind of record does to a state."""

import numpy as np

from palate.engine.state.events import learn_block, learn_event
from palate.engine.state.ignoring import without_ignored
from palate.engine.state.listening import Heard
from palate.engine.state.merging import merge
from palate.engine.state.showings import count_feedback, learn_feedback, learn_value_feedback
from palate.engine.state.state import NAMELESS, State
from palate.models.recurrent.packing import unpack
from palate.policies.capabilities import Factorizes, UsesFeatures, UsesNetwork, has_capability
from palate.ranking.eligibility import NO_ROWS
from palate.signals.age import note_arrivals
from palate.store.records import (
    Attributes,
    Block,
    Credit,
    Entry,
    Erasure,
    Event,
    Feedback,
    Fit,
    Merge,
    Network,
    PlacementChange,
    Replacement,
    Sale,
    ValueFeedback,
)
from palate.store.settings import StoreSettings


def apply(state: State, entry: Entry, heard: Heard = None) -> None:
    match record := without_ignored(state, entry.record):
        case Feedback():
            count_feedback(state, record)
            learn_feedback(state, record, entry, heard)
        case ValueFeedback():
            learn_value_feedback(state, record)
        case Event():
            if state.meanings.of(record.kind).sign < 0 or (record.quantity or 0) < 0:
                state.readers.forget()
            learn_event(state, record, entry.time, heard)
        case Block():
            state.readers.forget()
            learn_block(state, record, entry.time, heard)
        case Fit() if len(state.users) and heard is None:
            _fit(state, record, entry.offset)
        case Network() if entry.offset > state.erasure and record.ignored == state.settings.ignored:
            _network(state, record)
        case Replacement(counts=True):
            state.catalogue.replace([state.items.add(id) for id in record.items])
            state.reserve(0)
        case Attributes(counts=True):
            _attributes(state, record, entry.time)
        case Merge():
            state.readers.forget()
            if attributes := merge(state, record, entry.time):
                _attributes(state, Attributes("user", {record.user: attributes}), entry.time)
        case PlacementChange():
            state.placements.change(*record)
        case Credit():
            state.placements.totals[record.placement].update(purchases=record.purchases, revenue=record.value)  # type: ignore[call-overload]
            state.credits.note(record)
        case StoreSettings():
            state.configure(record)
        case Sale():
            row = state.items.row(record.item)
            state.scarcity.sell(row, record.quantity, state.catalogue.sell(row, record.quantity), entry.time)
        case Erasure() if entry.offset > state.erasure:
            _drop_users(state, record)
    state.learner.refit_if_due()


def _fit(state: State, fit: Fit, offset: int) -> None:
    """Factors from elsewhere hold what an erased user taught them, and suit only the settings that they had."""
    suits = offset > state.erasure and StoreSettings(**fit.settings or {}).learning == state.settings
    if fit.factors is not None and suits and has_capability(state.learner, Factorizes):
        rows, Q = state.items.add_all(fit.factors["item"]), fit.factors["vector"].to_numpy(writable=True)
        state.reserve(0)
        state.learner.fit_from(state.scale, rows, np.ascontiguousarray(Q))
    else:
        state.learner.fit(state.scale)


def _network(state: State, record: Network) -> None:
    if has_capability(state.learner, UsesNetwork):
        network = None if record.vectors is None else unpack(record.vectors)
        rows = state.items.add_all(network.items) if network else NO_ROWS
        state.reserve(0)
        state.learner.install(record.events, network, rows, record.continues)
        state.why_no_network = record.why or "lists were no better with it"


def _attributes(state: State, record: Attributes, time: int) -> None:
    side, index, table = (
        (1, state.items, state.catalogue) if record.side == "item" else (0, state.users, state.profiles)
    )
    changed = table.change(rows := {index.add(id): changes for id, changes in record.rows.items()})
    state.reserve(0)
    if side:
        note_arrivals(state.signals.age, np.array(list(rows), np.int64), np.full(len(rows), time))
        state.scarcity.recount((row, own["stock"]) for row, own in rows.items() if "stock" in own)
    if changed and has_capability(learner := state.learner, UsesFeatures):
        given = table.vocabulary.describe({row: table.rows[row] for row in changed}, table.kinds, table.ontology)
        if links := int(learner.links(side).by_row.used[2]) + len(given.attribute):  # else the side has no rows for any
            learner.describe(side, given, table.vocabulary.capacity(links), state.scale)


def _drop_users(state: State, erasure: Erasure) -> None:
    """Make erased users strangers at once. Only relearning takes out what they taught about items."""
    for user in erasure.among(state.users.ids):
        row = state.users.row(user)
        state.identities.forget(user)
        state.users.rename(user, f"{NAMELESS}erased {row}")
        state.events -= int(state.history.actions[row])
        state.history.actions[row] = 0
        state.profiles.update(row, dict.fromkeys(state.profiles.rows.get(row, ())))
