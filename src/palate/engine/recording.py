"""Logging what users did: feedback to a list, and events outside lists with the credit and the sale of a purchase."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from palate.data.ids import as_id, as_ids
from palate.data.limits import MAX_COUNT, MAX_K
from palate.data.meanings import UNKNOWN, check_kind, trade
from palate.data.times import check_time
from palate.engine.browsers import Browser, as_sent_by_browser
from palate.engine.checks import check_amount, check_scale
from palate.engine.experiments.arms import Arms
from palate.engine.experiments.assignment import end_of
from palate.engine.experiments.following import member
from palate.engine.feedback import merge, merge_for_values
from palate.engine.overlap import Likeness, were_imported
from palate.engine.replica.replayed import Replayed
from palate.engine.slates import find_slate, was_shown_to
from palate.engine.state.state import State
from palate.engine.transaction import Operation, Transaction
from palate.errors import DataError, ExpiredSlateError, brief
from palate.kernels.contract import CLICKED, UNSEEN
from palate.kernels.rows import find
from palate.ranking.request import MAX_FILTER
from palate.ranking.request_checks import check_context
from palate.settings import number, whole
from palate.signals.history import last_click
from palate.store.records import (
    Credit,
    Duplicate,
    Entry,
    Event,
    Exposure,
    Feedback,
    Sale,
    Shown,
    ValueFeedback,
    event_key,
)

CREDIT_DAYS = 7  # after a click, for which a purchase of its item is credited to its list
MORE_MEMORY = "Give the store more memory, or a smaller policy."
_NOW = -(2**63)  # the time of an event that names none, until it is logged
_SKIP_COST = 0.2  # of a browser's allowance, where an event or a click costs 1


def _late_exposure(arms: Arms, state: State, shown: Entry) -> list[Exposure]:
    """For the first feedback to a list that did not count when it was made."""
    slate = shown.record
    assert isinstance(slate, Shown)
    if slate.shares and slate.user and slate.arm is not None and shown.offset > arms.start.offset:
        user = member(arms.assignment, state, slate.user)
        return [Exposure(user, slate.arm, slate.shares, slate.placement)] * arms.assignment.takes(user, slate.arm)
    return []


def _is_known(state: State, item: str) -> bool:
    return state.items.row(item) < len(state.items)


def _counts_for_everyone(state: State, browser: Browser, report: Feedback) -> bool:
    earlier = report.earlier_outcomes or [UNSEEN] * len(report.items)
    cost = sum(
        1 if now == CLICKED else _SKIP_COST for now, was in zip(report.outcomes, earlier, strict=True) if now != was
    )
    visitor = report.user or f"the visitor of slate {report.slate}"
    return all(_is_known(state, item) for item in report.items) and browser.is_heard(visitor, cost or 1)


def _report_values(
    transaction: Transaction, offset: int, shown: Shown, earlier: Any, clicks: list[str], seen: int | None,
    browser: Browser | None,
) -> bool:  # fmt: skip
    if not (merged := merge_for_values(offset, shown, earlier, clicks, seen)):
        return False
    visitor = shown.user or f"the visitor of slate {offset}"
    is_personal = bool(earlier and earlier.personal) or bool(browser and not browser.is_heard(visitor, 1))
    transaction.append(merged._replace(personal=is_personal))
    return True


def feedback(slate: Any, clicked: Any, ratings: Any, seen: Any, time: Any = None) -> Operation[bool]:
    if not (ratings is None or isinstance(ratings, Mapping)):
        raise DataError(f"ratings must map items to numbers, such as {{'film-17': 4}}, not {brief(ratings)}.")
    clicks = [] if clicked is None else as_ids("clicked", clicked, MAX_FILTER)
    stars = {as_id("rated item", item): check_amount("rating", own) for item, own in ratings.items()} if ratings else {}
    visible = None if seen is None else whole("seen", seen, 0, MAX_K)
    return checked_feedback(slate, clicks, stars, visible, time=None if time is None else check_time(time))


def checked_feedback(
    slate: Any,
    clicks: list[str],
    stars: dict[str, float],
    visible: int | None,
    browser: Browser | None = None,
    time: int | None = None,
) -> Operation[bool]:
    """Its answer is whether the report said anything new. Once a slate's feedback is personal, it stays so."""

    def report(transaction: Transaction) -> bool:
        replayed = transaction.replayed
        entry, shown, earlier = find_slate(transaction.log, slate)
        if browser:
            browser.speak_for(replayed.state, shown.user)
        if "of" in shown.request or isinstance(earlier, ValueFeedback):
            if stars:
                raise DataError("A list of values takes clicks, and no ratings.").at("ratings")
            return _report_values(transaction, entry.offset, shown, earlier, clicks, visible, browser)
        check_scale(replayed.state.settings.scale, *stars.values())
        if not (merged := merge(entry, earlier, clicks, stars, visible)):
            return False
        if time is not None and not browser:
            merged = merged._replace(time=min(time, transaction.now))
        replayed.require_room((), merged.items, len(merged.items), "This feedback", MORE_MEMORY)
        if earlier and earlier.personal:
            merged = merged._replace(from_browser=True, personal=True)
        elif browser:
            merged = merged._replace(
                from_browser=True, personal=not _counts_for_everyone(replayed.state, browser, merged)
            )
        if replayed.arms and not (earlier or merged.personal):
            for exposure in _late_exposure(replayed.arms, replayed.state, entry):
                transaction.append(exposure)
        transaction.append(merged)
        return True

    return report


