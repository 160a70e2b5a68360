"""Embeddings among attributes. One is kept as a single text, which takes a sixth of the room of a list of numbers."""

import base64
import contextlib
import functools
import re
from typing import Any

import numpy as np

from palate.data.limits import MAX_ATTRIBUTES, MAX_VECTOR
from palate.errors import DataError, brief
from palate.kernels.arrays import Floats

_MARK = "\x1f"  # starts a packed vector. A caller's text is stripped, and so never does
_SHORTEST = 16  # numbers, from which a list is recognised as a vector
_NUMBERS = re.compile(r"[\[({]?[-+\d.eE,;|\s]+[\])}]?")
_SEPARATORS = re.compile(r"[,;|\s]+")
_BANDS, _CELLS = 12, 32


def is_packed(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(_MARK)


def packed(numbers: Floats) -> str:
    return _MARK + base64.b64encode(numbers.astype("<f4").tobytes()).decode()


def numbers_of(value: Any) -> Floats | None:
    """Of a packed vector, a list of numbers, or a text that spells one."""
    if is_packed(value):
        return np.frombuffer(base64.b64decode(value[1:]), "<f4")
    if isinstance(value, str) and _NUMBERS.fullmatch(value := value.strip()):
        value = _SEPARATORS.split(value.strip("[](){}").strip())
    if isinstance(value, list | tuple | np.ndarray):
        with contextlib.suppress(TypeError, ValueError, OverflowError), np.errstate(over="ignore"):
            if (numbers := np.array(value, np.float32)).ndim == 1:
                return numbers
    return None


def as_vector(name: str, value: Any) -> str | None:
    """Packed, if it is an embedding. Sizes are in order and ids are whole and positive, so those stay lists."""
    if not isinstance(value, str | list | tuple | np.ndarray) or len(value) < _SHORTEST or is_packed(value):
        return None
    if (numbers := numbers_of(value)) is None or len(numbers) < _SHORTEST:
        return None
    are_ids = ((numbers == numbers.round()) & (numbers >= 0)).all()
    if (are_ids or (np.diff(numbers) > 0).all()) and (len(numbers) <= MAX_ATTRIBUTES or are_ids):
        return None
    if len(numbers) > MAX_VECTOR:
        raise DataError(f"The vector {brief(name)} has {len(numbers):,} numbers, and the limit is {MAX_VECTOR:,}.")
    if not np.isfinite(numbers).all():
        raise DataError(f"The vector {brief(name)} holds something that is no finite number.")
    return packed(numbers)


def readable(value: Any) -> Any:
    """An attribute's value as a caller gave it, and a copy of it."""
    if is_packed(value):
        return [float(str(number)) for number in numbers_of(value)]  # type: ignore[union-attr]
    return value.copy() if isinstance(value, list) else value


def readable_row(row: dict[str, Any]) -> dict[str, Any]:
    return {name: readable(value) for name, value in row.items()}


@functools.lru_cache(maxsize=8)
def random_directions(count: int, width: int) -> Floats:
    """The same in every process, and under every numpy."""
    return np.random.RandomState(0).standard_normal((count, width)).astype(np.float32)


def cells(value: Any) -> list[str]:
    """In each of some sets of random directions, the nearest. Vectors that are close share many."""
    if (numbers := numbers_of(value)) is None or not numbers.any():
        return []
    nearest = (random_directions(_BANDS * _CELLS, len(numbers)) @ numbers).reshape(_BANDS, _CELLS).argmax(axis=1)
    return [f"region {band * _CELLS + cell}" for band, cell in enumerate(nearest.tolist())]
