"""Running an algorithm: progress, divergence, early stopping, and choosing the settings left to validation."""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from palate.errors import SettingError
from palate.kernels.arrays import Floats, Ints
from palate.kernels.sparse import Sparse, lengths, row_numbers, sparse
from palate.metrics import definitions
from palate.models.algorithm import Algorithm
from palate.models.fitted import Trained
from palate.models.top_k import best_items, graded, user_blocks
from palate.models.training import Parameters, Training
from palate.progress import progress_bar
from palate.settings import is_whole

A = TypeVar("A", bound=Algorithm)

PATIENCE = 5
HELD_OUT = 0.1
MIN_CELLS = 2000  # with fewer, a validation is noisier than the first guess
_JUDGED_USERS, _JUDGED_EVENTS = 3000, 200_000
_MOST_STEPS = 8


def train(
    algorithm: Algorithm, data: Training, held: Sparse | None = None, progress: bool = False
) -> tuple[Parameters, int]:
    """The parameters and the epoch that gave them: the last, or the best on `held` once that stops improving."""
    best, best_epoch, lowest = Parameters(), 0, math.inf
    with progress_bar(f"Fitting {algorithm.name}", getattr(algorithm, "epochs", None), progress) as advance:
        for epoch, parameters in enumerate(algorithm.train(data), 1):
            refuse_divergence(algorithm, parameters, epoch)
            advance(1)
            if not parameters:
                continue
            if held is None:
                best, best_epoch = parameters, epoch
            elif (current := loss(algorithm, parameters, data, held)) < lowest:
                best, best_epoch, lowest = {name: array.copy() for name, array in parameters.items()}, epoch, current
            elif epoch - best_epoch >= PATIENCE:
                break
    return best, best_epoch


def refuse_divergence(algorithm: Algorithm, parameters: Parameters, epoch: int) -> None:
    rate = getattr(algorithm, "learning_rate", None)
    limit = 1e3 if rate else 1e15  # values are standardised, so sound ones are near 1
    if not all(-limit < array.min() <= array.max() < limit for name, array in parameters.items() if name in ("P", "Q")):
        cure = f"Lower learning_rate, which is {rate:g}" if rate else "Raise regularization"
        raise SettingError(f"{algorithm.name} diverged in epoch {epoch}. {cure}.")


def loss(algorithm: Algorithm, parameters: Parameters, data: Training, held: Sparse) -> float:
    """On held-out cells: the squared error of predicted ratings, or else how badly they are ordered or ranked."""
    if data.units and algorithm.predicts:
        predicted = algorithm.pair_scores(parameters, row_numbers(held), held.columns)
        return float(np.average((predicted - held.values) ** 2, weights=held.weights))
    if algorithm.orders_rated:
        return -_agreement(algorithm.pair_scores(parameters, row_numbers(held), held.columns), held)
    judged = judged_users(lengths(held))
    held = held._replace(values=data.units.to_stars(held.values) if data.units else np.ones_like(held.values))

    def job(first: int, last: int) -> float:
        users = judged[first:last]
        scores = algorithm.scores(parameters, users)
        lists, _ = best_items(scores, users, data.by_user, np.arange(data.items), 10, data.seed, users)
        return definitions.ndcg(graded(lists, users, held)).sum()

    return -sum(data.spread(job, len(judged), user_blocks(data.items)))


