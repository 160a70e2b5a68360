"""ε-greedy (Guillou 2016, algorithm 5): a random list with probability ε, else the best mean ratings.

ε = min(1, epsilon + alpha / t)
"""

from typing import NamedTuple

from palate.kernels.contract import Query
from palate.kernels.item_means import ItemMeans, new_item_means, pull
from palate.kernels.jit import kernel
from palate.policies.base import Policy, Task
from palate.settings import setting


class EpsilonGreedyState(NamedTuple):
    arms: ItemMeans
    epsilon: float
    alpha: float


@kernel
def score(state: EpsilonGreedyState, query: Query) -> float:
    arms = state.arms
    for n, item in enumerate(query.candidates):
        query.scores[n] = arms.total[item] / arms.pulls[item] if arms.pulls[item] else query.scale.high
    return min(1.0, state.epsilon + state.alpha / (arms.steps[0] + 1))


class EpsilonGreedy(Policy):
    """A bandit over items that ignores who is asking. An untried item is taken to be at the top of the scale.

    `epsilon` is the constant share of random lists, and `alpha` adds one that fades as 1 / t.
    """

    name = "epsilon-greedy"
    score = staticmethod(score)
    learn = staticmethod(pull)
    personal = False

    epsilon: float = setting(0.1, 0, 1, search=(0.001, 0.5))
    alpha: float = setting(0.0, search=(1, 30_000))

    def start(self, task: Task) -> EpsilonGreedyState:
        return EpsilonGreedyState(new_item_means(task.items), self.epsilon, self.alpha)
