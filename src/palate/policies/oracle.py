"""Oracle: each user's truly best items (Guillou 2016, section 4.4.3)."""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import Query
from palate.kernels.jit import kernel
from palate.policies.base import Policy, Task


class OracleState(NamedTuple):
    starts: Ints
    items: Ints
    ratings: Floats
    work: Floats  # one user's ratings, by item


@kernel
def score(state: OracleState, query: Query) -> float:
    for item in query.candidates:
        state.work[item] = -np.inf
    for at in range(state.starts[query.user], state.starts[query.user + 1]):
        state.work[state.items[at]] = state.ratings[at]
    for n, item in enumerate(query.candidates):
        query.scores[n] = state.work[item]
    return 0.0


class Oracle(Policy):
    """Knows every hidden rating, so its regret is 0. For simulations only."""

    name = "oracle"
    score = staticmethod(score)
    hindsight = True

    def start(self, task: Task) -> OracleState:
        assert task.truth is not None
        return OracleState(task.truth.starts, task.truth.columns, task.truth.values, np.zeros(task.items))