def judged_users(held_cells: Ints) -> Ints:
    judged = np.flatnonzero(held_cells).astype(np.uint32)
    return judged[:: -(-len(judged) // _JUDGED_USERS)]


def _agreement(scores: Floats, held: Sparse) -> float:
    """How far the ratings rise with their scores' ranks, within each user's held-out cells."""
    rows = row_numbers(held)
    order, counts = np.lexsort((scores, rows)), lengths(held)[rows]
    centred_ranks = (np.arange(len(rows)) - held.starts[rows] + 0.5) / counts - 0.5
    return float(centred_ranks @ held.values[order])


def coordinate_search(
    algorithm: A, search_grid: dict[str, tuple[float, float]], judge: Callable[[A], float] | None
) -> A:
    """Fill in the settings left as None. Each starts at its guess, and moves by steps while the loss falls."""
    search_grid = {key: steps for key, steps in search_grid.items() if getattr(algorithm, key) is None}

    def moved(base: A, key: str, value: float) -> A:
        field = algorithm.__dataclass_fields__[key]
        value = float(np.clip(float(f"{value:.2g}"), *field.metadata["range"]))
        return dataclasses.replace(base, **{key: round(value) if is_whole(field) else value})

    best = algorithm
    for key, (guess, _) in search_grid.items():
        best = moved(best, key, guess)
    if not (search_grid and judge):
        return best
    lowest = judge(best)
    for key, (_, ratio) in search_grid.items():
        start = best
        for step in ratio, 1 / ratio:
            for _ in range(_MOST_STEPS):
                trial = moved(best, key, getattr(best, key) * step)
                if trial == best or not (current := judge(trial)) < lowest:
                    break
                best, lowest = trial, current
            if best != start:
                break
    return best


def tune(algorithm: A, data: Training, progress: bool = False) -> A:
    """The algorithm with every setting filled in, by validation on a tenth of the training cells."""
    algorithm, search_grid = algorithm.sized_for(data), algorithm.search_grid(data)
    if data.pairs < MIN_CELLS or all(getattr(algorithm, key) is not None for key in search_grid):
        return coordinate_search(algorithm, search_grid, None)
    rest, held = data.hold_out(HELD_OUT)

    def judge(trial: A) -> float:
        parameters = train(trial, rest)[0]
        if "bare" in parameters and data.units:
            return _loss_in_context(trial, parameters, data.keeping(data.held_cells(HELD_OUT)))
        return loss(trial, parameters, rest, held)

    with progress_bar(f"Choosing settings for {algorithm.name}", None, progress):
        return coordinate_search(algorithm, search_grid, judge)


def _loss_in_context(algorithm: Algorithm, parameters: Parameters, held: Training) -> float:
    """The squared error of held-out ratings, each in its own context."""
    assert held.events is not None
    events = held.events.gather_every(-(-len(held.events) // _JUDGED_EVENTS))
    cells = events["cell"].to_numpy()
    P = algorithm.in_context(parameters, row_numbers(held.by_user)[cells], events)
    predicted = (P * parameters["Q"][held.by_user.columns[cells]]).sum(axis=1)
    return float(np.average((predicted - events["value"].to_numpy()) ** 2, weights=events["weight"]))


def warm_up(algorithm: Algorithm, data: Training) -> None:
    """One epoch on four cells, so that compiling and loading kernels is not timed as fitting."""
    cells = sparse(np.array([0, 2, 4, 4]), np.array([0, 1, 0, 1]), np.array([1, 0.5, 0.5, 1]))
    tiny = dataclasses.replace(data, by_user=cells, items=3, tables=(None, None), events=None, order=None)
    next(tune(algorithm, tiny).train(tiny))


def learn_from(algorithm: Algorithm, data: Training, held: Sparse | None = None, progress: bool = False) -> Trained:
    """Choose the open settings, then train on all of the data."""
    began = time.perf_counter()
    algorithm = tune(algorithm, data, progress)
    tuned = time.perf_counter()
    parameters, epochs = train(algorithm, data, held, progress)
    seconds = {"fit_seconds": time.perf_counter() - tuned, "validation_seconds": tuned - began}
    return Trained(
        algorithm=algorithm,
        parameters=parameters,
        taught=algorithm.taught(data),
        popularity=data.counts(1),
        units=data.units if algorithm.predicts else None,
        seed=data.seed,
        summary={"spec": algorithm.spec, "epochs": epochs} | seconds,
    )
