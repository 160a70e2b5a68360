"""RankBoost (Freund, Iyer, Schapire and Singer 2003), by the paper's third way to choose α.

minimise Σ_pairs exp(−m),  m = H(x_better) − H(x_worse)
α = ½ ln((1 + r) / (1 − r)),  r = the weight ordered rightly − the weight ordered wrongly
"""

import numpy as np

from palate.kernels.arrays import Floats
from palate.rankers.pairs import Pairs
from palate.rankers.problem import Problem
from palate.rankers.stumps import SMOOTHING, BoostedStumps


class RankBoost(BoostedStumps):
    """AdaBoost on pairs. See `BoostedStumps` for the settings."""

    name = "rankboost"

    def pair_weights(self, margins: Floats, problem: Problem, pairs: Pairs) -> Floats:
        return np.exp(margins.min() - margins)

    def step(self, right: float, wrong: float) -> float:
        return float(np.arctanh((right - wrong) * (1 - SMOOTHING)))
