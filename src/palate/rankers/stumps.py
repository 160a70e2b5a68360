"""Boosting of pairs with decision stumps, h(x) = 1 if one feature is above a threshold, and else 0.

The score is H(x) = Σ α h(x). Each round weighs the pairs, and takes the stump that orders most of that weight.
"""

import numpy as np
import scipy.sparse

from palate.kernels.arrays import Array, Floats
from palate.rankers.base import Ranker
from palate.rankers.pairs import Pairs, pairs_of
from palate.rankers.problem import Learned, Problem
from palate.settings import setting

_BINS = 16
SMOOTHING = 1e-6  # keeps α finite when a stump orders every pair


class Stumps:
    """The candidates: each feature at each of its quantiles. A missing number is below every threshold."""

    def __init__(self, X: Floats) -> None:
        self.X = np.nan_to_num(X, nan=-np.inf, neginf=-np.inf)
        self.thresholds = np.quantile(self.X, np.arange(_BINS - 1) / (_BINS - 1), axis=0, method="lower").T
        bins = np.column_stack([np.searchsorted(*pair) for pair in zip(self.thresholds, self.X.T, strict=True)])
        rows, features = np.nonzero(bins)
        cells = np.ones(len(rows)), (features * _BINS + bins[rows, features], rows)
        self.rows_in_bin = scipy.sparse.csr_array(cells, shape=(X.shape[1] * _BINS, len(X)))

    def best(self, amounts: Floats) -> tuple[int, float]:
        """The feature and threshold for which the sum of `amounts` over the rows above it is farthest from 0."""
        above = (self.rows_in_bin @ amounts).reshape(-1, _BINS)[:, :0:-1].cumsum(axis=1)[:, ::-1]
        feature, place = np.unravel_index(np.abs(above).argmax(), above.shape)
        return int(feature), float(self.thresholds[feature, place])


class BoostedStumps(Ranker):
    """Each of the `rounds` adds a stump, whose α is multiplied by the `learning_rate`.

    A feature's importance is the deviation of its part of the score.
    """

    regresses = False

    rounds: int = setting(300, 1, 100_000, search=(30, 1000))
    learning_rate: float = setting(0.3, 1e-6, 10, search=(0.03, 1))

    def pair_weights(self, margins: Floats, problem: Problem, pairs: Pairs) -> Floats:
        raise NotImplementedError

    def step(self, right: float, wrong: float) -> float:
        """α, from the shares of the weight that the stump orders rightly and wrongly."""
        raise NotImplementedError

    def learn(self, problem: Problem) -> Learned:
        pairs, candidates, scores = pairs_of(problem), Stumps(problem.X), np.zeros(len(problem.X))
        chosen: dict[int, list[tuple[float, float]]] = {}
        for _ in range(self.rounds):
            weights = self.pair_weights(pairs.margins(scores), problem, pairs)
            weights /= weights.sum()
            feature, threshold = candidates.best(pairs.by_row(weights, len(scores)))
            h = (candidates.X[:, feature] > threshold).astype(float)
            ordered = pairs.margins(h)
            alpha = self.learning_rate * self.step(weights[ordered > 0].sum(), weights[ordered < 0].sum())
            chosen.setdefault(feature, []).append((threshold, alpha))
            scores += alpha * h

        def part(X: Floats, feature: int) -> Array:
            return sum((alpha * (X[:, feature] > at) for at, alpha in chosen.get(feature, ())), np.zeros(len(X)))

        importance = np.array([part(problem.X, feature).std() for feature in range(problem.X.shape[1])])
        return Learned(lambda X: sum((part(X, feature) for feature in chosen), np.zeros(len(X))), importance)
