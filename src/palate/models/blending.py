"""Convex weights for a few scorers, under a loss that has no gradient (after Wu, Burges, Svore and Gao 2010)."""

import itertools
from collections.abc import Callable

import numpy as np

from palate.kernels.arrays import Floats

_SHARES = np.array([0, 0.02, 0.05, *np.arange(1, 10) / 10, 0.95, 0.98, 1])
_PASSES = 3


def best_blend(n: int, loss: Callable[[Floats], float]) -> Floats:
    """From equal weights, each two scorers in turn divide what they have between them."""
    best = np.full(n, 1 / n)
    lowest = loss(best)
    for pair in [*itertools.combinations(range(n), 2)] * (_PASSES if n > 2 else 1):
        between = best[list(pair)].sum()
        for share in _SHARES if between else ():
            trial = best.copy()
            trial[list(pair)] = between * share, between * (1 - share)
            if (current := loss(trial)) < lowest:
                best, lowest = trial, current
    return best
