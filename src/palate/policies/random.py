"""Random: every list is equally likely (Guillou 2016, section 3.5.2)."""

from typing import NamedTuple

from palate.kernels.contract import Query
from palate.kernels.jit import kernel
from palate.policies.base import Policy, Task


class RandomState(NamedTuple):
    pass


@kernel
def score(state: RandomState, query: Query) -> float:
    query.scores[:] = (query.scale.low + query.scale.high) / 2
    return 1.0


class Random(Policy):
    """The baseline that learns nothing."""

    name = "random"
    score = staticmethod(score)
    personal = False

    def start(self, task: Task) -> RandomState:
        return RandomState()
