"""AdamW (Loshchilov and Hutter 2019). A row of the table moves only in the steps that use it."""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import LANES, load, store, vectors
from palate.kernels.sparse import Sparse

_MOMENTUM, _SQUARES = 0.9, 0.98  # the decays of the two averages
GRADIENT, MOMENTUM, SQUARES = range(3)


class Optimiser(NamedTuple):
    gradients: Floats  # of the weights, by shard
    items: Ints  # by shard: those that it used
    slopes: Floats  # and the slopes of their vectors
    of_weights: Floats  # the summed gradient and the two averages
    of_table: Floats  # the same, by row
    is_used: Ints  # by row of the table
    used: Ints


def new_optimiser(shards: int, weights: int, used: int, table: Floats) -> Optimiser:
    (rows, d), by_shard = table.shape, (vectors(shards, weights), np.zeros((shards, used), np.uint32))
    averages = vectors(3, weights), vectors(rows, 3, d)
    return Optimiser(
        *by_shard, vectors(shards, used, d), *averages, np.zeros(rows, np.uint8), np.zeros(rows, np.uint32)
    )


@inline
def _descend(values: Floats, own: Floats, rate: float, kept: float) -> None:
    gradient, momentum, squares = own[GRADIENT], own[MOMENTUM], own[SQUARES]
    for at in range(len(values)):  # the small terms keep both averages from becoming denormal, which is slow
        momentum[at] += np.float32(1 - _MOMENTUM) * (gradient[at] - momentum[at]) + np.float32(1e-20)
        squares[at] += np.float32(1 - _SQUARES) * (gradient[at] * gradient[at] - squares[at]) + np.float32(1e-20)
        step = np.float32(rate) * momentum[at] / (np.sqrt(squares[at]) + np.float32(1e-5))
        values[at], gradient[at] = np.float32(kept) * values[at] - step, 0


@kernel
def step_weights(optimiser: Optimiser, weights: Floats, rate: float, decay: float) -> None:
    summed = optimiser.of_weights[GRADIENT]
    for gradient in optimiser.gradients:
        for at in range(len(summed)):
            summed[at] += gradient[at]
    _descend(weights, optimiser.of_weights, rate, 1 - rate * decay)


@kernel
def step_table(optimiser: Optimiser, table: Floats, bags: Sparse, rate: float, decay: float) -> None:
    count = 0
    for shard, items in enumerate(optimiser.items):
        slopes = optimiser.slopes[shard]
        for n, item in enumerate(items):
            for at in range(bags.starts[item], bags.starts[item + 1]):
                row = bags.columns[at]
                if not optimiser.is_used[row]:
                    optimiser.used[count], optimiser.is_used[row], count = row, 1, count + 1
                own = optimiser.of_table[row]
                for column in range(0, table.shape[1], LANES):
                    store(
                        own, GRADIENT, column, load(own, GRADIENT, column) + bags.values[at] * load(slopes, n, column)
                    )
    for row in optimiser.used[:count]:
        optimiser.is_used[row] = 0
        _descend(table[row], optimiser.of_table[row], rate, 1 - rate * decay)
