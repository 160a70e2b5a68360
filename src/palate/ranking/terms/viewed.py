"""An item's mean similarity to those being viewed. Their embeddings fold into one vector, so ten cost what one does."""

import functools

import numpy as np

from palate.kernels.arrays import Floats
from palate.policies.capabilities import Retrieves, has_capability
from palate.ranking.request import Request
from palate.ranking.similarity import MAX_RECENT, mean_direction, similarity_along, viewed_rows
from palate.ranking.terms.base import Term
from palate.ranking.view import StateView

WEIGHT = 2.0


def term(state: StateView, request: Request, time: int) -> Term | None:
    learner = state.learner
    if (
        not request.context
        or learner.policy.blends_signals
        or not (viewed := viewed_rows(state, request)[-MAX_RECENT:])
    ):
        return None
    direction, counted = mean_direction(state, viewed)
    direction, counted = WEIGHT * direction, [WEIGHT * similarities for similarities in counted]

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
