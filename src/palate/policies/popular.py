"""Popular: the items with the best mean rating in the hidden matrix (Guillou 2016, section 3.5.2)."""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats
from palate.kernels.contract import Request
from palate.kernels.jit import kernel
from palate.policies.base import Policy, Task


class PopularState(NamedTuple):
    mean: Floats


@kernel
def score(state: PopularState, request: Request) -> float:
    for n, item in enumerate(request.candidates):
        request.scores[n] = state.mean[item]
    return 0.0


class Popular(Policy):
    """Knows every item's true mean from the start, and nothing about users. For simulations only."""

    name = "popular"
    score = staticmethod(score)
    hindsight = True
    personal = False

    def start(self, task: Task) -> PopularState:
        assert task.truth is not None
        items, ratings = task.truth.columns, task.truth.values
        return PopularState(np.bincount(items, ratings, task.items) / np.bincount(items, None, task.items))
