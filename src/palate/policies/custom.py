"""A caller's own policy in plain Python, for a simulation, a backtest or an engine in memory."""

import copy
import itertools
import math
import weakref
from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from palate.errors import DataError, brief
from palate.kernels.arrays import Array, Floats, Ints
from palate.kernels.contract import SKIPPED, Interaction, Query, Scale, from_stars, interest
from palate.kernels.jit import kernel
from palate.policies.base import Learner, Policy, Task

_UNRATED_STARS = 4.0  # that a click without a rating counts as
_numbers = itertools.count(1)
IN_MEMORY = weakref.WeakValueDictionary[str, "InMemory"]()  # by SPEC, for as long as an engine or a backtest holds one


@runtime_checkable
class CustomPolicy(Protocol):
    """What Palate asks of a policy written in plain Python. Each run, and each engine, gets its own deep copy.

    An optional method `start(scale, seed)` is called first, with the lowest and highest rating, and an optional
    `skip(user, item)` for each item of a list that the user passed over.
    """

    def recommend(self, user: str, candidates: list[str], k: int) -> Sequence[str]:
        """`k` of the candidates, best first."""

    def learn(self, user: str, item: str, rating: float) -> None:
        """Take in one rating. A click or a purchase without one counts as 4 stars of 5."""


class Running:
    """A copy of a caller's policy, and the ids of the rows that it is told of."""

    def __init__(
        self, policy: CustomPolicy, users: Sequence[str], items: Sequence[str], scale: Scale, seed: int
    ) -> None:
        self._policy, self._users, self._items = copy.deepcopy(policy), users, items
        if hasattr(self._policy, "start"):
            self._policy.start(tuple(scale), seed)

    def score(self, query: Query) -> float:
        """Candidates come in the order of their rows, because that of a pool could tell a policy what was shown."""
        places = [place for place in np.argsort(query.candidates) if query.candidates[place] < len(self._items)]
        candidates = [self._items[row] for row in query.candidates[places].tolist()]
        user = self._users[query.user] if query.user < len(self._users) else ""
        k = min(query.k, len(candidates))
        answer = self._policy.recommend(user, candidates.copy(), k) if k else []
        try:
            chosen = [places[candidates.index(str(item))] for item in (() if isinstance(answer, str) else answer)]
        except (TypeError, ValueError):
            chosen = []
        if not len(chosen) == len(set(chosen)) == k:
            name = type(self._policy).__name__
            raise DataError(f"{name}.recommend returned {brief(answer)}. Return a list of k={k} distinct candidates.")
        query.scores[:] = 0
        query.scores[chosen] = np.arange(k, 0, -1)
        return 0.0

    def take_in(self, user: int, item: int, rating: float) -> None:
        """A rating of NaN stands for a skip."""
        if not math.isnan(rating):
            self._policy.learn(self._users[user], self._items[item], rating)
        elif hasattr(self._policy, "skip"):
            self._policy.skip(self._users[user], self._items[item])


class Queue(NamedTuple):
    """What compiled code has heard, until Python passes it on."""

    rows: Floats  # a user, an item and a rating
    due: Ints  # [how many]


@kernel
def enqueue(queue: Queue, interaction: Interaction) -> None:
    rating = interaction.rating
    if math.isnan(rating) and interest(interaction) > 0:
        rating = from_stars(interaction.scale, _UNRATED_STARS)
    if (interaction.outcome == SKIPPED or not math.isnan(rating)) and queue.due[0] < len(queue.rows):
        row = queue.rows[queue.due[0]]
        row[0] = interaction.user
        row[1] = interaction.item
        row[2] = rating
        queue.due[0] += 1


class InMemory(Policy):
    """A caller's policy as a store's. Its SPEC means something only in this process, so no log may keep it."""

    name = "custom"
    learn = staticmethod(enqueue)
    hears_clicks = True

    given: CustomPolicy
    number: int

    @property
    def spec(self) -> str:
        return f"{type(self.given).__name__}#{self.number}"

    @staticmethod
    def score(queue: Queue, query: Query) -> float:
        raise NotImplementedError  # its learner scores

    def start(self, task: Task) -> Queue:
        return Queue(np.zeros((task.pairs, 3)), np.zeros(1, np.int64))

    def learner(self, task: Task, saved: dict[str, Array] | None = None) -> Learner:
        return _InMemoryLearner(self, task, saved)


def in_memory(given: CustomPolicy) -> InMemory:
    policy = InMemory(given=given, number=next(_numbers))
    IN_MEMORY[policy.spec] = policy
    return policy


class _InMemoryLearner(Learner):
    def __init__(self, policy: InMemory, task: Task, saved: dict[str, Array] | None) -> None:
        self._running = Running(policy.given, *task.ids, task.scale, task.seed)
        super().__init__(policy, task, saved)

    def _allocate(self, capacity: Sequence[int], earlier: dict[str, Array] | None) -> None:
        super()._allocate(capacity, earlier)
        self.handle = self.handle._replace(state=self._running, score=Running.score)

    def refit_if_due(self) -> None:
        rows = self.state.rows[: self.due[0]].tolist()
        self.due[0] = 0
        for user, item, rating in rows:
            self._running.take_in(int(user), int(item), rating)
