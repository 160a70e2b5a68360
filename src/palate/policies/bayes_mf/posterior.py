"""Gaussian posteriors of the rows of one side of a factorization, kept current at a constant cost an event.

A short row is solved from its history each time. A long one keeps its normal equations, adds each new
observation to them, and rebuilds them once that has happened for a tenth of its length, since the other side
has moved meanwhile. Only long rows own a matrix, so memory stays proportional to the events.
"""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import LANES, load, padded, store, vectors
from palate.kernels.least_squares import accumulate, add_prior, clear, copy_system, new_system, solve
from palate.kernels.rows import Rows, active_rows
from palate.policies.bayes_mf.feature_priors import (
    Priors,
    add_shift,
    is_described,
    note_target,
    note_weight,
    revisit_traits,
)

GROWTH = 0.1
SEEDS = 256  # rows of small random prior means, which keep the items' factors from all being 0


class Posterior(NamedTuple):
    mean: Floats
    variance: Floats  # of each coordinate, given the others; 0 for a row that was never observed. It may have no rows
    slot: Ints  # a long row's place in `systems`; 0 for a short row
    systems: Floats
    due: Ints  # by slot: updates left before a rebuild
    counters: Ints  # [slots in use, the next row to revisit, the budget for that]
    priors: Priors


class Workspace(NamedTuple):
    system: Floats
    prior: Floats  # two rows: precisions and means
    spread: Floats
    others: Ints
    weights: Floats  # for each cell of the row being solved
    weighted_targets: Floats  # weight × target


def new_posterior(rows: int, pairs: int, k: int, priors: Priors, variances: bool = True) -> Posterior:
    slots = 1 + min(rows, pairs // (2 * padded(k)))
    return Posterior(
        mean=vectors(rows, k),
        variance=vectors(rows * variances, k),
        slot=np.zeros(rows, np.uint32),
        systems=vectors(slots, padded(k) + 1, k),
        due=np.zeros(slots, np.int32),
        counters=np.zeros(3, np.int64),
        priors=priors,
    )


def new_workspace(longest: int, k: int) -> Workspace:
    weights, weighted_targets = np.ones(longest, np.float32), np.zeros(longest, np.float32)
    return Workspace(new_system(k), vectors(2, k), vectors(1, k), np.zeros(1, np.uint32), weights, weighted_targets)


@kernel
def _add_cells(system: Floats, other: Posterior, others: Ints, work: Workspace) -> None:
    """Variational Bayes (Lim and Teh 2007): E[y yᵀ] counts the other side's variance as well as its mean."""
    accumulate(system, other.mean, others, work.weights, work.weighted_targets)
    if not len(other.variance):
        return
    for column in range(0, system.shape[1], LANES):
        spread = work.weights[0] * load(other.variance, others[0], column)
        for n in range(1, len(others)):
            spread += work.weights[n] * load(other.variance, others[n], column)
        store(work.spread, 0, column, spread)
    for a in range(system.shape[1]):
        system[a, a] += work.spread[0, a]


@inline
def can_update(side: Posterior, row: int) -> bool:
    return bool(side.due[side.slot[row]] > 0)


@kernel
def rank_one_update(side: Posterior, row: int, other: Posterior, other_row: int, work: Workspace) -> None:
    """Add one cell, or a change in one, to a long row's equations, and put those in `work.system`."""
    slot = side.slot[row]
    work.others[0] = other_row
    _add_cells(side.systems[slot], other, work.others, work)
    side.due[slot] -= 1
    copy_system(side.systems[slot], work.system)


@inline
def gather(other: Posterior, others: Ints, work: Workspace) -> None:
    """Put in `work.system` the equations of a row whose cells are `others`."""
    clear(work.system)
    _add_cells(work.system, other, others, work)


@kernel
def rebuild(side: Posterior, row: int, other: Posterior, others: Ints, work: Workspace) -> None:
    """The same, and keep them if the row is long."""
    gather(other, others, work)
    if len(others) >= 2 * work.system.shape[1]:
        if side.slot[row] == 0:
            side.counters[0] += 1
            side.slot[row] = side.counters[0]
        copy_system(work.system, side.systems[side.slot[row]])
        side.due[side.slot[row]] = GROWTH * len(others)


@kernel
def solve_posterior(side: Posterior, rows: Rows, row: int, k: int, noise: float, work: Workspace) -> None:
    """Add `work.prior` to `work.system` and solve for the row. Both are in units of 1 / `noise`.

    The prior is first moved by the row's traits, which then learn from the result.
    """
    described = is_described(side.priors, row)
    if described:
        add_shift(side.priors, row, work.prior, 1)
        note_weight(side.priors, row, k, work.system, work.prior)
    for a in range(k):
        add_prior(work.system, a, work.prior[0, a], work.prior[1, a])
    for a in range(k if len(side.variance) else 0):
        side.variance[row, a] = np.float32(noise) / work.system[a, a]
    solve(work.system, k, side.mean[row])
    if described:
        note_target(side.priors, row, k, side.mean[row], work.prior)
        revisit_traits(side.priors, side.mean, rows)


@inline
def add_to_budget(side: Posterior, cells: int) -> None:
    """Add that many cells to the budget for refitting old rows."""
    side.counters[2] += cells


@kernel
def next_revisit(side: Posterior, rows: Rows) -> int:
    """The next row in rotation, if the budget pays for rebuilding it. Else −1."""
    row = int64(rows.active[side.counters[1]])
    cost = rows.length[row] + 2 * side.mean.shape[1]
    if side.counters[2] < cost:
        return -1
    side.counters[1] = (side.counters[1] + 1) % active_rows(rows)
    side.counters[2] -= cost
    return row
