"""A linear score of an item's features, plus one hidden layer, learned by Adam (Kingma and Ba 2015).

Users with a history and users without have a network each, so that neither's evidence moves the other's weights.
Features lie in rows, and items in columns. Only the `rows` that say anything of these items are read or learned.
"""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import LANES, load, store, total, vectors
from palate.kernels.least_squares import copy_row
from palate.policies.auto import constants as c
from palate.signals.base import NEW

UNITS = 2 * LANES  # of the hidden layer
# A network has a row for each feature, and a last one for the output. A feature's row holds its weights into the hidden
# layer, and then its linear ones: for all users, and for each case.
LINEAR = UNITS
_COLUMNS = UNITS + LANES
_FIRST_SPREAD = 0.25


class BlendWork(NamedTuple):
    hidden: Floats  # by unit and item
    slopes: Floats  # of the loss in those
    gradient: Floats


class Blend(NamedTuple):
    weights: Floats  # by network
    average: Floats  # of those over the last steps, which is less noisy, and serves
    momentum: Floats
    squares: Floats
    steps: Ints
    work: BlendWork


def new_blend(priors: Floats, is_optional: Floats, columns: int) -> Blend:
    """`priors` are the linear weights to start from. An optional feature moves no hidden unit until it is learned."""
    shape = 2, len(priors) + 1, _COLUMNS
    weights, average = vectors(*shape), vectors(*shape)
    spreads = _FIRST_SPREAD * (1 - is_optional[:, None])
    weights[:, :-1, :UNITS] = spreads * np.random.default_rng(0).normal(size=(len(priors), UNITS))
    weights[:, :-1, LINEAR] = priors
    average[:] = weights
    work = BlendWork(vectors(UNITS, columns), vectors(UNITS, columns), vectors(*shape[1:]))
    return Blend(weights, average, vectors(*shape), vectors(*shape), np.zeros(2, np.int64), work)


@inline
def network_of(case: int) -> int:
    return 0 if case == NEW else 1


@kernel
def copy_blend(source: Blend, target: Blend) -> None:
    """The network of users with a history."""
    for row in range(source.weights.shape[1]):
        copy_row(source.weights[1], row, target.weights[1], row)
        copy_row(source.average[1], row, target.average[1], row)
        copy_row(source.momentum[1], row, target.momentum[1], row)
        copy_row(source.squares[1], row, target.squares[1], row)
    target.steps[1] = source.steps[1]


@kernel
def forward(blend: Blend, weights: Floats, case: int, X: Floats, rows: Ints, count: int, logits: Floats) -> None:
    """Score the first `count` columns of `X`, into the one row of `logits`."""
    W, hidden = weights[network_of(case)], blend.work.hidden
    for first in range(0, count, LANES):
        linear = 0 * load(X, 0, first)
        for row in rows:
            linear += (W[row, LINEAR] + W[row, LINEAR + 1 + case]) * load(X, row, first)
        store(logits, 0, first, linear)
        for unit in range(0, UNITS, 4):  # four sums stay in registers
            s0 = s1 = s2 = s3 = 0 * linear
            for row in rows:
                x, w = load(X, row, first), W[row, np.uint32(unit) :]
                s0, s1, s2, s3 = s0 + w[0] * x, s1 + w[1] * x, s2 + w[2] * x, s3 + w[3] * x
            for offset, sums in enumerate((s0, s1, s2, s3)):
                store(hidden, unit + offset, first, sums)
    scores = logits[0]
    for unit in range(UNITS):
        output, values = W[len(W) - 1, unit], hidden[unit]
        for n in range(count):
            values[n] = max(values[n], np.float32(0))
            scores[n] += output * values[n]


@inline
def _product(A: Floats, a: int, B: Floats, b: int, count: int) -> float:
    """Of two rows, one of which is 0 from `count` to the end of its lane."""
    sums = 0 * load(A, a, 0)
    for first in range(0, count, LANES):
        sums += load(A, a, first) * load(B, b, first)
    return total(sums)


@kernel
def _find_gradient(blend: Blend, case: int, X: Floats, rows: Ints, count: int, errors: Floats) -> None:
    hidden, slopes, gradient = blend.work.hidden, blend.work.slopes, blend.work.gradient
    output, whole_lanes = len(gradient) - 1, -(-count // LANES) * LANES
    errors[0, count:whole_lanes] = 0
    for unit in range(UNITS):
        gradient[output, unit] = _product(hidden, unit, errors, 0, count)
        weight, values, unit_slopes = blend.weights[network_of(case), output, unit], hidden[unit], slopes[unit]
        for n in range(whole_lanes):
            unit_slopes[n] = weight * errors[0, n] if values[n] > 0 else np.float32(0)
    for row in rows:
        store(gradient, row, LINEAR, 0)
        gradient[row, LINEAR] = gradient[row, LINEAR + 1 + case] = _product(X, row, errors, 0, count)
        for unit in range(0, UNITS, 4):
            s0 = s1 = s2 = s3 = 0 * load(X, row, 0)
            for first in range(0, count, LANES):
                x = load(X, row, first)
                s0, s1 = s0 + x * load(slopes, unit, first), s1 + x * load(slopes, unit + 1, first)
                s2, s3 = s2 + x * load(slopes, unit + 2, first), s3 + x * load(slopes, unit + 3, first)
            for offset, sums in enumerate((s0, s1, s2, s3)):
                gradient[row, unit + offset] = total(sums)


@kernel
def _adam(blend: Blend, network: int, row: int, pace: float, kept: float) -> None:
    weights, average = blend.weights[network, row], blend.average[network, row]
    momentum, squares, gradient = blend.momentum[network, row], blend.squares[network, row], blend.work.gradient[row]
    hidden_rate, linear_rate = np.float32(pace * c.HIDDEN_RATE), np.float32(pace * c.LINEAR_RATE)
    for at in range(len(weights)):  # the small terms keep both averages from becoming denormal, which is slow
        momentum[at] += np.float32(0.1) * (gradient[at] - momentum[at]) + np.float32(1e-20)
        squares[at] += np.float32(0.001) * (gradient[at] * gradient[at] - squares[at]) + np.float32(1e-20)
        rate = hidden_rate if at < LINEAR else linear_rate
        weights[at] -= rate * momentum[at] / (np.sqrt(squares[at]) + np.float32(1e-4))
        average[at] += np.float32(kept) * (weights[at] - average[at])


@kernel
def step(blend: Blend, case: int, X: Floats, rows: Ints, count: int, errors: Floats) -> None:
    """Descend a loss whose slope in each logit of the last `forward` is in the one row of `errors`."""
    _find_gradient(blend, case, X, rows, count, errors)
    network = network_of(case)
    blend.steps[network] += 1
    steps = blend.steps[network]
    kept = 1 / min(1 + steps / 4, c.AVERAGED)
    pace = min(steps / c.WARM_UP, 1.0) * max(c.LEAST_RATE, 1 / math.sqrt(1 + steps / c.SETTLING))
    pace *= math.sqrt(1 - 0.999**steps) / (1 - 0.9**steps)
    for row in rows:
        _adam(blend, network, int64(row), pace, kept)
    _adam(blend, network, len(blend.work.gradient) - 1, pace, kept)
