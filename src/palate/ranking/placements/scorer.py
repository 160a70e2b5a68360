"""A placement's score: the logarithm of an item's chance of a click, times its boosts and its value."""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import to_stars
from palate.ranking.placements.blend import Blend
from palate.ranking.placements.boosts import Factors
from palate.ranking.placements.features import FEATURES, Subject
from palate.ranking.placements.settings import Placement
from palate.ranking.view import StateView
from palate.signals.history import FANS

_BEST_TASTE = 6.0  # the feature of the item that the policy likes most
_LEAST_CHANCE = 0.005  # below which a score is no longer taken at its word


def log_chances(state: StateView, scores: Floats) -> Floats:
    """Of the policy's scores. Under the `rating` objective, each star doubles a chance."""
    policy = state.learner.policy
    if policy.blends_signals:
        return scores.copy()
    if not policy.hears_clicks:
        return math.log(2) * (to_stars(state.scale, scores) - 5)
    return np.arcsinh(scores / (2 * _LEAST_CHANCE)) + math.log(_LEAST_CHANCE)


def _log_evidence(state: StateView, rows: Ints) -> Floats:
    """An item that has a share of the mean item's fans keeps the square of that share of its value.

    The chance of an item that few have chosen is mostly a guess, and a high price would multiply its error.
    """
    fans = state.history.tallies[: len(state.items) + 1, FANS]
    return 2 * np.minimum(np.log((fans[rows] + 1) / (fans.mean() + 1)), 0)


class Blended(NamedTuple):
    policy_scores: Floats
    features: Floats  # a row for each item


class Scorer:
    """For one list. Without a `blend`, the chances are the policy's."""

    def __init__(
        self, state: StateView, subject: Subject, placement: Placement, blend: Blend | None, factors: Factors | None
    ) -> None:
        self._state, self._blend, self.subject, self.factors = state, blend, subject, factors
        self.source, self.value = placement.source, placement.value
        self.weights = dict(zip(blend.names, blend.weights.tolist(), strict=True)) if blend else {"taste": 1.0}
        self._features = {
            name: subject.given[name].__getitem__ if name in subject.given else FEATURES[name](state, subject)
            for name in self.weights
            if name in FEATURES or name in subject.given
        }

    @property
    def learns(self) -> bool:
        return self._blend is not None

    def allows_trial(self, row: int) -> bool:
        """Only the policy's own lists have trials, and not of an item that a boost buries."""
        return self.source == "home" and not (self.factors and self.factors.boost[row] < 0)

    def by_source(self, rows: Ints, alone: bool) -> Floats:
        """By which the items are narrowed: without the policy, and maybe by the source's first feature `alone`."""
        features = list(self._features.items())[: 1 if alone else None]
        parts = (self.weights[name] * values(rows) for name, values in features)
        return sum(parts, self.factors.total[rows] if self.factors else np.zeros(1))

    def _taste(self, scores: Floats, is_personalised: bool) -> Floats:
        """A search keeps its order for a stranger."""
        if self.source == "search" and not is_personalised:
            return np.zeros(len(scores))
        taste = log_chances(self._state, scores)
        if not self._blend:
            return taste
        taste += _BEST_TASTE - taste.max()
        return taste if self.source == "home" else np.logaddexp(taste, 0)

    def rescore(self, rows: Ints, positions: Ints, scores: Floats, is_personalised: bool) -> Blended:
        """Turn the policy's `scores` into the placement's. `positions` are those in the request's candidates."""
        features = np.empty((len(self.weights), len(rows)))
        for values, name in zip(features, self.weights, strict=True):
            if name == "taste":
                values[:] = self._taste(scores, is_personalised)
            elif name == "order":
                values[:] = np.log((positions.max() + 2) / (positions + 1))
            else:
                values[:] = self._features[name](rows)
        blended = Blended(scores.copy(), features.T)
        if self._blend:
            scores[:] = -np.logaddexp(0, -self._blend.intercept - self._blend.weights @ features)
        else:
            scores[:] = features[0]
        if self.factors:
            scores += self.factors.total[rows]
        if self.value and self.source == "home":
            scores += _log_evidence(self._state, rows)
        return blended
