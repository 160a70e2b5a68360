"""The settings of `auto`."""

from typing import Any

from palate.kernels.arrays import Array
from palate.policies.auto import learning, scoring
from palate.policies.auto.learner import AutoLearner
from palate.policies.auto.state import AutoState, new_state
from palate.policies.base import Learner, Policy, Task
from palate.policies.bayes_mf import BayesMF
from palate.settings import choice


class Auto(Policy):
    """It learns from a log how much trends, transitions, repeats and tastes count there, and from
    feedback how likely a click is.

    With `sequence`, a store also fits that model for it, and keeps it if it helps.
    Under the `rating` objective it is `bayes-mf`.
    """

    name = "auto"
    score = staticmethod(scoring.score)
    learn = staticmethod(learning.learn)
    hears_clicks = True
    reads_signals = True
    blends_signals = True

    sequence: bool = choice(True, False)

    @property
    def factorization(self) -> BayesMF:
        return BayesMF().aimed_at("click")

    def aimed_at(self, objective: str) -> Any:
        return BayesMF().aimed_at(objective) if objective == "rating" else self

    def start(self, task: Task) -> AutoState:
        return new_state(task, self.factorization.start(task))

    def learner(self, task: Task, saved: dict[str, Array] | None = None) -> Learner:
        return BayesMF().learner(task, saved) if task.objective == "rating" else AutoLearner(self, task, saved)
