"""Thompson sampling with Gaussian rewards (Thompson 1933; Guillou 2016, equation 3.5).

    score ~ N(mean rating, deviation² / (n + 1)), in stars

The prior is worth one rating of 3.5 stars.
"""

import math
from typing import NamedTuple

from palate.kernels.arms import Arms, damped_mean, new_arms, pull
from palate.kernels.contract import Request, from_stars
from palate.kernels.draws import normal
from palate.kernels.jit import kernel
from palate.kernels.ranking import SAMPLED
from palate.policies.base import Policy, Task
from palate.settings import setting


class ThompsonState(NamedTuple):
    arms: Arms
    deviation: float


@kernel
def score(state: ThompsonState, request: Request) -> float:
    prior = from_stars(request.scale, 3.5)
    deviation = state.deviation * (request.scale.high - request.scale.low) / 4
    for n, item in enumerate(request.candidates):
        spread = deviation / math.sqrt(state.arms.pulls[item] + 1)
        request.scores[n] = damped_mean(state.arms, item, prior) + spread * normal(request.rng)
    return SAMPLED


class Thompson(Policy):
    """A Bayesian bandit over items that ignores who is asking. `deviation` is that of one rating, in stars."""

    name = "thompson"
    score = staticmethod(score)
    learn = staticmethod(pull)
    personal = False

    deviation: float = setting(1.0, 0, 100, search=(0.05, 3))

    def start(self, task: Task) -> ThompsonState:
        return ThompsonState(new_arms(task.items), self.deviation)
