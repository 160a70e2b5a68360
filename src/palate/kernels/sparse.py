"""A fixed sparse matrix in compressed rows, and the products that batch models share."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from palate.kernels.arrays import Array, Floats, Ints
from palate.kernels.jit import kernel
from palate.kernels.least_squares import dot


class Sparse(NamedTuple):
    starts: Ints
    columns: Ints
    values: Floats
    weights: Floats


def sparse(starts: Array, columns: Array, values: Array, weights: Array | None = None) -> Sparse:
    """A `Sparse` of the one set of types for which kernels are compiled."""
    parts = starts, columns, values, np.ones(len(values)) if weights is None else weights
    types = np.int64, np.uint32, np.float32, np.float32
    return Sparse(*(np.require(part, kind, ["C", "W"]) for part, kind in zip(parts, types, strict=True)))


def grouped(rows: Array, columns: Array, count: int) -> Sparse:
    """`count` rows of ones, each with its columns in the order given."""
    order = np.argsort(rows, kind="stable")
    return sparse(np.searchsorted(rows[order], np.arange(count + 1)), columns[order], np.ones(len(order)))


def columns_of(matrix: Sparse, row: int) -> Ints:
    return matrix.columns[matrix.starts[row] : matrix.starts[row + 1]]


def lengths(matrix: Sparse) -> Ints:
    return np.diff(matrix.starts)


def row_numbers(matrix: Sparse) -> Ints:
    """The row of each cell."""
    return np.repeat(np.arange(len(matrix.starts) - 1, dtype=np.uint32), lengths(matrix))


def row_sums(matrix: Sparse, of: Array) -> Array:
    sums, filled = np.zeros(len(matrix.starts) - 1), lengths(matrix) > 0
    sums[filled] = np.add.reduceat(of, matrix.starts[:-1][filled], dtype=float)
    return sums


def take(matrix: Sparse, cells: Array) -> Sparse:
    """The same `starts`, over those cells in that order."""
    return Sparse(matrix.starts, matrix.columns[cells], matrix.values[cells], matrix.weights[cells])


def select(matrix: Sparse, keep: Array) -> Sparse:
    """The matrix with only the cells where `keep` is true."""
    starts = np.concatenate([[0], np.cumsum(keep)])[matrix.starts]
    return take(matrix, keep)._replace(starts=starts)


def as_scipy(matrix: Sparse, width: int, values: Array | None = None) -> scipy.sparse.csr_array:
    parts = matrix.values if values is None else values, matrix.columns.view(np.int32), matrix.starts
    return scipy.sparse.csr_array(parts, shape=(len(matrix.starts) - 1, width))


def transpose(matrix: Sparse, width: int) -> Sparse:
    order = as_scipy(matrix, width, np.arange(len(matrix.values))).tocsc()
    return sparse(order.indptr, order.indices, matrix.values[order.data], matrix.weights[order.data])


@kernel
def pair_dots(P: Floats, users: Ints, Q: Floats, items: Ints, out: Floats) -> None:
    """`(P[users] * Q[items]).sum(axis=1)`."""
    for n in range(len(out)):
        out[n] = dot(P, users[n], Q, items[n])
