"""UCB1 (Auer, Cesa-Bianchi and Fischer 2002; Guillou 2016, algorithm 4).

    score = mean rating + √(2 ln t / n), in stars

An untried item comes before every tried one.
"""

import math
from typing import NamedTuple

from palate.kernels.contract import Query
from palate.kernels.item_means import ItemMeans, new_item_means, pull
from palate.kernels.jit import kernel
from palate.policies.base import Policy, Task
from palate.settings import setting


class UCB1State(NamedTuple):
    arms: ItemMeans
    exploration: float


@kernel
def score(state: UCB1State, query: Query) -> float:
    arms, star = state.arms, (query.scale.high - query.scale.low) / 4
    bonus = state.exploration * star * math.sqrt(2 * math.log(max(arms.steps[0], 1)))
    best = query.scale.high + bonus
    for n, item in enumerate(query.candidates):
        pulls = arms.pulls[item]
        query.scores[n] = (arms.total[item] + bonus * math.sqrt(pulls)) / pulls if pulls else -math.inf
        best = max(best, query.scores[n])
    for n, item in enumerate(query.candidates):
        if not arms.pulls[item]:
            query.scores[n] = best + star  # finite, so that it survives JSON
    return 0.0


class UCB1(Policy):
    """An optimistic bandit over items that ignores who is asking. `exploration` multiplies the bonus."""

    name = "ucb1"
    score = staticmethod(score)
    learn = staticmethod(pull)
    personal = False

    exploration: float = setting(1.0, 0, 100, search=(0.05, 3))

    def start(self, task: Task) -> UCB1State:
        return UCB1State(new_item_means(task.items), self.exploration)
