"""What each kind of record does to a state."""

import functools
import itertools
import math
import zlib
from collections.abc import Container

import numpy as np

from palate.data.ids import rows_of
from palate.data.meanings import MEANINGS, Meaning
from palate.data.visits import has_order_of_rows
from palate.engine.state.merging import merge
from palate.engine.state.state import NAMELESS, State
from palate.kernels.contract import (
    BUYS,
    CLICKED,
    DISLIKES,
    ELSEWHERE,
    HOME,
    KEEPS_ITEM,
    NO_POLICY,
    PERSONAL,
    SKIPPED,
    UNDOES,
    UNSEEN,
    Handle,
    new_interaction,
    scale_between,
)
from palate.kernels.jit import direct
from palate.models.recurrent.packing import unpack
from palate.policies.capabilities import (
    Factorizes,
    LearnsPersonally,
    UsesContext,
    UsesFeatures,
    UsesNetwork,
    has_capability,
)
from palate.ranking.eligibility import NO_ROWS
from palate.ranking.placements.blend import PRIORS
from palate.ranking.request import learned_context
from palate.signals.history import SKIP, Events, as_interaction, clip_ratings, note, note_events, note_showing
from palate.signals.shop import note_arrivals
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
    Sale,
    StoreSettings,
)

VISITOR_ROWS = 4093  # that visitors without an id take turns in. A prime, since slates' offsets come at even steps
_FULL_VOTES = 50  # a user's first events, after which their ratings count less and less in the scale
_CONTEXT_PLACES = 50  # of a list, from which its context is learned
_note, _note_showing = direct(note), direct(note_showing)

Heard = Container[int] | None
"""The places of a list from which the policy learns, or None for all. If it is empty, no event teaches it either."""


def apply(state: State, entry: Entry, heard: Heard = None) -> None:
    match record := entry.record:
        case Feedback():
            _feedback(state, record, entry, heard)
        case Event():
            _event(state, record, entry.time, heard)
        case Block():
            _block(state, record, entry.time, heard)
        case Fit() if state.events and heard is None:
            _fit(state, record, entry.offset)
        case Network() if entry.offset > state.erasure:
            _network(state, record)
        case Attributes():
            _attributes(state, record, entry.time)
        case Merge():
            if attributes := merge(state, record, entry.time):
                _attributes(state, Attributes("user", {record.user: attributes}), entry.time)
        case PlacementChange():
            state.placements.change(*record)
        case Credit():
            state.placements.totals[record.placement].update(purchases=1, revenue=record.value)  # type: ignore[call-overload]
        case StoreSettings():
            state.catalogue.set_complete(record.catalogue_only)
            state.catalogue.chosen_title = record.title
            state.scarcity.days = record.ration
        case Sale():
            row = state.items.row(record.item)
            state.scarcity.sell(row, record.quantity, state.catalogue.sell(row, record.quantity), entry.time)
        case Erasure() if entry.offset > state.erasure:
            _drop_users(state, record)
    state.learner.refit_if_due()


def _listener(state: State, heard: Heard, place: int = 0, personal: bool = False) -> Handle:
    learner = state.learner
    if heard is not None and place not in heard:
        return NO_POLICY
    if personal:
        return learner.personal_listener() if has_capability(learner, LearnsPersonally) else NO_POLICY
    return learner.learning


def _follow_scale(state: State, bulk: bool) -> None:
    old, state.scale = state.scale, scale_between(*state.ratings.ends or (1, 5))
    if state.events and (state.scale.low > old.low or state.scale.high < old.high):
        state.outliers += clip_ratings(state.history, state.learner.learning, old, state.scale, bulk)


def _note_ratings(state: State, user: int, ratings: list[float]) -> None:
    for count, rating in enumerate(ratings, int(state.history.actions[user]) + 1):
        state.ratings.add(rating, min(1.0, (_FULL_VOTES / count) ** 2))
    _follow_scale(state, bulk=False)
    state.outliers += sum(not state.ratings.ends[0] <= rating <= state.ratings.ends[1] for rating in ratings)


def _count_feedback(state: State, record: Feedback) -> None:
    totals, earlier = state.placements.totals[record.placement], record.earlier_outcomes
    totals["answered"] += earlier is None
    totals["clicked"] += CLICKED in record.outcomes and CLICKED not in (earlier or ())


def _teach_placement(state: State, record: Feedback, user: int) -> None:
    if record.features and record.source in PRIORS and not record.personal:
        blend = state.placements.blend(record.placement, record.source)
        weight = blend.browser_weight(user, int(state.history.answered[user])) if record.from_browser else 1.0
        blend.learn(record.features, record.outcomes, record.earlier_outcomes, weight)


