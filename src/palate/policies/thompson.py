"""Thompson sampling with Gaussian rewards (Thompson 1933; Guillou 2016, equation 3.5).

    score ~ N(mean rating, deviation² / (n + 1)), in stars

The prior is worth one rating of 3.5 stars.
"""

import math
from typing import NamedTuple

from palate.kernels.contract import Query, from_stars
from palate.kernels.draws import normal
from palate.kernels.item_means import ItemMeans, damped_mean, new_item_means, pull
from palate.kernels.jit import kernel
from palate.kernels.selection import SAMPLED
from palate.policies.base import Policy, Task
from palate.settings import setting


class ThompsonState(NamedTuple):
    arms: ItemMeans
    deviation: float


@kernel
def score(state: ThompsonState, query: Query) -> float:
    prior = from_stars(query.scale, 3.5)
    deviation = state.deviation * (query.scale.high - query.scale.low) / 4
    for n, item in enumerate(query.candidates):
        spread = deviation / math.sqrt(state.arms.pulls[item] + 1)
        query.scores[n] = damped_mean(state.arms, item, prior) + spread * normal(query.rng)
    return SAMPLED


class Thompson(Policy):
    """A Bayesian bandit over items that ignores who is asking. `deviation` is that of one rating, in stars."""

    name = "thompson"
    score = staticmethod(score)
    learn = staticmethod(pull)
    personal = False

    deviation: float = setting(1.0, 0, 100, search=(0.05, 3))

    def start(self, task: Task) -> ThompsonState:
        return ThompsonState(new_item_means(task.items), self.deviation)
