"""A click model inferred from feedback, and what a pair's clicks and skips then say of its hidden rating."""

import math
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats
from palate.kernels.jit import inline, kernel

_MEMORY = 20_000  # showings over which the counts fade, so that early guesses at hidden ratings do not last


class ClickCounts(NamedTuple):
    """For each rating from 1 to 5 stars. Their ratio is P(click | rating), which online EM keeps current."""

    clicked: Floats
    shown: Floats
    work: Floats


def new_click_counts() -> ClickCounts:
    return ClickCounts(np.array([1.0, 2, 3, 5, 8]), np.full(5, 10.0), np.zeros(5))


@kernel
def hidden_rating(
    counts: ClickCounts, mean: float, variance: float, clicks: float, skips: float
) -> tuple[float, float]:
    """From a Gaussian guess at the stars: how far the clicks and skips move it, and the share of its variance left.

    The posterior over the five ratings stays in `counts.work`.
    """
    posterior, highest = counts.work, -math.inf
    mass = first = second = 0.0
    for level in range(5):
        closeness = -((level + 1 - mean) ** 2) / (2 * variance)
        chance = min(max(counts.clicked[level] / counts.shown[level], 1e-3), 1 - 1e-3)
        posterior[level] = closeness + clicks * math.log(chance) + skips * math.log(1 - chance)
        highest, prior = max(highest, posterior[level]), math.exp(closeness) + 1e-30
        mass, first, second = mass + prior, first + prior * level, second + prior * level**2
    before, spread = first / mass, second / mass - (first / mass) ** 2
    mass = first = second = 0.0
    for level in range(5):
        posterior[level] = math.exp(posterior[level] - highest)
        mass += posterior[level]
    for level in range(5):
        posterior[level] /= mass
        first, second = first + posterior[level] * level, second + posterior[level] * level**2
    return first - before, min(max(second - first**2, 0.0) / (spread + 1e-9), 1.0)


@kernel
def click_chance(counts: ClickCounts, mean: float, variance: float) -> float:
    """From a Gaussian guess at the stars."""
    mass = clicks = 0.0
    for level in range(5):
        prior = math.exp(-((level + 1 - mean) ** 2) / (2 * variance)) + 1e-30
        mass, clicks = mass + prior, clicks + prior * counts.clicked[level] / counts.shown[level]
    return min(max(clicks / mass, 0.01), 0.99)


@inline
def known_rating(counts: ClickCounts, stars: float) -> None:
    """Put a known rating in `counts.work`, split between the two nearest levels."""
    for level in range(5):
        counts.work[level] = max(0.0, 1 - abs(level + 1 - min(max(stars, 1.0), 5.0)))


@inline
def count_showing(counts: ClickCounts, shown: float, clicked: float) -> None:
    """Credit a showing, or a correction of one, to the ratings in `counts.work`."""
    for level in range(5):
        weight = counts.work[level]
        keep = 1 - weight / _MEMORY
        counts.shown[level] = keep * counts.shown[level] + shown * weight
        counts.clicked[level] = keep * counts.clicked[level] + clicked * weight
