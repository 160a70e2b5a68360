"""What is known of items and users, as checked rows."""

import datetime
import math
import numbers
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from palate.data.dates import UNTIL, is_date
from palate.data.ids import as_id
from palate.data.limits import MAX_ATTRIBUTES, MAX_NUMBER, MAX_TEXT
from palate.data.vectors import as_vector, is_packed, readable
from palate.errors import DataError, brief

Scalar = str | float | bool
Rows = dict[str, dict[str, Any]]
"""For each id, its attributes: text, numbers, truth values, lists of those, or None for none."""

_SURROGATE = re.compile("[\ud800-\udfff]")


def as_scalar(what: str, value: Any) -> Scalar:
    if isinstance(value, str) and len(value) <= MAX_TEXT and not _SURROGATE.search(value):
        return str(value).strip()
    if isinstance(value, bool):
        return value
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, numbers.Real) and abs(value) <= MAX_NUMBER:  # type: ignore[operator]
        return int(value) if value == math.floor(value) != MAX_NUMBER else float(value)  # type: ignore[call-overload]
    raise DataError(
        f"{what} must be true, false, a number within ±2⁶³, or text of at most {MAX_TEXT:,} characters, "
        f"not {brief(value)}."
    )


def as_attributes(row: Mapping[Any, Any]) -> dict[str, Any]:
    """One item's or user's attributes, checked."""
    checked: dict[str, Any] = {}
    for given, value in row.items():
        name = as_id("attribute name", given)
        if name == "available" and not isinstance(value, bool | None):
            raise DataError(f"available must be true or false, not {brief(value)}.")
        if name == "stock" and (isinstance(value, bool) or not isinstance(value, numbers.Real | None)):
            raise DataError(f"stock must be a number, not {brief(value)}.")
        if name == UNTIL and not (value is None or isinstance(value, datetime.date) or is_date(value)):
            raise DataError(f"{UNTIL} must be a date or a time, such as 2030-01-31, not {brief(value)}.")
        value = value.tolist() if isinstance(value, np.ndarray) else value
        if vector := as_vector(name, value):
            checked[name] = vector
        elif not isinstance(value, list | tuple):
            checked[name] = None if value is None else as_scalar(name, value)
        elif len(value) > MAX_ATTRIBUTES:
            raise DataError(f"{name} has {len(value):,} values, and the limit is {MAX_ATTRIBUTES:,}.")
        else:
            checked[name] = [as_scalar(f"A value of {name}", part) for part in value]
    return checked


def merged(changes: Iterable[tuple[str, dict[str, Any]]]) -> Rows:
    """Each id's changes as one, where the later of two wins."""
    rows: Rows = {}
    for id, attributes in changes:
        rows.setdefault(id, {}).update(attributes)
    return rows


def from_mapping(mapping: Any, key: str) -> tuple[str, dict[str, Any]]:
    if not (isinstance(mapping, Mapping) and key in mapping):
        raise DataError(f"Each row must be a mapping with the key {key!r}, not {brief(mapping)}.")
    row = as_attributes({name: value for name, value in mapping.items() if name != key})
    return as_id(key, mapping[key]), row


def _as_text(value: Any) -> str:
    return str(readable(value)) if is_packed(value) else "|".join(spellings(value))


def attribute_table(rows: Rows, side: str) -> pl.DataFrame:
    """Rows as a frame that `read_attributes` takes. A list is its values joined by `|`, and a vector is JSON."""
    first = ["available", "stock"] if side == "item" else []
    columns = [pl.Series(side, list(rows), pl.String)]
    for name in dict.fromkeys([*first, *(name for row in rows.values() for name in row if name != side)]):
        values = [row.get(name) for row in rows.values()]
        kinds = {type(value) for value in values if value is not None}
        if kinds <= {int, float} or kinds == {bool}:
            columns.append(pl.Series(name, values, pl.Float64 if float in kinds else None))
        else:
            texts = [None if value is None else _as_text(value) for value in values]
            columns.append(pl.Series(name, texts, pl.String))
    return pl.DataFrame(columns)


def spellings(value: Any) -> list[str]:
    """The texts that an attribute's value matches: 5 and "5" are one, and "a|b" is a list."""
    if isinstance(value, list):
        return [text for part in value for text in spellings(part)]
    if isinstance(value, str):
        return [] if is_packed(value) else [part.strip() for part in value.split("|")]
    return [] if value is None else [str(value).lower()]
