"""Intervals that hold however often they are looked at: the normal mixture of Robbins (1970), as Johari, Koomen,
Pekelis and Walsh (2017) use it for A/B tests."""

from typing import Any

import numpy as np

from palate.kernels.arrays import Floats, Ints

TYPICAL_LIFT = 0.1  # the intervals are at their best for differences of about this share of the mean
_SPLIT_ALARM = 0.001  # the chance that a sound split is ever called wrong
_SPLIT_LIFT = 0.02  # as a share of all users


def radius(variance: Any, effect: float, alpha: float) -> Any:
    """Half an interval about an estimate of that variance. The chance that it ever misses is at most `alpha`."""
    spread = 1 + variance / effect**2
    return np.sqrt(variance * spread * np.log(spread * effect**2 / (variance * alpha**2)))


def means(arms: Ints, chances: Floats, values: Floats, n: int) -> tuple[Floats, Floats]:
    """The mean of `values`, from 0 to 1, in each of `n` arms, and its variance.

    Each user weighs 1 over their chance of their arm, so shares that move do not confuse an arm with a period. The
    variance counts one more user at the far end of the range, for a few alike are no proof that all are.
    """
    weights = 1 / chances
    totals, counts = np.maximum(np.bincount(arms, weights, n), 1), np.maximum(np.bincount(arms, minlength=n), 1)
    mean = np.bincount(arms, weights * values, n) / totals
    scatter = np.bincount(arms, (weights * (values - mean[arms])) ** 2, n) / totals**2
    return mean, scatter + (np.maximum(mean, 1 - mean) / counts) ** 2


def split_is_sound(counts: Ints, expected: Floats, variances: Floats) -> bool:
    """Whether each arm has about the users that its shares promised."""
    users = max(counts.sum(), 1)
    allowed = users * radius((variances + 1) / users**2, _SPLIT_LIFT, _SPLIT_ALARM / len(counts))
    return bool((np.abs(counts - expected) <= allowed).all())


def lead(leads: Floats, duels: Floats) -> tuple[float, float]:
    """Wins less losses, as a share of all duels, from each user's; and its variance, with one user more."""
    total = max(float(duels.sum()), 1.0)
    return float(leads.sum()) / total, (float(leads @ leads) + 1) / total**2
