"""A term of the score. Its file has a function `term(state, request, time)`, which gives None if it does not apply."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from palate.kernels.arrays import Floats, Ints


class Term(NamedTuple):
    reason: str  # the kind that explains it
    values: Callable[[Ints], Floats]  # for some rows
    relative: bool = False  # the values are in spreads of the competing scores, and not in the scores' own units
    about: Sequence[int] = ()  # the items that its reason names
    estimates: Callable[[], tuple[Floats, float]] | None = None  # a quicker way to `for_all`

    def for_all(self, items: int) -> tuple[Floats, float]:
        """For the scan: each item's value as float32, and the most by which any is off."""
        if self.estimates:
            return self.estimates()
        return self.values(np.arange(items, dtype=np.uint32)).astype(np.float32), 1e-6
