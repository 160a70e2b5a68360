"""The factorization machine (Rendle 2010, 2012), for events or for any sparse features.

    ŷ = w₀ + Σ_j w_j x_j + Σ_{j<l} (v_j·v_l) x_j x_l

On one column for each user and each item, it is factorization with biases. Their attributes, the context and the
time are further columns.
"""

import time
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import polars as pl
import scipy.sparse

from palate.data.tables import SIDES
from palate.errors import DataError, SettingError
from palate.kernels.arrays import Floats, Ints
from palate.kernels.lanes import vectors
from palate.kernels.sparse import Sparse, lengths, row_numbers, sparse
from palate.models.contextual import Contextual
from palate.models.fitted import Fitted
from palate.models.fitting import HELD_OUT, MIN_CELLS, coordinate_search, refuse_divergence
from palate.models.fm_design import ContextEncoder, add_context, fill_factors, joined, side_block
from palate.models.fm_solvers import SOLVERS, Machine, Problem, evaluate
from palate.models.training import Parameters, Training, Units, standardised
from palate.progress import progress_bar
from palate.settings import MAX_SEED, choice, setting, text, whole


class FM(Contextual):
    """`solver` is "mcmc", which averages `samples` draws and learns its own regularization, "als" or "sgd".

    `regularization` is a plain L2 penalty on each feature's parameters, and `learning_rate` is for "sgd".
    `user_columns`, `item_columns` and `context` name the columns to use: by default all that it is given, or "none".
    `drift` is the number of stretches of time in each of which biases may move along a line.
    """

    name = "fm"
    takes_weights = takes_tables = True
    biases = 2

    factors: int = setting(15, 1, 255, search=(2, 63))
    solver: str = choice(*SOLVERS)
    regularization: float | None = setting(None, 1e-3, search=(1, 100))
    learning_rate: float = setting(0.02, 1e-9)
    epochs: int = setting(40, 1, 100_000)
    samples: int = setting(30, 1, 1000)
    user_columns: Any = text(None)
    item_columns: Any = text(None)

    def search_grid(self, data: Training | None) -> dict[str, tuple[float, float]]:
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

    def needs_table(self, side: str) -> bool:
        return getattr(self, f"{side}_columns") not in (None, "none")

    def taught(self, data: Training) -> Ints:
        return lengths(data.by_user) + (data.features(0).described & (self.user_columns != "none"))

    def train(self, data: Training) -> Iterator[Parameters]:
        cells, events = data.by_user, data.events
        named = (self.user_columns, self.item_columns) if any(data.tables) else (None, None)
        sides = [side_block(data.features(side), named[side], SIDES[side]) for side in (0, 1)]
        rows, targets, weights, blocks = (row_numbers(cells), cells.columns), cells.values, cells.weights, []
        if events is not None:  # each rating is a row, where else a pair's are averaged
            circumstances = ContextEncoder.fit(events, self.context, self.drift)
            rows, blocks = (rows[0][events["cell"]], rows[1][events["cell"]]), [circumstances.block(events)]
            targets, weights = events["value"].to_numpy(), (events["weight"] / events["weight"].mean()).to_numpy()
        X, groups = joined(
            [side._replace(matrix=side.matrix[own]) for side, own in zip(sides, rows, strict=True)] + blocks
        )
        problem = Problem(
            sparse(X.indptr, X.indices, X.data), targets.astype(np.float32), weights.astype(np.float32), groups
        )
        for machines in self._machines(problem, None, data.seed):
            if not machines:
                yield {}
                continue
            P, Q = (vectors(n, 2 + len(machines) * self.factors) for n in (data.users, data.items))
            fill_factors(P, Q, sides, machines, self.factors)
            if events is None:
                yield {"P": P, "Q": Q}
                continue
            thetas = np.array([machine.theta[len(groups) - len(blocks[0].groups) :] for machine in machines])
            bare = {"bare": P, "Q": Q, "context_thetas": thetas, "circumstances": circumstances.pack()}
            yield bare | {"P": self._situated(bare, np.arange(data.users), pl.DataFrame({"user": [0]}))}

    def _situated(self, parameters: Parameters, users: Ints, context: pl.DataFrame) -> Floats:
        P, columns = parameters["bare"][users], ContextEncoder.unpack(parameters["circumstances"]).block(context)
        add_context(P, columns.matrix, parameters["context_thetas"], self.factors)
        return P

    def in_context(self, parameters: Parameters, users: Ints, context: pl.DataFrame) -> Floats | None:
        return self._situated(parameters, users, context) if "bare" in parameters else None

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
        algorithm = coordinate_search(algorithm, self.search_grid(None), judge if n >= MIN_CELLS else None)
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
