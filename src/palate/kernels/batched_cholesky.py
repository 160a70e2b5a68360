"""Sixteen small systems of equations solved side by side, one in each lane.

Alone, a small system waits on each pivot's division in turn. Row `a * k + b` of a batch holds entry (a, b) of every
system, with the right sides as a = k.
"""

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import LANES, load, store, vectors


def new_batch(k: int) -> Floats:
    return vectors((k + 2) * k, LANES)


@inline
def enter(batch: Floats, lane: int, system: Floats, k: int, ridge: float) -> None:
    for a in range(k):
        for b in range(a, k):
            batch[np.uint32(a * k + b), np.uint32(lane)] = system[np.uint32(a), np.uint32(b)]
        batch[np.uint32(a * k + a), np.uint32(lane)] += np.float32(ridge)
        batch[np.uint32(k * k + a), np.uint32(lane)] = system[np.uint32(len(system) - 1), np.uint32(a)]


@kernel
def solve_batch(batch: Floats, k: int, X: Floats, rows: Ints) -> None:
    """As `squares.solve`, for as many lanes as there are `rows` of X to set."""
    sides, ratios = k * k, k * k + k
    for j in range(k):
        side = load(batch, sides + j, 0)
        for m in range(j):
            ratio = load(batch, m * k + j, 0) * load(batch, m * k + m, 0)
            side -= ratio * load(batch, sides + m, 0)
            store(batch, ratios + m, 0, ratio)
        store(batch, sides + j, 0, side)
        for i in range(j, k):
            entry = load(batch, j * k + i, 0)
            for m in range(j):
                entry -= load(batch, ratios + m, 0) * load(batch, m * k + i, 0)
            store(batch, j * k + i, 0, entry)
        store(batch, j * k + j, 0, 1 / load(batch, j * k + j, 0))
    for j in range(k - 1, -1, -1):
        side = load(batch, sides + j, 0)
        for i in range(k - 1, j, -1):
            side -= load(batch, j * k + i, 0) * load(batch, sides + i, 0)
        store(batch, sides + j, 0, side * load(batch, j * k + j, 0))
    for lane, row in enumerate(rows):
        for a in range(k):
            X[row, np.uint32(a)] = batch[np.uint32(sides + a), np.uint32(lane)]
