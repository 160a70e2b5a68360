"""One fitted model on one test set: each user's part in each metric."""

import functools

import numpy as np
import polars as pl

from palate.data.ids import rows_of
from palate.data.visits import in_order
from palate.errors import DataError
from palate.evaluation.metric_names import CASCADES, ERRORS, LISTS, ORDERS, Metric
from palate.kernels.arrays import Array, Floats, Ints
from palate.kernels.contract import as_stars, scale_between
from palate.kernels.sparse import Sparse, as_scipy, columns_of, grouped, row_numbers, sparse
from palate.kernels.threads import Spread
from palate.metrics import definitions
from palate.models.fitted import Fitted
from palate.models.top_k import best_items, graded, user_blocks

Shares = pl.DataFrame
"""Rows of `user`, `total` and `weight`. A metric is the sum of the totals over the sum of the weights."""


def _shares(users: pl.Series, totals: Array, weights: Array | float = 1.0) -> Shares:
    frame = pl.DataFrame({"user": users, "total": totals, "weight": np.broadcast_to(weights, len(users))})
    return frame.filter(pl.col("total").is_not_nan()).cast({"total": pl.Float64, "weight": pl.Float64})


def rating_shares(fitted: Fitted, test: pl.DataFrame, metrics: list[Metric], weighted: bool) -> dict[str, Shares]:
    """Errors, and agreement in order, on the test's ratings. A model that predicts no ratings has no error."""
    test = test.drop_nulls("rating").sort("user", maintain_order=True)
    rows, ratings = (
        (rows_of(test["user"], fitted.users), rows_of(test["item"], fitted.items)),
        test["rating"].to_numpy(),
    )
    weights = 1 / test["propensity"].to_numpy() if weighted else 1.0
    predicted, shares = fitted.predictions(*rows, test), {}
    firsts = test["user"].is_first_distinct().arg_true().to_numpy()
    for metric in metrics:
        if metric.name in ORDERS:
            each = zip(
                np.split(ratings, firsts[1:]), np.split(fitted.pair_scores(*rows, test), firsts[1:]), strict=True
            )
            shares[metric.label] = _shares(
                test["user"][firsts], np.array([ORDERS[metric.name](*user) for user in each])
            )
        elif fitted.units:
            shares[metric.label] = _shares(test["user"], weights * ERRORS[metric.name](ratings, predicted), weights)
    return shares


def in_training(fitted: Fitted, test: pl.DataFrame) -> Array:
    """Which test rows repeat a pair of the training set."""
    width = len(fitted.items) + 1
    pairs = rows_of(test["user"], fitted.users).astype(np.int64) * width + rows_of(test["item"], fitted.items)
    known = row_numbers(fitted.seen).astype(np.int64) * width + fitted.seen.columns
    return known[np.minimum(known.searchsorted(pairs), len(known) - 1)] == pairs


