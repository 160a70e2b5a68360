"""A linear score of an item's features, plus one hidden layer, learned by Adam (Kingma and Ba 2015).

Users with a history and users without have a network each, so that neither's evidence moves the other's weights.
"""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import LANES, load, store, vectors
from palate.kernels.least_squares import copy_row, dot

WIDTH = 2 * LANES  # of the hidden layer, and the most features
NEW, IN_SESSION, RETURNING = range(3)  # the cases of a user
# A network's rows: one for each feature, into the hidden layer; out of it; linear for all; and linear for each case.
OUTPUT, LINEAR, ROWS = WIDTH, WIDTH + 1, WIDTH + 5
_LINEAR_RATE, _HIDDEN_RATE = 0.02, 0.01
_SETTLING, _LEAST_RATE = 1000, 0.15  # the rates fall as the root of the steps from about then on, to that share
_AVERAGED = 200  # steps at the full pace
_WARM_UP = 30  # steps over which they first rise, so that a handful of events leaves the prior nearly as it is


class Blend(NamedTuple):
    weights: Floats  # by network
    average: Floats  # of those over the last steps, which is less noisy, and serves
    momentum: Floats
    squares: Floats
    steps: Ints
    features: Ints  # [how many are in use]
    work: Floats  # a gradient


def new_blend(prior: Floats, features: int) -> Blend:
    """`prior` is the linear weights to start from."""
    weights, shape = vectors(2, ROWS, WIDTH), (2, ROWS, WIDTH)
    weights[:, : len(prior)] = np.random.default_rng(0).normal(0, 0.25, (len(prior), WIDTH))
    weights[:, LINEAR, : len(prior)] = prior
    (average := vectors(*shape))[:] = weights
    return Blend(
        weights,
        average,
        vectors(*shape),
        vectors(*shape),
        np.zeros(2, np.int64),
        np.array([features]),
        vectors(ROWS, WIDTH),
    )


@kernel
def copy_blend(source: Blend, target: Blend) -> None:
    """The network of users with a history."""
    for row in range(ROWS):
        copy_row(source.weights[1], row, target.weights[1], row)
        copy_row(source.average[1], row, target.average[1], row)
        copy_row(source.momentum[1], row, target.momentum[1], row)
        copy_row(source.squares[1], row, target.squares[1], row)
    target.steps[1], target.features[0] = source.steps[1], source.features[0]


@kernel
def forward(blend: Blend, weights: Floats, case: int, X: Floats, hidden: Floats, scores: Floats) -> None:
    """Score the first rows of `X`, as many as there are `scores`."""
    W, count, features = weights[min(case, 1)], len(scores), blend.features[0]
    for n in range(count):
        low = high = low_odd = high_odd = 0 * load(W, 0, 0)
        for f in range(0, features, 2):
            low, high = low + X[n, f] * load(W, f, 0), high + X[n, f] * load(W, f, LANES)
            low_odd += X[n, f + 1] * load(W, f + 1, 0)
            high_odd += X[n, f + 1] * load(W, f + 1, LANES)
        store(hidden, n, 0, low + low_odd)
        store(hidden, n, LANES, high + high_odd)
    units = hidden[:count].reshape(count * WIDTH)
    for at in range(len(units)):
        units[at] = max(units[at], np.float32(0))
    for n in range(count):
        scores[n] = dot(hidden, n, W, OUTPUT) + dot(X, n, W, LINEAR) + dot(X, n, W, LINEAR + 1 + case)


@inline
def _weighted_sum(weights: Floats, rows: Floats, out: Floats, row: int) -> None:
    low = high = 0 * load(out, row, 0)
    for n in range(len(weights)):
        low, high = low + weights[n] * load(rows, n, 0), high + weights[n] * load(rows, n, LANES)
    store(out, row, 0, low)
    store(out, row, LANES, high)


@kernel
def _adam(blend: Blend, case: int, pace: float) -> None:
    network = min(case, 1)
    blend.steps[network] += 1
    steps = blend.steps[network]
    kept = np.float32(1 / min(1 + steps / 4, _AVERAGED / pace))
    pace *= min(steps / _WARM_UP, 1.0) * max(_LEAST_RATE, 1 / math.sqrt(1 + steps / _SETTLING))
    pace *= math.sqrt(1 - 0.999**steps) / (1 - 0.9**steps)
    for row in range(ROWS):
        if row < blend.features[0] or row in (OUTPUT, LINEAR, LINEAR + 1 + case):
            W, momentum, squares = (
                blend.weights[network, row],
                blend.momentum[network, row],
                blend.squares[network, row],
            )
            gradient, rate = blend.work[row], np.float32(pace * (_LINEAR_RATE if row >= LINEAR else _HIDDEN_RATE))
            average = blend.average[network, row]
            for at in range(len(W)):  # the small terms keep both averages from becoming denormal, which is slow
                momentum[at] += np.float32(0.1) * (gradient[at] - momentum[at]) + np.float32(1e-20)
                squares[at] += np.float32(0.001) * (gradient[at] * gradient[at] - squares[at]) + np.float32(1e-20)
                W[at] -= rate * momentum[at] / (np.sqrt(squares[at]) + np.float32(1e-4))
                average[at] += kept * (W[at] - average[at])


@kernel
def step(blend: Blend, case: int, X: Floats, hidden: Floats, errors: Floats, pace: float) -> None:
    """After `forward`, descend a loss whose slope in each score is in `errors`. `hidden` is used up."""
    output, gradient, count = blend.weights[min(case, 1), OUTPUT], blend.work, len(errors)
    _weighted_sum(errors, hidden, gradient, OUTPUT)
    _weighted_sum(errors, X, gradient, LINEAR)
    _weighted_sum(errors, X, gradient, LINEAR + 1 + case)
    for n in range(count):
        units, error = hidden[n], np.float32(errors[n])
        for at in range(len(units)):
            units[at] = error * output[at] if units[at] > 0 else np.float32(0)
    for f in range(blend.features[0]):
        _weighted_sum(X[:count, f], hidden, gradient, f)
    _adam(blend, case, pace)
