"""Bayes-UCB with Gaussian rewards (Kaufmann, Cappé and Garivier 2012).

    score = the posterior's quantile of order 1 − 1/t = mean rating + Φ⁻¹(1 − 1/t) × deviation / √(n + 1), in stars

The prior is worth one rating of 3.5 stars.
"""

import math
from typing import NamedTuple

from palate.kernels.contract import Query, from_stars
from palate.kernels.item_means import ItemMeans, damped_mean, new_item_means, pull
from palate.kernels.jit import kernel
from palate.policies.base import Policy, Task
from palate.settings import setting


class BayesUCBState(NamedTuple):
    arms: ItemMeans
    deviation: float


@kernel
def upper_quantile(tail: float) -> float:
    """The z above which a standard normal has the chance `tail`, by Newton's method on its logarithm."""
    z = math.sqrt(-2 * math.log(2 * tail))
    for _ in range(4):
        above = math.erfc(z / math.sqrt(2)) / 2
        z += math.log(above / tail) * above * math.sqrt(2 * math.pi) * math.exp(z * z / 2)
    return z


@kernel
def score(state: BayesUCBState, query: Query) -> float:
    arms, prior = state.arms, from_stars(query.scale, 3.5)
    bonus = upper_quantile(1 / max(arms.steps[0], 2)) * state.deviation * (query.scale.high - query.scale.low) / 4
    for n, item in enumerate(query.candidates):
        query.scores[n] = damped_mean(arms, item, prior) + bonus / math.sqrt(arms.pulls[item] + 1)
    return 0.0


class BayesUCB(Policy):
    """An optimistic Bayesian bandit that ignores who is asking. `deviation` is that of one rating, in stars."""

    name = "bayes-ucb"
    score = staticmethod(score)
    learn = staticmethod(pull)
    personal = False

    deviation: float = setting(0.4, 0, 100, search=(0.05, 3))

    def start(self, task: Task) -> BayesUCBState:
        return BayesUCBState(new_item_means(task.items), self.deviation)
