"""What the pairwise rankers share: the pairs of rows to put in order, and features to compare them by."""

from typing import Any, NamedTuple

import numpy as np

from palate.extras import require
from palate.kernels.arrays import Array, Floats, Ints
from palate.rankers.problem import Problem

MAX_PAIRS = 500_000  # beyond this many, a sample stands for them


class Pairs(NamedTuple):
    better: Ints
    worse: Ints

    def margins(self, scores: Floats) -> Floats:
        return scores[self.better] - scores[self.worse]

    def by_row(self, amounts: Floats, rows: int) -> Array:
        """For each row, the `amounts` of the pairs that it should win, less those of the pairs that it should lose."""
        return np.bincount(self.better, amounts, rows) - np.bincount(self.worse, amounts, rows)


def pairs_of(problem: Problem, most: int = MAX_PAIRS) -> Pairs:
    """Every two rows of a group whose labels differ, or a random `most` of those."""
    order = np.lexsort((problem.labels, problem.group))
    group, labels = problem.group[order], problem.labels[order]
    firsts = np.searchsorted(group, group)
    rises = (np.diff(labels, prepend=np.nan) != 0) | (np.diff(group, prepend=-1) != 0)
    below = np.maximum.accumulate(np.arange(len(order)) * rises) - firsts  # rows of its group with a lower label
    ends, rng = np.cumsum(below), np.random.default_rng(problem.seed)
    numbers = np.arange(ends[-1]) if ends[-1] <= most else rng.integers(ends[-1], size=most)
    better = np.searchsorted(ends, numbers, "right")
    return Pairs(order[better], order[firsts[better] + ends[better] - 1 - numbers])


def standardiser(X: Floats, what: str) -> Any:
    """A fitted transformer that fills in missing numbers, and gives each feature mean 0 and deviation 1."""
    pipeline, impute, scale = (require(f"sklearn.{name}", what) for name in ("pipeline", "impute", "preprocessing"))
    steps = (
        scale.FunctionTransformer(np.float64),
        impute.SimpleImputer(keep_empty_features=True),
        scale.StandardScaler(),
    )
    return pipeline.make_pipeline(*steps).fit(X)
