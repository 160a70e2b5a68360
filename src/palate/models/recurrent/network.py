"""A network that reads a user's items one at a time, into a state of constant size.

    x = normalised(the item's vector)
    a = squashed(x G + g)                     for each coordinate of three running means
    h ← a h + (1 − a) x
    z = (x, normalised(h₁), normalised(h₂), normalised(h₃))
    query = normalised(z D + relu(z H) O)     with biases, and with its first coordinate set to 1

An item's score is the query times its vector, whose first coordinate is thus a bias. A state is (x, h₁, h₂, h₃).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import LANES, load, store, total, vectors
from palate.kernels.sparse import Sparse

DECAYS = 0.5, 0.82, 0.97  # of the running means, before training
PARTS = 1 + len(DECAYS)  # of a state
LONGEST_READ = 200  # items of a history, beyond which a state has all but forgotten
HIDDEN = 2  # units for each factor


class Weights(NamedTuple):
    flat: Floats  # the memory of the others
    gates: Floats  # G, and g as its last row
    first: Floats  # D and H side by side, and their biases as the last row
    second: Floats  # O


class Buffers(NamedTuple):
    """For one user at a time. Each is one row."""

    gates: Floats
    normalised: Floats
    units: Floats
    state: Floats
    query: Floats


def _shapes(factors: int) -> list[tuple[int, int]]:
    d = factors
    return [(d + 1, len(DECAYS) * d), (PARTS * d + 1, (1 + HIDDEN) * d), (HIDDEN * d, d)]


def weight_count(factors: int) -> int:
    return sum(map(math.prod, _shapes(factors)))


def as_weights(flat: Floats, factors: int) -> Weights:
    parts = np.split(flat, np.cumsum([math.prod(shape) for shape in _shapes(factors)])[:-1])
    return Weights(flat, *(part.reshape(shape) for part, shape in zip(parts, _shapes(factors), strict=True)))


def first_weights(factors: int, rng: np.random.Generator) -> Weights:
    weights = as_weights(vectors(weight_count(factors)), factors)
    for matrix in weights.first[:-1], weights.second:
        matrix[:] = rng.normal(0, 0.5 / math.sqrt(len(matrix)), matrix.shape)
    centred = 2 * np.repeat(DECAYS, factors) - 1
    weights.gates[-1] = centred / np.sqrt(1 - centred**2)
    return weights


def new_buffers(factors: int) -> Buffers:
    return Buffers(*(vectors(1, n * factors) for n in (len(DECAYS), PARTS, 1 + HIDDEN, PARTS, 1)))


@inline
def squashed(x: Any) -> Any:
    """A sigmoid that needs no exponential."""
    return np.float32(0.5) + np.float32(0.5) * x / np.sqrt(np.float32(1) + x * x)


@inline
def normalise(source: Floats, row: int, start: int, target: Floats, to_row: int, to: int, width: int) -> float:
    """Copy `width` values, scaled to a mean square of 1. Returns the scale."""
    squares = load(source, row, start) * load(source, row, start)
    for column in range(LANES, width, LANES):
        squares += load(source, row, start + column) * load(source, row, start + column)
    scale = np.float32(1) / np.sqrt(total(squares) / np.float32(width) + np.float32(1e-8))
    for column in range(0, width, LANES):
        store(target, to_row, to + column, scale * load(source, row, start + column))
    return scale


@kernel
def _add_product(x: Floats, matrix: Floats, out: Floats) -> None:
    """`out[0] += x @ matrix`, over the columns of the matrix."""
    for first in range(0, len(x), LANES):
        part = x[first : first + LANES]
        for column in range(0, matrix.shape[1], LANES):
            even, odd = load(out, 0, column), 0 * load(out, 0, column)
            for n in range(0, LANES, 2):
                even += part[n] * load(matrix, first + n, column)
                odd += part[n + 1] * load(matrix, first + n + 1, column)
            store(out, 0, column, even + odd)


@inline
def _affine(x: Floats, matrix: Floats, out: Floats) -> None:
    for column in range(0, matrix.shape[1], LANES):
        store(out, 0, column, load(matrix, len(x), column))
    _add_product(x, matrix, out)


@kernel
def advance(weights: Weights, Q: Floats, item: int, states: Floats, user: int, work: Buffers) -> None:
    """Take an item into a user's state."""
    d, gates = Q.shape[1], work.gates[0]
    normalise(Q, item, 0, states, user, 0, d)
    _affine(states[user, :d], weights.gates, work.gates)
    for at in range(len(gates)):
        gates[at] = squashed(gates[at])
    for part in range(1, PARTS):
        for column in range(0, d, LANES):
            x, kept = load(states, user, column), load(work.gates, 0, (part - 1) * d + column)
            store(states, user, part * d + column, x + kept * (load(states, user, part * d + column) - x))


@kernel
def find_query(weights: Weights, states: Floats, user: int, work: Buffers) -> None:
    """Into `work.query`."""
    d = work.query.shape[1]
    for part in range(PARTS):
        normalise(states, user, part * d, work.normalised, 0, part * d, d)
    _affine(work.normalised[0], weights.first, work.units)
    hidden = work.units[0, d:]
    for at in range(len(hidden)):
        hidden[at] = max(hidden[at], np.float32(0))
    _add_product(hidden, weights.second, work.units)
    normalise(work.units, 0, 0, work.query, 0, 0, d)
    work.query[0, 0] = 1


@kernel
def _read(weights: Weights, Q: Floats, sequences: Sparse, states: Floats, P: Floats, work: Buffers) -> None:
    for user in range(len(states)):
        items: Ints = sequences.columns[sequences.starts[user] : sequences.starts[user + 1]]
        for item in items:
            advance(weights, Q, int64(item), states, user, work)
        find_query(weights, states, user, work)
        for column in range(0, P.shape[1], LANES):
            store(P, user, column, load(work.query, 0, column))


def read(weights: Weights, Q: Floats, sequences: Sparse, states: Floats) -> Floats:
    """Advance each row of `states` through its row of `sequences`, and return the queries."""
    P = vectors(len(states), Q.shape[1])
    _read(weights, Q, sequences, states, P, new_buffers(Q.shape[1]))
    return P
