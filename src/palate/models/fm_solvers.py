"""Three ways to fit a factorization machine. A feature's parameters are one row, θ_j = (w_j, v_j).

A prediction is linear in each θ_j, with the slope h = x_j (1, q − x_j v_j) where q = Σ_l x_l v_l. So ALS and Gibbs
sampling update a whole θ_j by one small solve, where libFM takes one coordinate at a time.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.draws import stream
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import LANES, load, store, total, vectors
from palate.kernels.least_squares import FIXED, accumulate, add_prior, clear, copy_row, dot, new_system, sample, solve
from palate.kernels.sparse import Sparse, lengths, transpose


class Problem(NamedTuple):
    rows: Sparse
    targets: Floats
    weights: Floats
    groups: Ints  # of each feature; under MCMC a group shares a prior
    fits_intercept: bool = True
    unbiased: int = -1  # a group whose features get no linear weight; ALS only

    @property
    def features(self) -> int:
        return len(self.groups)


class Machine(NamedTuple):
    intercept: Floats  # [w₀]
    theta: Floats


@inline
def _predict(machine: Machine, rows: Sparse, row: int, sums: Floats, at: int) -> float:
    """One row's prediction. Leaves (1, q) in `sums[at]`."""
    value, theta = machine.intercept[0], machine.theta
    for column in range(0, theta.shape[1], LANES):
        store(sums, at, column, 0)
        q = squares = load(sums, at, column)
        for cell in range(rows.starts[row], rows.starts[row + 1]):
            term = rows.values[cell] * load(theta, rows.columns[cell], column)
            q, squares = q + term, squares + term * term
        store(sums, at, column, q * q - squares)
        sums[at, 0] = 0 if column == 0 else sums[at, 0]  # the linear weights do not interact
        value += total(load(sums, at, column)) / 2
        store(sums, at, column, q)
    value += sums[at, 0]
    sums[at, 0] = 1
    return value


@kernel
def _predict_all(machine: Machine, rows: Sparse, sums: Floats, out: Floats) -> None:
    for row in range(len(out)):
        out[row] = _predict(machine, rows, row, sums, min(row, len(sums) - 1))


def evaluate(machine: Machine, rows: Sparse, sums: Floats | None = None) -> Floats:
    """Every row's prediction. Given a row of `sums` for each, it leaves their (1, q) there."""
    out = np.zeros(len(rows.starts) - 1, np.float32)
    _predict_all(machine, rows, vectors(1, machine.theta.shape[1]) if sums is None else sums, out)
    return out


class Work(NamedTuple):
    system: Floats
    slopes: Floats
    places: Ints
    weights: Floats
    weighted_targets: Floats
    before: Floats


@kernel
def _sweep(
    theta: Floats,
    k: int,
    by_feature: Sparse,
    weights: Floats,
    errors: Floats,
    sums: Floats,
    priors: Floats,
    groups: Ints,
    rng: Ints,
    work: Work,
) -> None:
    """Solve for each θ_j in turn, or with an `rng` draw it. `errors` and `sums` are kept current."""
    h, before = work.slopes, work.before
    for j in range(len(theta)):
        start, n = by_feature.starts[j], by_feature.starts[j + 1] - by_feature.starts[j]
        copy_row(theta, j, before, 0)
        for at in range(n):
            row, x = by_feature.columns[start + at], by_feature.values[start + at]
            for column in range(0, h.shape[1], LANES):
                store(h, at, column, x * (load(sums, row, column) - x * load(theta, j, column)))
            h[at, 0] = x
        for at in range(n):
            row = by_feature.columns[start + at]
            errors[row] += dot(h, at, theta, j)
            work.weights[at], work.weighted_targets[at] = weights[row], weights[row] * errors[row]
        clear(work.system)
        accumulate(work.system, h, work.places[:n], work.weights, work.weighted_targets)
        for a in range(k):
            add_prior(work.system, a, priors[groups[j], 0, a], priors[groups[j], 1, a])
        if len(rng) and n:
            sample(work.system, k, theta[j], rng)
        else:
            solve(work.system, k, theta[j])
        before[0, 0] = theta[j, 0]  # so that the 1 in `sums` stays
        for at in range(n):
            row, x = by_feature.columns[start + at], by_feature.values[start + at]
            errors[row] -= dot(h, at, theta, j)
            for column in range(0, h.shape[1], LANES):
                store(
                    sums, row, column, load(sums, row, column) + x * (load(theta, j, column) - load(before, 0, column))
                )


