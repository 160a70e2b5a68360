"""The cosine between an item's factors and those of the user's last items.

A log of baskets or of ratings teaches the blend that the last items say little. Yet an item that is being viewed says
much, so there it counts for more than the blend learns.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import LANES, load, store, vectors
from palate.kernels.least_squares import clear, dot
from palate.policies.bayes_mf.click_model import ClickState
from palate.signals.base import Feature, Signal, Subject, Why
from palate.signals.recent import weights_at
from palate.signals.shortlist import Shortlist, listed

LAST, LAST_FEW, VIEWED, VIEWED_WITHOUT_ORDER = range(4)
_RECENT = 8


class Similar(NamedTuple):
    Q: Floats
    lack_of_order: Floats  # [from 0 to 1: how far the blend goes by taste, and not by the last items]
    work: Floats  # a direction for each of the first three features


def new_similar(mf: ClickState) -> Similar:
    return Similar(mf.items.posterior.mean, np.zeros(1), vectors(3, mf.k))


@inline
def inverse_norm(Q: Floats, item: int) -> float:
    """Without the first coordinate, which is popularity."""
    return 1 / math.sqrt(max(dot(Q, item, Q, item) - Q[item, 0] ** 2, 0.0) + 1e-6)


@inline
def _add_direction(similar: Similar, row: int, item: int, weight: float) -> None:
    Q, directions = similar.Q, similar.work
    unit = weight * inverse_norm(Q, item)
    for column in range(0, Q.shape[1], LANES):
        store(directions, row, column, load(directions, row, column) + unit * load(Q, item, column))
    directions[row, 0] = 0


@kernel
def prepare(similar: Similar, subject: Subject) -> None:
    clear(similar.work)
    for age, item in enumerate(subject.recent[:_RECENT]):
        for row in LAST, LAST_FEW:
            _add_direction(similar, row, item, weights_at(age)[row])
    for item in subject.recent[: subject.viewed]:
        _add_direction(similar, VIEWED, item, 1 / subject.viewed)


@kernel
def describe(similar: Similar, subject: Subject, shortlist: Shortlist, X: Floats) -> None:
    Q, directions = similar.Q, similar.work
    for n, item in enumerate(listed(shortlist) if len(subject.recent) else listed(shortlist)[:0]):
        unit = inverse_norm(Q, item)
        X[LAST, n] = max(unit * dot(directions, LAST, Q, item), 0.0) ** 3
        X[LAST_FEW, n] = max(unit * dot(directions, LAST_FEW, Q, item), 0.0) ** 3
        if subject.viewed:
            X[VIEWED, n] = unit * dot(directions, VIEWED, Q, item)
            X[VIEWED_WITHOUT_ORDER, n] = similar.lack_of_order[0] * X[VIEWED, n]


def reason(similar: Similar, subject: Subject, item: int, features: Mapping[str, float]) -> Why | None:
    if features["viewed"] > 0:
        return Why("viewed", tuple(subject.recent[: subject.viewed][::-1].tolist()))
    return Why("similar") if features["the last"] or features["the last few"] else None


SIGNAL = Signal(
    name="similar",
    features=(
        Feature("the last", prior=0.2, scale=10.0),
        Feature("the last few", prior=0.2, scale=10.0),
        Feature("viewed", prior=0.0, from_lists=True, early_prior=4.0),
        Feature("viewed, without order", prior=4.0, from_lists=True, early_prior=0.0),
    ),
    start=new_similar,
    prepare=prepare,
    describe=describe,
    reason=reason,
    wordings={"similar": "Like your recent choices", "viewed": "Like {}"},
)
