"""Where in a list to explore."""

import numpy as np

from palate.kernels.arrays import Ints
from palate.kernels.contract import Request
from palate.kernels.jit import kernel
from palate.kernels.ranking import top

PLACES = ("throughout", "top", "bottom")
THROUGHOUT, TOP, BOTTOM = range(3)


@kernel
def place_exploration(request: Request, place: int, chosen: Ints) -> None:
    """Rewrite optimistic `scores`, given in `request.doubts` how much of each is optimism.

    THROUGHOUT leaves them. TOP keeps their list, but leads it with its most doubtful item, since only what is above
    the click gets seen. BOTTOM fills the list without optimism, except for its last place.
    """
    scores, doubts, k = request.scores, request.doubts, min(request.k, len(request.scores))
    if place == THROUGHOUT or k < 2:
        return
    if place == TOP:
        top(scores, np.uint64(0), chosen[:k])
        leader = chosen[0]
        for at in chosen[:k]:
            leader = at if doubts[at] > doubts[leader] else leader
        if scores[leader] < scores[chosen[0]]:
            scores[leader] = scores[chosen[0]] + 1e-6 * (1 + abs(scores[chosen[0]]))
        return
    for at in range(len(scores)):
        scores[at], doubts[at] = scores[at] - doubts[at], scores[at]
    top(scores, np.uint64(0), chosen[:k])
    for at in chosen[: k - 1]:
        doubts[at] = -np.inf
    top(doubts, np.uint64(0), chosen[:1])
    if scores[chosen[0]] < scores[chosen[k - 1]]:
        scores[chosen[0]] = (scores[chosen[k - 2]] + scores[chosen[k - 1]]) / 2
