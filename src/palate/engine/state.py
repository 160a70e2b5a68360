"""Learned state: what applying a log in order gives."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Collection, Container, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from palate.data.ids import Index
from palate.data.scale import RatingScale
from palate.engine.descriptions import Described
from palate.engine.history import clip_ratings, new_history, note, note_events
from palate.engine.requests import circumstances
from palate.kernels.arrays import Array, adopt, footprint, learned_arrays
from palate.kernels.contexts import Context
from palate.kernels.contract import CLICKED, OUTSIDE, SKIPPED, UNSEEN, Handle, Observation, scale_between
from palate.kernels.jit import pin
from palate.kernels.links import Room
from palate.memory import require_memory
from palate.policies.base import Task
from palate.policies.describing import ContextVocabulary
from palate.policies.learner import Learner
from palate.policies.random import Random
from palate.policies.registry import as_policy
from palate.store.records import Attributes, Block, Entry, Erasure, Event, Feedback, Fit, Sale, StoreSettings

if TYPE_CHECKING:
    from palate.engine.arms import Arms

NAMELESS = "\0"  # starts the id of a visitor or of an erased user. No caller's id holds a control character.
VISITOR_ROWS = 4093  # that visitors without an id take turns in. A prime, since slates' offsets come at even steps
_ID_BYTES = 150
_FULL_VOTES = 50  # a user's first events, after which their ratings count less and less in the scale
_CONTEXT_PLACES = 50  # of a list, from which its context is learned
_FEW_IDS = 100  # new ones, which are taken without asking whether they fit


@functools.cache
def _deaf() -> Learner:
    return Learner(Random(), Task(1, 1, 1, 0))


def memory_of(settings: StoreSettings, *sizes: int) -> float:
    """About how many bytes a state of that many users, items and pairs takes, leaving attributes aside."""
    policy = as_policy(settings.policy).aimed_at(settings.objective)
    history = footprint(lambda u, i, n: new_history(u, i, n, settings.repeats, settings.rest), *sizes)
    learned = footprint(lambda u, i, n: policy.start(Task(u, i, n, 0, settings.objective)), *sizes)
    return history + learned + _ID_BYTES * sum(sizes[:2])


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
        self.circumstances = ContextVocabulary()
        self.arms: Arms | None = None  # of a running experiment
        self.offset = self.time = self.events = 0
        self.erasure = 0  # the offset of the last erasure that had happened when learning began
        self.anchor = 0, 0  # the offset and time of the last entry that changed it
        self.unsaved = 0  # events since its last snapshot
        self.provisional = False  # it serves only until the log has been learned again
        self.before_growing: Callable[[int, int, int], None] | None = None  # may refuse the users, items and pairs
        self.rehearsed = set[tuple[Any, ...]]()  # the forms of request whose kernels are loaded
        self.ratings, self.outliers = RatingScale(settings.scale), 0
        self.scale = scale_between(*self.ratings.ends or (1, 5))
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

    def sizes(self) -> tuple[int, int, int]:
        return len(self.users), len(self.items), int(self.history.by_user.used[2])

    def require_room(self, users: Collection[str], items: Collection[str], pairs: int, job: str, cure: str) -> None:
        """Before a commit: refuse a job whose new ids and pairs would not fit in memory."""
        if len(users) + len(items) > _FEW_IDS:
            sizes, more = self.sizes(), (self.users.count_new(users), self.items.count_new(items), pairs)
            if more[0] + more[1] > _FEW_IDS or pairs > 1000 * _FEW_IDS:
                grown = list(map(operator.add, sizes, more))
                needed = sum(
                    memory_of(own.settings, *grown) - memory_of(own.settings, *sizes) for own in self.with_arms()
                )
                require_memory(needed, job, cure)

    def with_arms(self) -> list["State"]:
        return [self, *(self.arms.own if self.arms else ())]

    def _reserve(self, new_pairs: int, side: int = 0, room: tuple[int, ...] = ()) -> None:
        """Kernels check no bounds. Make room for the known ids, a spare row on each side, `new_pairs`, and a `room`."""
        pairs = int(self.history.by_user.used[2]) + new_pairs
        needed = len(self.users) + 1, len(self.items) + 1, pairs, *[0] * 3 * side, *room
        if any(map(operator.gt, needed, self.capacity)):
            if self.before_growing:
                self.before_growing(*needed[:3])
            arrays = self.arrays()
            del self.learner, self.history, self._history  # so that each old array is freed once it is copied
            self._allocate(
                arrays,
                *(
                    size if need <= size else max(need + need // 4, 2 * size)
                    for need, size in itertools.zip_longest(needed, self.capacity, fillvalue=0)
                ),
            )

    def _note_ratings(self, user: int, ratings: list[float | None]) -> None:
        if given := [rating for rating in ratings if rating is not None]:
            for count, rating in enumerate(given, int(self.history.actions[user]) + 1):
                self.ratings.add(rating, min(1.0, (_FULL_VOTES / count) ** 2))
            self._follow_scale(bulk=False)
            self.outliers += sum(not self.ratings.ends[0] <= rating <= self.ratings.ends[1] for rating in given)

    def _follow_scale(self, bulk: bool) -> None:
        old, self.scale = self.scale, scale_between(*self.ratings.ends or (1, 5))
        if self.events and (self.scale.low > old.low or self.scale.high < old.high):
            self.outliers += clip_ratings(self.history, self.learner.learning, old, self.scale, bulk)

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
                self._note_ratings(user, [record.rating])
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
                self._drop_users(record)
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
        user = self.users.add(record.user or f"{NAMELESS}visitor {record.slate % VISITOR_ROWS}")
        seen = len(record.outcomes) - record.outcomes.count(UNSEEN)  # the unseen ones end the list
        items, opens = [self.items.add(id) for id in record.items[:seen]], record.earlier_outcomes is None
        self._reserve(seen)
        if record.ratings.count(None) < len(record.ratings):
            earlier_ratings = record.earlier_ratings or itertools.repeat(None)
            self._note_ratings(
                user, [new for new, old in zip(record.ratings, earlier_ratings, strict=False) if new != old]
            )
        self.history.answered[user] += opens
        context = self._number_context(record.context, min(seen, _CONTEXT_PLACES)) if record.context else None
        for at, item in enumerate(items):
            outcome, rating = record.outcomes[at], record.ratings[at]
            earlier = record.earlier_outcomes[at] if record.earlier_outcomes else UNSEEN
            if outcome != earlier or (record.earlier_ratings and rating != record.earlier_ratings[at]):
                listener = self._listener(heard, at)
                if context and at < _CONTEXT_PLACES and listener is self.learner.learning:
                    stars = math.nan if rating is None else min(max(rating, self.scale.low), self.scale.high)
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
        self.ratings.add_all(events["rating"])
        self._follow_scale(block.bulk)
        ratings, times = (
            events["rating"].to_numpy(writable=True),
            events["time"].to_physical().to_numpy(writable=True),
        )
        if ends := self.ratings.ends:
            self.outliers += int(np.count_nonzero((ratings < ends[0]) | (ratings > ends[1])))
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
            if needed := int(links.by_row.used[2]) + len(given.attribute):  # without any, a side has no rows for them
                self._reserve(0, side, table.vocabulary.room(needed))
                self.learner.describe(side, given, self.scale)

    def _drop_users(self, erasure: Erasure) -> None:
        """Make erased users strangers at once. Only relearning takes out what they taught about items."""
        for user in erasure.among(self.users.ids):
            row = self.users.row(user)
            self.users.rename(user, f"{NAMELESS}erased {row}")
            self.events -= int(self.history.actions[row])
            self.history.actions[row] = 0
            self.profiles.update(row, dict.fromkeys(self.profiles.rows.get(row, ())))
