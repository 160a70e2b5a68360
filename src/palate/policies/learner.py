"""A policy at work."""

from typing import Any

from palate.kernels.contract import OBSERVATION, REQUEST, Handle
from palate.kernels.jit import address_of, is_kernel, pin
from palate.policies.base import Policy, Task


class Learner:
    """A policy's state, and the handle by which compiled loops call its kernels on that state."""

    def __init__(self, policy: Policy, task: Task) -> None:
        self.state: Any = policy.start(task)
        self.pinned = pin(self.state)
        learn = address_of(policy.learn, self.pinned, OBSERVATION)
        self.learning = Handle(self.pinned.address, 0, learn)  # compiled, even if the policy scores in Python
        if is_kernel(policy.score):
            self.handle = self.learning._replace(score=address_of(policy.score, self.pinned, REQUEST))
        else:
            self.handle = Handle(self.pinned, policy.score, policy.learn)
