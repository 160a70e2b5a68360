"""SVM-MAP (Yue, Finley, Radlinski and Joachims 2007): a structural SVM whose loss bounds 1 − average precision.

    minimise  mean over groups of max_y [1 − AP(y) − 2 mean_ij [y puts j above i] w·(x_i − x_j)]  +  λ/2 ‖w‖²

y is an order of the group, i a relevant row and j another. The worst order is found by the paper's algorithm. Its
cutting planes are replaced by averaged subgradient steps.
"""

import numpy as np

from palate.kernels.arrays import Floats
from palate.rankers.base import Ranker
from palate.rankers.pairs import standardiser
from palate.rankers.problem import Learned, Problem
from palate.settings import setting


def worst_order(relevant: Floats, others: Floats) -> Floats:
    """For scores sorted from the highest: whether the most violating order puts other row j above relevant row i."""
    j, i = np.ogrid[1 : len(others) + 1, 1 : len(relevant) + 1]
    gains = j / (j + i) - (j - 1) / (j + i - 1) - 2 * (relevant - others[:, None]) / len(others)
    passing = np.pad(gains, ((0, 0), (0, 1)))[:, ::-1].cumsum(axis=1)[:, ::-1]  # every relevant row from i on
    return i > passing.argmax(axis=1)[:, None]


class SVMMAP(Ranker):
    """A row is relevant if its label is above its group's mean. `regularization` is λ."""

    name = "svm-map"
    regresses = False

    regularization: float = setting(10.0, 1e-4, 1e6, search=(0.03, 100))
    epochs: int = setting(60, 1, 100_000)

    def learn(self, problem: Problem) -> Learned:
        problem = problem.decisive()
        scale = standardiser(problem.X, self.name).transform
        X, means = scale(problem.X), np.bincount(problem.group, problem.labels) / np.bincount(problem.group)
        halves = 2 * problem.group + (
            problem.labels <= means[problem.group]
        )  # each group's relevant rows, then the rest
        w, average = np.zeros((2, X.shape[1]))
        for epoch in range(1, self.epochs + 1):
            scores, slopes = X @ w, np.zeros(len(X))
            parts = np.split(np.lexsort((-scores, halves)), np.bincount(halves).cumsum()[:-1])
            for relevant, others in zip(parts[::2], parts[1::2], strict=True):
                wrong = worst_order(scores[relevant], scores[others])
                slopes[relevant], slopes[others] = (
                    -2 * wrong.sum(axis=0) / wrong.size,
                    2 * wrong.sum(axis=1) / wrong.size,
                )
            w -= 2 / (epoch + 1) * (w + slopes @ X / len(means) / self.regularization)
            average += 2 / (epoch + 1) * (w - average)
        return Learned(lambda X: scale(X) @ average, np.abs(average))
