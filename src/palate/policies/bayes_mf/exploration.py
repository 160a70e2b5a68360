"""Where in a list to explore."""

import numpy as np

from palate.kernels.arrays import Ints
from palate.kernels.contract import Query
from palate.kernels.jit import kernel
from palate.kernels.selection import top

PLACES = ("throughout", "top", "bottom")
THROUGHOUT, TOP, BOTTOM = range(3)


@kernel
def place_exploration(query: Query, place: int, chosen: Ints) -> None:
    """Rewrite optimistic `scores`, given in `query.bonuses` how much of each is optimism.

    THROUGHOUT leaves them. TOP keeps their list, but leads it with its most uncertain item, since only what is above
    the click gets seen. BOTTOM fills the list without optimism, except for its last place.
    """
    scores, bonuses, k = query.scores, query.bonuses, min(query.k, len(query.scores))
    if place == THROUGHOUT or k < 2:
        return
    if place == TOP:
        top(scores, np.uint64(0), chosen[:k])
        leader = chosen[0]
        for at in chosen[:k]:
            leader = at if bonuses[at] > bonuses[leader] else leader
        if scores[leader] < scores[chosen[0]]:
            scores[leader] = scores[chosen[0]] + 1e-6 * (1 + abs(scores[chosen[0]]))
        return
    for at in range(len(scores)):
        scores[at], bonuses[at] = scores[at] - bonuses[at], scores[at]
    top(scores, np.uint64(0), chosen[:k])
    for at in chosen[: k - 1]:
        bonuses[at] = -np.inf
    top(bonuses, np.uint64(0), chosen[:1])
    if scores[chosen[0]] < scores[chosen[k - 1]]:
        scores[chosen[0]] = (scores[chosen[k - 2]] + scores[chosen[k - 1]]) / 2
