"""Half a pass of implicit ALS by conjugate gradients (Takács, Pilászy and Tikk 2011).

A row's equations (G + λ I + Σ w y yᵀ) x = Σ w y are never formed. A few steps from the last pass's x come close
enough, and each costs k numbers a cell where forming them costs k².
"""

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import LANES, load, store, total, vectors
from palate.kernels.least_squares import copy_row, dot
from palate.kernels.sparse import Sparse
from palate.kernels.threads import Spread

STEPS = 3
RESIDUAL, DIRECTION, IMAGE = range(3)  # rows of the workspace


@inline
def _add(work: Floats, row: int, factor: float, source: Floats, other: int) -> None:
    for column in range(0, work.shape[1], LANES):
        store(work, row, column, load(work, row, column) + factor * load(source, other, column))


@inline
def _add_four(work: Floats, Y: Floats, i: int, j: int, m: int, n: int, a: float, b: float, c: float, d: float) -> None:
    for at in range(0, work.shape[1], LANES):
        pairs = a * load(Y, i, at) + b * load(Y, j, at), c * load(Y, m, at) + d * load(Y, n, at)
        store(work, IMAGE, at, load(work, IMAGE, at) + (pairs[0] + pairs[1]))


@kernel
def _apply(work: Floats, G: Floats, ridge: float, Y: Floats, rows: Ints, w: Floats, target: np.float32) -> None:
    """IMAGE = (G + λ I) p + Σ w (y·p − target) y, for the DIRECTION p. Four cells share each load of p and IMAGE."""
    p = work[DIRECTION]
    for at in range(0, work.shape[1], LANES):
        store(work, IMAGE, at, ridge * load(work, DIRECTION, at))
    for a in range(0, len(G), 4):
        _add_four(work, G, a, a + 1, a + 2, a + 3, p[a], p[a + 1], p[a + 2], p[a + 3])
    for cell in range(0, len(rows) - 3, 4):
        i, j, m, n, v = rows[cell], rows[cell + 1], rows[cell + 2], rows[cell + 3], load(work, DIRECTION, 0)
        s0, s1, s2, s3 = v * load(Y, i, 0), v * load(Y, j, 0), v * load(Y, m, 0), v * load(Y, n, 0)
        for at in range(LANES, work.shape[1], LANES):
            v = load(work, DIRECTION, at)
            s0, s1 = s0 + v * load(Y, i, at), s1 + v * load(Y, j, at)
            s2, s3 = s2 + v * load(Y, m, at), s3 + v * load(Y, n, at)
        c0, c1 = w[cell] * (total(s0) - target), w[cell + 1] * (total(s1) - target)
        c2, c3 = w[cell + 2] * (total(s2) - target), w[cell + 3] * (total(s3) - target)
        _add_four(work, Y, i, j, m, n, c0, c1, c2, c3)
    for cell in range(len(rows) & -4, len(rows)):
        _add(work, IMAGE, w[cell] * (dot(work, DIRECTION, Y, rows[cell]) - target), Y, rows[cell])


@kernel
def _improve(
    X: Floats, Y: Floats, G: Floats, cells: Sparse, ridge: Floats, first: int, last: int, work: Floats
) -> None:
    """RESIDUAL is A x − b, so each step goes against its DIRECTION."""
    for row in range(first, last):
        start, stop = cells.starts[row], cells.starts[row + 1]
        rows, weights = cells.columns[start:stop], cells.weights[start:stop]
        copy_row(X, row, work, DIRECTION)
        _apply(work, G, ridge[row], Y, rows, weights, np.float32(1))
        copy_row(work, IMAGE, work, RESIDUAL)
        copy_row(work, IMAGE, work, DIRECTION)
        error = dot(work, RESIDUAL, work, RESIDUAL)
        for _ in range(STEPS):
            if error < 1e-20:
                break
            _apply(work, G, ridge[row], Y, rows, weights, np.float32(0))
            step = error / dot(work, DIRECTION, work, IMAGE)
            _add(X, row, -step, work, DIRECTION)
            _add(work, RESIDUAL, -step, work, IMAGE)
            before, error = error, dot(work, RESIDUAL, work, RESIDUAL)
            for at in range(0, work.shape[1], LANES):
                store(work, DIRECTION, at, load(work, RESIDUAL, at) + error / before * load(work, DIRECTION, at))


def improve_rows(X: Floats, Y: Floats, cells: Sparse, ridge: Floats, spread: Spread) -> None:
    """Move each row of X towards the minimum of Σ_all (x·y)² + Σ_cells weight (1 − x·y)² + ridge[row] ‖x‖²."""
    G = vectors(width := Y.shape[1], width)
    G[:] = Y.T @ Y
    spread(lambda first, last: _improve(X, Y, G, cells, ridge, first, last, vectors(3, width)), len(X), 512)