def _alternate(
    problem: Problem, machine: Machine, k: int, regularization: float, epochs: int, rng: np.random.Generator | None
) -> Iterator[None]:
    by_feature, theta, groups = transpose(problem.rows, problem.features), machine.theta, problem.groups
    longest, used = max(1, lengths(by_feature).max()), lengths(by_feature) > 0
    work = Work(
        new_system(k),
        vectors(longest, k),
        np.arange(longest, dtype=np.uint32),
        *np.zeros((2, longest), np.float32),
        vectors(1, k),
    )  # type: ignore[call-arg]
    sums, weights = vectors(len(problem.targets), k), problem.weights
    errors = problem.targets - evaluate(machine, problem.rows, sums)
    priors = np.zeros((groups.max() + 1, 2, k))  # precisions and means
    priors[:, 0] = regularization or 5.0
    priors[np.arange(len(priors)) == problem.unbiased, 0, 0] = FIXED
    draws = stream(rng.integers(2**62)) if rng else np.zeros(0, np.uint64)
    for epoch in range(epochs):
        if rng and epoch:  # Rendle 2012, section 3.3, with every hyperprior's constants at 1
            # Unweighted: a heavy row is fitted closely, which would pass for little noise, and fit it closer still.
            squares = (problem.weights > 0) @ errors.astype(float) ** 2
            weights = problem.weights * np.float32(rng.chisquare(1 + np.count_nonzero(problem.weights)) / (1 + squares))
            for group, (precision, mean) in enumerate(priors):
                own = theta[used & (groups == group), :k].astype(float)
                precision[:] = rng.chisquare(2 + len(own), k) / (1 + ((own - mean) ** 2).sum(axis=0) + mean**2)
                mean[:] = rng.normal(own.sum(axis=0) / (len(own) + 1), ((len(own) + 1) * precision) ** -0.5)
        mass = weights.sum(dtype=float)
        shift = np.float32(weights @ errors.astype(float) / mass + (rng.normal(0, mass**-0.5) if rng else 0))
        if problem.fits_intercept:
            machine.intercept[0] += shift
            errors -= shift
        _sweep(theta, k, by_feature, weights, errors, sums, priors, groups, draws, work)
        yield


@kernel
def _descend(machine: Machine, problem: Problem, order: Ints, rate: float, decay: Floats, sums: Floats) -> None:
    theta, rows = machine.theta, problem.rows
    for row in order:
        step = np.float32(rate * problem.weights[row] * (problem.targets[row] - _predict(machine, rows, row, sums, 0)))
        machine.intercept[0] += (
            problem.fits_intercept * step / 100
        )  # it is in every row, and at the full rate would only jitter
        for cell in range(rows.starts[row], rows.starts[row + 1]):
            j, x = rows.columns[cell], rows.values[cell]
            keep, linear = 1 / (1 + rate * decay[j]), theta[j, 0]
            for column in range(0, theta.shape[1], LANES):
                v = load(theta, j, column)
                store(theta, j, column, keep * (v + step * x * (load(sums, 0, column) - x * v)))
            theta[j, 0] = keep * (linear + step * x)


def _sgd(
    problem: Problem,
    machine: Machine,
    k: int,
    regularization: float,
    rate: float,
    epochs: int,
    rng: np.random.Generator,
) -> Iterator[None]:
    # Each of a feature's rows bears its share of the penalty, so the objective is that of ALS.
    decay = regularization / np.maximum(np.bincount(problem.rows.columns, minlength=problem.features), 1)
    for epoch in range(epochs):
        _descend(
            machine, problem, rng.permutation(len(problem.targets)), rate * (1 - epoch / epochs), decay, vectors(1, k)
        )
        yield


SOLVERS: dict[str, Callable[..., Iterator[None]]] = {
    "mcmc": lambda problem, machine, k, ridge, rate, epochs, rng: _alternate(problem, machine, k, ridge, epochs, rng),
    "als": lambda problem, machine, k, ridge, rate, epochs, rng: _alternate(problem, machine, k, ridge, epochs, None),
    "sgd": _sgd,
}
