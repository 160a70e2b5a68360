"""Features of the user, which are the same for every item. They let the blend weigh the other signals by whom it is."""

import math

import numpy as np

from palate.kernels.arrays import Floats
from palate.kernels.jit import kernel
from palate.signals.base import NEW, RETURNING, Feature, Signal, Subject
from palate.signals.shortlist import Shortlist


@kernel
def describe(nothing: Floats, subject: Subject, shortlist: Shortlist, X: Floats) -> None:
    returns, is_new = 1.0 * (subject.case == RETURNING), 1.0 * (subject.case == NEW)
    away, events = math.sqrt(subject.away / 60), math.sqrt(subject.events + subject.viewed)
    visit_size = subject.events / max(subject.visits, 1) - 1
    for row, value in enumerate((1.0, returns, away, events, visit_size, 1.0, returns, is_new)):
        X[row, : shortlist.length[0]] = value


SIGNAL = Signal(
    name="user",
    features=(
        Feature("one", prior=-6.0),
        Feature("returns", prior=0.0),
        Feature("minutes away", prior=0.0, scale=1.0),
        Feature("events", prior=0.0, scale=1.0),
        Feature("size of a visit", prior=0.0, scale=1.0),
        Feature("intercept", prior=-0.3, from_lists=True, early_prior=-4.5),
        Feature("has returned", prior=0.0, from_lists=True),
        Feature("is new", prior=0.0, from_lists=True),
    ),
    start=lambda mf: np.zeros(0),
    describe=describe,
)
