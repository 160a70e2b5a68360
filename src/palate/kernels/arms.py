"""Each item's ratings, whoever gave them: what the bandits without users keep."""

import math
from typing import Any, NamedTuple

import numpy as np

from palate.kernels.arrays import Floats
from palate.kernels.contract import Observation
from palate.kernels.jit import inline, kernel


class Arms(NamedTuple):
    total: Floats
    pulls: Floats
    steps: Floats  # [t], the pulls of all arms


def new_arms(items: int) -> Arms:
    return Arms(np.zeros(items), np.zeros(items), np.zeros(1))


@kernel
def pull(state: Any, seen: Observation) -> None:
    """The `learn` kernel of any state with a field `arms`."""
    arms = state.arms
    arms.total[seen.item] += seen.rating
    if math.isnan(seen.replaced):
        arms.pulls[seen.item] += 1
        arms.steps[0] += 1
    else:
        arms.total[seen.item] -= seen.replaced


@inline
def damped_mean(arms: Arms, item: int, prior: float) -> float:
    """An item's mean rating, counting one more rating of `prior`."""
    return (arms.total[item] + prior) / (arms.pulls[item] + 1)
