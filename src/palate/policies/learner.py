"""A policy at work."""

from typing import Any

from palate.kernels.contract import OBSERVATION, REQUEST, Handle
from palate.kernels.jit import address_of, pin
from palate.policies.base import Policy, Task


class Learner:
    """A policy's state, and the handle by which compiled loops call its kernels on that state."""

    def __init__(self, policy: Policy, task: Task) -> None:
        self.state: Any = policy.start(task)
        self.pinned = pin(self.state)
        self.handle = Handle(
            self.pinned.address,
            address_of(policy.score, self.pinned, REQUEST),
            address_of(policy.learn, self.pinned, OBSERVATION),
        )
