"""What `bayes-mf` tells its model of contexts: the error of each prediction, in each objective's units."""

import math
from typing import Any

from palate.kernels.arrays import Floats
from palate.kernels.contexts import Context, context_shifts, note_context
from palate.kernels.contract import CLICKED, UNSEEN, Observation, to_stars
from palate.kernels.jit import kernel
from palate.kernels.squares import dot


@kernel
def learn_from_click(state: Any, context: Context, seen: Observation, worth: float) -> None:
    if seen.outcome != seen.earlier:
        Q, first = state.items.beliefs.mean, seen.earlier == UNSEEN
        error = worth * (seen.outcome == CLICKED) - first * dot(state.users.beliefs.mean, seen.user, Q, seen.item)
        note_context(state.contexts, context, Q, seen.item, error, first)


@kernel
def learn_from_rating(state: Any, context: Context, seen: Observation) -> None:
    if not math.isnan(seen.rating):
        Q = state.items.beliefs.mean
        error = to_stars(seen.scale, seen.rating) - 3 - dot(state.users.beliefs.mean, seen.user, Q, seen.item)
        note_context(state.contexts, context, Q, seen.item, error, True)


@kernel
def shift(state: Any, context: Context, out: Floats) -> None:
    context_shifts(state.contexts, context, state.items.beliefs.mean, out)
