"""A policy at work."""

from typing import Any

import numpy as np

from palate.kernels.arrays import Array, Ints, adopt
from palate.kernels.contract import OBSERVATION, REQUEST, Handle, Scale
from palate.kernels.jit import address_of, is_kernel, pin
from palate.kernels.links import Descriptions
from palate.policies.base import Policy, Task


class Player:
    """Whatever a loop can drive."""

    handle: Handle
    hindsight = False  # it reads the hidden ratings
    due: Ints = np.zeros(1, np.int64)

    def fit(self, scale: Scale) -> None:
        """Called after an import."""

    def refit_if_due(self) -> None:
        """Called whenever a loop returns, as it does at once when `due` is set."""


class Learner(Player):
    """A policy's state, and the handle by which compiled loops call its kernels on that state."""

    def __init__(self, policy: Policy, task: Task, earlier: dict[str, Array] | None = None) -> None:
        """It goes on from the `earlier` arrays whose paths start with "policy."."""
        self.policy = policy = policy.aimed_at(task.objective)
        self.hindsight = policy.hindsight
        self.state: Any = policy.start(task)
        if earlier:
            self.state = adopt(self.state, earlier, "policy.")
        self.pinned, self.due = pin(self.state), getattr(self.state, "due", self.due)
        learn = address_of(policy.learn, self.pinned, OBSERVATION)
        self.learning = Handle(self.pinned.address, 0, learn, policy.hears_clicks)  # compiled, whatever `score` is
        if is_kernel(policy.score):
            self.handle = self.learning._replace(score=address_of(policy.score, self.pinned, REQUEST))
        else:
            self.handle = Handle(self.pinned, policy.score, policy.learn, policy.hears_clicks)

    def fit(self, scale: Scale) -> None:
        self.policy.fit(self.pinned, scale)

    def describe(self, side: int, given: Descriptions, scale: Scale) -> None:
        self.policy.describe(self.pinned, side, given, scale)

    def refit_if_due(self) -> None:
        if self.due[0]:
            self.policy.refit(self.pinned)
