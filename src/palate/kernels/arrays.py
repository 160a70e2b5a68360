"""Names for array types, and walks over the arrays of a state."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]

int64: Any = np.int64  # in a kernel, makes a stored row number or a literal the one integer type that callees take


def learned_arrays(state: Any, prefix: str = "") -> dict[str, Array]:
    """Each array of a state, once, by its dotted path. A field named `work` is scratch space, and is left out."""

    def walk(part: Any, path: str) -> Iterator[tuple[str, Array]]:
        for name, value in zip(part._fields, part, strict=True):
            if isinstance(value, tuple) and name != "work":
                yield from walk(value, f"{path}{name}.")
            elif isinstance(value, np.ndarray) and name != "work":
                yield path + name, value

    return dict({id(array): (path, array) for path, array in walk(state, prefix)}.values())


def restore(targets: dict[str, Array], sources: dict[str, Array]) -> None:
    """Copy arrays into the first rows of those of a new state, which may be larger."""
    for path, target in targets.items():
        target[: len(sources[path])] = sources[path]


def cosines(vectors: Floats, row: int) -> Floats:
    """Between one row and every row; 0 for a row of zeros."""
    norms = np.sqrt(np.einsum("ik,ik->i", vectors, vectors, dtype=float))
    return vectors @ vectors[row] / np.maximum(norms * norms[row], 1e-300)
