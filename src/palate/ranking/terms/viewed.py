"""An item's mean similarity to those being viewed. Their embeddings fold into one vector, so ten cost what one does."""

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.policies.capabilities import BlendsSignals, Retrieves, has_capability
from palate.ranking.request import Request, viewed_rows
from palate.ranking.similarity import by_counting, cosines, embeddings, unit_embeddings
from palate.ranking.terms.base import Term
from palate.ranking.view import StateView

WEIGHT = 2.0


def term(state: StateView, request: Request) -> Term | None:
    if "context" not in request or not (viewed := viewed_rows(state.items, request)):
        return None
    learner = state.learner
    if (heeded := max(map(learner.heeds, viewed)) if has_capability(learner, BlendsSignals) else 0.0) == 1:
        return None
    (X, mask), share = embeddings(state), (1 - heeded) * WEIGHT / len(viewed)
    directions = unit_embeddings(X, mask, viewed)
    direction, embedded = share * directions.sum(axis=0), np.count_nonzero(directions, axis=1).tolist()
    counted = [share * by_counting(state, row) for row, has_one in zip(viewed, embedded, strict=True) if not has_one]

    def values(rows: Ints) -> Floats:
        return sum((own[rows] for own in counted), cosines(X, mask, rows, direction) if any(embedded) else np.zeros(1))

    def estimates() -> tuple[Floats, float]:
        assert has_capability(learner, Retrieves)
        found, error, missed = learner.estimate_cosines(direction, len(state.items))
        if len(missed):
            found[missed] = cosines(X, mask, missed.astype(np.uint32), direction)
        for own in counted:
            found += own[:-1]
        return found, error

    return Term("viewed", values, relative=True, about=viewed, estimates=estimates)
