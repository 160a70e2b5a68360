"""Trials of items that nobody has chosen. No visit can teach the blend about them, so they have no other way in.

One place in 25 goes to a trial, by the list's own draw, so that a store without feedback gives them too. The item is
drawn in proportion to its taste, from those that are still owed their first looks.
"""

import math

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.draws import scramble
from palate.kernels.jit import inline, kernel
from palate.policies.auto import constants as c
from palate.policies.auto.state import AutoState
from palate.policies.auto.surprises import LOOKS
from palate.policies.bayes_mf.click_model import PAIRS
from palate.policies.bayes_mf.constants import FIRST_SHOWINGS, PLACES_A_TRIAL
from palate.signals.age import ARRIVED, CHOSEN
from palate.signals.clock import DAY, LATEST, MICROSECONDS

_DRAWN_FROM = 256  # items, about. With more, a draw first chooses among them by their rows' remainders
_LEAST_TASTE = 0.01


@inline
def _uniform(seed: np.uint64, number: int) -> float:
    """A draw from (0, 1) that leaves the list's generator as it is."""
    return (float(np.int64(scramble(~seed, number) >> np.uint64(12))) + 0.5) * 2.0**-52


@kernel
def rows_on_trial(state: AutoState, seed: np.uint64, k: int) -> tuple[int, int]:
    """The first of the rows from which a list's trial is drawn, and their step. That is 0 if it has none."""
    if not state.mf.outside[PAIRS] or _uniform(seed, -1) * PLACES_A_TRIAL >= k:
        return 0, 0
    totals = state.signals.age.totals
    step = 1 + int(max(totals[ARRIVED] - totals[CHOSEN], 0.0)) // _DRAWN_FROM
    return int(_uniform(seed, -2) * step), step


@kernel
def draw_trial(state: AutoState, seed: np.uint64, k: int, time: int, candidates: Ints, tastes: Floats) -> int:
    """The candidate's place plus 1, or 0."""
    first, step = rows_on_trial(state, seed, k)
    ages, looks = state.signals.age, state.models.surprises.by_item
    earliest = max(time, state.signals.clock.now[LATEST]) - c.TRIAL_DAYS * DAY * MICROSECONDS
    best, highest = -1, -math.inf
    for n, item in enumerate(candidates if step else candidates[:0]):
        if not ages.is_chosen[item] and item % step == first and looks[item, LOOKS] < FIRST_SHOWINGS:
            is_new = ages.arrival[item] > earliest or not time
            priority = math.log(_uniform(seed, item)) / max(tastes[n], _LEAST_TASTE)
            if is_new and priority > highest:
                best, highest = n, priority
    return best + 1
