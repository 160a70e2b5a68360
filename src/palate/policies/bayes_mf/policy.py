"""The settings of `bayes-mf`."""

import dataclasses
import math
from typing import Any, Self

from palate.kernels.arrays import Array
from palate.kernels.contract import Scale
from palate.policies.base import OBJECTIVES, Learner, Policy, Task
from palate.policies.bayes_mf import click, click_model, rating, rating_model
from palate.policies.bayes_mf.exploration import PLACES
from palate.policies.bayes_mf.learner import ClickLearner, RatingLearner
from palate.settings import choice, setting


class BayesMF(Policy):
    """It needs no setting for any data set or rating scale. Those left as None follow the objective.

    `objective` is that of the store or the protocol unless given. `regularization` is the factors' prior precision.
    `exploration` is the optimism about an item, in deviations, and `explore_at` is where in a list it acts.
    `revisits` is how many older events on each side a new one pays for relearning.
    With `fading`, a user's old evidence fades as their tastes seem to have changed. `bound` is the most events
    that one user counts for on an item, however many they send.
    """

    name = "bayes-mf"
    hears_clicks = True

    objective: str | None = choice(None, *OBJECTIVES)
    factors: int | None = setting(None, 1, 254, search=(4, 62))
    regularization: float | None = setting(None, 0.01, 1e6, search=(1, 100))
    exploration: float | None = setting(None, 0, 100, search=(0.2, 3))
    explore_at: str | None = choice(None, *PLACES)
    revisits: int | None = setting(None, 0, 10_000)
    fading: bool = choice(True, False)
    bound: float = setting(2.0, 1, math.inf)

    @property
    def _kernels(self) -> Any:
        return rating if self.objective == "rating" else click

    @property
    def score(self) -> Any:
        return self._kernels.score

    @property
    def learn(self) -> Any:
        return self._kernels.learn

    def aimed_at(self, objective: str) -> Self:
        aimed = dataclasses.replace(self, objective=self.objective or objective)
        open_settings = {key: value for key, value in aimed._kernels.DEFAULTS.items() if getattr(self, key) is None}
        return dataclasses.replace(aimed, **open_settings)

    def start(self, task: Task) -> Any:
        return (rating_model if self.objective == "rating" else click_model).start(task, self)

    def fit(self, state: Any, scale: Scale) -> None:
        self._kernels.fit(state, scale)

    def learner(self, task: Task, saved: dict[str, Array] | None = None) -> Learner:
        return (RatingLearner if (self.objective or task.objective) == "rating" else ClickLearner)(self, task, saved)
