"""What other users went on to after the user's last items, and then what is trending."""

from palate.kernels.contract import Query
from palate.kernels.jit import kernel
from palate.policies.buy_again import BuyAgain, CountingState, before_trending
from palate.signals.recent import latest, recent_items
from palate.signals.transitions import row_of, share_unit

_LAST = 5


@kernel
def score(state: CountingState, query: Query) -> float:
    after, own = state.signals.after, recent_items(state.signals.recent, query.user)
    ages = min(_LAST, len(own) + len(query.recent))
    for age in range(ages):
        item = latest(query.recent, own, age)
        (others, weights), unit = row_of(after, item), share_unit(after, item) / (age + 1)
        for slot, other in enumerate(others):
            state.work[other] += unit * weights[slot]
    before_trending(state, query)
    for age in range(ages):
        for other in row_of(after, latest(query.recent, own, age))[0]:
            state.work[other] = 0
    return 0.0


class Follows(BuyAgain):
    """A baseline. An item's score is its share of what came after each of the user's last five, over that one's age."""

    name = "follows"
    score = staticmethod(score)
