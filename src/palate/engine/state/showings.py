"""What a slate's feedback does to a state."""

import itertools
import math

from palate.engine.state.listening import Heard, as_context, as_viewed, listener, note_ratings
from palate.engine.state.state import NAMELESS, State
from palate.kernels.contract import (
    CLICKED,
    ELSEWHERE,
    HOME,
    NO_CONTEXT,
    NO_VIEWED,
    PERSONAL,
    SKIPPED,
    UNSEEN,
    new_interaction,
)
from palate.kernels.jit import direct
from palate.policies.capabilities import UsesContext, has_capability
from palate.ranking.placements.blend import PRIORS
from palate.ranking.request import Request
from palate.ranking.similarity import viewed_rows
from palate.ranking.values import EVERYONE
from palate.signals.noting import Report, note_showing
from palate.store.records import Entry, Feedback, ValueFeedback

VISITOR_ROWS = 4093  # that visitors without an id take turns in. A prime, since slates' offsets come at even steps
_CONTEXT_PLACES = 50  # of a list, from which its context is learned
_note_showing = direct(note_showing)


def count_feedback(state: State, record: Feedback | ValueFeedback) -> None:
    totals, earlier = state.placements.totals[record.placement], record.earlier_outcomes
    totals["answered"] += earlier is None
    totals["clicked"] += CLICKED in record.outcomes and CLICKED not in (earlier or ())


def _report(state: State, record: Feedback, entry: Entry, user: int) -> Report:
    shelf, trust = state.placements.number_of(record.placement), 1.0
    if record.from_browser and not record.personal:
        trust = state.placements.browser_trust(record.placement, user, int(state.history.answered[user]))
    context, viewed = NO_CONTEXT, NO_VIEWED
    if record.context:
        request = Request(context=record.context)
        context, viewed = as_context(request.circumstances), as_viewed(viewed_rows(state, request))
    placement = HOME if record.source in (None, "home") else ELSEWHERE  # whether the policy's own chances ranked it
    outcomes = record.outcomes
    last_click = len(outcomes) - 1 - outcomes[::-1].index(CLICKED) if CLICKED in outcomes else -1
    time, kind = record.happened_at(entry.time), PERSONAL * record.personal
    return Report(user, time, entry.offset, placement, shelf, kind, trust, last_click, context, viewed)


def _teach_context(state: State, record: Feedback, user: int, items: list[int], heard: Heard) -> None:
    """Of a policy that has a term for the context."""
    if not (record.context and items and not record.personal and has_capability(state.learner, UsesContext)):
        return
    context = state.contexts.context(Request(context=record.context).circumstances, learn=True)
    showings = zip(
        items, record.outcomes, record.earlier_outcomes or itertools.repeat(UNSEEN), record.ratings, strict=False
    )
    for at, (item, outcome, earlier, given) in enumerate(itertools.islice(showings, _CONTEXT_PLACES)):
        is_news = outcome != earlier or given != (record.earlier_ratings[at] if record.earlier_ratings else None)
        if len(context.traits) and item < len(state.items) and is_news and (heard is None or at in heard):
            rating = math.nan if given is None else min(max(given, state.scale.low), state.scale.high)
            told = new_interaction(state.scale, user, item, outcome, rating, earlier=earlier)
            state.learner.learn_context(context, state.contexts.capacity(0), told)


def learn_feedback(state: State, record: Feedback, entry: Entry, heard: Heard) -> None:
    if record.personal and not record.user:
        return
    user = state.users.add(record.user or f"{NAMELESS}visitor {record.slate % VISITOR_ROWS}")
    seen = len(record.outcomes) - record.outcomes.count(UNSEEN)  # the unseen ones end the list
    items = list(map(state.items.row if record.from_browser else state.items.add, record.items[:seen]))
    ratings = record.ratings
    earlier_ratings = record.earlier_ratings or [None] * len(ratings)
    state.reserve(seen)
    if ratings != earlier_ratings and not record.personal:
        note_ratings(
            state, user, [new for new, old in zip(ratings, earlier_ratings, strict=True) if new not in (None, old)]
        )
    if record.earlier_outcomes is None:
        state.history.answered[user] += 1
    _teach_context(state, record, user, items, heard)
    report, history, skips, examples = _report(state, record, entry, user), state.history, state.signals.skips, []
    shares_page = bool(history.last_time[user] > (record.shown_at if record.shown_for is None else record.shown_for))
    showings = zip(items, record.outcomes, record.earlier_outcomes or itertools.repeat(UNSEEN), ratings, strict=False)
    for at, (item, outcome, earlier, given) in enumerate(showings):
        is_confirmed = earlier == SKIPPED and at < report.last_click
        if item == len(state.items) or (outcome == earlier and given == earlier_ratings[at] and not is_confirmed):
            continue
        state.events += outcome != SKIPPED and earlier != CLICKED
        looked = _note_showing(
            history, listener(state, heard, at), skips, state.scale, report, shares_page,
            at, item, outcome, earlier, math.nan if given is None else given,
        )  # fmt: skip
        if record.query and outcome == CLICKED and not record.personal:
            state.queries.note(record.query, user, item)
        if record.features and at < len(record.features) and (features := record.features[at]) and earlier != CLICKED:
            examples.append((features, report.trust * (outcome == CLICKED), report.trust * looked))
    if examples and heard is None and record.source in PRIORS and report.trust and not record.personal:
        state.placements.blend(record.placement, record.source).learn(examples)


def learn_value_feedback(state: State, record: ValueFeedback) -> None:
    count_feedback(state, record)
    users = ([state.users.add(record.user)] if record.user else []) + [EVERYONE] * (not record.personal)
    state.reserve(0)
    earlier = record.earlier_outcomes or [UNSEEN] * len(record.values)
    for user, showing in itertools.product(users, zip(record.values, record.outcomes, earlier, strict=True)):
        state.value_clicks.note(record.of, user, *showing)
