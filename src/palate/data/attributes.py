"""What is known of items and users: from a file or a table, or as a caller's mappings, to checked rows."""

import math
import numbers
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from palate.data.ids import as_id
from palate.data.layout import numeric, take_header
from palate.data.limits import MAX_ATTRIBUTES, MAX_NUMBER, MAX_TEXT
from palate.data.names import ORDERS, TIERS, TOTALS, plain
from palate.data.sources import file_table, frame_table
from palate.data.table import FAULT, LINE, Table, warn
from palate.data.values import one_spelling, parse_ids, parse_numbers, trimmed
from palate.data.write import ITEMS_HEADER, USERS_HEADER
from palate.errors import DataError, brief

Scalar = str | float | bool
Rows = dict[str, dict[str, Any]]
"""For each id, its attributes: text, numbers, truth values, lists of those, or None for none."""

_TRUTH = dict.fromkeys(["true", "yes", "y", "1"], True) | dict.fromkeys(["false", "no", "n", "0"], False)
_MISSING = ["-", "?", "n/a", "#n/a", "na", "nan", "none", "null"]  # among numbers
_NUMBER = r"^[-+−]?[0-9.,\s']+([eE][-+][0-9]+)?$"
_AMOUNT = r"^\p{Sc}?[-+−]?[\d.,\s']+[\p{Sc}%]?$"
_SURROGATE = re.compile("[\ud800-\udfff]")


def as_scalar(what: str, value: Any) -> Scalar:
    if isinstance(value, str) and len(value) <= MAX_TEXT and not _SURROGATE.search(value):
        return str(value).strip()
    if isinstance(value, bool):
        return value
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
        if not isinstance(value, list | tuple):
            checked[name] = None if value is None else as_scalar(name, value)
        elif len(value) > MAX_ATTRIBUTES:
            raise DataError(f"{name} has {len(value):,} values, and the limit is {MAX_ATTRIBUTES:,}.")
        else:
            checked[name] = [as_scalar(f"A value of {name}", part) for part in value]
    return checked


def read_attributes(source: Any, side: str, key: str | None = None, decimal: str | None = None) -> Rows:
    """The rows of a path, a table or a list of mappings, for the `side` "item" or "user". A later row of an id wins.

    `key` names the column of ids where its name does not.
    """
    if isinstance(source, list | tuple):
        return merged(_from_mapping(mapping, side if key is None else key) for mapping in source)
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    label, names = str(path or "the table"), [{plain(key)}] if key else [*TIERS[side][:1], {"id"}, *TIERS[side][1:]]
    try:
        table = frame_table(source) if path is None else file_table(path, None, None, {key or "id"})
        table = take_header(table, lambda rows: _find_header(rows, set[str]().union(*names), side))
        rows = _from_table(table, side, names, decimal)
    except DataError as error:
        raise DataError(f"Cannot read {label}: {error}") from error.__cause__
    for note in table.notes:
        warn(f"{label}: {note}")
    return rows


def merged(changes: Iterable[tuple[str, dict[str, Any]]]) -> Rows:
    """Each id's changes as one, where the later of two wins."""
    rows: Rows = {}
    for id, attributes in changes:
        rows.setdefault(id, {}).update(attributes)
    return rows


def _from_mapping(mapping: Any, key: str) -> tuple[str, dict[str, Any]]:
    if not (isinstance(mapping, Mapping) and key in mapping):
        raise DataError(f"Each row must be a mapping with the key {key!r}, not {brief(mapping)}.")
    row = as_attributes({name: value for name, value in mapping.items() if name != key})
    return as_id(key, mapping[key]), row


def _find_header(rows: list[list[str]], id_names: set[str], side: str) -> int | None:
    """The row that names the ids, or else words on top of numbers. Without one, the ids must be numbers."""
    filled = [sum(map(bool, row)) for row in rows]
    full = [at for at, count in enumerate(filled) if count >= min(2, max(filled))]
    for at in full:
        if 0 in numeric(rows[at]):
            break
        if any(plain(cell) in id_names for cell in rows[at]):
            return at
    if all(0 in numeric(row) for row in rows):
        return None
    if not numeric(rows[full[0]]) and numeric(rows[-1]):
        return full[0]
    raise DataError(f"no row looks like a header. Add one, and call the column of ids {side!r}.")


