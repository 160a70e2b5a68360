"""The engine's writes. Each function checks a caller's arguments, and returns what a transaction will run."""

from collections.abc import Mapping
from typing import Any

from palate.data.attributes import Rows
from palate.data.ids import as_id, as_ids
from palate.data.limits import MAX_ATTRIBUTES, MAX_COUNT, MAX_K
from palate.engine.checks import check_amount, check_kind, check_scale, check_time
from palate.engine.experiments.arms import Arms
from palate.engine.feedback import merge
from palate.engine.slates import Recommend
from palate.engine.transactions import Operation, Transaction
from palate.errors import DataError, ExpiredSlateError, UnknownSlateError, brief
from palate.ranking.request import MAX_FILTER, Request
from palate.settings import whole
from palate.store.records import Attributes, Entry, Event, Exposure, Sale, Shown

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
        return [Exposure(slate.user, slate.arm, slate.shares)] * arms.assignment.takes(slate.user, slate.arm)
    return []


def feedback(slate: Any, clicked: Any, ratings: Any, seen: Any) -> Operation[None]:
    if not (ratings is None or isinstance(ratings, Mapping)):
        raise DataError(f"ratings must map items to numbers, such as {{'film-17': 4}}, not {brief(ratings)}.")
    clicks = [] if clicked is None else as_ids("clicked", clicked, MAX_FILTER)
    stars = {as_id("rated item", item): check_amount("rating", own) for item, own in ratings.items()} if ratings else {}
    return checked_feedback(slate, clicks, stars, None if seen is None else whole("seen", seen, 0, MAX_K))


def checked_feedback(slate: Any, clicks: list[str], stars: dict[str, float], visible: int | None) -> Operation[None]:
    number, _, token = slate.partition("-") if isinstance(slate, str) else ("", "", "")
    offset = int(number) if number.isdecimal() and len(number) < 19 else 0

    def report(transaction: Transaction) -> None:
        shown, earlier = transaction.log.slate(offset)
        if shown is None and token and 0 < offset <= transaction.log.last_expired():
            raise ExpiredSlateError(
                f"The slate {brief(slate)} has expired. Record what happened as an event instead."
            ).at("slate")
        if shown is None or shown.record.token != token:  # type: ignore[union-attr]
            raise UnknownSlateError(
                f"This store never showed a slate {brief(slate)}. Give the id that `recommend` returned."
            ).at("slate")
        replayed = transaction.replayed
        check_scale(replayed.state.settings.scale, *stars.values())
        if merged := merge(shown, earlier, clicks, stars, visible):
            replayed.require_room((), merged.items, len(merged.items), "This feedback", _MORE_MEMORY)
            for exposure in _late_exposure(replayed.arms, shown) if replayed.arms and not earlier else ():
                transaction.append(exposure)
            transaction.append(merged)

    return report


def check_event(
    user: Any, item: Any, rating: Any = None, kind: Any = None, count: Any = None, time: Any = None, id: Any = None
) -> Event:
    kind = ("click" if rating is None else "rating") if kind is None else check_kind(kind)
    return Event(
        user=as_id("user", user),
        item=as_id("item", item),
        kind=kind,
        rating=None if rating is None and kind != "rating" else check_amount("rating", rating),
        quantity=None if count is None else check_amount("count", count, MAX_COUNT),
        time=_NOW if time is None else check_time(time),
        id=None if id is None else as_id("event id", id),
    )


def record(events: list[Event]) -> Operation[int]:
    """Its answer is the number of events that were new."""

    def note(transaction: Transaction) -> int:
        check_scale(transaction.replayed.state.settings.scale, *(event.rating for event in events))
        users, items = [event.user for event in events], [event.item for event in events]
        transaction.replayed.require_room(users, items, len(events), f"Learning {len(events):,} events", _MORE_MEMORY)
        ids = [event.id for event in events if event.id is not None]
        known, fresh = transaction.log.known(ids) if ids else set(), list[Event]()
        for event in events:
            if event.id not in known:
                fresh.append(event._replace(time=transaction.now) if event.time == _NOW else event)
                known.update([event.id] if event.id else [])
        sales = [
            Sale(event.item, 1 if event.quantity is None else event.quantity)
            for event in fresh
            if event.kind == "purchase" and transaction.replayed.state.catalogue.names["stock"]
        ]
        for record in list[Event | Sale]([*fresh, *sales]):
            transaction.append(record)
        return len(fresh)

    return note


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
