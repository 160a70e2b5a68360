"""Each metric, once, over many lists at a time (Guillou 2016, section 2.6.1). Each gives one value a list."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from palate.kernels.arrays import Array, Floats, Ints


class Graded(NamedTuple):
    """Lists of k places, a row each. A grade above 0 is relevant, and a short list ends in zeros."""

    grades: Floats
    ideal: Floats  # the k best grades that the user has, in order
    relevant: Ints  # how many relevant items the user has

    def cut(self, k: int) -> "Graded":
        return Graded(self.grades[:, :k], self.ideal[:, :k], self.relevant)


def _ratio(above: Array, below: Array) -> Floats:
    return np.divide(above, below, out=np.zeros(len(above)), where=below > 0)


def _ranks(lists: Graded) -> Ints:
    return np.arange(1, lists.grades.shape[1] + 1)


def precision(lists: Graded) -> Floats:
    return (lists.grades > 0).mean(axis=1)


def recall(lists: Graded) -> Floats:
    return _ratio((lists.grades > 0).sum(axis=1), lists.relevant)


def f1(lists: Graded) -> Floats:
    return 2 * (lists.grades > 0).sum(axis=1) / (lists.grades.shape[1] + lists.relevant)


def hit_rate(lists: Graded) -> Floats:
    return (lists.grades > 0).any(axis=1).astype(float)


def average_precision(lists: Graded) -> Floats:
    """The precision at each hit, summed, over all the user's relevant items: trec_eval's `map_cut`."""
    hits = lists.grades > 0
    return _ratio((hits * hits.cumsum(axis=1) / _ranks(lists)).sum(axis=1), lists.relevant)


def reciprocal_rank(lists: Graded) -> Floats:
    return ((lists.grades > 0) / _ranks(lists)).max(axis=1)


def dcg(lists: Graded, exponential: bool = False) -> Floats:
    return (2.0**lists.grades - 1 if exponential else lists.grades) @ (1 / np.log2(_ranks(lists) + 1))


def ndcg(lists: Graded, exponential: bool = False) -> Floats:
    return _ratio(dcg(lists, exponential), dcg(lists._replace(grades=lists.ideal), exponential))


def satisfaction(grades: Floats, top: float = 5) -> Floats:
    """The chance that an item ends a user's search (equation 2.32)."""
    return (2.0**grades - 1) / 2.0**top


def err(lists: Graded, top: float = 5) -> Floats:
    stops = satisfaction(lists.grades, top)
    reached = np.cumprod(np.column_stack([np.ones(len(stops)), 1 - stops[:, :-1]]), axis=1)
    return (stops * reached / _ranks(lists)).sum(axis=1)


def no_click(chances: Floats) -> Floats:
    return (1 - chances).prod(axis=1)


def abandonment(lists: Graded, top: float = 5) -> Floats:
    return no_click(satisfaction(lists.grades, top))


def auc(hits: Floats, others: Floats) -> float:
    """The chance that a relevant item outscores another, with half for a tie. NaN without one of each."""
    if not (len(hits) and len(others)):
        return np.nan
    others = np.sort(others)
    return float(np.mean(others.searchsorted(hits, "left") + others.searchsorted(hits, "right")) / (2 * len(others)))


def _correlation(test: Callable[[Floats, Floats], float], truth: Floats, scores: Floats) -> float:
    if len(truth) < 2 or np.ptp(truth) == 0:
        return np.nan  # there is no order to find
    return float(test(truth, scores)) if np.ptp(scores) else 0.0


def kendall(truth: Floats, scores: Floats) -> float:
    """Concordant less discordant pairs, over all pairs (equation 2.27). A tie on either side counts 0."""

    def tau_a(x: Floats, y: Floats) -> float:
        pairs = len(x) * (len(x) - 1) / 2
        ties = [(counts @ (counts - 1)) / 2 for counts in (np.unique_counts(side).counts for side in (x, y))]
        return scipy.stats.kendalltau(x, y).statistic * np.sqrt((pairs - ties[0]) * (pairs - ties[1])) / pairs

    return _correlation(tau_a, truth, scores)


def spearman(truth: Floats, scores: Floats) -> float:
    return _correlation(lambda x, y: np.corrcoef(scipy.stats.rankdata(x), scipy.stats.rankdata(y))[0, 1], truth, scores)


def absolute_errors(truth: Floats, predicted: Floats) -> Floats:
    return np.abs(truth - predicted)


def squared_errors(truth: Floats, predicted: Floats) -> Floats:
    return (truth - predicted) ** 2


# Beyond accuracy. `items` are lists of item rows, with −1 in an empty place.


def coverage(items: Ints, catalogue: int) -> float:
    """The share of the catalogue that is in anyone's list."""
    return len(np.unique(items[items >= 0])) / catalogue


def gini(shown: Array) -> float:
    """How concentrated the showings of items are: 0 if all are shown alike, and near 1 if one gets them all."""
    n, total = len(shown), shown.sum()
    return float(np.sort(shown) @ np.arange(1.0 - n, n, 2) / (n * total)) if total else np.nan


def novelty(items: Ints, audience: Floats) -> Floats:
    """The mean self-information of a list's items, in bits. `audience` is each item's share of the users."""
    return _ratio(-(np.log2(audience[items]) * (items >= 0)).sum(axis=1), (items >= 0).sum(axis=1))


def diversity(items: Ints, directions: Any) -> Floats:
    """1 less the mean cosine between a list's items. `directions` is a sparse matrix with a unit row for each."""
    row, place = np.nonzero(items >= 0)
    members = scipy.sparse.csr_array((np.ones(len(row)), (row, items[row, place])), (len(items), directions.shape[0]))
    n, resultant = (items >= 0).sum(axis=1), members @ directions
    return _ratio(n * n - (resultant * resultant).sum(axis=1), n * (n - 1))  # ‖Σ v‖² = n + Σ cosines


def serendipity(lists: Graded, items: Ints, obvious: Ints) -> Floats:
    """The share of places with a relevant item that is not in the user's `obvious` list (Ge and others 2010)."""
    unexpected = [~np.isin(own, usual) for own, usual in zip(items, obvious, strict=True)]
    return ((lists.grades[:, : items.shape[1]] > 0) & unexpected).sum(axis=1) / lists.grades.shape[1]