class Ranking:
    """A test set's relevant items, against which the whole catalogue is ranked for each of its users.

    A grade is the rating if ratings lie within (0, 5], and else the rating in stars. Without ratings it is 1.
    An item that training never saw is relevant, and can never be found. But given the items to rank `among`,
    those that the model does not know all get its score for an unknown one.

    The model is told each user's `recent` events. Without `repeats`, these items and the user's own are left out.
    """

    def __init__(
        self,
        fitted: Fitted,
        test: pl.DataFrame,
        among: pl.Series | None = None,
        recent: pl.DataFrame | None = None,
        repeats: bool = False,
    ) -> None:
        known = fitted.items if among is None else pl.concat([fitted.items, among]).unique(maintain_order=True)
        self.pool = np.arange(len(known)) if among is None else rows_of(among, known).astype(np.int64)
        self.fitted, self.top, grade = fitted, 1.0, pl.lit(1.0)
        if "rating" in test and test["rating"].null_count() == 0:
            low, high = test.select(pl.col("rating").min(), high=pl.col("rating").max()).row(0)
            self.top, grade = 5.0, as_stars(scale_between(low, high), pl.col("rating").mean())
        recent = test.clear() if recent is None else in_order(recent)
        if not repeats:
            test = test.filter(~in_training(fitted, test)).join(recent, on=("user", "item"), how="anti")
        pairs = test.group_by("user", "item").agg(grade=grade)
        if pairs.is_empty():
            raise DataError(
                "Every test row repeats a user and item of the training data, so there is nothing to find. "
                "To let lists hold repeats, give --repeats always (repeats=)."
            )
        self.users = pairs["user"].unique().sort()
        self.rows = rows_of(self.users, fitted.users)
        users, items = rows_of(pairs["user"], self.users), rows_of(pairs["item"], known)
        order = np.lexsort((items, users))
        starts = np.searchsorted(users[order], np.arange(len(self.users) + 1))
        self.truth: Sparse = sparse(starts, items[order], pairs["grade"].to_numpy()[order])
        self.audience = np.bincount(fitted.seen.columns, minlength=len(known))
        users, items = rows_of(recent["user"], self.users), rows_of(recent["item"], fitted.items)
        is_known = (users < len(self.users)) & (items < len(fitted.items))
        self.recent, self.repeats = grouped(users[is_known], items[is_known], len(self.users)), repeats
        self.barred = fitted.seen._replace(starts=0 * fitted.seen.starts) if repeats else fitted.seen

    def _scores(self, first: int, last: int) -> Floats:
        if not len(self.recent.columns):
            return self.fitted.scores(self.rows[first:last])
        recent = [columns_of(self.recent, user) for user in range(first, last)]
        scores = self.fitted.scores_after(self.rows[first:last], recent)
        for own, items in () if self.repeats else zip(scores, recent, strict=True):
            own[items] = -np.inf
        return scores

    @functools.cached_property
    def _directions(self) -> object:
        seen = self.fitted.seen
        return as_scipy(seen, len(self.audience), self.audience[seen.columns] ** -0.5).T.tocsr()

    def _best(self, scores: Floats, first: int, last: int, k: int) -> Ints:
        pool, fitted = self.pool, self.fitted
        return best_items(scores, self.rows[first:last], self.barred, pool, k, fitted.seed, np.arange(first, last))[0]

    def _auc(self, scores: Floats, user: int) -> float:
        hits = columns_of(self.truth, user)
        scores[-1] = -np.inf  # where unknown items are
        others = scores[np.setdiff1d(self.pool, hits, assume_unique=True)]
        return definitions.auc(scores[hits], others[others > -np.inf])

    def _block(self, metrics: list[Metric], first: int, last: int) -> dict[str, Array]:
        k, users = max(1, *(metric.k for metric in metrics)), np.arange(first, last, dtype=np.uint32)
        scores = self._scores(first, last)
        if unknown := len(self.audience) - len(self.fitted.items):
            scores = np.pad(scores, ((0, 0), (0, unknown)), "edge")
        ranked, values = self._best(scores, first, last, k), dict[str, Array]()
        grades = graded(ranked, users, self.truth, k)
        for label, name, cut in metrics:
            lists, items = grades.cut(cut), ranked[:, :cut]
            if name in LISTS:
                values[label] = LISTS[name](lists)
            elif name in CASCADES:
                values[label] = CASCADES[name](lists, self.top)
            elif name == "auc":
                values[label] = np.array([self._auc(row, user) for user, row in enumerate(scores, first)])
            elif name == "novelty":
                values[label] = definitions.novelty(items, np.maximum(self.audience, 1) / len(self.fitted.users))
            elif name == "diversity":
                values[label] = definitions.diversity(items, self._directions)
            elif name == "serendipity":
                popular = np.tile(self.audience.astype(np.float32), (len(users), 1))
                values[label] = definitions.serendipity(lists, items, self._best(popular, first, last, cut))
            else:
                values[label] = items
        return values

    def shares(self, metrics: list[Metric], spread: Spread) -> dict[str, Shares]:
        blocks = spread(functools.partial(self._block, metrics), len(self.users), user_blocks(len(self.audience) + 1))
        shares = {}
        for label, name, _ in metrics:
            values = np.concatenate([block[label] for block in blocks])
            if name == "coverage":  # of all the lists together, so it has no interval over users
                shares[label] = _shares(pl.Series([""]), np.array([definitions.coverage(values, len(self.pool))]))
            else:
                shares[label] = _shares(self.users, values)
        return shares
