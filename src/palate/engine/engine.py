"""`palate.Engine`: recommend, observe, learn."""

import secrets
import threading
import time as clock
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import polars as pl

from palate.data.ids import as_id, as_ids
from palate.data.limits import MAX_COUNT, MAX_K
from palate.data.read import read
from palate.engine.actions import all_actions, import_records, new_events
from palate.engine.checks import MAX_FILTER, check_amount, check_scale, check_settings, check_time
from palate.engine.feedback import merge
from palate.engine.recovery import Replica
from palate.engine.state import State
from palate.errors import DataError, ExpiredSlateError, StoreError, UnknownSlateError, brief
from palate.files import PathLike
from palate.policies.base import Policy
from palate.settings import whole
from palate.store.log import Log
from palate.store.memory import SLATES_KEPT, MemoryLog
from palate.store.records import Entry, Event, Record, Shown, StoreSettings
from palate.store.sqlite import SQLiteLog

Id = str | int
T = TypeVar("T")


class Slate(NamedTuple):
    """One list that was shown. Its `id` goes back with the feedback."""

    id: str
    items: list[str]
    scores: list[float]
    personalised: bool  # False if the list owes nothing to what this user did


class Engine:
    """A recommender that learns from each event, kept in the folder `store`, or in memory without one.

    Threads may share an engine, and processes a folder. A call returns once what it changed is on disk.

    The settings are logged, and those left out stay as they were; changing one relearns from the whole log.
    `policy` is a SPEC or an object from `palate.policies`. `scale` is the lowest and highest rating, by default
    the range seen so far. `repeats` says when an item that a user clicked, rated or bought may be shown to them
    again: "never" (the default), after a "rest", or "always". `rest` is how many of a user's answered slates a
    skipped item sits out: 10 by default. `objective` is "click" (the default) or "rating". `explore` is a share of
    lists that are wholly random. `weights` gives each kind of event outside a list its weight, 1 unless named.
    """

    def __init__(
        self,
        store: PathLike | None = None,
        *,
        policy: str | Policy | None = None,
        seed: int | None = None,
        scale: tuple[float, float] | None = None,
        repeats: str | None = None,
        rest: int | None = None,
        objective: str | None = None,
        explore: float | None = None,
        weights: Mapping[str, float] | None = None,
    ) -> None:
        given = check_settings(policy, seed, scale, repeats, rest, objective, explore, weights)
        if store is not None and ("://" in str(store) or not str(store)):
            raise StoreError("A store is the path of a folder, such as 'shop'.")
        folder = None if store is None else Path(store).expanduser().absolute()
        self._log: Log = SQLiteLog(folder) if folder else MemoryLog()
        self._replica, self._lock, self._closed = Replica(self._log, folder), threading.Lock(), False
        try:
            self._settle(given)
            self._replica.current()
        except BaseException:
            self._log.close()
            raise

    def _settle(self, given: dict[str, Any]) -> None:
        stored = self._log.settings()
        if stored is None or stored._replace(**given) != stored:
            with self._log.writing():
                settings = (self._log.settings() or StoreSettings())._replace(**given)
                self._log.append(Entry(self._log.last() + 1, clock.time_ns() // 1000, settings))

    def recommend(
        self,
        user: Id | None = None,
        k: int = 10,
        *,
        candidates: Iterable[Id] | None = None,
        exclude: Iterable[Id] | None = None,
    ) -> Slate:
        """The `k` best items that `user` may be shown, or all of them if they are fewer. It learns nothing.

        Only `candidates` are considered if given, even those that the store has never seen, and never `exclude`.
        """
        who = None if user is None else as_id("user", user)
        request: dict[str, Any] = {"k": whole("k", k, 1, MAX_K)}
        for name, ids in ("candidates", candidates), ("exclude", exclude):
            if ids is not None:
                request[name] = as_ids(name, ids, MAX_FILTER)

        def show(state: State, now: int) -> tuple[list[Record], Slate]:
            offset, token = state.offset + 1, secrets.token_hex(8)
            *listing, personalised = state.listing(
                offset, who, request["k"], request.get("candidates"), request.get("exclude", [])
            )
            shown = Shown(who, token, state.settings.policy, *listing, request)  # type: ignore[arg-type,call-arg]
            return [shown], Slate(f"{offset}-{token}", shown.items.copy(), shown.scores.copy(), bool(personalised))

        return self._commit(show)

    def feedback(
        self,
        slate: str,
        clicked: Iterable[Id] | None = None,
        ratings: Mapping[Any, float] | None = None,
        seen: int | None = None,
    ) -> None:
        """Report what came of the slate with this id. A later report adds to an earlier one.

        A rated item counts as clicked. Items above the last click count as skipped. With no click, all do, or
        the first `seen`.
        """
        if not isinstance(ratings, Mapping | None):
            raise DataError(f"ratings must map items to numbers, such as {{'film-17': 4}}, not {brief(ratings)}.")
        clicks = [] if clicked is None else as_ids("clicked", clicked, MAX_FILTER)
        stars = {as_id("rated item", item): check_amount("rating", rating) for item, rating in (ratings or {}).items()}
        visible = None if seen is None else whole("seen", seen, 0, MAX_K)
        number, _, token = slate.partition("-") if isinstance(slate, str) else ("", "", "")
        offset = int(number) if number.isdecimal() and len(number) < 19 else 0

        def report(state: State, now: int) -> tuple[list[Record], None]:
            shown, earlier = self._log.slate(offset)
            if shown is None and self._log.expired(offset):
                raise ExpiredSlateError(
                    f"The slate {brief(slate)} has expired: in memory, an engine keeps its last {SLATES_KEPT:,}. "
                    "Use `record` for this feedback, or give the engine a folder."
                )
            if shown is None or shown.token != token:
                raise UnknownSlateError(
                    f"This store never showed a slate {brief(slate)}. Give the `id` that `recommend` returned."
                )
            check_scale(state.settings.scale, *stars.values())
            merged = merge(offset, shown, earlier, clicks, stars, visible)
            return [merged] if merged else [], None

        self._commit(report)

    def record(
        self,
        user: Id,
        item: Id,
        rating: float | None = None,
        *,
        kind: str | None = None,
        count: float | None = None,
        time: Any = None,
        id: Id | None = None,
    ) -> None:
        """Learn from something that happened outside a list. An event with an `id` counts once.

        `kind` defaults to "rating" with a rating, and else to "click". `time` is a datetime, ISO 8601 text or
        epoch seconds, and defaults to now.
        """
        kind = ("click" if rating is None else "rating") if kind is None else as_id("kind", kind).lower()
        event = Event(
            user=as_id("user", user),
            item=as_id("item", item),
            kind=kind,
            rating=None if rating is None and kind != "rating" else check_amount("rating", rating),
            quantity=None if count is None else check_amount("count", count, MAX_COUNT),
            time=0 if time is None else check_time(time),
            id=None if id is None else as_id("event id", id),
        )

        def note(state: State, now: int) -> tuple[list[Record], None]:
            check_scale(state.settings.scale, event.rating)
            if event.id is not None and self._log.known([event.id]):
                return [], None
            return [event._replace(time=now) if time is None else event], None

        self._commit(note)

    def import_events(self, source: Any, **options: Any) -> int:
        """Learn from all the events of a path or a table, or from none if that fails. Returns how many were new.

        `options` are those of `palate.read`.
        """
        events = read(source, **options)

        def take(state: State, now: int) -> tuple[list[Record], int]:
            fresh = new_events(events, self._log, now)
            check_scale(state.settings.scale, fresh["rating"].min(), fresh["rating"].max())
            return import_records(fresh, state.events, state.offset + 1, state.settings.seed), len(fresh)

        imported = self._commit(take)
        with self._lock:
            self._replica.save()
        return imported

    def similar(self, item: Id, k: int = 10, *, exclude: Iterable[Id] | None = None) -> pl.DataFrame:
        """The `k` items most like `item`: rows of `item` and `score`. An unknown item gets the popular ones, at 0."""
        asked = (
            as_id("item", item),
            whole("k", k, 1, MAX_K),
            [] if exclude is None else as_ids("exclude", exclude, MAX_FILTER),
        )
        with self._lock:
            self._refuse_if_closed()
            return pl.DataFrame(
                self._replica.current().similar(*asked), {"item": pl.String, "score": pl.Float64}, orient="col"
            )

    def events(self) -> pl.DataFrame:
        """Every rating, click and purchase so far, in the form that `import_events` takes."""
        with self._lock:
            self._refuse_if_closed()
            return all_actions(self._log.read(0, self._log.last()))

    def stats(self) -> dict[str, Any]:
        """The numbers of `events`, of `users` with an event and of `items`, the `policy` and the rating `scale`."""
        with self._lock:
            self._refuse_if_closed()
            state = self._replica.current()
            return {
                "events": state.events,
                "users": int(np.count_nonzero(state.history.actions)),
                "items": len(state.items),
                "policy": state.settings.policy,
                "scale": state.seen.copy() or None,
            }

    def _commit(self, decide: Callable[[State, int], tuple[list[Record], T]]) -> T:
        """Append the records that `decide` makes of the latest state, and apply them once they are durable."""
        with self._lock:
            self._refuse_if_closed()
            self._replica.current()  # most catching up happens here, where it holds up no other process
            with self._log.writing():
                state = self._replica.current()
                now = max(clock.time_ns() // 1000, state.time)  # which rating is the latest must survive a clock change
                records, answer = decide(state, now)
                entries = [Entry(offset, now, record) for offset, record in enumerate(records, state.offset + 1)]
                for entry in entries:
                    self._log.append(entry)
            for entry in entries:
                self._replica.apply(entry)
            return answer

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise StoreError("This engine is closed. Open the store again with palate.Engine.")

    def close(self) -> None:
        """Write a snapshot for a quick next start, and let go of the store. Nothing is lost without this call."""
        with self._lock:
            if not self._closed:
                self._closed = True
                try:
                    self._replica.save()
                finally:
                    self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