class Reported(NamedTuple):
    event: Event
    slate: str | None = None  # that it came of


def check_event(
    user: Any, item: Any, rating: Any = None, kind: Any = None, count: Any = None, time: Any = None, id: Any = None,
    value: Any = None, order: Any = None, slate: Any = None, duration: Any = None, context: Any = None,
) -> Reported:  # fmt: skip
    kind = ("click" if rating is None else "rating") if kind is None else check_kind(kind)
    event = Event(
        user=as_id("user", user),
        item=as_id("item", item),
        kind=kind,
        rating=None if rating is None and kind != "rating" else check_amount("rating", rating),
        quantity=None if count is None else check_amount("count", count, MAX_COUNT),
        time=_NOW if time is None else check_time(time),
        id=None if id is None else as_id("event id", id),
        value=None if value is None else check_amount("value", value, MAX_COUNT),
        order=None if order is None else as_id("order", order),
        duration=None if duration is None else number("duration", duration, 0, MAX_COUNT),
        context=None if context is None else check_context(context) or None,
    )
    return Reported(event, None if slate is None else as_id("slate", slate))


def _is_choice(state: State, event: Event) -> bool:
    meaning = state.meanings.of(event.kind)
    return meaning.uses_up and meaning.sign > 0 and (event.quantity is None or event.quantity > 0)


def _named_slate(transaction: Transaction, reported: Reported) -> Entry | None:
    """An event counts even if its slate has expired, lacked the item or was another user's. It then came of none."""
    (event, slate), state = reported, transaction.replayed.state
    with contextlib.suppress(ExpiredSlateError):
        if slate is not None:
            entry, shown, _ = find_slate(transaction.log, slate)
            has_item = event.item in shown.items and "of" not in shown.request
            if _is_choice(state, event) and has_item and was_shown_to(state, shown, event.user):
                return entry
    return None


def _last_click(transaction: Transaction, event: Event) -> Feedback | None:
    """The feedback in which the user last clicked the item, if that was shortly before the event."""
    state = transaction.replayed.state
    offset = transaction.clicks.get((state.identities.owner(event.user), event.item))
    offset = offset or last_click(state.history, state.users.row(event.user), state.items.row(event.item))
    entry = transaction.log.entry_at(offset) if offset else None
    if entry is None or not isinstance(entry.record, Feedback):
        return None
    clicked_at = entry.record.happened_at(entry.time)
    is_within = event.time - CREDIT_DAYS * 86_400 * 10**6 <= clicked_at <= end_of(event.time)
    return entry.record if is_within else None


def _credit(transaction: Transaction, event: Event, named: Entry | None) -> Credit | None:
    purchase = event.user, event.item, event.value or 0.0
    if named and isinstance(shown := named.record, Shown):
        return Credit(*purchase, named.offset, named.time, shown.placement, shown.arm)
    if _is_choice(transaction.replayed.state, event) and (click := _last_click(transaction, event)):
        return Credit(*purchase, click.slate, click.shown_at, click.placement, click.arm)
    return None


