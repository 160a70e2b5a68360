"""A fitted model's lists: what is on offer, and the best of it for each user."""

from typing import Any

import numpy as np
import polars as pl

from palate.data.ids import id_series
from palate.data.where import check_where
from palate.kernels.arrays import Array, Floats, Ints
from palate.kernels.scan import GROUP, TopK, VectorQuery, scan
from palate.kernels.sparse import columns_of, pair_dots
from palate.models.fitted import Fitted
from palate.models.top_k import best_items, user_blocks


class Candidates:
    """Unknown candidates share the last column's score, so each gets a column of its own after it."""

    def __init__(
        self,
        fitted: Fitted,
        candidates: Any,
        exclude: Any,
        where: Any,
        context: Any = None,
        repeats: bool = False,
        recent: Any = None,
    ) -> None:
        self._fitted, self._context, n = fitted, context, len(fitted.items)
        self._seen = fitted.seen._replace(starts=np.zeros_like(fitted.seen.starts)) if repeats else fitted.seen
        self._allowed = fitted.catalogue.allowed(n + 1, None, None if where is None else check_where(where))
        excluded = id_series("excluded item", [] if exclude is None else exclude)
        viewed = id_series("recent item", [] if recent is None else recent)
        excluded, self.recent = (
            excluded if repeats else pl.concat([excluded, viewed]),
            (rows := fitted.rows(1, viewed))[rows < n],
        )
        self._excluded, self._named, self.names = fitted.rows(1, excluded), None, fitted.items
        self._scans = candidates is None and context is None and recent is None and fitted.score_bounds is not None
        self.block = GROUP if self._scans else user_blocks(n + 1)  # users at a time
        if candidates is not None:
            pool = id_series("candidate", candidates).unique().sort()
            pool = pool.filter(~pool.is_in(excluded.implode()))
            pool = pool if self._allowed is None else pool.filter(self._allowed[fitted.rows(1, pool)])
            self._named = fitted.rows(1, pool).astype(np.int64)
            new = self._named == n
            self._named[new] += np.arange(new.sum())
            self.names = pl.concat([fitted.items, pool.filter(new)])
            self.block = user_blocks(len(self.names) + 1)

    def columns(self) -> Array:
        if self._named is not None:
            return self._named
        allowed = np.ones(len(self.names) + 1, bool) if self._allowed is None else self._allowed.copy()
        allowed[self._excluded] = False
        return np.flatnonzero(allowed[:-1])

    def _scoring_all(self, users: Ints, k: int) -> tuple[Ints, Floats]:
        fitted, new = self._fitted, len(self.names) - len(self._fitted.items)
        follows = len(users) and len(self.recent) and fitted.algorithm.reads_order
        scores = (
            fitted.scores_after(users, [self.recent] * len(users)) if follows else fitted.scores(users, self._context)
        )
        scores = np.pad(scores, ((0, 0), (0, new)), "edge") if new else scores
        return best_items(scores, users, self._seen, self.columns(), k, fitted.seed, users)

    def best(self, users: Ints, k: int) -> tuple[Ints, Floats]:
        """Each user's list, as places in `names` with −1 where none is left, and its scores."""
        fitted = self._fitted
        if not (self._scans and fitted.score_bounds and len(users)):
            return self._scoring_all(users, k)
        (P, Q), seen = (fitted.parameters[name] for name in "PQ"), self._seen
        barred = (np.union1d(columns_of(seen, user), self._excluded) for user in users)
        queries = [VectorQuery(TopK(k, self._allowed, own), P[user]) for user, own in zip(users, barred, strict=True)]
        lists, scores = np.full((len(users), k), -1), np.zeros((len(users), k), np.float32)
        for n, (user, rows) in enumerate(
            zip(users, scan(Q, fitted.score_bounds, len(self.names), queries), strict=True)
        ):
            if rows is None or not (fitted.units or fitted.taught[user]):
                (items,), (own,) = self._scoring_all(users[n : n + 1], k)
            else:
                pair_dots(P, np.full(len(rows), user), Q, rows, own := np.zeros(len(rows)))
                order = np.argsort(-own, kind="stable")[:k]
                items, own = rows[order], own[order]
            lists[n, : len(items)], scores[n, : len(items)] = items, own
        return lists, scores
