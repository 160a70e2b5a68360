"""Similarities between the rows of a sparse matrix, of which only each row's best are ever held."""

import math
from collections.abc import Callable

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import kernel
from palate.kernels.selection import top
from palate.kernels.sparse import Sparse, lengths, row_sums, sparse
from palate.kernels.threads import Spread

SIMILARITIES = ("pearson", "cosine", "jaccard")
PEARSON, COSINE, JACCARD = range(3)
Compare = Callable[[int, Floats, Ints], int]
"""`overlaps`, with its first two arguments given."""


@kernel
def overlaps(rows: Sparse, columns: Sparse, row: int, sums: Floats, met: Ints) -> int:
    """For each other row, sum 1, a b, a² and b² over the columns that it shares. Lists those rows in `met`."""
    found = 0
    for at in range(rows.starts[row], rows.starts[row + 1]):
        a, start, stop = rows.values[at], columns.starts[rows.columns[at]], columns.starts[rows.columns[at] + 1]
        others, values = columns.columns[start:stop], columns.values[start:stop]
        for n in range(len(others)):
            other, b = others[n], values[n]
            if sums[other, 0] == 0:
                met[found] = other
                found += 1
            sums[other, 0] += np.float32(1)
            sums[other, 1] += a * b
            sums[other, 2] += a * a
            sums[other, 3] += b * b
    return found


@kernel
def _best(
    norms: Floats,
    kind: int,
    shrinkage: float,
    row: int,
    sums: Floats,
    met: Ints,
    scores: Floats,
    chosen: Ints,
) -> int:
    """Leave the positive similarities of `row` in `met` and `scores`, and the places of the best in `chosen`."""
    kept = 0
    for other in met:
        shared, product = sums[other, 0], sums[other, 1]
        if kind == PEARSON:
            similarity = product / math.sqrt(sums[other, 2] * sums[other, 3]) * (shared > 1)
        elif kind == COSINE:
            similarity = product / (norms[row] * norms[other])
        else:
            similarity = shared / (norms[row] + norms[other] - shared)
        sums[other, :] = 0
        if similarity > 0 and other != row:
            met[kept], scores[kept] = other, similarity * shared / (shared + shrinkage)
            kept += 1
    top(scores[:kept], np.uint64(row), chosen[:kept])
    return min(kept, len(chosen))


def nearest(rows: Sparse, compare: Compare, similarity: str, shrinkage: float, count: int, spread: Spread) -> Sparse:
    """Each row's `count` most similar rows, best first, among those that `compare` meets.

    Pearson's correlation is over the columns that both rows have, and takes the values as already centred.
    A similarity that rests on n shared columns is multiplied by n / (n + shrinkage).
    """
    n, kind = len(rows.starts) - 1, SIMILARITIES.index(similarity)
    norms = np.sqrt(row_sums(rows, rows.values**2)) if kind == COSINE else lengths(rows).astype(float)

    def job(first: int, last: int) -> list[tuple[Ints, Floats]]:
        sums, met, scores = np.zeros((n, 4), np.float32), np.zeros(n, np.uint32), np.zeros(n)
        chosen, found = np.zeros(count, np.uint32), list[tuple[Ints, Floats]]()
        for row in range(first, last):
            others = met[: compare(row, sums, met)]
            best = chosen[: _best(norms, kind, shrinkage, row, sums, others, scores, chosen)]
            found.append((met[best], scores[best].astype(np.float32)))
        return found

    others, values = zip(*(row for block in spread(job, n, max(256, n // 64)) for row in block), strict=True)
    return sparse(np.cumsum([0, *map(len, others)]), np.concatenate(others), np.concatenate(values))


@kernel
def weighted_sums(left: Sparse, right: Sparse, row: int, sums: Floats) -> None:
    """Row `row` of `left @ right` in `sums[:, 0]`, and of the same product of the weights in `sums[:, 1]`."""
    sums[:] = 0
    for at in range(left.starts[row], left.starts[row + 1]):
        value, weight, middle = left.values[at], left.weights[at], left.columns[at]
        start, stop = right.starts[middle], right.starts[middle + 1]
        columns, values, weights = right.columns[start:stop], right.values[start:stop], right.weights[start:stop]
        for n in range(len(columns)):
            sums[columns[n], 0] += value * values[n]
            sums[columns[n], 1] += weight * weights[n]
