"""Learned state: what applying a log in order gives."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from palate.data.ids import Index
from palate.engine.history import eligible, make_list, new_history, new_work, note, note_events, shared_users
from palate.kernels.arrays import Array, cosines, learned_arrays, restore
from palate.kernels.contract import CLICKED, OUTSIDE, SKIPPED, UNSEEN, loop_for, scale_between
from palate.kernels.draws import stream
from palate.kernels.jit import pin
from palate.policies.base import Task
from palate.policies.learner import Learner
from palate.policies.registry import as_policy
from palate.store.records import Block, Entry, Event, Feedback, Fit, StoreSettings


class Listing(NamedTuple):
    items: list[str]
    scores: list[float]
    propensities: list[float | None]
    eligible: int
    personalised: bool


class State:
    """Ids, histories and the policy's state, as of one offset in the log."""

    def __init__(self, settings: StoreSettings, capacity: tuple[int, int, int] = (64, 64, 256)) -> None:
        self.settings, self.policy = settings, as_policy(settings.policy)
        self.users, self.items = Index(), Index()
        self.offset = self.time = self.events = 0
        self.seen: list[float] = list(settings.scale or [])  # the lowest and the highest rating
        self.scale = scale_between(*self.seen or (1, 5))
        self._allocate(*capacity)

    def _allocate(self, users: int, items: int, pairs: int) -> None:
        self.capacity = users, items, pairs
        self.history = new_history(users, items, pairs, self.settings.repeats, self.settings.rest)
        self.learner = Learner(self.policy, Task(users, items, pairs, self.settings.seed, self.settings.objective))
        self._history, self._work = pin(self.history), pin(self.history.work)
        self._catalogue: Array = np.arange(items, dtype=np.uint32)

    def arrays(self) -> dict[str, Array]:
        return learned_arrays(self.history, "history.") | learned_arrays(self.learner.state, "policy.")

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
            case Fit():
                self.learner.fit(self.scale)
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
            self._history,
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
        # A visitor without an id is a user of one slate. No caller's id holds a control character.
        user = self.users.add(record.user or f"\0{record.slate}")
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
        note_events(self._history, self.learner.learning, self.scale, block.bulk, users, items, ratings, times, weights)
        self.events += len(events)

    def listing(
        self, offset: int, user: str | None, k: int, candidates: list[str] | None, exclude: list[str]
    ) -> Listing:
        """The list for the slate at `offset`. It changes nothing."""
        row, work = self.users.row(user), self._work
        if candidates is None:
            ids, pool = self.items.ids, self._catalogue[: len(self.items)]
            excluded = self.items.rows(exclude)
        else:  # unknown candidates share the spare row, so only their ids tell the excluded ones apart
            unwanted = set(exclude)
            ids = [id for id in candidates if id not in unwanted]
            pool, excluded = self.items.rows(ids), self._catalogue[:0]
            if len(pool) > len(self._catalogue):
                work = pin(new_work(len(self._catalogue), len(pool)))
        chosen, figures = np.empty(k, np.uint32), np.empty((2, k))
        rng = stream(self.settings.seed, offset)
        policy = self.learner.handle
        n = loop_for(policy, make_list)(
            self._history, work, policy, self.scale, row, pool, excluded, self.settings.explore, rng, chosen, figures
        )
        scores, chances = figures[:, :n].tolist()
        return Listing(
            items=[ids[position] for position in chosen[:n].tolist()],
            scores=scores,
            propensities=[None if math.isnan(chance) else chance for chance in chances],
            eligible=n,
            personalised=self.policy.personal and bool(self.history.taught[row]),
        )

    def similar(self, item: str, k: int, exclude: list[str]) -> tuple[list[str], list[float]]:
        """By the policy's vectors, or where it has none by shared users. Equals come in order of popularity."""
        row, n, tastes = self.items.row(item), len(self.items), self.learner.policy.tastes(self.learner.state)
        both, each = np.zeros((2, n + 1))
        if tastes is not None and tastes[row].any():
            scores = cosines(tastes[: n + 1], row)
        else:
            shared_users(self._history, row, both, each)
            scores = both / np.sqrt(np.maximum(each * each[row], 1))
        work, excluded = self.history.work, self.items.rows([item, *exclude])
        found = eligible(self._history, self._work, len(self.users), self._catalogue[:n], excluded, 0, stream(0))
        pool = work.candidates[:found]
        best = pool[np.lexsort((-each[pool], -scores[pool]))[:k]]
        return [self.items.ids[row] for row in best], scores[best].tolist()
