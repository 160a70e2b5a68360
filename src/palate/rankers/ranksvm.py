"""RankSVM (Herbrich, Graepel and Obermayer 2000; Joachims 2002), with the squared hinge of Chapelle and Keerthi 2010.

minimise  mean over pairs of max(0, 1 − w·(x_better − x_worse))²  +  λ/2 ‖w‖²
"""

import numpy as np

from palate.extras import require
from palate.rankers.base import Ranker
from palate.rankers.pairs import MAX_PAIRS, pairs_of, standardiser
from palate.rankers.problem import Learned, Problem
from palate.settings import setting

_CELLS = 20_000_000  # of the matrix of differences


class RankSVM(Ranker):
    """A linear classifier of pairs, on standardised features. `regularization` is λ."""

    name = "ranksvm"
    regresses = False

    regularization: float = setting(3.0, 1e-6, 1e6, search=(0.001, 100))

    def learn(self, problem: Problem) -> Learned:
        scale = standardiser(problem.X, self.name).transform
        X, pairs = scale(problem.X), pairs_of(problem, min(MAX_PAIRS, _CELLS // problem.X.shape[1]))
        differences = X[pairs.better] - X[pairs.worse]
        solver = require("sklearn.svm", self.name).LinearSVC(
            C=1 / (2 * len(differences) * self.regularization), fit_intercept=False, dual=False
        )
        # The solver wants two classes, so each pair is given both ways round.
        w = solver.fit(np.vstack([differences, -differences]), np.repeat([1, -1], len(differences))).coef_[0]
        return Learned(lambda X: scale(X) @ w, np.abs(w))
