"""Learned state: what applying a log in order gives."""

import math
import operator
from typing import Any

import numpy as np
import polars as pl

from palate.data.ids import Index
from palate.engine.catalogue import Catalogue
from palate.engine.history import new_history, note, note_events
from palate.kernels.arrays import Array, learned_arrays, restore
from palate.kernels.contract import CLICKED, OUTSIDE, SKIPPED, UNSEEN, scale_between
from palate.kernels.jit import pin
from palate.policies.base import Task
from palate.policies.learner import Learner
from palate.policies.registry import as_policy
from palate.store.records import Attributes, Block, Entry, Erasure, Event, Feedback, Fit, Sale, StoreSettings

NAMELESS = "\0"  # starts the id of a visitor or of an erased user. No caller's id holds a control character.


class State:
    """Ids, histories and the policy's state, as of one offset in the log."""

    def __init__(self, settings: StoreSettings, capacity: tuple[int, int, int] = (64, 64, 256)) -> None:
        self.settings, self.policy = settings, as_policy(settings.policy)
        self.users, self.items = Index(), Index()
        self.catalogue, self.profiles = Catalogue(), Catalogue()
        self.offset = self.time = self.events = 0
        self.erasure = 0  # the offset of the last erasure that had happened when learning began
        self.seen: list[float] = list(settings.scale or [])  # the lowest and the highest rating
        self.scale = scale_between(*self.seen or (1, 5))
        self._allocate(*capacity)

    def _allocate(self, users: int, items: int, pairs: int) -> None:
        self.capacity = users, items, pairs
        self._history = new_history(users, items, pairs, self.settings.repeats, self.settings.rest)
        self.learner = Learner(self.policy, Task(users, items, pairs, self.settings.seed, self.settings.objective))
        self.history, self.work = pin(self._history), pin(self._history.work)
        self.every_item: Array = np.arange(items, dtype=np.uint32)

    def arrays(self) -> dict[str, Array]:
        return learned_arrays(self._history, "history.") | learned_arrays(self.learner.state, "policy.")

    def _reserve(self, new_pairs: int) -> None:
        """Kernels check no bounds. Make room for the known ids, a spare row on each side, and `new_pairs`."""
        needed = len(self.users) + 1, len(self.items) + 1, int(self.history.by_user.used[2]) + new_pairs
        if any(map(operator.gt, needed, self.capacity)):
            arrays = self.arrays()
            self._allocate(
                *(
                    room if need <= room else max(need + need // 4, 2 * room)
                    for need, room in zip(needed, self.capacity, strict=True)
                )
            )
            restore(self.arrays(), arrays)

    def _widen(self, *ratings: Any) -> None:
        if given := [rating for rating in ratings if rating is not None]:
            self.seen = [min(given + self.seen), max(given + self.seen)]
            self.scale = scale_between(*self.seen)

    def apply(self, entry: Entry) -> None:
        match record := entry.record:
            case Feedback():
                self._apply_feedback(record, entry.time)
            case Event():
                user, item = self.users.add(record.user), self.items.add(record.item)
                self._reserve(1)
                self._widen(record.rating)
                weight = (self.settings.weights or {}).get(record.kind, 1.0) * (
                    1.0 if record.quantity is None else record.quantity
                )
                self._note(user, item, record.rating, record.time, OUTSIDE, UNSEEN, True, weight)
            case Block():
                self._apply_block(record)
            case Fit() if self.events:
                self.learner.fit(self.scale)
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
        note(
            self.history,
            self.learner.learning,
            self.scale,
            False,
            user,
            item,
            rating,
            time,
            outcome,
            earlier,
            opens,
            weight,
        )

    def _apply_feedback(self, record: Feedback, time: int) -> None:
        user = self.users.add(record.user or f"{NAMELESS}{record.slate}")  # a visitor is a user of one slate
        seen = len(record.outcomes) - record.outcomes.count(UNSEEN)  # the unseen ones end the list
        items, opens = [self.items.add(id) for id in record.items[:seen]], record.earlier_outcomes is None
        self._reserve(seen)
        self._widen(*record.ratings)
        self.history.answered[user] += opens
        for at, item in enumerate(items):
            outcome, rating = record.outcomes[at], record.ratings[at]
            earlier = record.earlier_outcomes[at] if record.earlier_outcomes else UNSEEN
            if outcome != earlier or (record.earlier_ratings and rating != record.earlier_ratings[at]):
                self._note(user, item, rating, time, outcome, earlier, opens and at == 0, 1.0)

    def _apply_block(self, block: Block) -> None:
        events = block.events
        users, items = self.users.add_all(events["user"]), self.items.add_all(events["item"])
        self._reserve(len(events))
        self._widen(events["rating"].min(), events["rating"].max())
        ratings, times = (
            events["rating"].to_numpy(writable=True),
            events["time"].to_physical().to_numpy(writable=True),
        )
        by_kind = events["kind"].replace_strict(self.settings.weights or {}, default=1.0, return_dtype=pl.Float64)
        weights = (by_kind * events["count"].fill_null(1)).to_numpy(writable=True)
        note_events(self.history, self.learner.learning, self.scale, block.bulk, users, items, ratings, times, weights)
        self.events += len(events)

    def _apply_attributes(self, record: Attributes) -> None:
        index, table = (self.items, self.catalogue) if record.side == "item" else (self.users, self.profiles)
        for id, changes in record.rows.items():
            table.update(index.add(id), changes)
        self._reserve(0)

    def _drop_user(self, erasure: Erasure, offset: int) -> None:
        """Make an erased user a stranger at once. Only relearning takes out what they taught about items."""
        for user in [user for user in self.users.ids if Erasure.of(user, erasure.salt) == erasure]:
            row = self.users.row(user)
            self.users.rename(user, f"{NAMELESS}{offset}")
            self.events -= int(self.history.actions[row])
            self.history.actions[row] = 0
