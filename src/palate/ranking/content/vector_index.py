"""The cosines between the vectors of one attribute.

In a large catalogue, only the nearest by a sketch of signs (Charikar 2002) are read. The others count as unlike.
"""

import numpy as np

from palate.data.vectors import numbers_of, random_directions
from palate.kernels.arrays import Floats, Ints
from palate.kernels.scan import LARGE
from palate.policies.attribute_table import AttributeTable

_WORDS = 8  # of 64 bits, in a sketch
_READ = 2_000  # vectors of a large catalogue


def _sketches(vectors: Floats) -> Ints:
    """By word, and then by vector."""
    signs = vectors @ random_directions(64 * _WORDS, vectors.shape[1]).T > 0
    return np.packbits(signs, axis=1).view(np.uint64).T


class VectorIndex:
    def __init__(self, catalogue: AttributeTable, name: str) -> None:
        self._catalogue, self._name = catalogue, name
        self._changed = catalogue.watch(self, [name])
        self._clear(0)

    def _clear(self, width: int) -> None:
        self._units, self._sketches = np.zeros((0, width), np.float32), np.zeros((_WORDS, 0), np.uint64)

    def _vector(self, row: int) -> Floats | None:
        return numbers_of(self._catalogue.rows.get(row, {}).get(self._name))

    def update(self, size: int) -> None:
        """Take in the rows that have changed. A vector of another length than the first item's counts as none."""
        changed = {row: self._vector(row) for row in self._changed}
        self._changed.clear()
        if any(own is not None and len(own) != self._units.shape[1] for own in changed.values()):
            changed = {row: self._vector(row) for row in sorted(self._catalogue.rows)}
            self._clear(next(len(own) for own in changed.values() if own is not None))
        if (more := size - len(self._units)) > 0:
            more += size // 8
            self._units = np.pad(self._units, ((0, more), (0, 0)))
            self._sketches = np.pad(self._sketches, ((0, 0), (0, more)))
        for row, own in changed.items():
            is_usable = own is not None and len(own) == self._units.shape[1] and own.any()
            self._units[row] = own / np.linalg.norm(own.astype(float)) if own is not None and is_usable else 0
        rows = list(changed)
        for first in range(0, len(rows), _READ):
            self._sketches[:, rows[first : first + _READ]] = _sketches(self._units[rows[first : first + _READ]])

    def has_any(self, items: list[int], size: int) -> bool:
        self.update(size)
        return bool(self._units[items].any())

    def cosines(self, items: list[int], size: int, rows: Ints) -> Floats:
        """Of some rows: the mean cosine with those of the items that have a vector, or 0 if that is below 0."""
        given = self._units[items]
        direction, near = given.sum(axis=0) / given.any(axis=1).sum(), np.arange(len(rows))
        if len(rows) >= LARGE:
            distances = np.zeros(size, np.uint16)
            for words, own in zip(self._sketches, _sketches(direction[None]), strict=True):
                distances += np.bitwise_count(words[:size] ^ own)
            distances = distances[rows]
            near = np.flatnonzero(distances <= np.bincount(distances).cumsum().searchsorted(_READ))[: 4 * _READ]
        found = np.zeros(len(rows))
        found[near] = np.maximum(self._units[rows[near]] @ direction, 0)
        return found
