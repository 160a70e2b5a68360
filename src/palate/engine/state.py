"""Learned state: what applying a log in order gives."""

import functools
import itertools
import math
import operator
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from palate.data.ids import Index
from palate.engine.descriptions import Described
from palate.engine.history import new_history, note, note_events
from palate.engine.requests import circumstances
from palate.kernels.arrays import Array, adopt, footprint, learned_arrays
from palate.kernels.contexts import Context
from palate.kernels.contract import CLICKED, OUTSIDE, SKIPPED, UNSEEN, Handle, Observation, scale_between
from palate.kernels.jit import pin
from palate.kernels.links import Room
from palate.policies.base import Task
from palate.policies.describing import Vocabulary
from palate.policies.learner import Learner
from palate.policies.random import Random
from palate.policies.registry import as_policy
from palate.store.records import Attributes, Block, Entry, Erasure, Event, Feedback, Fit, Sale, StoreSettings

if TYPE_CHECKING:
    from palate.engine.arms import Arms

NAMELESS = "\0"  # starts the id of a visitor or of an erased user. No caller's id holds a control character.
_ID_BYTES = 150


@functools.cache
def _deaf() -> Learner:
    return Learner(Random(), Task(1, 1, 1, 0))


class State:
    """Ids, histories and the policy's state, as of one offset in the log."""

    def __init__(
        self,
        settings: StoreSettings,
        capacity: Sequence[int] = (64, 64, 256, *[0] * 9),
        arrays: dict[str, Array] | None = None,
    ) -> None:
        """`capacity` is for users, items and pairs, and then a `Room` each for users, items and contexts."""
        self.settings, self.policy = settings, as_policy(settings.policy)
        self.users, self.items = Index(), Index()
        self.catalogue, self.profiles = Described(settings.kinds), Described(settings.kinds)
        self.circumstances = Vocabulary()
        self.arms: Arms | None = None  # of a running experiment
        self.offset = self.time = self.events = 0
        self.erasure = 0  # the offset of the last erasure that had happened when learning began
        self.seen: list[float] = list(settings.scale or [])  # the lowest and the highest rating
        self.scale = scale_between(*self.seen or (1, 5))
        self._allocate(arrays, *capacity)

    def _allocate(self, earlier: dict[str, Array] | None, users: int, items: int, pairs: int, *rooms: int) -> None:
        self.capacity = users, items, pairs, *rooms
        described = tuple(Room(*rooms[at : at + 3]) for at in (0, 3, 6))
        self._history = new_history(users, items, pairs, self.settings.repeats, self.settings.rest)
        if earlier:
            self._history = adopt(self._history, earlier, "history.")
        task = Task(users, items, pairs, self.settings.seed, self.settings.objective, described=described)
        self.learner = Learner(self.policy, task, earlier)
        self.history, self.work = pin(self._history), pin(self._history.work)
        self.every_item: Array = np.arange(items, dtype=np.uint32)

    def arrays(self) -> dict[str, Array]:
        return learned_arrays(self._history, "history.") | learned_arrays(self.learner.state, "policy.")

    def bytes_with(self, users: int = 0, items: int = 0, pairs: int = 0) -> float:
        """About how much memory it would take with that many more, leaving attributes aside."""
        settings, used = self.settings, int(self.history.by_user.used[2])
        sizes, policy = (len(self.users) + users, len(self.items) + items, used + pairs), self.learner.policy
        history = footprint(lambda u, i, n: new_history(u, i, n, settings.repeats, settings.rest), *sizes)
        learned = footprint(lambda u, i, n: policy.start(Task(u, i, n, 0, settings.objective)), *sizes)
        return history + learned + _ID_BYTES * sum(sizes[:2])

    def with_arms(self) -> list["State"]:
        return [self, *(self.arms.own if self.arms else ())]

    def _reserve(self, new_pairs: int, side: int = 0, room: tuple[int, ...] = ()) -> None:
        """Kernels check no bounds. Make room for the known ids, a spare row on each side, `new_pairs`, and a `room`."""
        pairs = int(self.history.by_user.used[2]) + new_pairs
        needed = len(self.users) + 1, len(self.items) + 1, pairs, *[0] * 3 * side, *room
        if any(map(operator.gt, needed, self.capacity)):
            arrays = self.arrays()
            del self.learner, self.history, self._history  # so that each old array is freed once it is copied
            self._allocate(
                arrays,
                *(
                    size if need <= size else max(need + need // 4, 2 * size)
                    for need, size in itertools.zip_longest(needed, self.capacity, fillvalue=0)
                ),
            )

    def _widen(self, *ratings: Any) -> None:
        if given := [rating for rating in ratings if rating is not None]:
            self.seen = [min(given + self.seen), max(given + self.seen)]
            self.scale = scale_between(*self.seen)

    def _listener(self, heard: Container[int] | None, place: int = 0) -> Handle:
        return (self.learner if heard is None or place in heard else _deaf()).learning

    def apply(self, entry: Entry, heard: Container[int] | None = None) -> None:
        """With `heard`, the policy learns only from those places of a list, and if it is empty from no event."""
        match record := entry.record:
            case Feedback():
                self._apply_feedback(record, entry.time, heard)
            case Event():
                user, item = self.users.add(record.user), self.items.add(record.item)
                self._reserve(1)
                self._widen(record.rating)
                weight = (self.settings.weights or {}).get(record.kind, 1.0) * (
                    1.0 if record.quantity is None else record.quantity
                )
                self._note(self._listener(heard), user, item, record.rating, record.time, OUTSIDE, UNSEEN, True, weight)
            case Block():
                self._apply_block(record, heard)
            case Fit() if self.events and heard is None:
                self._fit(record, entry.offset)
            case Attributes():
                self._apply_attributes(record)
            case Sale():
                self.catalogue.sell(self.items.row(record.item), record.quantity)
            case Erasure() if entry.offset > self.erasure:
                self._drop_user(record, entry.offset)
        self.learner.refit_if_due()
        self.offset, self.time = entry.offset, entry.time

    def _note(
        self,
        listener: Handle,
        user: int,
        item: int,
        rating: float | None,
        time: int,
        outcome: int,
        earlier: int,
        opens: bool,
        weight: float,
    ) -> None:
        self.events += outcome != SKIPPED and earlier != CLICKED
        rating = math.nan if rating is None else rating
        note(self.history, listener, self.scale, False, user, item, rating, time, outcome, earlier, opens, weight)

    def _apply_feedback(self, record: Feedback, time: int, heard: Container[int] | None) -> None:
        user = self.users.add(record.user or f"{NAMELESS}{record.slate}")  # a visitor is a user of one slate
        seen = len(record.outcomes) - record.outcomes.count(UNSEEN)  # the unseen ones end the list
        items, opens = [self.items.add(id) for id in record.items[:seen]], record.earlier_outcomes is None
        self._reserve(seen)
        self._widen(*record.ratings)
        self.history.answered[user] += opens
        context = self._number_context(record.context, seen) if record.context else None
        for at, item in enumerate(items):
            outcome, rating = record.outcomes[at], record.ratings[at]
            earlier = record.earlier_outcomes[at] if record.earlier_outcomes else UNSEEN
            if outcome != earlier or (record.earlier_ratings and rating != record.earlier_ratings[at]):
                listener = self._listener(heard, at)
                if context and listener is self.learner.learning:
                    stars = math.nan if rating is None else rating
                    told = Observation(user, item, stars, math.nan, self.scale, False, outcome, earlier, False, 1.0)
                    self.learner.policy.note_context(self.learner.pinned, context, told)
                self._note(listener, user, item, rating, time, outcome, earlier, opens and at == 0, 1.0)

    def _number_context(self, values: dict[str, Any], showings: int) -> Context | None:
        """A slate's context, with room made for it, if the policy learns from one."""
        known = self.learner.policy.contexts(self.learner.state)
        if not (known and showings):
            return None
        context = self.circumstances.context(circumstances(values), learn=True)
        self._reserve(0, 2, self.circumstances.room(int(known.shown.used[2]) + showings * len(context.traits)))
        return context if len(context.traits) else None

    def _apply_block(self, block: Block, heard: Container[int] | None) -> None:
        events = block.events
        users, items = self.users.add_all(events["user"]), self.items.add_all(events["item"])
        self._reserve(max(len(events), block.expected))
        self._widen(events["rating"].min(), events["rating"].max())
        ratings, times = (
            events["rating"].to_numpy(writable=True),
            events["time"].to_physical().to_numpy(writable=True),
        )
        by_kind = events["kind"].replace_strict(self.settings.weights or {}, default=1.0, return_dtype=pl.Float64)
        weights = (by_kind * events["count"].fill_null(1)).to_numpy(writable=True)
        note_events(self.history, self._listener(heard), self.scale, block.bulk, users, items, ratings, times, weights)
        self.events += len(events)

    def _fit(self, fit: Fit, offset: int) -> None:
        """Factors from elsewhere hold what an erased user taught them, and suit only the settings that they had."""
        if (
            fit.factors is None
            or offset < self.erasure
            or not self.settings.learns_like(StoreSettings(**fit.settings or {}))
        ):
            self.learner.fit(self.scale)
        else:
            rows, Q = self.items.add_all(fit.factors["item"]), fit.factors["vector"].to_numpy(writable=True)
            self.learner.policy.fit_from(self.learner.pinned, self.scale, rows, np.ascontiguousarray(Q))

    def _apply_attributes(self, record: Attributes) -> None:
        side, index, table = (
            (1, self.items, self.catalogue) if record.side == "item" else (0, self.users, self.profiles)
        )
        changed = table.change({index.add(id): changes for id, changes in record.rows.items()})
        self._reserve(0)
        if changed and (links := self.learner.policy.links(self.learner.state, side)):
            given = table.vocabulary.describe({row: table.rows[row] for row in changed}, table.kinds)
            self._reserve(0, side, table.vocabulary.room(int(links.by_row.used[2]) + len(given.attribute)))
            self.learner.describe(side, given, self.scale)

    def _drop_user(self, erasure: Erasure, offset: int) -> None:
        """Make an erased user a stranger at once. Only relearning takes out what they taught about items."""
        for user in [user for user in self.users.ids if Erasure.of(user, erasure.salt) == erasure]:
            row = self.users.row(user)
            self.users.rename(user, f"{NAMELESS}{offset}")
            self.events -= int(self.history.actions[row])
            self.history.actions[row] = 0
            self.profiles.update(row, dict.fromkeys(self.profiles.rows.get(row, ())))
