"""Popular: the items with the best mean rating in the hidden matrix (Guillou 2016, section 3.5.2)."""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats
from palate.kernels.contract import Query, as_stars, scale_between
from palate.kernels.jit import kernel
from palate.metrics.definitions import satisfaction
from palate.policies.base import Policy, Task


class PopularState(NamedTuple):
    mean: Floats


@kernel
def score(state: PopularState, query: Query) -> float:
    for n, item in enumerate(query.candidates):
        query.scores[n] = state.mean[item]
    return 0.0


class Popular(Policy):
    """Knows every item's true mean, or for clicks its true click rate, but no user. For simulations only."""

    name = "popular"
    score = staticmethod(score)
    hindsight = True
    personal = False

    def start(self, task: Task) -> PopularState:
        assert task.truth is not None
        items, ratings = task.truth.columns, task.truth.values
        if task.objective == "click":
            chances = satisfaction(as_stars(scale_between(ratings.min(), ratings.max()), ratings))
            return PopularState(np.bincount(items, chances, task.items) / task.users)
        return PopularState(np.bincount(items, ratings, task.items) / np.bincount(items, None, task.items))
