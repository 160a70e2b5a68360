"""The factorization machine (Rendle 2010, 2012), for events or for any sparse features.

    ŷ = w₀ + Σ_j w_j x_j + Σ_{j<l} (v_j·v_l) x_j x_l

On one column for each user and each item, it is factorization with biases.
"""

import time
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import polars as pl
import scipy.sparse

from palate.errors import DataError, SettingError
from palate.kernels.arrays import Floats
from palate.kernels.lanes import vectors
from palate.kernels.sparse import Sparse, row_numbers, sparse
from palate.models.base import Model
from palate.models.fitted import Fitted
from palate.models.fitting import HELD_OUT, MIN_CELLS, climb, refuse_divergence
from palate.models.fm_solvers import SOLVERS, Machine, Problem, evaluate
from palate.models.training import Parameters, Training, Units, standardised
from palate.progress import progress_bar
from palate.settings import MAX_SEED, choice, setting, whole


class FM(Model):
    """`solver` is "mcmc", which averages `samples` draws and learns its own regularization, "als" or "sgd".

    `regularization` is a plain L2 penalty on each feature's parameters, and `learning_rate` is for "sgd".
    """

    name = "fm"
    takes_weights = True
    biases = 2

    factors: int = setting(15, 1, 255)
    solver: str = choice(*SOLVERS)
    regularization: float | None = setting(None, 1e-3)
    learning_rate: float = setting(0.02, 1e-9)
    epochs: int = setting(40, 1, 100_000)
    samples: int = setting(30, 1, 1000)

    def ladders(self, data: Training | None) -> dict[str, tuple[float, float]]:
        return {} if self.solver == "mcmc" else {"regularization": (12, 1.5)}

    def _machines(self, problem: Problem, start: Machine | None, seed: int) -> Iterator[list[Machine]]:
        """After each epoch, the machines whose mean is the model; none while a sampler is still under way."""
        rng, k = np.random.default_rng(seed), self.factors + 1
        theta, used = vectors(problem.features, k), np.bincount(problem.rows.columns, minlength=problem.features) > 0
        theta[used, 1:k] = rng.normal(0, 0.05, (used.sum(), self.factors))
        if start:
            known = np.flatnonzero(start.theta.any(axis=1))
            theta[known] = start.theta[known]
        machine, draws = Machine(start.intercept.copy() if start else np.zeros(1), theta), []
        kept = np.linspace(self.epochs, 1 + self.epochs // 4, self.samples).round()
        passes = SOLVERS[self.solver](
            problem, machine, k, self.regularization or 0.0, self.learning_rate, self.epochs, rng
        )
        for epoch, _ in enumerate(passes, 1):
            refuse_divergence(self, {"Q": theta}, epoch)
            if self.solver != "mcmc":
                yield [machine]
                continue
            if epoch in kept:
                draws.append(Machine(machine.intercept.copy(), theta.copy()))
            yield draws if epoch == self.epochs else []

    def train(self, data: Training) -> Iterator[Parameters]:
        cells, k = data.by_user, self.factors + 1
        columns = np.column_stack([row_numbers(cells), cells.columns + data.users]).ravel()
        rows = sparse(np.arange(0, len(columns) + 1, 2), columns, np.ones(len(columns)))
        groups = np.repeat([0, 1], [data.users, data.items])
        for machines in self._machines(Problem(rows, cells.values, cells.weights, groups), None, data.seed):
            n = len(machines)
            P, Q = vectors(data.users, 2 + n * self.factors), vectors(data.items, 2 + n * self.factors)
            P[:, 1] = Q[:, 0] = 1
            for at, (intercept, theta) in enumerate(machines):
                users, items, place = theta[: data.users], theta[data.users :], 2 + at * self.factors
                P[:, 0] += (intercept[0] + users[:, 0]) / n
                Q[:, 1] += items[:, 0] / n
                P[:, place : place + self.factors], Q[:, place : place + self.factors] = (
                    users[:, 1:k] / n,
                    items[:, 1:k],
                )
            yield {"P": P, "Q": Q} if machines else {}

    def fit_features(
        self, X: Any, y: Any, weights: Any = None, *, warm_start: bool = False, seed: int = 0, progress: bool = True
    ) -> Self:
        """Fit the targets `y` to the rows of `X`, a scipy sparse matrix or an array, and return this model.

        With `warm_start` it goes on from its last fit, and `X` may have gained columns on the right.
        """
        (rows, features), seed = _feature_rows(X), whole("seed", seed, 0, MAX_SEED)
        n = len(rows.starts) - 1
        y, weights = _numbers("y", y, n), np.ones(n) if weights is None else _numbers("weights", weights, n)
        if weights.min() < 0 or weights.max() == 0:
            raise DataError("weights must be 0 or more, and not all 0.")
        algorithm, start = self, None
        units = standardised(sparse(rows.starts, rows.columns, y, weights), y)[1]
        if warm_start and "_result" in vars(self):
            algorithm, units, start = self._fitted.algorithm, self._units(), self._saved_machines(features)[-1]  # type: ignore[assignment]
        problem = Problem(
            rows,
            ((y - units.mean) / units.deviation).astype(np.float32),
            weights.astype(np.float32),
            np.zeros(features, int),
        )

        held = np.random.default_rng([seed, 1]).random(n) < HELD_OUT

        def judge(trial: FM) -> float:
            *_, machines = trial._machines(problem._replace(weights=problem.weights * ~held), None, seed)
            return float(weights[held] @ (evaluate(machines[0], rows) - problem.targets)[held] ** 2)

        began = time.perf_counter()
        algorithm = climb(algorithm, self.ladders(None), judge if n >= MIN_CELLS else None)
        tuned = time.perf_counter()
        with progress_bar("Fitting fm", self.epochs, progress) as advance:
            for latest in algorithm._machines(problem, start, seed):
                machines = latest
                advance(1)
        intercepts, thetas = (np.array(part) for part in zip(*machines, strict=True))
        seconds = {"fit_seconds": time.perf_counter() - tuned, "validation_seconds": tuned - began}
        summary, nobody, none = (
            {"spec": algorithm.spec, "epochs": self.epochs} | seconds,
            pl.Series([], dtype=pl.String),
            np.zeros(1, int),
        )
        parameters = {"intercepts": intercepts, "thetas": thetas}
        return self._keep(
            Fitted(
                algorithm,
                parameters,
                none,
                none,
                units,
                seed,
                summary,
                nobody,
                nobody,
                sparse(none, none[:0], none[:0]),
            )
        )

    def predict_features(self, X: Any) -> Floats:
        """The prediction for each row of `X`, after `fit_features`. Columns beyond those fitted count for nothing."""
        rows, features = _feature_rows(X)
        machines = self._saved_machines(features)
        return self._fitted.in_units(np.mean([evaluate(machine, rows) for machine in machines], axis=0))

    def _units(self) -> Units:
        assert self._fitted.units
        return self._fitted.units

    def _saved_machines(self, features: int) -> list[Machine]:
        parameters = self._fitted.parameters
        if "thetas" not in parameters:
            raise SettingError("This fm was fitted to events. Use `predict`, or `fit_features` without a warm start.")
        gained = features - parameters["thetas"].shape[1]
        if gained < 0:
            raise DataError(f"X has {features:,} columns, and the model was fitted to {features - gained:,}.")
        return list(map(Machine, parameters["intercepts"], np.pad(parameters["thetas"], ((0, 0), (0, gained), (0, 0)))))


def _feature_rows(X: Any) -> tuple[Sparse, int]:
    try:
        matrix = scipy.sparse.csr_array(X, dtype=np.float64, copy=True)
        matrix.check_format()
    except (TypeError, ValueError) as error:
        raise DataError(f"X must be a scipy sparse matrix or an array of numbers: {error}") from error
    if matrix.ndim != 2 or 0 in matrix.shape or not (np.abs(matrix.data) <= 1e4).all():
        raise DataError("X must have rows and columns, and finite values within ±10,000. Scale features to about 1.")
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return sparse(matrix.indptr, matrix.indices, matrix.data), matrix.shape[1]


def _numbers(name: str, values: Any, n: int) -> Floats:
    numbers = np.asarray(values)
    if numbers.dtype.kind not in "biuf" or numbers.shape != (n,) or not (np.abs(numbers) <= 1e12).all():
        raise DataError(f"{name} must be one finite number for each of the {n:,} rows of X.")
    return numbers.astype(float)
