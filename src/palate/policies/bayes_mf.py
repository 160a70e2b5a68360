"""`bayes-mf`, the default policy: Bayesian matrix factorization that learns from each event, and explores where it is
unsure. Its two objectives share their solver and row storage, and each has a file."""

import dataclasses
from typing import Any, Self

from palate.kernels.arrays import Floats
from palate.kernels.contract import Scale
from palate.kernels.placing import PLACES
from palate.policies import bayes_click, bayes_rating
from palate.policies.base import OBJECTIVES, Policy, Task
from palate.settings import choice, setting


class BayesMF(Policy):
    """It needs no setting for any data set or rating scale. Those left as None follow the objective.

    `objective` is that of the store or the protocol unless given. `regularization` is the factors' prior precision.
    `exploration` is the optimism about an item, in deviations, and `explore_at` is where in a list it acts.
    `revisits` is how many older events on each side a new one pays for relearning.
    """

    name = "bayes-mf"
    hears_clicks = True

    objective: str | None = choice(None, *OBJECTIVES)
    factors: int | None = setting(None, 1, 254)
    regularization: float | None = setting(None, 0.01, 1e6)
    exploration: float | None = setting(None, 0, 100)
    explore_at: str | None = choice(None, *PLACES)
    revisits: int | None = setting(None, 0, 10_000)

    @property
    def _model(self) -> Any:
        return bayes_rating if self.objective == "rating" else bayes_click

    @property
    def score(self) -> Any:
        return self._model.score

    @property
    def learn(self) -> Any:
        return self._model.learn

    def aimed_at(self, objective: str) -> Self:
        aimed = dataclasses.replace(self, objective=self.objective or objective)
        open_settings = {key: value for key, value in aimed._model.DEFAULTS.items() if getattr(self, key) is None}
        return dataclasses.replace(aimed, **open_settings)

    def start(self, task: Task) -> Any:
        place = PLACES.index(self.explore_at)
        return self._model.start(task, self.factors, self.regularization, self.exploration, place, self.revisits)

    def fit(self, state: Any, scale: Scale) -> None:
        self._model.fit(state, scale)

    def tastes(self, state: Any) -> Floats:
        return state.items.beliefs.mean[:, self._model.BIASES :]

    def factors_of(self, state: Any) -> tuple[Floats, Floats]:
        """P and Q, whose product is the score without exploration. Rows never observed are at their prior."""
        return self._model.factors_of(state)
