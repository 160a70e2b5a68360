"""A logistic regression that learns online, by one Newton step an example (Laplace's approximation, as in Chapelle and
Li 2011). Its certainty leaks away slowly, so it follows a world that changes."""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats
from palate.kernels.jit import inline, kernel

_LEAK = 5e-5  # of the covariance toward the prior's, with each example
_LONGEST_STEP = 0.5  # of a weight


class Logistic(NamedTuple):
    weights: Floats
    covariance: Floats
    prior_variances: Floats
    work: Floats  # the covariance times an example


def new_logistic(weights: Floats, variances: Floats) -> Logistic:
    return Logistic(weights.astype(float), np.diag(variances), variances, np.zeros(len(weights)))


@inline
def sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))


@kernel
def newton_step(model: Logistic, x: Floats, chance: float, clicked: float, looked: float) -> None:
    """Take in an example that was given that `chance`. It counts as `looked` showings and `clicked` clicks."""
    direction = model.work
    variance = 0.0
    for a in range(len(x)):
        direction[a] = 0
        for b in range(len(x)):
            direction[a] += model.covariance[a, b] * x[b]
        variance += direction[a] * x[a]
    curvature = looked * max(chance * (1 - chance), 0.01)
    shrink = 1 / (1 + curvature * variance)
    leak = _LEAK * looked
    for a in range(len(x)):
        step = direction[a] * shrink * (clicked - looked * chance)
        model.weights[a] += min(max(step, -_LONGEST_STEP), _LONGEST_STEP)
        for b in range(len(x)):
            learned = model.covariance[a, b] - curvature * shrink * direction[a] * direction[b]
            model.covariance[a, b] = (1 - leak) * learned
        model.covariance[a, a] += leak * model.prior_variances[a]


@kernel
def learn_examples(model: Logistic, X: Floats, clicked: Floats, looked: Floats) -> None:
    for n in range(len(X)):
        logit = 0.0
        for a in range(len(model.weights)):
            logit += model.weights[a] * X[n, a]
        newton_step(model, X[n], sigmoid(logit), clicked[n], looked[n])
