"""AdaRank (Xu and Li 2007): boosting of whole groups, on NDCG@10 itself. A weak ranker is one feature, up or down.

    P(group) ∝ exp(−NDCG of the score so far)
    α = ½ ln(Σ P (1 + E) / Σ P (1 − E)),  E = the feature's own NDCG in each group

The paper takes the feature with the highest Σ P E, which is often the same one for ever. Here the best is taken that
also raises the training NDCG, and training ends when none does.
"""

import numpy as np

from palate.kernels.arrays import Floats
from palate.rankers.base import Ranker
from palate.rankers.pairs import standardiser
from palate.rankers.problem import Learned, Problem, ndcg
from palate.settings import setting


class AdaRank(Ranker):
    """Each of up to `rounds` adds a standardised feature, chosen among the `tries` best."""

    name = "adarank"
    regresses = False

    rounds: int = setting(30, 1, 10_000, search=(3, 100))
    tries: int = setting(50, 1, 20_000, search=(1, 200))

    def learn(self, problem: Problem) -> Learned:
        problem = problem.decisive()
        scale = standardiser(problem.X, self.name).transform
        X = scale(problem.X)
        weak = [(feature, sign) for feature in np.flatnonzero(X.any(axis=0)).tolist() or [0] for sign in (1, -1)]
        own = np.array([ndcg(problem, sign * X[:, feature]) for feature, sign in weak])
        w = np.zeros(X.shape[1])
        current: Floats = np.zeros(own.shape[1])
        for _ in range(self.rounds):
            merits, scores = np.average(own, axis=1, weights=np.exp(-current)), X @ w
            for at in np.argsort(-merits, kind="stable")[: self.tries]:
                feature, alpha = weak[at][0], weak[at][1] * np.arctanh(min(merits[at], 0.999))
                if (trial := ndcg(problem, scores + alpha * X[:, feature])).mean() > current.mean():
                    w[feature], current = w[feature] + alpha, trial
                    break
            else:
                break
        return Learned(lambda X: scale(X) @ w, np.abs(w))
