"""The engine's writes. Each function checks a caller's arguments, and returns what a transaction will run."""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from palate.data.attributes import Rows
from palate.data.ids import as_id, as_ids
from palate.data.limits import MAX_ATTRIBUTES, MAX_COUNT, MAX_K
from palate.data.meanings import check_kind
from palate.data.times import check_time
from palate.engine.checks import check_amount, check_scale
from palate.engine.experiments.arms import Arms
from palate.engine.feedback import merge
from palate.engine.slates import Recommend, find_slate, was_shown_to
from palate.engine.state.identities import MAX_ALIASES
from palate.engine.transactions import Operation, Transaction
from palate.errors import DataError, ExpiredSlateError, SettingError, brief
from palate.ranking.placements.settings import BUILT_IN, MAX_PLACEMENTS
from palate.ranking.request import MAX_FILTER, Request
from palate.settings import whole
from palate.store.records import Attributes, Credit, Entry, Event, Exposure, Merge, PlacementChange, Sale, Shown

_NOW = -(2**63)  # the time of an event that names none, until it is logged
_ROWS_A_RECORD = 10_000
_MORE_MEMORY = "Give the store more memory, or a smaller policy."


def recommend(user: Any, request: Request, seen: bool = True) -> Recommend:
    return Recommend(None if user is None else as_id("user", user), request, seen)


def _late_exposure(arms: Arms, shown: Entry) -> list[Exposure]:
    """For the first feedback to a list that did not count when it was made."""
    slate = shown.record
    assert isinstance(slate, Shown)
    if slate.shares and slate.user and slate.arm is not None and shown.offset > arms.start.offset:
        user = arms.member(slate.user)
        return [Exposure(user, slate.arm, slate.shares, slate.placement)] * arms.assignment.takes(user, slate.arm)
    return []


def feedback(slate: Any, clicked: Any, ratings: Any, seen: Any) -> Operation[bool]:
    if not (ratings is None or isinstance(ratings, Mapping)):
        raise DataError(f"ratings must map items to numbers, such as {{'film-17': 4}}, not {brief(ratings)}.")
    clicks = [] if clicked is None else as_ids("clicked", clicked, MAX_FILTER)
    stars = {as_id("rated item", item): check_amount("rating", own) for item, own in ratings.items()} if ratings else {}
    return checked_feedback(slate, clicks, stars, None if seen is None else whole("seen", seen, 0, MAX_K))


def checked_feedback(slate: Any, clicks: list[str], stars: dict[str, float], visible: int | None) -> Operation[bool]:
    """Its answer is whether the report said anything new."""

    def report(transaction: Transaction) -> bool:
        (shown, _, earlier), replayed = find_slate(transaction.log, slate), transaction.replayed
        check_scale(replayed.state.settings.scale, *stars.values())
        if merged := merge(shown, earlier, clicks, stars, visible):
            replayed.require_room((), merged.items, len(merged.items), "This feedback", _MORE_MEMORY)
            for exposure in _late_exposure(replayed.arms, shown) if replayed.arms and not earlier else ():
                transaction.append(exposure)
            transaction.append(merged)
        return bool(merged)

    return report


class Reported(NamedTuple):
    event: Event
    slate: str | None = None  # that it came of


def check_event(
    user: Any, item: Any, rating: Any = None, kind: Any = None, count: Any = None, time: Any = None, id: Any = None,
    value: Any = None, order: Any = None, slate: Any = None,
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
    )
    return Reported(event, None if slate is None else as_id("slate", slate))


def _credited_slate(transaction: Transaction, reported: Reported) -> tuple[Entry, Shown] | None:
    """An event counts even if its slate has expired, lacked the item or was another user's. It then credits none."""
    (event, slate), state = reported, transaction.replayed.state
    with contextlib.suppress(ExpiredSlateError):
        if slate is not None:
            (entry, shown, _), meaning = find_slate(transaction.log, slate), state.meanings.of(event.kind)
            is_choice = meaning.uses_up and meaning.sign > 0 and (event.quantity is None or event.quantity > 0)
            if is_choice and event.item in shown.items and was_shown_to(state, shown, event.user):
                return entry, shown
    return None


