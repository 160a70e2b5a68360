"""The rating scale, inferred so that a few stray ratings do not set it."""

from collections import defaultdict
from typing import Any

import numpy as np
import polars as pl

from palate.kernels.arrays import Floats

WIDEST_GAP = 3.0  # between neighbouring ratings, in widths of the range on its inner side
TAIL = 0.005  # the share of ratings at each end that cannot set the scale
MARGIN = 0.25  # how far past the others those may lie, in widths of the others' range
_REVIEW_GROWTH = 1.01
_MOST_VALUES = 4096


def _quantile(weights: Floats, share: float) -> int:
    return min(int(np.searchsorted(weights.cumsum(), share * weights.sum())), len(weights) - 1)


def _last_before_gap(values: Floats, weights: Floats) -> int:
    """The last of the rising `values` before a wide gap above their upper quartile."""
    first, third = _quantile(weights, 0.25), _quantile(weights, 0.75)
    gaps, widths = np.diff(values[third:]), values[third:-1] - values[first]
    wide = np.flatnonzero((gaps > WIDEST_GAP * widths) & (widths > 0))
    return third + int(wide[0]) if len(wide) else len(values) - 1


def _fences(values: Floats, weights: Floats) -> tuple[float, float]:
    """The open interval of the ratings that are no outliers."""
    start = len(values) - 1 - _last_before_gap(-values[::-1], weights[::-1])
    kept = slice(start, _last_before_gap(values, weights) + 1)
    values, weights = values[kept], weights[kept]
    low, high = values[_quantile(weights, TAIL)], values[-1 - _quantile(weights[::-1], TAIL)]
    margin = MARGIN * (high - low)
    return float(min(low - margin, np.nextafter(low, -np.inf))), float(max(high + margin, np.nextafter(high, np.inf)))


class RatingScale:
    """The range of the ratings so far, less the outliers: those past a wide gap, and rare ones far from the rest.

    It is worked out afresh whenever the ratings have grown by a hundredth, so an outlier that came first is found too.
    """

    def __init__(self, given: list[float] | None = None, saved: list[Any] | None = None) -> None:
        ends, weights, self._fences, self._total, self._reviewed = saved or [given or (), (), [0.0, 0.0], 0.0, 0.0]
        self.ends, self._given = list[float](ends), bool(given)  # the lowest and the highest rating, if there is one
        self._weights = defaultdict[float, float](float, map(tuple, weights))

    def add(self, rating: float, weight: float = 1.0) -> None:
        if self._given:
            return
        self._weights[rating] += weight
        self._total += weight
        if self._total >= _REVIEW_GROWTH * self._reviewed:
            self._review()
        elif self._fences[0] < rating < self._fences[1] and not self.ends[0] <= rating <= self.ends[1]:
            self.ends = [min(rating, self.ends[0]), max(rating, self.ends[1])]

    def add_all(self, ratings: pl.Series) -> None:
        if ratings.count() and not self._given:
            for rating, count in ratings.drop_nulls().value_counts().rows():
                self._weights[rating] += count
            self._total += ratings.count()
            self._review()

    def _review(self) -> None:
        values, weights = np.array(sorted(self._weights.items()), float).T
        low, high = self._fences = list(_fences(values, weights))
        inside = (low < values) & (values < high)
        self.ends, self._reviewed = values[inside][[0, -1]].tolist(), self._total
        if len(values) > _MOST_VALUES:  # each run of neighbours becomes its first, and the ends stay as they are
            evenly = np.arange(0, len(values), 2 * len(values) // _MOST_VALUES)
            last = np.flatnonzero(inside)[-1]
            starts = np.unique(np.append(evenly, [inside.argmax(), last, min(last + 1, len(values) - 1)]))
            merged = zip(values[starts].tolist(), np.add.reduceat(weights, starts).tolist(), strict=True)
            self._weights = defaultdict(float, merged)

    def as_json(self) -> list[Any]:
        return [self.ends.copy(), list(self._weights.items()), self._fences.copy(), self._total, self._reviewed]
