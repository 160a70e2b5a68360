"""A placement's weights for its features: a logistic regression of clicks on the items that were seen.

Each report takes one Newton step (Laplace's approximation, as in Chapelle and Li 2011). A list holds only what the
blend already favours, so a weight is kept within bounds: a placement stays what its source says it is.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from palate.kernels.arrays import Floats
from palate.kernels.contract import CLICKED, UNSEEN

PRIORS = {
    "home": {"taste": 1.0, "popular": 0.0},
    "similar": {"similar": 1.0, "taste": 0.05, "popular": 0.02},
    "together": {"together": 1.0, "taste": 0.15, "popular": 0.05},
    "trending": {"trending": 1.0, "taste": 0.0},
    "new": {"new": 1.0, "taste": 0.01},
    "buy-again": {"repeat": 1.0, "rhythm": 0.3, "taste": 0.8, "popular": 0.5},
    "search": {"order": 1.0, "taste": 0.5},
}
LEARNED_PLACES = 50  # of a list, whose features are logged
_LEAST_SHARE, _MOST = 0.25, 4.0  # of its prior that the first feature keeps, and the largest weight
_PRECISION, _INTERCEPT_PRECISION, _INTERCEPT = 40.0, 0.1, -2.0
_FORGETTING = 1e-4  # with each report
_FEWEST_VISITORS, _ENOUGH_VISITORS = 50, 500  # whose browsers have reported, before those count at all, and in full
_FULL_LISTS = 10  # of one visitor. Their later ones count less and less
_MIDDLE = 5.0  # about where the features of listed items lie


class Blend:
    def __init__(self, source: str, saved: list[Any] | None = None) -> None:
        prior = list(PRIORS[source].values())
        self.names, self._prior_precision = (
            list(PRIORS[source]),
            np.diag([_PRECISION] * len(prior) + [_INTERCEPT_PRECISION]),
        )
        mean, precision, visitors = saved or ([*prior, _INTERCEPT], self._prior_precision, ())
        self._mean, self._precision = np.array(mean), np.array(precision)
        self._visitors = set[int](visitors)
        self._least = np.array([_LEAST_SHARE * prior[0]] + [0.0] * (len(prior) - 1))

    @property
    def weights(self) -> Floats:
        return self._mean[:-1].clip(self._least, _MOST)

    def browser_weight(self, visitor: int, answered: int) -> float:
        """Of a report from a browser, which is counted. A few reports can move a young blend, so it takes a crowd."""
        if len(self._visitors) < _ENOUGH_VISITORS:
            self._visitors.add(visitor)
        crowd = max(len(self._visitors) - _FEWEST_VISITORS, 0) / (_ENOUGH_VISITORS - _FEWEST_VISITORS)
        return crowd * min(1.0, _FULL_LISTS / max(answered, 1))

    def learn(
        self,
        features: Sequence[list[float] | None],
        outcomes: list[int],
        earlier: list[int] | None,
        weight: float = 1.0,
    ) -> None:
        """A pinned item has no features. A click that corrects a skip takes back what the skip taught."""
        told = zip(features, outcomes, earlier or [UNSEEN] * len(outcomes), strict=False)
        rows = [(*own, _MIDDLE + 1, now == CLICKED, was == UNSEEN) for own, now, was in told if own and now != was]
        if rows and weight:
            table = np.array(rows)
            X, clicked, is_new = table[:, :-2].clip(-_MIDDLE, 3 * _MIDDLE) - _MIDDLE, table[:, -2], table[:, -1]
            chances = 1 / (1 + np.exp(-(X @ self._mean).clip(-8, 8)))
            self._precision += weight * (X.T * is_new * chances * (1 - chances)) @ X
            self._precision += _FORGETTING * (self._prior_precision - self._precision)
            gradient = weight * X.T @ (clicked - is_new * chances)
            self._mean += np.linalg.solve(self._precision, gradient).clip(-0.5, 0.5)

    def as_json(self) -> list[Any]:
        return [self._mean.tolist(), self._precision.tolist(), sorted(self._visitors)]
