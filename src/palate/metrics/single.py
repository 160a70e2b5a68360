"""The definitions, for one list of the caller's ids or one set of predictions."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from palate.data.ids import as_id, as_ids
from palate.data.limits import MAX_ROWS
from palate.errors import DataError, unknown
from palate.kernels.arrays import Floats
from palate.metrics import definitions
from palate.metrics.definitions import Graded
from palate.settings import number, whole

Ids = Iterable[Any]
_GAINS = ("linear", "exponential")


def _graded(ranking: Ids, relevant: Ids, k: int | None, top: float = 1000) -> Graded:
    if isinstance(relevant, Mapping):
        grade = {as_id("item", item): number("a grade", value, 0, top) for item, value in relevant.items()}
    else:
        grade = dict.fromkeys(as_ids("relevant", relevant, MAX_ROWS), 1.0)
    items = as_ids("ranking", ranking, MAX_ROWS)
    k = max(len(items), 1) if k is None else whole("k", k, 1, 10**7)
    rows = [grade.get(item, 0.0) for item in items[:k]], sorted(grade.values(), reverse=True)[:k]
    grades, ideal = (np.pad(np.array([row], float), ((0, 0), (0, k - len(row)))) for row in rows)
    return Graded(grades, ideal, np.array([sum(value > 0 for value in grade.values())]))


def _exponential(gain: str) -> bool:
    if gain not in _GAINS:
        raise unknown("gain", gain, _GAINS)
    return gain == "exponential"


def _paired(truth: Any, scores: Any) -> tuple[Floats, Floats]:
    left, right = np.asarray(truth), np.asarray(scores)
    numeric = left.dtype.kind in "biuf" and right.dtype.kind in "biuf"
    if not (
        numeric and left.ndim == 1 and left.shape == right.shape and len(left) and np.isfinite([left, right]).all()
    ):
        raise DataError("Give two lists of finite numbers, of the same length.")
    return left.astype(float), right.astype(float)


def precision(ranking: Ids, relevant: Ids, k: int | None = None) -> float:
    """The share of the `k` places that hold a relevant item."""
    return definitions.precision(_graded(ranking, relevant, k)).item()


def recall(ranking: Ids, relevant: Ids, k: int | None = None) -> float:
    """The share of the relevant items that are in the list."""
    return definitions.recall(_graded(ranking, relevant, k)).item()


def f1(ranking: Ids, relevant: Ids, k: int | None = None) -> float:
    """The harmonic mean of precision and recall."""
    return definitions.f1(_graded(ranking, relevant, k)).item()


def hit_rate(ranking: Ids, relevant: Ids, k: int | None = None) -> float:
    """1 if the list holds a relevant item, else 0."""
    return definitions.hit_rate(_graded(ranking, relevant, k)).item()


def average_precision(ranking: Ids, relevant: Ids, k: int | None = None) -> float:
    """The precision at each hit, summed and divided by the number of all relevant items, as trec_eval does."""
    return definitions.average_precision(_graded(ranking, relevant, k)).item()


def reciprocal_rank(ranking: Ids, relevant: Ids, k: int | None = None) -> float:
    """1 over the rank of the first relevant item, or 0."""
    return definitions.reciprocal_rank(_graded(ranking, relevant, k)).item()


def dcg(ranking: Ids, relevant: Ids, k: int | None = None, gain: str = "linear") -> float:
    """Σ gain / log₂(rank + 1). The `gain` is the grade, or if "exponential" 2^grade − 1."""
    return definitions.dcg(_graded(ranking, relevant, k), _exponential(gain)).item()


def ndcg(ranking: Ids, relevant: Ids, k: int | None = None, gain: str = "linear") -> float:
    """DCG over that of the best list that could be made of all the relevant items."""
    return definitions.ndcg(_graded(ranking, relevant, k), _exponential(gain)).item()


def err(ranking: Ids, relevant: Ids, k: int | None = None, top: float = 5) -> float:
    """The expected reciprocal of the rank at which a user stops, doing so with chance (2^grade − 1) / 2^top."""
    return definitions.err(_graded(ranking, relevant, k, top), top).item()


def abandonment(ranking: Ids, relevant: Ids, k: int | None = None, top: float = 5) -> float:
    """The chance that the user of `err` stops nowhere."""
    return definitions.abandonment(_graded(ranking, relevant, k, top), top).item()


def mae(ratings: Any, predicted: Any) -> float:
    """The mean absolute error."""
    return float(definitions.absolute_errors(*_paired(ratings, predicted)).mean())


def mse(ratings: Any, predicted: Any) -> float:
    """The mean squared error."""
    return float(definitions.squared_errors(*_paired(ratings, predicted)).mean())


def rmse(ratings: Any, predicted: Any) -> float:
    """The root of the mean squared error."""
    return math.sqrt(mse(ratings, predicted))


def kendall(ratings: Any, scores: Any) -> float:
    """Kendall's τ-a: a tied pair counts 0. NaN if the ratings are all equal."""
    return definitions.kendall(*_paired(ratings, scores))


def spearman(ratings: Any, scores: Any) -> float:
    """The correlation of the ranks. NaN if the ratings are all equal."""
    return definitions.spearman(*_paired(ratings, scores))


def auc(labels: Any, scores: Any) -> float:
    """The area under the ROC curve: the chance that an item labelled above 0 outscores another, ties being half."""
    labels, scores = _paired(labels, scores)
    return definitions.auc(scores[labels > 0], scores[labels <= 0])


def roc_curve(labels: Any, scores: Any) -> pl.DataFrame:
    """The `false_positive_rate` and `true_positive_rate` of keeping the scores from each `threshold` up."""
    labels, scores = _paired(labels, scores)
    thresholds = np.append(np.inf, np.unique(scores)[::-1])
    groups = {"false_positive_rate": np.sort(scores[labels <= 0]), "true_positive_rate": np.sort(scores[labels > 0])}
    if not all(map(len, groups.values())):
        raise DataError("A ROC curve needs a relevant item and one that is not.")
    rates = {name: 1 - group.searchsorted(thresholds) / len(group) for name, group in groups.items()}
    return pl.DataFrame({"threshold": thresholds} | rates)
