"""Keeping a reranker from doing worse than the model whose candidates it orders.

    score = weight × the ranker's standardised score − (1 − weight) × the standardised logarithm of the model's rank

The weight is chosen by cross-validation over the training groups. It stays 0 unless a gain is beyond chance.
"""

from collections.abc import Callable

import numpy as np

from palate.kernels.arrays import Floats
from palate.rankers.problem import Learned, Problem, held_out_scores, ndcg, shares_of, standardised

FIRST_STAGE = "model_rank"
_FOLDS = 3
_WEIGHTS = np.linspace(0, 1, 11)
_STANDARD_ERRORS = 2


def with_first_stage(solve: Callable[[Problem], Learned], problem: Problem) -> Learned:
    """What `solve` learns, blended with the feature `model_rank` if the rows have it."""
    is_rank = problem.sources == FIRST_STAGE
    if is_rank.sum() != 1:
        return solve(problem)
    first = standardised(Learned(lambda X: -np.log(np.fmax(X[:, is_rank][:, 0], 1)), is_rank), problem)

    def second(rows: Problem) -> list[Learned]:
        return [standardised(solve(rows), rows)]

    held, given = held_out_scores(second, problem, _FOLDS), first.score(problem.X)
    weight = (
        0.0 if held is None else max(_WEIGHTS, key=lambda w: _sure_gain(problem, given, w * held[0] + (1 - w) * given))
    )
    (learned,) = second(problem)
    return Learned(
        lambda X: weight * learned.score(X) + (1 - weight) * first.score(X),
        weight * shares_of(learned.importance) + (1 - weight) * is_rank,
        learned.weights,
    )


def _sure_gain(problem: Problem, before: Floats, after: Floats) -> float:
    gains = ndcg(problem, after) - ndcg(problem, before)
    return gains.mean() - _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains))
