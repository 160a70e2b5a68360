"""How many different users chose each item within a window of time, counted from the latest baskets."""

from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Ints
from palate.signals.baskets import ITEM, LINES, USER, Baskets
from palate.signals.history import History

_STEPS = 1440  # of a window, by which its start moves: a minute for a day
_LINES_A_COUNT = 2048  # new ones, after which a window is counted anew
_KEPT_WINDOWS = 8


class _Count(NamedTuple):
    since: int
    totals: list[int]  # of lines, in each ring
    products: Ints | None
    pairs: Ints  # of a product and a user, in order
    readers: Ints  # by product


def _pairs(baskets: Baskets, after: int, since: int, products: Ints | None) -> Ints:
    total = int(baskets.total[0])
    places = np.arange(max(after, total - LINES) + 1, total + 1) % LINES
    lines = baskets.lines[places[baskets.times[places] >= since]]
    lines = lines[lines[:, ITEM] > 0]
    items = lines[:, ITEM] - 1 if products is None else products[lines[:, ITEM] - 1]
    return items.astype(np.int64) << 32 | lines[:, USER]


def _distinct(parts: list[Ints]) -> Ints:
    pairs = np.sort(np.concatenate(parts))
    return pairs[np.diff(pairs, prepend=-1) > 0]


class Readers:
    """It keeps each window's last count, and adds the events since."""

    def __init__(self) -> None:
        self._counts: dict[int, _Count] = {}

    def forget(self) -> None:
        """When earlier events have been taken back, or have changed hands."""
        self._counts.clear()

    def count(self, history: History, window: int, now: int, size: int, products: Ints | None) -> Ints:
        """For each of `size` rows. Variants all have their product's count. Times are in microseconds."""
        rings, since = (history.purchases, history.sessions), now - window
        since -= since % max(window // _STEPS, 1)
        totals, last = [int(ring.total[0]) for ring in rings], self._counts.pop(window, None)
        if (
            not last
            or last.since != since
            or last.products is not products
            or sum(totals) - sum(last.totals) > _LINES_A_COUNT
        ):
            pairs = _distinct([_pairs(ring, 0, since, products) for ring in rings])
            last = _Count(since, totals, products, pairs, np.bincount(pairs >> 32))
        self._counts = dict([*self._counts.items(), (window, last)][-_KEPT_WINDOWS:])
        new = _distinct([_pairs(ring, after, since, products) for ring, after in zip(rings, last.totals, strict=True)])
        is_counted = last.pairs.searchsorted(new, "right") > last.pairs.searchsorted(new)
        readers = np.bincount(new[~is_counted] >> 32, minlength=size)
        readers[: len(last.readers)] += last.readers
        return readers if products is None else readers[products]
