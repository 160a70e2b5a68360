"""Learned state: what applying a log in order gives."""

import math
from typing import Any, NamedTuple

import numpy as np

from palate.data.ids import Index
from palate.engine.history import make_list, new_history, new_work, note_action, note_actions, note_skip
from palate.kernels.arrays import Array, learned_arrays, restore
from palate.kernels.contract import loop_for, scale_between
from palate.kernels.draws import stream
from palate.kernels.jit import pin
from palate.policies.base import Task
from palate.policies.learner import Learner
from palate.policies.registry import as_policy
from palate.store.records import CLICKED, SKIPPED, UNSEEN, Block, Entry, Event, Feedback, Fit, StoreSettings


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
        self.learner = Learner(self.policy, Task(users, items, pairs, self.settings.seed))
        self._history, self._work = pin(self.history), pin(self.history.work)
        self._catalogue: Array = np.arange(items, dtype=np.uint32)

    def arrays(self) -> dict[str, Array]:
        return learned_arrays(self.history, "history.") | learned_arrays(self.learner.state, "policy.")

    def _reserve(self, new_pairs: int) -> None:
        """Kernels check no bounds. Make room for the known ids, a spare row on each side, and `new_pairs`."""
        needed = len(self.users) + 1, len(self.items) + 1, int(self.history.by_user.used[2]) + new_pairs
        if any(need > room for need, room in zip(needed, self.capacity, strict=True)):
            arrays = self.arrays()
            self._allocate(
                *(
                    room if need <= room else max(need, 2 * room)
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
                self._count(user)
                self._act(user, item, record.rating, record.time)
            case Block():
                self._apply_block(record)
            case Fit():
                self.policy.fit(self.learner.pinned, self.scale)
        self.offset, self.time = entry.offset, entry.time

    def _count(self, user: int) -> None:
        self.history.actions[user] += 1
        self.events += 1

    def _act(self, user: int, item: int, rating: float | None, time: int) -> None:
        rating = math.nan if rating is None else rating
        note_action(self._history, self.learner.learning, self.scale, False, user, item, rating, time)

    def _apply_feedback(self, record: Feedback, time: int) -> None:
        # A visitor without an id is a user of one slate. No caller's id holds a control character.
        user = self.users.add(record.user or f"\0{record.slate}")
        items = [
            None if outcome == UNSEEN else self.items.add(id)
            for id, outcome in zip(record.items, record.outcomes, strict=True)
        ]
        self._reserve(len(items))
        self._widen(*record.ratings)
        if record.earlier_outcomes is None:
            self.history.answered[user] += 1
        earlier_outcomes = record.earlier_outcomes or [UNSEEN] * len(items)
        earlier_ratings = record.earlier_ratings or [None] * len(items)
        for item, outcome, rating, *earlier in zip(
            items, record.outcomes, record.ratings, earlier_outcomes, earlier_ratings, strict=True
        ):
            if item is None or [outcome, rating] == earlier:
                continue
            if outcome == SKIPPED:
                note_skip(self._history, user, item)
                continue
            if earlier[0] != CLICKED:
                self._count(user)
            self._act(user, item, rating, time)

    def _apply_block(self, block: Block) -> None:
        events = block.events
        users, items = self.users.add_all(events["user"]), self.items.add_all(events["item"])
        self._reserve(len(events))
        self._widen(events["rating"].min(), events["rating"].max())
        ratings, times = (
            events["rating"].to_numpy(writable=True),
            events["time"].to_physical().to_numpy(writable=True),
        )
        note_actions(self._history, self.learner.learning, self.scale, block.bulk, users, items, ratings, times)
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
            self._history, work, policy, self.scale, row, pool, excluded, rng, chosen, figures
        )
        scores, chances = figures[:, :n].tolist()
        return Listing(
            items=[ids[position] for position in chosen[:n].tolist()],
            scores=scores,
            propensities=[None if math.isnan(chance) else chance for chance in chances],
            eligible=n,
            personalised=self.policy.personal and bool(self.history.taught[row]),
        )