def _from_table(table: Table, side: str, id_names: list[set[str]], decimal: str | None) -> Rows:
    if table.cells.is_empty() and ",".join(table.names or ()) in (ITEMS_HEADER, USERS_HEADER, "user"):  # an export
        return {}
    if table.cells.is_empty():
        raise DataError("it has no rows.")
    if table.names is None:
        table.notes.append(f"has no header, so its first column is the {side}, and the others are column2 and so on.")
    given = table.names or [side, *(f"column{n + 2}" for n in range(len(table.columns) - 1))]
    values = {column: trimmed(table.cells[column]) for column in table.columns}
    names = {
        column: plain(name) if plain(name) in ("available", "stock") else name.strip() or f"column{int(column) + 1}"
        for column, name in zip(table.columns, given, strict=False)
        if name.strip() or values[column].count()
    }
    key = next(filter(None, ([column for column in names if plain(names[column]) in tier] for tier in id_names)), [])
    if len(key) != 1:
        raise DataError(
            f"{'several columns look' if key else 'no column looks'} like the {side}'s id. "
            f"The columns are {', '.join(map(brief, list(names.values())[:20]))}. Name it with --{side}s-key (key=)."
        )
    del names[key[0]]
    if twice := [name for name in set(names.values()) if list(names.values()).count(name) > 1]:
        raise DataError(f"two columns are called {brief(twice[0])}. Rename one.")
    ids = one_spelling(parse_ids(values[key[0]]))
    faults = table.cells[FAULT] if FAULT in table.cells else ids.clear(len(ids))
    kept = ids.is_last_distinct() | faults.is_not_null()
    if 2 * kept.sum() < len(ids):
        names, values = _of_events(names, values, ids, side, table.notes)
    columns = [typed(name, values[column].filter(kept), decimal, table.notes) for column, name in names.items()]
    places = (column.filter(kept) for column in (table.cells[LINE], faults, ids))
    rows: Rows = {}
    for line, fault, id, *row in zip(*places, *columns, strict=True):
        try:
            if fault or id is None:
                raise DataError(f"{fault or f'the {side} is empty'}.")
            rows[as_id(side, id)] = as_attributes(dict(zip(names.values(), row, strict=True)))
        except DataError as error:
            raise DataError(f"{table.unit} {line}: {error}") from None
    if plain(ids[-1]) in TOTALS:
        table.notes.append(f"the last row, {brief(ids[-1])}, is read as one more {side}. If it is a sum, delete it.")
    if len(rows) < len(ids):
        table.notes.append(f"{len(ids) - len(rows):,} rows repeat an earlier {side}, and the last one holds.")
    return rows


def _of_events(
    names: dict[str, str], values: dict[str, pl.Series], ids: pl.Series, side: str, notes: list[str]
) -> tuple[dict[str, str], dict[str, pl.Series]]:
    """In a table of events, such as invoices: the columns that describe the id, each with its last filled cell."""
    of_events = ORDERS.union(*(tiers[0] for role, tiers in TIERS.items() if role != side), *TIERS["time"])
    if left := [name for name in names.values() if plain(name) in of_events]:
        notes.append(f"left out {', '.join(map(brief, left))}, which describe an event rather than its {side}.")
    names = {column: name for column, name in names.items() if name not in left}
    filled = pl.DataFrame({column: values[column] for column in names} | {"id": ids})
    return names, filled.with_columns(pl.exclude("id").forward_fill().over("id")).to_dict()


def typed(name: str, values: pl.Series, decimal: str | None, notes: list[str]) -> list[Any]:
    """A column's values. Text becomes numbers only if all of it does, and none is a code such as 007."""
    if name == "available":
        texts = parse_ids(values).to_list()
        return [text and _TRUTH.get(text.lower(), text) for text in texts]
    if values.dtype.is_float() or values.dtype.is_decimal():
        return values.cast(pl.Float64).fill_nan(None).to_list()
    if values.dtype != pl.String:
        return (values.cast(pl.String) if values.dtype.is_temporal() else values).to_list()
    given = values.set(values.str.to_lowercase().is_in(_MISSING).fill_null(False), None)
    plain_numbers, codes = given.str.contains(_NUMBER), given.str.contains(r"^\+|^0\d|^\d{16,}$").any()
    if name == "stock" or (given.count() and plain_numbers.all() and not codes):
        parsed = parse_numbers(given, decimal)
        if name == "stock" or parsed.count() == given.count():
            return [text if number is None else number for text, number in zip(given, parsed, strict=True)]
    odd = given.filter(~plain_numbers)
    if len(odd) and not codes and 2 * given.str.contains(_AMOUNT).sum() > given.count():
        notes.append(f"{brief(name)} is read as text, not as numbers, because of {brief(odd[0])}.")
    return [
        text.split("|") if len(text or "") > MAX_TEXT and "|" in text else text for text in values
    ]  # an exported list


def attribute_table(rows: Rows, side: str) -> pl.DataFrame:
    """Rows as a frame that `read_attributes` takes. A list is its values joined by `|`."""
    first = ["available", "stock"] if side == "item" else []
    columns = [pl.Series(side, list(rows), pl.String)]
    for name in dict.fromkeys([*first, *(name for row in rows.values() for name in row if name != side)]):
        values = [row.get(name) for row in rows.values()]
        kinds = {type(value) for value in values if value is not None}
        if kinds <= {int, float} or kinds == {bool}:
            columns.append(pl.Series(name, values, pl.Float64 if float in kinds else None))
        else:
            texts = [None if value is None else "|".join(spellings(value)) for value in values]
            columns.append(pl.Series(name, texts, pl.String))
    return pl.DataFrame(columns)


def spellings(value: Any) -> list[str]:
    """The texts that an attribute's value matches: 5 and "5" are one, and "a|b" is a list."""
    if isinstance(value, list):
        return [text for part in value for text in spellings(part)]
    if isinstance(value, str):
        return [part.strip() for part in value.split("|")]
    return [] if value is None else [str(value).lower()]
