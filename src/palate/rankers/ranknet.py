"""RankNet (Burges and others 2005): a network with one hidden layer, trained on the cross entropy of pairs.

    f(x) = v·tanh(Wᵀx + b)
    minimise  mean over pairs of ln(1 + exp(f(x_worse) − f(x_better)))  +  λ/2 (‖W‖² + ‖b‖² + ‖v‖²)

The paper's gradient descent is replaced by L-BFGS, with one pass through the network for each row, not each pair.
"""

import numpy as np
import scipy.optimize
from scipy.special import expit

from palate.kernels.arrays import Floats
from palate.rankers.base import Ranker
from palate.rankers.pairs import Pairs, pairs_of, standardiser
from palate.rankers.problem import Learned, Problem
from palate.settings import setting


def _layers(theta: Floats, X: Floats) -> tuple[Floats, Floats, Floats]:
    """W, v, and the hidden units of each row. `theta` holds the rows of W, then b, then v."""
    rows = theta.reshape(X.shape[1] + 2, -1)
    return rows[:-2], rows[-1], np.tanh(X @ rows[:-2] + rows[-2])


def loss_and_gradient(theta: Floats, X: Floats, pairs: Pairs, regularization: float) -> tuple[float, Floats]:
    _, v, hidden = _layers(theta, X)
    margins = pairs.margins(hidden @ v)
    by_score = -pairs.by_row(expit(-margins), len(X)) / len(margins)
    by_unit = np.outer(by_score, v) * (1 - hidden**2)
    gradient = np.vstack([X.T @ by_unit, by_unit.sum(axis=0), by_score @ hidden]).ravel()
    return np.logaddexp(0, -margins).mean() + regularization / 2 * theta @ theta, gradient + regularization * theta


class RankNet(Ranker):
    """`units` is the size of the hidden layer, and `regularization` is λ.

    A feature's importance is the mean size of the score's slope along it.
    """

    name = "ranknet"
    regresses = False

    units: int = setting(10, 1, 1000, search=(2, 64))
    regularization: float = setting(0.1, 0, 1e3, search=(0.0001, 0.3))
    epochs: int = setting(100, 1, 100_000)

    def learn(self, problem: Problem) -> Learned:
        scale = standardiser(problem.X, self.name).transform
        X, rng = scale(problem.X), np.random.default_rng(problem.seed)
        start = rng.normal(0, X.shape[1] ** -0.5, (X.shape[1] + 2) * self.units)
        arguments, limit = (X, pairs_of(problem), self.regularization), {"maxiter": self.epochs}
        theta = scipy.optimize.minimize(loss_and_gradient, start, arguments, "L-BFGS-B", True, options=limit).x
        W, v, hidden = _layers(theta, X)
        return Learned(lambda X: _layers(theta, scale(X))[2] @ v, np.abs((v * (1 - hidden**2)) @ W.T).mean(axis=0))
