"""Each item's direction, a byte for each coordinate: enough to estimate every cosine from a quarter of the memory.

A row of the table holds sixteen items, coordinate by coordinate, so that their cosines are summed side by side.
"""

import math

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import LANES, load_bytes, padded, store

_STEPS = 127


def new_directions(items: int, factors: int) -> Ints:
    return np.zeros((-(-items // LANES), padded(factors) * LANES), np.int8)


@inline
def set_direction(directions: Ints, Q: Floats, item: int, norm: float) -> None:
    """Of the item's coordinates from 1 on, whose length is `norm`."""
    row, factor = directions[item // LANES, item % LANES :], np.float32(_STEPS / math.sqrt(norm**2 + 1e-60))
    for a in range(1, Q.shape[1]):
        row[np.uint32(a * LANES)] = np.int32(Q[item, a] * factor + np.float32(_STEPS + 1.5)) - (_STEPS + 1)


@kernel
def _products(directions: Ints, vector: Floats, out: Floats) -> None:
    for row in range(len(out)):
        even = odd = 0 * load_bytes(directions, row, 0)
        for a in range(0, len(vector), 2):
            even += vector[a] * load_bytes(directions, row, a * LANES)
            odd += vector[a + 1] * load_bytes(directions, row, (a + 1) * LANES)
        store(out, row, 0, even + odd)


def estimate_products(directions: Ints, vector: Floats, items: int) -> tuple[Floats, float]:
    """Each item's direction times `vector`, and the most by which any of those is off."""
    out = np.empty((-(-items // LANES), LANES), np.float32)
    _products(directions, (vector / _STEPS).astype(np.float32), out)
    return out.ravel()[:items], float(np.abs(vector).sum()) * (0.501 / _STEPS)
