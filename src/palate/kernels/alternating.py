"""Half a pass of alternating least squares, or of Gibbs sampling: every row of X, given Y."""

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.draws import scramble
from palate.kernels.jit import kernel
from palate.kernels.least_squares import accumulate, copy_system, new_system, sample, solve
from palate.kernels.sparse import Sparse
from palate.kernels.threads import Spread


@kernel
def _solve_rows(
    X: Floats,
    Y: Floats,
    k: int,
    cells: Sparse,
    shared: Floats,
    ridge: Floats,
    free: int,
    salt: int,
    first: int,
    last: int,
    system: Floats,
    rng: Ints,
) -> None:
    for row in range(first, last):
        start, stop = cells.starts[row], cells.starts[row + 1]
        copy_system(shared, system)
        accumulate(system, Y, cells.columns[start:stop], cells.weights[start:stop], cells.values[start:stop])
        for a in range(free, k):
            system[a, a] += ridge[row]
        if salt:
            rng[0] = scramble(np.uint64(salt), row)
            sample(system, k, X[row], rng)
        else:
            solve(system, k, X[row])


def solve_rows(
    X: Floats,
    Y: Floats,
    cells: Sparse,
    A: Floats,
    b: Floats,
    ridge: Floats,
    spread: Spread,
    free: int = 0,
    salt: int = 0,
) -> None:
    """For each row, solve (A + ridge[row] I + Σ weight y yᵀ) x = b + Σ value y, over the row's `cells`.

    The ridge spares the first `free` coordinates.
    With a `salt`, draw x instead from the Gaussian of which that is the mean and the precision.
    """
    k = len(b)
    shared = new_system(k)
    shared[:k, :k], shared[-1, :k] = A, b

    def job(first: int, last: int) -> None:
        _solve_rows(X, Y, k, cells, shared, ridge, free, salt, first, last, new_system(k), np.zeros(1, np.uint64))

    spread(job, len(X), 512)
