"""The click objective's import fit, in parts that separate machines can solve, with the store's own kernels."""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import Scale
from palate.kernels.jit import pin
from palate.kernels.rows import Rows
from palate.kernels.sparse import Sparse, lengths, sparse
from palate.policies.base import Learner, Policy, Task
from palate.policies.bayes_mf.click import IMPORT_SWEEPS, find_typical
from palate.policies.bayes_mf.click_model import AMOUNT, DENSITY, PAIRS, TARGET
from palate.policies.bayes_mf.posterior import SEEDS
from palate.policies.bayes_mf.solver import sweep

SHARED_SWEEPS = IMPORT_SWEEPS - 1  # the store makes the last


class Solved(NamedTuple):
    """What one side needs of the other. The last two are sums over its rows."""

    mean: Floats
    gram: Floats
    total: Floats


def pairs_of(learner: Learner, users: Ints, items: Ints) -> tuple[Sparse, Floats]:
    """After a part of an import: the pairs of those users, with the items renumbered, and the part's totals."""
    state, rows = learner.state, learner.state.users.rows
    sizes = rows.length[users].astype(np.int64)
    slots = np.repeat(rows.start[users] - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
    pairs = state.pairs[rows.pair[slots]]
    return sparse(
        np.append(0, sizes.cumsum()), items[rows.other[slots]], pairs[:, AMOUNT], pairs[:, TARGET]
    ), state.outside


def finish_totals(totals: Floats, users: int, items: int) -> None:
    """Once the parts' totals have been added up."""
    find_typical(totals)
    totals[DENSITY] = totals[PAIRS] / (users * items)


def first_items(policy: Policy, seed: int, items: int) -> Solved:
    side = policy.start(Task(1, 1, 0, seed, "click")).items
    return Solved(side.seeds[np.arange(items) % SEEDS], side.gram, side.total)


def joined(parts: list[tuple[Ints, Solved]], size: int) -> Solved:
    mean = np.zeros((size, parts[0][1].mean.shape[1]), np.float32)
    for rows, part in parts:
        mean[rows] = part.mean
    return Solved(mean, np.sum([part.gram for _, part in parts], 0), np.sum([part.total for _, part in parts], 0))


def solve(
    numbers: Ints, cells: Sparse, policy: Policy, seed: int, of_items: int, size: int, other: Solved, totals: Floats
) -> Solved:
    """The rows with those `numbers`, of a side that has `size` in all, given the whole of the other side."""
    sizes, n = (len(other.mean), len(numbers)), len(cells.values)
    state = policy.start(Task(sizes[1 - of_items], sizes[of_items], 0, seed, "click"))
    own, theirs = (state.items, state.users) if of_items else (state.users, state.items)
    pairs = np.zeros((n, state.pairs.shape[1]), np.float32)
    pairs[:, AMOUNT], pairs[:, TARGET], state.outside[:] = cells.values, cells.weights, totals
    theirs.posterior.mean[:], theirs.gram[:], theirs.total[:] = other
    theirs.rows.used[1] = len(other.mean)
    own.history[:] = np.add.reduceat(cells.values > 0, cells.starts[:-1], dtype=int)
    own.largest[:] = np.maximum.reduceat(cells.values, cells.starts[:-1])
    own.seed[:], places = numbers % SEEDS * of_items, np.arange(max(n, len(numbers)), dtype=np.uint32)
    arena = cells.starts, lengths(cells).astype(np.uint32), cells.columns, places, places[: len(numbers)]
    side = own._replace(rows=Rows(*arena, np.array([n, size, n]), own.rows.vacant))
    sweep(
        pin(state._replace(pairs=pairs, **{"items" if of_items else "users": side})), Scale(1.0, 5.0), of_items, False
    )
    return Solved(own.posterior.mean, own.gram, own.total)
