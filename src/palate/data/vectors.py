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
_START = re.compile(r"[-+−\d.\[({]|array\(|tensor\(")
_PRINTED = re.compile(r"^array|^tensor|np\.float\d\d|dtype=[\w.]+|[()]")  # what numpy and torch put around numbers
_NUMBERS = re.compile(r"[\[{]{0,2}((?:[-+\d.eE,;|\s]++|nan|NaN|inf|Infinity)++)[\]}]{0,2}[,\s]*")
_WITH_COMMA = r"[-+]?\d++(?:,\d++)?(?:[eE][-+]?\d++)?"
_DECIMAL_COMMAS = re.compile(rf"{_WITH_COMMA}(?:[;|\s]++{_WITH_COMMA})++[;|]?")  # 0,5 -1,25
_NUMBER = re.compile(r"[^,;|\s]+")
_ELIDED = 7  # numpy prints a long array as three numbers, an ellipsis and three more
_BANDS, _CELLS = 12, 32


def is_packed(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(_MARK)


def packed(numbers: Floats) -> str:
    return _MARK + base64.b64encode(numbers.astype("<f4").tobytes()).decode()


def _split(text: str) -> list[str]:
    """The numbers that a text spells, or none if it holds anything else."""
    text = text.strip()
    found = _START.match(text) and _NUMBERS.fullmatch(_PRINTED.sub("", text).replace("−", "-"))
    if not found:
        return []
    numbers = found[1].strip()
    return _NUMBER.findall(numbers.replace(",", ".") if _DECIMAL_COMMAS.fullmatch(numbers) else numbers)


def _floats(values: Any) -> Floats | None:
    if isinstance(values, list | tuple | np.ndarray):
        with contextlib.suppress(TypeError, ValueError, OverflowError), np.errstate(over="ignore"):
            if (numbers := np.array(values, np.float32)).ndim == 1 and len(numbers):
                return numbers
    return None


def numbers_of(value: Any) -> Floats | None:
    """Of a packed vector, a list of finite numbers, or a text that spells one."""
    if is_packed(value):
        return np.frombuffer(base64.b64decode(value[1:]), "<f4")
    numbers = _floats(_split(value) if isinstance(value, str) else value)
    return numbers if numbers is not None and np.isfinite(numbers).all() else None


def _whole_text(name: str, text: str) -> list[str]:
    """Its numbers. It refuses a vector of which some were lost in writing."""
    numbers = _split(text)
    is_elided = len(numbers) == _ELIDED and numbers[_ELIDED // 2] == "..." and "." in numbers[0]
    is_unclosed = len(numbers) >= _SHORTEST and text.count("[") > text.count("]")
    if is_elided or is_unclosed:
        raise DataError(f"The vector {brief(name)} is cut short. Write all its numbers, as JSON or in Parquet.")
    return numbers


def as_vector(name: str, value: Any) -> str | None:
    """Packed, if it is an embedding. Sizes are in order and ids are whole and positive, so those stay lists."""
    if not isinstance(value, str | list | tuple | np.ndarray) or len(value) < _SHORTEST or is_packed(value):
        return None
    numbers = _floats(_whole_text(name, value) if isinstance(value, str) else value)
    if numbers is None or len(numbers) < _SHORTEST:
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
