"""Weighted least squares for one row of a factorization: min Σ w (t − x·y)² + Σ λₐ (xₐ − mₐ)².

A *system* holds the normal equations A x = b as a matrix of `width + 1` rows: A's upper triangle, then b.
What lies below the diagonal is meaningless.
"""

import math
from typing import Any

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.draws import normal
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import LANES, load, padded, prefetch, store, total, vectors

FIXED = 2.0**60
"""A prior precision that holds a coordinate at its prior mean, as the 1 opposite a bias is held."""

_BLOCK = 64  # vectors that stay in the first-level cache while every tile passes over them
_CACHED, _FETCHED = 2**20, 11  # from that many numbers, each tile first asks for that many vectors of the next block


def new_system(factors: int) -> Floats:
    return vectors(padded(factors) + 1, factors)


@inline
def dot(a: Floats, i: int, b: Floats, j: int) -> float:
    """`a[i] @ b[j]`."""
    products = load(a, i, 0) * load(b, j, 0)
    for column in range(LANES, a.shape[1], LANES):
        products += load(a, i, column) * load(b, j, column)
    return total(products)


@kernel
def dots(a: Floats, i: int, b: Floats, rows: Ints, out: Floats) -> None:
    """`out[:] = b[rows] @ a[i]`. At the usual widths, `a[i]` stays in registers."""
    if a.shape[1] == LANES:
        first = load(a, i, 0)
        for n in range(len(rows)):
            out[n] = total(first * load(b, rows[n], 0))
    elif a.shape[1] == 2 * LANES:
        first, second = load(a, i, 0), load(a, i, LANES)
        for n in range(len(rows)):
            out[n] = total(first * load(b, rows[n], 0) + second * load(b, rows[n], LANES))
    else:
        for n in range(len(rows)):
            out[n] = dot(a, i, b, rows[n])


@kernel
def dots_of_all(a: Floats, i: int, b: Floats, out: Floats) -> float:
    """`out[:] = b @ a[i]`, and its largest. Reading strictly in order is quicker than any cleverer arithmetic."""
    largest: Any = np.float32(-np.inf)
    if b.shape[1] == 2 * LANES:
        first, second = load(a, i, 0), load(a, i, LANES)
        for n in range(len(b)):
            product = out[n] = total(first * load(b, n, 0) + second * load(b, n, LANES))
            largest = product if product > largest else largest
    else:
        for n in range(len(b)):
            product = out[n] = dot(a, i, b, n)
            largest = product if product > largest else largest
    return float(largest)


@inline
def copy_row(source: Floats, i: int, target: Floats, j: int) -> None:
    for column in range(0, source.shape[1], LANES):
        store(target, j, column, load(source, i, column))


@inline
def copy_system(source: Floats, target: Floats) -> None:
    for column in range(0, source.shape[1], LANES):
        for row in range(len(source)):
            store(target, row, column, load(source, row, column))


@inline
def clear(system: Floats) -> None:
    for column in range(0, system.shape[1], LANES):
        for row in range(len(system)):
            store(system, row, column, 0)


@inline
def _add_tile(system: Floats, a: int, column: int, y: Floats, rows: Ints, weights: Floats) -> None:
    """Add w y yᵀ to eight rows and one lane of columns, which stay in registers throughout."""
    s0, s1 = load(system, a, column), load(system, a + 1, column)
    s2, s3 = load(system, a + 2, column), load(system, a + 3, column)
    s4, s5 = load(system, a + 4, column), load(system, a + 5, column)
    s6, s7 = load(system, a + 6, column), load(system, a + 7, column)
    for n in range(len(rows)):
        v, f = weights[n] * load(y, rows[n], column), y[rows[n], np.uint32(a) :]
        s0, s1, s2, s3 = s0 + f[0] * v, s1 + f[1] * v, s2 + f[2] * v, s3 + f[3] * v
        s4, s5, s6, s7 = s4 + f[4] * v, s5 + f[5] * v, s6 + f[6] * v, s7 + f[7] * v
    for offset, lanes in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
        store(system, a + offset, column, lanes)


@kernel
def accumulate(system: Floats, y: Floats, rows: Ints, weights: Floats, weighted_targets: Floats) -> None:
    """For each of the `rows` of `y`, add w y yᵀ to A and its pull (w t) times y to b."""
    width = y.shape[1]
    for first in range(0, len(rows), _BLOCK):
        block = rows[first : first + _BLOCK]
        coming = rows[first + _BLOCK : first + 2 * _BLOCK * (y.size > _CACHED)]
        for column in range(0, width, LANES):
            b = load(system, width, column)
            for n in range(len(block)):
                b += weighted_targets[first + n] * load(y, block[n], column)
            store(system, width, column, b)
            for a in range(0, column + LANES, 8):
                for row in coming[:_FETCHED]:
                    prefetch(y[row], 0)
                    prefetch(y[row], width - LANES)
                coming = coming[_FETCHED:]
                _add_tile(system, a, column, y, block, weights[first:])


@inline
def add_prior(system: Floats, a: int, precision: float, mean: float) -> None:
    system[a, a] += precision
    system[len(system) - 1, a] += precision * mean


@kernel
def eliminate(system: Floats, k: int, x: Floats) -> None:
    """Factor the first `k` equations in place as A = Uᵀ D⁻¹ U, with D the diagonal of U: Cholesky's
    method without square roots. The diagonal is left as 1 / D, and `x` as the right side of U x = c."""
    width = system.shape[1]
    for j in range(k):
        pivot = system[np.uint32(j)]
        inverse = np.float32(1) / pivot[np.uint32(j)]
        c = x[np.uint32(j)] = system[np.uint32(width), np.uint32(j)]
        for column in range(j & -LANES, width, LANES):
            scaled = inverse * load(system, j, column)
            for i in range(j + 1, min(k, column + LANES)):
                store(system, i, column, load(system, i, column) - pivot[np.uint32(i)] * scaled)
            store(system, width, column, load(system, width, column) - c * scaled)
        pivot[np.uint32(j)] = inverse


@kernel
def substitute(system: Floats, k: int, x: Floats) -> None:
    """After `eliminate`, turn `x` into the solution."""
    for j in range(k - 1, -1, -1):
        at = np.uint32(j)
        known = x[at] = x[at] * system[at, at]
        for i in range(j):
            x[i] -= system[i, at] * known


@inline
def solve(system: Floats, k: int, x: Floats) -> None:
    """Set `x[:k]` to the solution. The system is used up."""
    eliminate(system, k, x)
    substitute(system, k, x)


@kernel
def sample(system: Floats, k: int, x: Floats, rng: Ints) -> None:
    """Draw `x[:k]` from the Gaussian with precision A and mean A⁻¹ b. The system is used up."""
    eliminate(system, k, x)
    for a in range(k):
        x[a] += normal(rng) / math.sqrt(system[a, a])
    substitute(system, k, x)


@kernel
def variance_along(system: Floats, k: int, y: Floats, work: Floats) -> float:
    """After `eliminate`, yᵀ A⁻¹ y: the variance of x·y."""
    variance = 0.0
    for a in range(k):
        work[a] = y[a]
    for a in range(k):
        step = work[a] * system[a, a]
        variance += work[a] * step
        for i in range(a + 1, k):
            work[i] -= system[a, i] * step
    return variance
