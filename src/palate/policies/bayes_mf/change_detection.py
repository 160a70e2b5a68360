"""Whether a user's tastes have changed, and so how much of their older evidence to keep.

Each event gives a ratio: its likelihood if the user has become just anyone, over that if they are who they were.
Shiryaev's filter turns the ratios into the chance that they have changed, and Page's running product dates the
change. The filter's hazard, the prior chance of a change at each event, follows the changes that it finds (online EM).
So evidence fades fast where tastes move, and hardly at all where they are still.
"""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints
from palate.kernels.jit import inline, kernel
from palate.kernels.lanes import vectors
from palate.policies.bayes_mf import constants as c

CHANGED, PRODUCT, SINCE, EVENTS = range(4)  # of a user. SINCE is the event at which the product last left 1
HAZARD, USERS, PREDICTED, EARNED, CROSS, SQUARE = range(6)


class ChangeDetector(NamedTuple):
    users: Floats
    stamps: Ints  # for each pair, the count of its user's events at its last one
    typical: Floats  # the running mean of the users' vectors
    totals: Floats
    least_hazard: float
    most_hazard: float  # 0 turns fading off


def new_change_detector(users: int, pairs: int, k: int, least: float, most: float) -> ChangeDetector:
    totals = np.array([least, 0, 1, 1, 1, 1.0])
    return ChangeDetector(np.zeros((users, 4)), np.zeros(pairs, np.uint32), vectors(1, k), totals, least, most)


@kernel
def observe(detector: ChangeDetector, P: Floats, user: int, pair: int, ratio: float) -> float:
    """Take in an event's ratio. Returns the share of the user's stale evidence to keep, which is mostly 1."""
    own, totals = detector.users[user], detector.totals
    own[EVENTS] += 1
    detector.stamps[pair] = own[EVENTS]
    totals[USERS] += own[EVENTS] == 1
    for a in range(P.shape[1]):
        detector.typical[0, a] += np.float32(1 / c.TYPICAL_MEMORY) * (P[user, a] - detector.typical[0, a])
    ratio = min(max(ratio, 1 / c.MOST_RATIO), c.MOST_RATIO)
    if own[PRODUCT] <= 1:
        own[PRODUCT], own[SINCE] = 1, own[EVENTS]
    own[PRODUCT] *= ratio
    prior = own[CHANGED] + totals[HAZARD] * (1 - own[CHANGED])
    changed = prior * ratio / (1 - prior + prior * ratio)
    hazard = totals[HAZARD] + (changed - own[CHANGED] - totals[HAZARD] * (1 - own[CHANGED])) / c.HAZARD_MEMORY
    own[CHANGED], totals[HAZARD] = changed, min(max(hazard, detector.least_hazard), detector.most_hazard)
    if own[CHANGED] < c.LIKELY_CHANGE:
        return 1.0
    kept = max(1 - own[CHANGED], c.LEAST_KEPT)
    own[CHANGED] = own[PRODUCT] = 0
    return kept


@inline
def is_stale(detector: ChangeDetector, user: int, pair: int) -> bool:
    return bool(detector.stamps[pair] < detector.users[user, SINCE])


@inline
def ratio_of_click(detector: ChangeDetector, user: int, own: float, anyone: float, earned: float) -> float:
    """For a showing that `earned` 0 to 1, from the scores of its user and of the typical one.

    Scores are no chances, so a running regression first maps them: a level for the shared part, a slope for the rest.
    """
    totals, personal, same = detector.totals, own - anyone, 1 - detector.users[user, CHANGED]
    shared = anyone * totals[EARNED] / totals[PREDICTED]
    extra = personal * max(totals[CROSS] / totals[SQUARE], 0.0)
    memory = c.TYPICAL_MEMORY + c.SLOPE_MEMORY * totals[USERS]
    totals[PREDICTED] += anyone - totals[PREDICTED] / c.LEVEL_MEMORY
    totals[EARNED] += earned - same * extra - totals[EARNED] / c.LEVEL_MEMORY
    totals[CROSS] += same * personal * (earned - shared) - totals[CROSS] / memory
    totals[SQUARE] += (same * personal) ** 2 - totals[SQUARE] / memory
    if_same, if_changed = min(max(shared + extra, 0.03), 0.8), min(max(shared, 0.03), 0.8)
    return 1 + (earned - if_same) * (if_changed - if_same) / (if_same * (1 - if_same))


@inline
def ratio_of_rating(stars: float, own: float, variance: float, anyone: float, wider: float) -> float:
    """Of two Gaussians: the typical user's prediction with the `wider` variance, over the user's own."""
    exponent = ((stars - own) ** 2 / variance - (stars - anyone) ** 2 / wider) / 2
    return math.sqrt(variance / wider) * math.exp(min(exponent, 20))
