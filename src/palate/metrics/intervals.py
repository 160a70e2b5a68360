"""95% intervals for a mean."""

import numpy as np
from scipy.special import stdtrit

from palate.kernels.arrays import Floats


def mean_with_interval(name: str, samples: Floats) -> dict[str, Floats]:
    """The mean along the first axis as `name`, and Student's interval as `name_low` and `name_high`.

    One sample gives no interval, so both ends are NaN.
    """
    n, mean = len(samples), samples.mean(axis=0)
    half = stdtrit(n - 1, 0.975) * samples.std(axis=0, ddof=1) / np.sqrt(n) if n > 1 else np.nan
    return {name: mean, f"{name}_low": mean - half, f"{name}_high": mean + half}