def _refund(transaction: Transaction, event: Event) -> Credit | None:
    identities, credits = transaction.replayed.state.identities, transaction.replayed.state.credits
    ids = [owner := identities.owner(event.user), *identities.aliases(owner)]
    pending = [own for _, _, own in transaction.entries if isinstance(own, Credit) and own.item == event.item]
    if pending:  # the state has yet to take them in
        credits = credits.after(ids, event.item, pending)
    return credits.refund(ids, event.item, event.value)


def _append_event(transaction: Transaction, reported: Reported, named: Entry | None, browser: Browser | None) -> bool:
    """A click or a rating that came of its user's own slate is that slate's feedback, and nothing else."""
    (event, slate), state = reported, transaction.replayed.state
    meaning = state.meanings.of(event.kind)
    if named and isinstance(shown := named.record, Shown):
        is_feedback = bool(shown.user) and meaning.name in ("click", "rating") and event.value is None
        stars = {event.item: event.rating} if is_feedback and event.rating is not None else {}
        time = None if event.time == _NOW else event.time
        is_new = checked_feedback(slate, [event.item], stars, None, browser, time)(transaction)
        if is_feedback:
            return is_new
    if event.time == _NOW:
        event = event._replace(time=transaction.now)
    if browser:
        is_shared = not meaning.is_trade and _is_known(state, event.item) and browser.is_heard(event.user, 1)
        transaction.append(event._replace(personal=not is_shared))
        return True
    if (sign := trade(meaning, event.quantity, event.value)[0]) < 0:
        credit = _refund(transaction, event)
    else:
        credit = _credit(transaction, event, named) if sign else None
    if credit:
        transaction.append(credit)
    transaction.append(event)
    if meaning.name == "purchase" and state.catalogue.names["stock"]:
        transaction.append(Sale(event.item, 1 if event.quantity is None else event.quantity))
    return True


class Recorded(NamedTuple):
    new: int
    unknown_kinds: Counter[str]  # of those


def _with_orders(reports: list[Reported]) -> list[Reported]:
    """One event id with several items is one order."""
    items = Counter(id for id, _ in {(event.id, event.item) for event, _ in reports if event.id and not event.order})
    return [
        Reported(event._replace(order=event.id) if items[event.id or ""] > 1 and not event.order else event, slate)
        for event, slate in reports
    ]


def _may_have_been_imported(replayed: Replayed, event: Event) -> bool:
    state = replayed.state
    if event.time != _NOW and replayed.provisional:  # it may have yet to learn an import
        return True
    if event.time == _NOW or event.time > state.imported_until:
        return False
    return find(state.history.by_user, state.users.row(event.user), state.items.row(event.item)) >= 0


def _imported(transaction: Transaction, events: list[Event]) -> set[int]:
    """The places of those that an import already had."""
    state = transaction.replayed.state
    if not (places := [at for at, event in enumerate(events) if _may_have_been_imported(transaction.replayed, event)]):
        return set()
    likeness = Likeness(state.meanings, state.identities.owners())
    return set(itertools.compress(places, were_imported([events[at] for at in places], transaction.log, likeness)))


def record(reports: list[Reported], browser: Browser | None = None) -> Operation[Recorded]:
    if browser:
        reports = [Reported(as_sent_by_browser(event, _NOW), slate) for event, slate in reports]
    elif len(reports) > 1:
        reports = _with_orders(reports)

    def note(transaction: Transaction) -> Recorded:
        replayed = transaction.replayed
        events = [event for event, _ in reports]
        users, items = [event.user for event in events], [event.item for event in events]
        for user in users if browser else ():
            browser.speak_for(replayed.state, user)  # type: ignore[union-attr]
        check_scale(replayed.state.settings.scale, *(event.rating for event in events))
        replayed.require_room(users, items, len(events), f"Learning {len(events):,} events", MORE_MEMORY)
        keys = [event.id and event_key(event.id, event.item) for event in events]
        known, fresh = transaction.log.known([*filter(None, keys)]) if any(keys) else set(), []
        imported = _imported(transaction, events)
        for at, (reported, key) in enumerate(zip(reports, keys, strict=True)):
            if key not in known and at not in imported:
                fresh.append((reported, _named_slate(transaction, reported)))
                known.update([key] if key else [])
        for at in sorted(imported):
            fields = events[at]._asdict()
            transaction.append(Duplicate(fields.pop("user"), fields))
        new = [own.event.kind for own, named in fresh if _append_event(transaction, own, named, browser)]
        return Recorded(len(new), Counter(kind for kind in new if replayed.state.meanings.of(kind) is UNKNOWN))

    return note
