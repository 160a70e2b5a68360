"""A placement's score: the logarithm of an item's chance of being chosen, times its boosts and its value."""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.contract import to_stars
from palate.policies.capabilities import BlendsSignals, has_capability
from palate.ranking.placements.features import FEATURES, Subject
from palate.ranking.placements.merchandising import Factors
from palate.ranking.placements.settings import Placement
from palate.ranking.view import StateView

_BEST_TASTE = 6.0  # the feature of the item that the policy likes most
_LEAST_CHANCE = 0.005  # below which a score is no longer taken at its word


def log_chances(state: StateView, user: int, scores: Floats) -> Floats:
    """Of the policy's scores, up to a constant. Under the `rating` objective, each star doubles a chance."""
    learner = state.learner
    if has_capability(learner, BlendsSignals):
        scores, are_logits = learner.calibrated(user, scores)
        if are_logits:
            return scores
    elif not learner.policy.hears_clicks:
        return math.log(2) * to_stars(state.scale, scores)
    return np.arcsinh(scores / (2 * _LEAST_CHANCE))


class Blended(NamedTuple):
    policy_scores: Floats
    features: Floats  # a row for each item


class Scorer:
    """For one list."""

    def __init__(
        self,
        state: StateView,
        subject: Subject,
        placement: Placement,
        weights: dict[str, float],
        factors: Factors | None,
    ) -> None:
        self._state, self.subject, self.weights, self.factors = state, subject, weights, factors
        self.source, self.value = placement.source, placement.value
        self._features = {name: FEATURES[name](state, subject) for name in weights if name in FEATURES}

    def without_taste(self, rows: Ints) -> Floats:
        """By which a large catalogue is narrowed."""
        parts = (self.weights[name] * values(rows) for name, values in self._features.items())
        return sum(parts, self.factors.total[rows] if self.factors else np.zeros(len(rows)))

    def _taste(self, scores: Floats, is_personalised: bool) -> Floats:
        """A search keeps its order for a stranger."""
        if self.source == "search" and not is_personalised:
            return np.zeros(len(scores))
        taste = log_chances(self._state, self.subject.user, scores)
        taste += _BEST_TASTE - taste.max()
        return taste if self.source == "home" else np.logaddexp(taste, 0)

    def rescore(self, rows: Ints, positions: Ints, scores: Floats, is_personalised: bool) -> Blended:
        """Turn the policy's `scores` into the placement's. `positions` are those in the request's candidates."""
        columns = {name: values(rows) for name, values in self._features.items()}
        columns["taste"] = self._taste(scores, is_personalised)
        if "order" in self.weights:
            columns["order"] = np.log((positions.max() + 2) / (positions + 1))
        blended = Blended(scores.copy(), np.column_stack([columns[name] for name in self.weights]))
        scores[:] = sum(weight * columns[name] for name, weight in self.weights.items())
        if self.factors:
            scores += self.factors.total[rows]
        return blended
