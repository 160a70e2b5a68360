"""What a ranker is trained on, and how an order is judged."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from palate.data.features import infer_kind
from palate.data.groups import MAX_VALUE, check_size
from palate.errors import DataError, brief
from palate.kernels.arrays import Array, Floats, Ints
from palate.metrics import definitions
from palate.models.encoding import Encoder

MAX_TRAITS = 200  # the most common ones of an attribute that is no number
MAX_GRADE = 30  # the gain is 2^label − 1 up to here; larger labels, such as counts, are their own gain


class Problem(NamedTuple):
    X: Floats  # NaN where a number is missing
    sources: Array  # the name of the feature that each column comes from
    group: Ints  # of each row, from 0
    labels: Floats
    seed: int = 0
    threads: int = 1

    def rows(self, kept: Array) -> "Problem":
        group = np.unique(self.group[kept], return_inverse=True)[1]
        return self._replace(X=self.X[kept], group=group, labels=self.labels[kept])

    @property
    def gains(self) -> Floats:
        labels = self.labels - min(0, self.labels.min())
        return 2**labels - 1 if labels.max() <= MAX_GRADE else labels

    def decisive(self) -> "Problem":
        """Without the groups whose labels are all equal, which no order can change."""
        some = self.labels[np.unique(self.group, return_index=True)[1]]
        return self.rows(np.bincount(self.group, self.labels != some[self.group])[self.group] > 0)


class Learned(NamedTuple):
    score: Callable[[Floats], Floats]
    importance: Floats  # of each column
    weights: dict[str, float] | None = None  # of a blend's members


def shares_of(amounts: Floats) -> Floats:
    return amounts.astype(float) / (amounts.sum() or 1)


def standardised(learned: Learned, problem: Problem) -> Learned:
    """With scores whose mean is 0 and deviation 1 over those rows."""
    scores = learned.score(problem.X)
    mean, deviation = scores.mean(), scores.std() or 1
    return learned._replace(score=lambda X: (learned.score(X) - mean) / deviation)


def held_out_scores(solve: Callable[[Problem], list[Learned]], problem: Problem, folds: int) -> Floats | None:
    """For each ranker that `solve` gives, the rows' scores when their fold is left out; None with too few groups."""
    fold = (np.random.default_rng(problem.seed).permutation(problem.group.max() + 1) % folds)[problem.group]
    parts = []
    for held in (fold == each for each in np.unique(fold)):
        if held.all() or not len((rest := problem.rows(~held)).decisive().labels):
            return None
        parts.append([learned.score(problem.X[held]) for learned in solve(rest)])
    return np.hstack(parts)[:, np.argsort(np.argsort(fold, kind="stable"))]


def ndcg(problem: Problem, scores: Floats, k: int = 10) -> Floats:
    """Of each group. Ties are broken at random, and a group without any gain counts 1, as LightGBM has it."""
    group, gains, luck = problem.group, problem.gains, np.random.default_rng(problem.seed).random(len(scores))
    sizes = np.bincount(group)
    rows = np.repeat(np.arange(len(sizes)), sizes)
    places = np.arange(len(rows)) - (sizes.cumsum() - sizes)[rows]
    lists, top = np.zeros((2, len(sizes), min(k, sizes.max()))), places < k
    for grades, key in zip(lists, (scores, gains), strict=True):
        grades[rows[top], places[top]] = gains[np.lexsort((luck, -key, group))][top]
    useful = lists[1, :, 0] > 0
    lists[:, ~useful, 0] = 1
    return definitions.ndcg(definitions.Graded(lists[0], lists[1], sizes))


class Columns:
    """From a table's features to a matrix. Numbers stay as they are, and any other kind becomes its traits."""

    def __init__(self, features: pl.DataFrame) -> None:
        features = features[sorted(features.columns)]
        self.numbers = [column.name for column in features if _is_number(column)]
        self.encoders: dict[str, Encoder] = {}
        for column in features.drop(self.numbers):
            if values := column.drop_nulls().head(1000).to_list():
                rows = [{column.name: value} for value in column.drop_nulls().unique()]
                encoder = Encoder.fit(rows, {column.name: infer_kind(column.name, values).replace("number", "list")})
                counts = column.drop_nulls().value_counts(name="\0")
                common = np.argsort(-(counts["\0"].to_numpy() @ encoder.transform(counts.to_dicts())), kind="stable")
                self.encoders[column.name] = Encoder(
                    encoder.kinds, sorted(encoder.words[at] for at in common[:MAX_TRAITS]), {}
                )
        self.sources = np.array(self.numbers + [name for own in self.encoders.values() for name, _ in own.words])
        if not len(self.sources):
            raise DataError("There is no feature to rank by: every column is the group, the label or an id.")

    def matrix(self, features: pl.DataFrame, absent_is_zero: bool) -> Floats:
        check_size(len(features), len(self.sources))
        missing = [name for name in (*self.numbers, *self.encoders) if name not in features]
        if missing and not absent_is_zero:
            raise DataError(f"The rows lack the feature {brief(missing[0])}, which the ranker was fitted with.")
        features = features.with_columns(pl.lit(0.0).alias(name) for name in missing)
        for name in self.numbers:
            if not _is_number(features[name]) and features[name].count():
                raise DataError(f"The feature {brief(name)} held numbers in training, and holds text here.")
        parts = [features[self.numbers].cast(pl.Float32).to_numpy()] if self.numbers else []
        parts += [own.transform(features[[name]].to_dicts()).toarray() for name, own in self.encoders.items()]
        return np.hstack(parts).clip(-MAX_VALUE, MAX_VALUE)


def _is_number(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype.is_temporal() or column.dtype == pl.Boolean
