"""A placement's weights for its features: a logistic regression of clicks on the items that were looked at.

A list holds only what the blend already favours, so a weight is kept within bounds: a placement stays what its source
says it is.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from palate.kernels.arrays import Floats
from palate.kernels.jit import pin
from palate.kernels.logistic import learn_examples, new_logistic

# Slates log their features in this order, so a new one goes last.
PRIORS = {
    "home": {"taste": 1.0, "popular": 0.0},
    "similar": {"similar": 1.0, "taste": 0.05, "popular": 0.02, "unskipped": 0.5, "active": 1.0},
    "together": {"together": 1.0, "taste": 0.15, "popular": 0.05, "unskipped": 0.5, "active": 1.0},
    "trending": {"trending": 1.0, "taste": 0.0, "unskipped": 0.5},
    "new": {"new": 1.0, "taste": 0.01, "unskipped": 0.5},
    "buy-again": {"repeat": 1.0, "rhythm": 0.4, "taste": 0.8, "popular": 0.5, "unskipped": 0.5},
    "search": {"order": 1.0, "taste": 0.5},
    "query": {"relevance": 1.0, "chosen": 1.0, "taste": 0.5, "popular": 0.1, "repeat": 0.1},
    "readers": {"readers": 1.0},
    "viewed": {"recent": 1.0},
    "best-sellers": {"sales": 1.0},
}
LEARNED_PLACES = 50  # of a list, whose features are logged
_LEAST_SHARE, _MOST = 0.25, 4.0  # of its prior that the first feature keeps, and the largest weight
_VARIANCE, _INTERCEPT_VARIANCE, _INTERCEPT = 0.025, 10.0, -2.0
_USUAL, _FARTHEST = 5.0, 10.0  # about where the features of listed items lie, and how far from there they count
_USUALLY_ZERO = "unskipped", "active", "chosen"


class Blend:
    def __init__(self, source: str, saved: list[Any] | None = None) -> None:
        self.names, priors = list(PRIORS[source]), list(PRIORS[source].values())
        variances = np.array([_VARIANCE] * len(priors) + [_INTERCEPT_VARIANCE])
        self._model = pin(new_logistic(np.array([*priors, _INTERCEPT]), variances))
        if saved:
            self._model.weights[:], self._model.covariance[:] = saved
        self._least = np.array([_LEAST_SHARE * priors[0]] + [0.0] * (len(priors) - 1))
        self._usual = np.array([0.0 if name in _USUALLY_ZERO else _USUAL for name in self.names])
        self._bound()

    def _bound(self) -> None:
        self.weights: Floats = np.minimum(np.maximum(self._model.weights[:-1], self._least), _MOST)
        self.intercept = float(self._model.weights[-1] - self.weights @ self._usual)

    def learn(self, examples: Sequence[tuple[list[float], float, float]]) -> None:
        """Each has an item's features, its clicks and its looks. An earlier release logged fewer features."""
        columns = len(self.names)
        X = np.array([[*features, *[0.0] * (columns - len(features)), 1.0] for features, _, _ in examples])
        X[:, :-1] = np.minimum(np.maximum(X[:, :-1] - self._usual, -_FARTHEST), _FARTHEST)
        clicks, looks = np.array([example[1] for example in examples]), np.array([example[2] for example in examples])
        learn_examples(self._model, X, clicks, looks)
        self._bound()

    def as_json(self) -> list[Any]:
        return [self._model.weights.tolist(), self._model.covariance.tolist()]
