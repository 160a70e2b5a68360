"""Thompson sampling for cascading bandits (Cheung, Tan and Zhong 2019), with a Beta posterior for each item."""

from typing import NamedTuple

from palate.kernels.contract import Query
from palate.kernels.draws import gamma
from palate.kernels.jit import kernel
from palate.kernels.selection import SAMPLED
from palate.kernels.tallies import Tallies, new_tallies, tally_item
from palate.policies.base import Policy, Task
from palate.settings import setting


class CascadeTSState(NamedTuple):
    items: Tallies
    prior_skips: float


@kernel
def score(state: CascadeTSState, query: Query) -> float:
    for n, item in enumerate(query.candidates):
        clicks = gamma(query.rng, state.items.clicks[item] + 1.0)
        query.scores[n] = clicks / (clicks + gamma(query.rng, state.items.skips[item] + state.prior_skips))
    return SAMPLED


class CascadeTS(Policy):
    """An item's score is a draw of its click rate, under the prior Beta(1, `prior_skips`). It ignores who is asking."""

    name = "cascade-ts"
    score = staticmethod(score)
    learn = staticmethod(tally_item)
    personal = False
    hears_clicks = True

    prior_skips: float = setting(20.0, 1, search=(1, 200))

    def start(self, task: Task) -> CascadeTSState:
        return CascadeTSState(new_tallies(task.items), self.prior_skips)
