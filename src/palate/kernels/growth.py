"""A state whose arrays grow. Kernels allocate nothing and check no bounds, so Python makes room before each call."""

import operator
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Generic, TypeVar

from palate.kernels.arrays import Array, adopt, learned_arrays
from palate.kernels.jit import pin

S = TypeVar("S")


class Growable(Generic[S]):
    """`build(*capacity)` gives an empty state. It takes over the `saved` arrays, which a snapshot kept."""

    def __init__(self, build: Callable[..., S], capacity: Sequence[int], saved: dict[str, Array] | None) -> None:
        self._build = build
        self._allocate(capacity, saved)

    def _allocate(self, capacity: Sequence[int], earlier: dict[str, Array] | None) -> None:
        self.capacity, state = list(capacity), self._build(*capacity)
        self.state: S = adopt(state, earlier) if earlier else state
        self.pinned: S = pin(self.state)

    def arrays(self) -> dict[str, Array]:
        return learned_arrays(self.state)

    def reserve(self, *needed: int) -> None:
        if any(map(operator.gt, needed, self.capacity)):
            sizes = zip_longest(needed, self.capacity, fillvalue=0)
            self.resize([size if need <= size else max(need + need // 4, 2 * size) for need, size in sizes])

    def resize(self, capacity: Sequence[int]) -> None:
        if list(capacity) != self.capacity:
            arrays = self.arrays()
            del self.state, self.pinned  # so that each old array is freed once it is copied
            self._allocate(capacity, arrays)
