"""Ids are text. Rows are the numbers that kernels use for them, and never show."""

import itertools
import numbers
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from palate.data.limits import MAX_ID_LENGTH
from palate.errors import DataError, brief
from palate.kernels.arrays import Ints

_TOO_LARGE = 10**MAX_ID_LENGTH
_UNFIT = re.compile("[\x00-\x1f\ud800-\udfff]")


def as_id(what: str, value: Any) -> str:
    """A caller's id as text: an integer is its decimal spelling, and spaces around it do not count."""
    if type(value) is str and 0 < len(value) <= MAX_ID_LENGTH and value.isalnum():  # most are, and it is quick
        return value
    if isinstance(value, str):
        text = str(value).strip()
    elif isinstance(value, int | numbers.Integral) and not isinstance(value, bool) and abs(int(value)) < _TOO_LARGE:
        text = str(int(value))
    else:
        raise DataError(f"The {what} must be text or an integer, not a {type(value).__name__}.")
    if not 0 < len(text) <= MAX_ID_LENGTH or _UNFIT.search(text):
        raise DataError(
            f"The {what} {brief(value)} must have 1 to {MAX_ID_LENGTH} characters, and no control characters."
        )
    return text


def is_many(ids: Any) -> bool:
    return isinstance(ids, Iterable) and not isinstance(ids, str | bytes)


def as_ids(what: str, values: Any, limit: int, of: str = "item") -> list[str]:
    """A caller's list of ids, each once."""
    if not is_many(values):
        raise DataError(f"{what} must be a list of {of} ids, such as [{brief(values)}].")
    if len(given := list(itertools.islice(values, limit + 1))) > limit:
        raise DataError(f"{what} has more than {limit:,} {of}s, which is the limit.")
    label = f"{of} in {what}"
    return list(dict.fromkeys(as_id(label, value) for value in given))


def id_series(what: str, ids: Any) -> pl.Series:
    """One id or many, as text."""
    if isinstance(ids, pl.Series) and (ids.dtype == pl.String or ids.dtype.is_integer()) and not ids.null_count():
        return ids.cast(pl.String).str.strip_chars()
    return pl.Series([as_id(what, id) for id in (ids if is_many(ids) else [ids])], dtype=pl.String)


def rows_of(ids: pl.Series, known: pl.Series) -> Ints:
    """The position of each id in `known`, or `len(known)` for one that is not there."""
    rows = ids.cast(pl.Enum(known), strict=False).to_physical().cast(pl.UInt32)
    return rows.fill_null(len(known)).to_numpy(writable=True)


class Index:
    """Ids numbered in order of arrival. An unknown id has the next row, which nothing has written to."""

    def __init__(self, ids: Iterable[str] = ()) -> None:
        self.ids = list(ids)
        self._rows = {id: row for row, id in enumerate(self.ids)}

    def __len__(self) -> int:
        return len(self.ids)

    def row(self, id: str | None) -> int:
        return self._rows.get(id, len(self.ids))  # type: ignore[arg-type]

    def rows(self, ids: list[str]) -> Ints:
        find, spare = self._rows.get, len(self.ids)
        return np.array([find(id, spare) for id in ids], np.uint32)

    def count_new(self, ids: Iterable[str]) -> int:
        return len(set(ids).difference(self._rows))

    def add(self, id: str) -> int:
        row = self._rows.setdefault(id, len(self.ids))
        if row == len(self.ids):
            self.ids.append(id)
        return row

    def rename(self, id: str, new: str) -> None:
        row = self._rows[new] = self._rows.pop(id)
        self.ids[row] = new

    def alias(self, id: str, row: int) -> None:
        """Let one more id find a row. It is not among `ids`."""
        self._rows[id] = row

    def drop_alias(self, id: str) -> None:
        del self._rows[id]

    def add_all(self, ids: pl.Series) -> Ints:
        distinct = ids.unique(maintain_order=True)
        names = distinct.to_list()
        rows = np.fromiter(map(self._rows.get, names, itertools.repeat(-1)), np.int64, len(names))
        for new in np.flatnonzero(rows < 0).tolist():
            rows[new] = self.add(names[new])
        return rows[rows_of(ids, distinct)]
