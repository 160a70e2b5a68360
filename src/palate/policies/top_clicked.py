"""The best click rates so far, for everyone alike: what a site does without a recommender."""

from typing import NamedTuple

from palate.kernels.contract import Query
from palate.kernels.jit import kernel
from palate.kernels.tallies import Tallies, new_tallies, tally_item
from palate.policies.base import Policy, Task
from palate.settings import setting


class TopClickedState(NamedTuple):
    items: Tallies
    prior_skips: float


@kernel
def score(state: TopClickedState, query: Query) -> float:
    for n, item in enumerate(query.candidates):
        clicks = state.items.clicks[item] + 1
        query.scores[n] = clicks / (clicks + state.items.skips[item] + state.prior_skips)
    return 0.0


class TopClicked(Policy):
    """An item's score is its mean click rate under the prior Beta(1, `prior_skips`)."""

    name = "top-clicked"
    score = staticmethod(score)
    learn = staticmethod(tally_item)
    personal = False
    hears_clicks = True

    prior_skips: float = setting(5.0, 1, search=(1, 200))

    def start(self, task: Task) -> TopClickedState:
        return TopClickedState(new_tallies(task.items), self.prior_skips)
