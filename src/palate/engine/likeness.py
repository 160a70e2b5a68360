"""How alike items are: by the policy's vectors, or where it has none by shared users, or else by shared traits."""

import math

import numpy as np

from palate.engine.history import FANS, shared_users
from palate.engine.state import State
from palate.kernels.arrays import Floats
from palate.kernels.jit import kernel
from palate.kernels.lanes import LANES, load, total
from palate.kernels.links import shared_traits


@kernel
def _cosines(X: Floats, mask: Floats, row: int, out: Floats) -> None:
    length = 0.0
    for a in range(X.shape[1]):
        length += mask[0, a] * np.float64(X[row, a]) ** 2
    for other in range(len(out)):
        products = squares = 0 * load(mask, 0, 0)
        for column in range(0, X.shape[1], LANES):
            x = load(mask, 0, column) * load(X, other, column)
            products, squares = products + x * load(X, row, column), squares + x * x
        out[other] = total(products) / math.sqrt(total(squares) * length + 1e-60)


def likeness(state: State, row: int) -> Floats:
    """A cosine between one item and each, the spare one included."""
    n, learner = len(state.items) + 1, state.learner
    tastes, links = learner.policy.tastes(learner.state), learner.policy.links(learner.state, 1)
    scores, fans = np.zeros(n), state.history.tallies[:n, FANS]
    if tastes and tastes[0][row, tastes[1] :].any():
        mask = np.ones_like(tastes[0][:1])
        mask[0, : tastes[1]] = 0
        _cosines(tastes[0], mask, row, scores)
    elif fans[row]:
        shared_users(state.history, row, scores)
        scores /= np.sqrt(np.maximum(fans * fans[row], 1))
    elif links:
        shared_traits(links, row, scores)
    return scores
