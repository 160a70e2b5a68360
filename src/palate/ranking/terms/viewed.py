"""An item's mean similarity to those being viewed. Their embeddings fold into one vector, so ten cost what one does."""

import functools

import numpy as np

from palate.kernels.arrays import Floats
from palate.policies.capabilities import BlendsSignals, Retrieves, has_capability
from palate.ranking.request import Request, viewed_rows
from palate.ranking.similarity import mean_direction, similarity_along
from palate.ranking.terms.base import Term
from palate.ranking.view import StateView

WEIGHT = 2.0


def term(state: StateView, request: Request, time: int) -> Term | None:
    if "context" not in request or not (viewed := viewed_rows(state.items, request)):
        return None
    learner = state.learner
    if (heeded := max(map(learner.heeds, viewed)) if has_capability(learner, BlendsSignals) else 0.0) == 1:
        return None
    weight, (direction, counted) = (1 - heeded) * WEIGHT, mean_direction(state, viewed)
    direction, counted = weight * direction, [weight * own for own in counted]

    def estimates() -> tuple[Floats, float]:
        assert has_capability(learner, Retrieves)
        found, error, missed = learner.estimate_cosines(direction, len(state.items))
        if len(missed):
            found[missed] = similarity_along(state, direction, [], missed.astype(np.uint32))
        for own in counted:
            found += own[:-1]
        return found, error

    values = functools.partial(similarity_along, state, direction, counted)
    return Term("viewed", values, relative=True, about=viewed, estimates=estimates)
