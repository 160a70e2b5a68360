"""Names for array types, and walks over the arrays of a state."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]

CHUNK = 2**20  # bytes
_ARENA_USED = 0.4  # of what `Rows` reserve for the worst case

int64: Any = np.int64  # in a kernel, makes a stored row number or a literal the one integer type that callees take
boolean: Any = np.bool_  # and the same for True and False


def learned_arrays(state: Any) -> dict[str, Array]:
    """Each array of a state, once, by its dotted path. A field named `work` is scratch space, and is left out.

    So is a policy's field `signals`, which is the store's.
    """

    def walk(part: Any, path: str) -> Iterator[tuple[str, Array]]:
        for name, value in zip(part._fields, part, strict=True):
            if isinstance(value, tuple) and name not in ("work", "signals"):
                yield from walk(value, f"{path}{name}.")
            elif isinstance(value, np.ndarray) and name != "work":
                yield path + name, value

    return dict({id(array): (path, array) for path, array in walk(state, "")}.values())


def bytes_of(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def adopt(state: Any, sources: dict[str, Array]) -> Any:
    """A new state, which may be larger, with the contents of `sources`. Those are given up, and freed one by one.

    A large array of the same shape is taken as it is. Zeros are not copied onto zeros: spare capacity then stays
    memory that was never touched, and costs nothing.
    """
    taken = {}
    for path, target in learned_arrays(state).items():
        source = sources.pop(path)
        if source.shape == target.shape and source.nbytes > CHUNK:
            taken[id(target)] = source
            continue
        old, new = bytes_of(source), bytes_of(target)[: source.nbytes]
        for at in range(0, len(old), CHUNK):
            if old[at : at + CHUNK].any() or new[at : at + CHUNK].any():
                new[at : at + CHUNK] = old[at : at + CHUNK]

    def rebuilt(part: Any) -> Any:
        return part._make(rebuilt(own) if isinstance(own, tuple) else taken.get(id(own), own) for own in part)

    return rebuilt(state)


def footprint(start: Callable[[int, int, int], Any], *sizes: int) -> float:
    """About how many bytes the state `start(users, items, pairs)` takes once it is full, judged by a small one."""

    def measured(*small: int) -> float:
        arrays = learned_arrays(start(*small)).items()
        return sum(array.nbytes * (_ARENA_USED if path.endswith((".other", ".pair")) else 1) for path, array in arrays)

    ratio, fixed = max(1, max(sizes) / 1e6, sum(sizes[:2]) / 500), measured(1, 1, 1)  # a row can take a megabyte
    return fixed + ratio * (measured(*(int(size / ratio) + 1 for size in sizes)) - fixed)


def union(first: Ints, second: Ints) -> Ints:
    """In rising order. `np.union1d` hashes, which takes ten times as long for a few thousand rows."""
    rows = np.sort(np.concatenate((first, second)))
    return np.concatenate((rows[:1], rows[1:][rows[1:] != rows[:-1]]))


def cosines(vectors: Floats, row: int) -> Floats:
    """Between one row and every row; 0 for a row of zeros."""
    norms = np.sqrt(np.einsum("ik,ik->i", vectors, vectors, dtype=float))
    return vectors @ vectors[row] / np.maximum(norms * norms[row], 1e-300)
