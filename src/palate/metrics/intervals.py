"""95% intervals for a mean."""

from typing import Any

import numpy as np
import polars as pl
from scipy.special import stdtrit

from palate.kernels.arrays import Floats


def mean_with_interval(name: str, samples: Floats) -> dict[str, Floats]:
    """The mean along the first axis as `name`, and Student's interval as `name_low` and `name_high`.

    One sample gives no interval, so both ends are NaN.
    """
    n, mean = len(samples), samples.mean(axis=0)
    half = stdtrit(n - 1, 0.975) * samples.std(axis=0, ddof=1) / np.sqrt(n) if n > 1 else np.nan
    return {name: mean, f"{name}_low": mean - half, f"{name}_high": mean + half}


def difference_frame(rows: list[dict[str, Any]], who: str) -> pl.DataFrame:
    """Rows of a `metric`, of `who` is compared with which `baseline`, and of their `difference` with its interval."""
    names = dict.fromkeys(("metric", who, "baseline"), pl.String)
    return pl.DataFrame(rows, {**names, **{f"difference{end}": pl.Float64 for end in ("", "_low", "_high")}}).fill_nan(
        None
    )
