"""The items with the most events lately, for everyone alike."""

from palate.policies.base import Task
from palate.policies.best_sellers import BestSellers, Counting
from palate.settings import choice
from palate.signals.trending import NAMES, WEEK


def life_of(half_life: str | None) -> int:
    return WEEK if half_life is None else NAMES.index(half_life)


class Trending(BestSellers):
    """A baseline. An item's score is its count of events at a `half_life`, of which a season is 60 days.

    Unless one is given, that is a week, and in a backtest whichever does best on the imported events.
    """

    name = "trending"

    half_life: str | None = choice(None, *NAMES)

    def start(self, task: Task) -> Counting:
        return Counting(task.signals(), life_of(self.half_life))
