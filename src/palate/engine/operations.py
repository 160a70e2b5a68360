"""The engine's writes. Each function checks a caller's arguments, and returns what the ledger will run."""

import contextlib
import itertools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from string import ascii_uppercase as LETTERS
from typing import Any

from palate.data.attributes import Rows
from palate.data.ids import as_id, as_ids
from palate.data.limits import MAX_ATTRIBUTES, MAX_COUNT, MAX_K
from palate.engine.checks import check_amount, check_kind, check_scale, check_time
from palate.engine.feedback import merge
from palate.engine.ledger import Operation, Turn
from palate.engine.lists import listing
from palate.engine.requests import MAX_FILTER, Request
from palate.engine.shortlists import Shortlist, shortlists
from palate.engine.state import State
from palate.errors import DataError, ExpiredSlateError, PalateError, UnknownSlateError, brief
from palate.kernels.scan import GROUP, LARGE
from palate.settings import whole
from palate.slate import Slate
from palate.store.records import Attributes, Entry, Event, Exposure, Record, Sale, Shown

_NOW = -(2**63)  # the time of an event that names none, until it is logged
_ROWS_A_RECORD = 10_000
_MORE_MEMORY = "Give the store more memory, or a smaller policy."


@dataclass(slots=True)
class _Recommend:
    user: str | None
    request: Request
    seen: bool  # else it counts in an experiment only once it gets feedback
    scanned: bool = False
    shortlist: Shortlist | None = None

    def _served_by(self, state: State) -> tuple[State, int | None, list[Exposure]]:
        return state.arms.assign(self.user) if self.user and state.arms else (state, None, [])

    def _scan(self, turn: Turn, state: State) -> None:
        """Also for the next requests of this commit, which all see the same state."""
        waiting = (other for other in turn.group if isinstance(other, _Recommend) and not other.scanned)
        group = list(itertools.islice((other for other in waiting if other._served_by(turn.state)[0] is state), GROUP))
        for other, found in zip(group, shortlists(state, [(own.user, own.request) for own in group]), strict=True):
            other.scanned, other.shortlist = True, found

    def rehearse(self, store: State) -> None:
        state = self._served_by(store)[0]
        if (form := (len(state.items) >= LARGE, *self.request)) not in state.rehearsed:
            state.rehearsed.add(form)
            with contextlib.suppress(PalateError):  # it is refused in its turn
                shortlist = shortlists(state, [(self.user, self.request)])[0] if form[0] else None
                listing(state, 0, self.user, self.request, shortlist)
        elif callable(state.learner.handle.score):  # it may be due to fit its model again
            with contextlib.suppress(PalateError):
                listing(state, 0, None, {"k": 1, "candidates": []})

    def __call__(self, turn: Turn) -> tuple[list[Record], Slate]:
        (state, arm, counted), who, request = self._served_by(turn.state), self.user, self.request
        if len(state.items) >= LARGE and not self.scanned:
            self._scan(turn, state)
        items, scores, chances, eligible, personal, reasons = listing(state, turn.offset, who, request, self.shortlist)
        shown = Shown(who, os.urandom(8).hex(), state.settings.policy, items, scores, chances, eligible, request, arm)
        if counted and not self.seen:
            shown, counted = shown._replace(shares=counted[0].shares), []
        id, letter = f"{turn.offset}-{shown.token}", None if arm is None else LETTERS[arm]
        return [shown, *counted], Slate(id, items.copy(), scores.copy(), personal, reasons, letter)


def recommend(user: Any, request: Request, seen: bool = True) -> Operation[Slate]:
    return _Recommend(None if user is None else as_id("user", user), request, seen)


def _late_exposure(state: State, shown: Entry) -> list[Exposure]:
    """For the first feedback to a list that did not count when it was made."""
    slate, arms = shown.record, state.arms
    assert isinstance(slate, Shown)
    if slate.shares and slate.user and slate.arm is not None and arms and shown.offset > arms.start.offset:
        return [Exposure(slate.user, slate.arm, slate.shares)] * arms.roster.takes(slate.user, slate.arm)
    return []


def feedback(slate: Any, clicked: Any, ratings: Any, seen: Any) -> Operation[None]:
    if not (ratings is None or isinstance(ratings, Mapping)):
        raise DataError(f"ratings must map items to numbers, such as {{'film-17': 4}}, not {brief(ratings)}.")
    clicks = [] if clicked is None else as_ids("clicked", clicked, MAX_FILTER)
    stars = {as_id("rated item", item): check_amount("rating", rating) for item, rating in (ratings or {}).items()}
    visible = None if seen is None else whole("seen", seen, 0, MAX_K)
    number, _, token = slate.partition("-") if isinstance(slate, str) else ("", "", "")
    offset = int(number) if number.isdecimal() and len(number) < 19 else 0

    def report(turn: Turn) -> tuple[list[Record], None]:
        shown, earlier = turn.log.slate(offset)
        if shown is None and token and 0 < offset <= turn.log.last_expired():
            raise ExpiredSlateError(
                f"The slate {brief(slate)} has expired. Record what happened as an event instead."
            ).at("slate")
        if shown is None or shown.record.token != token:  # type: ignore[union-attr]
            raise UnknownSlateError(
                f"This store never showed a slate {brief(slate)}. Give the id that `recommend` returned."
            ).at("slate")
        check_scale(turn.state.settings.scale, *stars.values())
        merged = merge(shown, earlier, clicks, stars, visible)
        if merged is None:
            return [], None
        turn.state.require_room((), merged.items, len(merged.items), "This feedback", _MORE_MEMORY)
        return [*(() if earlier else _late_exposure(turn.state, shown)), merged], None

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

    def note(turn: Turn) -> tuple[list[Record], int]:
        check_scale(turn.state.settings.scale, *(event.rating for event in events))
        users, items = [event.user for event in events], [event.item for event in events]
        turn.state.require_room(users, items, len(events), f"Learning {len(events):,} events", _MORE_MEMORY)
        ids = [event.id for event in events if event.id is not None]
        known, fresh = turn.log.known(ids) if ids else set(), list[Event]()
        for event in events:
            if event.id not in known:
                fresh.append(event._replace(time=turn.now) if event.time == _NOW else event)
                known.update([event.id] if event.id else [])
        sales = [
            Sale(event.item, 1 if event.quantity is None else event.quantity)
            for event in fresh
            if event.kind == "purchase" and turn.state.catalogue.names["stock"]
        ]
        return [*fresh, *sales], len(fresh)

    return note


def put(side: str, rows: Rows) -> Operation[int]:
    def change(turn: Turn) -> tuple[list[Record], int]:
        table = turn.state.catalogue if side == "item" else turn.state.profiles
        if len(set(table.names).union(*rows.values())) > MAX_ATTRIBUTES:
            raise DataError(f"The {side}s would have over {MAX_ATTRIBUTES:,} attribute names, the limit.").at(
                f"{side}s"
            )
        users, items = ((), rows) if side == "item" else (rows, ())
        turn.state.require_room(users, items, 0, f"Adding {len(rows):,} {side}s", _MORE_MEMORY)
        pairs = list(rows.items())
        parts = [dict(pairs[at : at + _ROWS_A_RECORD]) for at in range(0, len(pairs), _ROWS_A_RECORD)]
        return [Attributes(side, part) for part in parts], len(rows)

    return change
