"""The items with the most events ever, for everyone alike."""

from palate.kernels.contract import Interaction, Query
from palate.kernels.jit import kernel
from palate.policies.base import Policy, Task
from palate.signals.signals import Signals, new_signals, observe
from palate.signals.trending import EVER


@kernel
def score(signals: Signals, query: Query) -> float:
    for n, item in enumerate(query.candidates):
        query.scores[n] = signals.trending.counts[item, EVER]
    return 0.0


@kernel
def learn(signals: Signals, interaction: Interaction) -> None:
    observe(signals, interaction, 1.0)


class BestSellers(Policy):
    """A baseline. An item's score is its count of events."""

    name = "best-sellers"
    score = staticmethod(score)
    learn = staticmethod(learn)
    personal = False
    hears_clicks = True

    def start(self, task: Task) -> Signals:
        return new_signals(task.users, task.items, task.pairs, links_all=True)
