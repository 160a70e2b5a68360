"""The settings of `auto`."""

from typing import Any

from palate.kernels.arrays import Array
from palate.kernels.contract import Scale
from palate.policies.auto import learning, scoring
from palate.policies.auto.learner import AutoLearner
from palate.policies.auto.state import AutoState, new_state
from palate.policies.base import Learner, Policy, Task
from palate.policies.bayes_mf import BayesMF


class Auto(Policy):
    """It learns from a log how much trends, transitions, repeats and tastes count there, and has no settings.

    Under the `rating` objective it is `bayes-mf`.
    """

    name = "auto"
    score = staticmethod(scoring.score)
    learn = staticmethod(learning.learn)
    hears_clicks = True

    def aimed_at(self, objective: str) -> Any:
        return BayesMF().aimed_at(objective) if objective == "rating" else self

    def start(self, task: Task) -> AutoState:
        return new_state(task, BayesMF().aimed_at("click").start(task))

    def fit(self, state: Any, scale: Scale) -> None:
        learning.fit(state, scale)

    def learner(self, task: Task, saved: dict[str, Array] | None = None) -> Learner:
        return BayesMF().learner(task, saved) if task.objective == "rating" else AutoLearner(self, task, saved)
