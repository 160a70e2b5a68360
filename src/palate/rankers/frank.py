"""FRank (Tsai, Liu, Qin, Chen and Ma 2007): boosting with the fidelity loss, in which no pair costs more than 1.

    minimise Σ_groups mean over its pairs of (1 − √σ(m)),  m = H(x_better) − H(x_worse)
    α = ½ ln(the weight ordered rightly / the weight ordered wrongly)

A pair's weight is the slope of its loss. The paper tries the loss of every stump; here the steepest one is taken.
"""

import numpy as np
from scipy.special import expit

from palate.kernels.arrays import Floats
from palate.rankers.pairs import Pairs
from palate.rankers.problem import Problem
from palate.rankers.stumps import BoostedStumps

_PRIOR = 0.01  # weight added to both sides, so that a stump that is right about a few pairs takes a short step


class FRank(BoostedStumps):
    """Every group counts the same, however many pairs it has. See `BoostedStumps` for the settings."""

    name = "frank"

    def pair_weights(self, margins: Floats, problem: Problem, pairs: Pairs) -> Floats:
        group, margins = problem.group[pairs.better], margins.clip(-50, 50)
        return np.sqrt(expit(margins)) * expit(-margins) / 2 / np.bincount(group)[group]

    def step(self, right: float, wrong: float) -> float:
        return float(np.log((right + _PRIOR) / (wrong + _PRIOR)) / 2)