def _feedback(state: State, record: Feedback, entry: Entry, heard: Heard) -> None:
    _count_feedback(state, record)
    if record.personal and not record.user:
        return
    user = state.users.add(record.user or f"{NAMELESS}visitor {record.slate % VISITOR_ROWS}")
    seen = len(record.outcomes) - record.outcomes.count(UNSEEN)  # the unseen ones end the list
    items = list(map(state.items.row if record.from_browser else state.items.add, record.items[:seen]))
    ratings = record.ratings
    earlier_ratings = record.earlier_ratings or [None] * len(ratings)
    state.reserve(seen)
    if ratings != earlier_ratings and not record.personal:
        _note_ratings(
            state, user, [new for new, old in zip(ratings, earlier_ratings, strict=True) if new not in (None, old)]
        )
    if record.earlier_outcomes is None:
        state.history.answered[user] += 1
    if heard is None:
        _teach_placement(state, record, user)
    placement = HOME if record.source in (None, "home") else ELSEWHERE  # whether the policy's own blend ranked it
    learner, context, unknown = state.learner, None, len(state.items)
    if record.context and seen and not record.personal and has_capability(learner, UsesContext):
        context = state.contexts.context(learned_context(record.context), learn=True)
    earlier_outcomes = record.earlier_outcomes or itertools.repeat(UNSEEN)
    showings = zip(items, record.outcomes, earlier_outcomes, ratings, earlier_ratings, strict=False)
    for at, (item, outcome, earlier, given, earlier_rating) in enumerate(showings):
        if item != unknown and (outcome != earlier or given != earlier_rating):
            rating, (low, high) = math.nan if given is None else given, state.scale
            if context and len(context.traits) and at < _CONTEXT_PLACES and (heard is None or at in heard):
                told = new_interaction(state.scale, user, item, outcome, min(max(rating, low), high), earlier=earlier)
                learner.learn_context(context, state.contexts.capacity(0), told)  # type: ignore[attr-defined]
            state.events += outcome != SKIPPED and earlier != CLICKED
            _note_showing(
                state.history, _listener(state, heard, at, record.personal), state.scale, user, entry.time, placement,
                at, item, outcome, earlier, rating, PERSONAL * record.personal, entry.offset,
            )  # fmt: skip


@functools.lru_cache(maxsize=256)
def _bits_and_weight(meaning: Meaning, is_negative: bool) -> tuple[int, float]:
    """As an `Interaction` has them. An event whose count `is_negative` undoes one of its own kind."""
    if meaning.name == "skip":
        return SKIP, meaning.weight
    if meaning.sign < 0 and not meaning.undoes:
        return DISLIKES, meaning.weight
    undone = MEANINGS[meaning.undoes] if meaning.undoes else meaning
    bits = KEEPS_ITEM if not undone.uses_up else BUYS * (undone.name == "purchase")
    return (bits | UNDOES, -meaning.weight) if meaning.undoes or is_negative else (bits, meaning.weight)


def _order_number(order: str | None) -> int:
    return 0 if order is None else zlib.crc32(order.encode()) | 1


def _event(state: State, event: Event, now: int, heard: Heard) -> None:
    if event.from_browser and state.items.row(event.item) == len(state.items):
        return
    user, item = state.users.add(event.user), state.items.add(event.item)
    meaning = state.meanings.of(event.kind)
    personal = event.personal or (event.from_browser and meaning.is_trade)  # by the meaning that its kind has now
    state.reserve(1)
    if event.rating is not None and not personal:
        _note_ratings(state, user, [event.rating])
    rating = math.nan if event.rating is None else event.rating
    count = 1.0 if event.quantity is None else event.quantity
    kind, weight = _bits_and_weight(meaning, count < 0)
    told = as_interaction(
        state.scale, user, item, rating, kind, weight * abs(count), min(event.time, now), False, False
    )
    if personal:
        told = told._replace(kind=told.kind | PERSONAL)
    _note(state.history, _listener(state, heard, personal=personal), told, _order_number(event.order))
    state.events += 1


def _block(state: State, block: Block, now: int, heard: Heard) -> None:
    frame = block.events
    users, items = state.users.add_all(frame["user"]), state.items.add_all(frame["item"])
    state.reserve(max(len(frame), block.expected))
    state.ratings.add_all(frame["rating"])
    _follow_scale(state, block.bulk)
    columns = frame["rating"], frame["count"].fill_null(1), frame["time"].to_physical().clip(None, now)
    ratings, counts, times = (column.to_numpy(writable=True) for column in columns)
    kinds, orders = frame["kind"].unique(), frame["order"].drop_nulls().unique()
    meant = np.array([[_bits_and_weight(state.meanings.of(kind), sign) for sign in (False, True)] for kind in kinds])
    bits, weights = meant.reshape(-1, 2)[2 * rows_of(frame["kind"], kinds) + (counts < 0)].T
    numbers = np.array([*map(_order_number, orders), 0])[rows_of(frame["order"], orders)]
    events = Events(
        users, items, ratings, bits.astype(np.int64), weights * abs(counts), times, numbers, has_order_of_rows(frame)
    )
    if ends := state.ratings.ends:
        state.outliers += int(np.count_nonzero((events.ratings < ends[0]) | (events.ratings > ends[1])))
    note_events(state.history, _listener(state, heard), state.scale, events, block.bulk)
    state.events += len(frame)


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


def _attributes(state: State, record: Attributes, time: int) -> None:
    side, index, table = (
        (1, state.items, state.catalogue) if record.side == "item" else (0, state.users, state.profiles)
    )
    changed = table.change(rows := {index.add(id): changes for id, changes in record.rows.items()})
    state.reserve(0)
    if side:
        note_arrivals(state.history.shop, list(rows), time)
        state.scarcity.recount((row, own["stock"]) for row, own in rows.items() if "stock" in own)
    if changed and has_capability(learner := state.learner, UsesFeatures):
        given = table.vocabulary.describe({row: table.rows[row] for row in changed}, table.kinds)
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
