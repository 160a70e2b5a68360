"""Trials of items that nobody has chosen. No visit can teach the blend about them, so they have no other way in.

One place in 25 goes to a trial, by the list's own draw, so that a store without feedback gives them too. The item is
drawn in proportion to its taste, from those that are still owed their first looks. A click does not end those,
and they go on while the item is clicked more than its chances foresee.
With few such items there are fewer trials, so that none of them is in most lists.
"""

import math

import numpy as np

from palate.kernels.arrays import Floats, Ints, int64
from palate.kernels.draws import scramble
from palate.kernels.jit import inline, kernel
from palate.policies.auto import constants as c
from palate.policies.auto.features import PROMISING
from palate.policies.auto.state import AutoState
from palate.policies.auto.surprises import CLICKS, ERROR, LOOKS
from palate.policies.bayes_mf.click_model import PAIRS
from palate.policies.bayes_mf.constants import FIRST_SHOWINGS, PLACES_A_TRIAL
from palate.signals.age import USERS
from palate.signals.clock import DAY, LATEST, MICROSECONDS
from palate.signals.shortlist import keep_best, offer

DRAWN_FROM = 256  # items of a large catalogue: those with the best luck, among whom the winner nearly always is
_LEAST_TASTE = 0.01


@inline
def _uniform(seed: np.uint64, number: int) -> float:
    """A draw from (0, 1) that leaves the list's generator as it is."""
    return (float(np.int64(scramble(~seed, number) >> np.uint64(12))) + 0.5) * 2.0**-52


@inline
def _has_trial(state: AutoState, seed: np.uint64, k: int) -> bool:
    return bool(state.mf.outside[PAIRS] > 0 and _uniform(seed, -1) * PLACES_A_TRIAL < k)


@inline
def _is_found_elsewhere(state: AutoState, item: int) -> bool:
    """Whether anyone has chosen it other than in a list."""
    ages, clicks = state.signals.age, state.models.surprises.by_item[item, CLICKS]
    return bool(ages.is_chosen[item] and (not clicks or ages.items[item, USERS] >= clicks + 0.5))


@kernel
def add_promising(state: AutoState, candidates: Ints) -> None:
    """Shortlist the items that did best in their trials. They have too few events for any other signal to find them."""
    shortlist, showings = state.work.shortlist, state.models.surprises.by_item
    for item in candidates:
        if showings[item, ERROR] > 0 and showings[item, CLICKS] and not _is_found_elsewhere(state, item):
            offer(shortlist, item, showings[item, ERROR], not shortlist.place[item])
    keep_best(shortlist, int64(PROMISING))


@inline
def _is_owed(state: AutoState, item: int, time: int) -> bool:
    ages, showings = state.signals.age, state.models.surprises.by_item
    is_judged = showings[item, LOOKS] >= FIRST_SHOWINGS and showings[item, ERROR] <= c.UNFORESEEN_CLICKS
    if is_judged or _is_found_elsewhere(state, item):
        return False
    earliest = max(time, state.signals.clock.now[LATEST]) - c.TRIAL_DAYS * DAY * MICROSECONDS
    is_unknown = not ages.arrival[item]  # as a request's candidate may be
    return bool(ages.arrival[item] > earliest or is_unknown or not time)


@kernel
def find_on_trial(
    state: AutoState, seed: np.uint64, k: int, time: int, allowed: Ints, items: Ints, luck: Floats
) -> int:
    """Write down the items from which a list's trial is drawn, each with its luck, and return how many."""
    count = 0
    for item in range(len(items) if _has_trial(state, seed, k) else 0):
        if (not len(allowed) or allowed[item]) and _is_owed(state, item, time):
            items[count], luck[count] = item, _uniform(seed, item)
            count += 1
    return count


@kernel
def draw_trial(state: AutoState, seed: np.uint64, k: int, time: int, candidates: Ints, tastes: Floats) -> int:
    """The candidate's place plus 1, or 0."""
    best, highest, owed = -1, -math.inf, 0
    for n, item in enumerate(candidates if _has_trial(state, seed, k) else candidates[:0]):
        if _is_owed(state, item, time):
            owed += 1
            priority = math.log(_uniform(seed, item)) / max(tastes[n], _LEAST_TASTE)
            if priority > highest:
                best, highest = n, priority
    lists_with_trial = min(k / PLACES_A_TRIAL, 1.0)
    return best + 1 if _uniform(seed, -2) * lists_with_trial < owed * c.LISTS_ON_TRIAL else 0