def _append_event(transaction: Transaction, reported: Reported, credited: tuple[Entry, Shown] | None) -> bool:
    """A click or a rating that is credited to its user's own slate is that slate's feedback, and nothing else."""
    (event, slate), state = reported, transaction.replayed.state
    meaning, count = state.meanings.of(event.kind), 1 if event.quantity is None else event.quantity
    if credited:
        entry, shown = credited
        is_feedback = bool(shown.user) and meaning.name in ("click", "rating") and event.value is None
        stars = {event.item: event.rating} if is_feedback and event.rating is not None else {}
        is_new = checked_feedback(slate, [event.item], stars, None)(transaction)
        if is_feedback:
            return is_new
        if meaning.name == "purchase":
            where = entry.offset, entry.time, shown.placement, shown.arm
            transaction.append(Credit(event.user, event.item, event.value or 0.0, *where))
    transaction.append(event._replace(time=transaction.now) if event.time == _NOW else event)
    if meaning.name == "purchase" and state.catalogue.names["stock"]:
        transaction.append(Sale(event.item, count))
    return True


def record(reports: list[Reported]) -> Operation[int]:
    """Its answer is the number of events that were new."""

    def note(transaction: Transaction) -> int:
        events = [event for event, _ in reports]
        check_scale(transaction.replayed.state.settings.scale, *(event.rating for event in events))
        users, items = [event.user for event in events], [event.item for event in events]
        transaction.replayed.require_room(users, items, len(events), f"Learning {len(events):,} events", _MORE_MEMORY)
        ids = [event.id for event in events if event.id is not None]
        known, fresh = transaction.log.known(ids) if ids else set(), []
        for reported in reports:
            if (id := reported.event.id) not in known:
                fresh.append((reported, reported.slate and _credited_slate(transaction, reported)))
                known.update([id] if id else [])
        return sum(_append_event(transaction, reported, credited or None) for reported, credited in fresh)

    return note


def merge_visitor(visitor: str, user: str) -> Operation[bool]:
    """Its answer is whether they were two until now."""

    def join(transaction: Transaction) -> bool:
        identities = transaction.replayed.state.identities
        pending = {own.visitor: own.user for _, _, own in transaction.entries if isinstance(own, Merge)}

        def owner(id: str) -> str:
            id = identities.owner(id)
            return owner(pending[id]) if id in pending else id

        if owner(visitor) == (target := owner(user)):
            return False
        if owner(visitor) != visitor:
            raise DataError(
                f"The visitor {brief(visitor)} is already part of another user. Give a new id after each sign-out."
            ).at("visitor")
        if len(identities.aliases(target)) + len(identities.aliases(visitor)) >= MAX_ALIASES:
            raise DataError(f"A user may have {MAX_ALIASES:,} merged ids, and this one would have more.").at("user")
        transaction.append(Merge(target, visitor))
        return True

    return join


def put_placement(name: str, given: dict[str, Any]) -> Operation[None]:
    """`given` are checked settings. Those left out are a built-in placement's first ones, or else those of `home`."""

    def change(transaction: Transaction) -> None:
        state = transaction.replayed.state
        if name not in state.placements.settings and len(state.placements.settings) >= MAX_PLACEMENTS + len(BUILT_IN):
            raise SettingError(f"A store may have {MAX_PLACEMENTS} placements of its own. Delete one first.").at("name")
        placement = state.placement_from(BUILT_IN.get(name, BUILT_IN["home"]), given)
        transaction.append(PlacementChange(name, placement._asdict()))

    return change


def delete_placement(name: str) -> Operation[bool]:
    def change(transaction: Transaction) -> bool:
        if exists := name in transaction.replayed.state.placements.settings:
            transaction.append(PlacementChange(name, None))
        return exists

    return change


def put(side: str, rows: Rows) -> Operation[int]:
    def change(transaction: Transaction) -> int:
        table = transaction.replayed.state.catalogue if side == "item" else transaction.replayed.state.profiles
        if len(set(table.names).union(*rows.values())) > MAX_ATTRIBUTES:
            raise DataError(f"The {side}s would have over {MAX_ATTRIBUTES:,} attribute names, the limit.").at(
                f"{side}s"
            )
        users, items = ((), rows) if side == "item" else (rows, ())
        transaction.replayed.require_room(users, items, 0, f"Adding {len(rows):,} {side}s", _MORE_MEMORY)
        pairs = list(rows.items())
        for at in range(0, len(pairs), _ROWS_A_RECORD):
            transaction.append(Attributes(side, dict(pairs[at : at + _ROWS_A_RECORD])))
        return len(rows)

    return change
