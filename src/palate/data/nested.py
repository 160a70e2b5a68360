"""Nested objects as columns with dotted names. A list of objects becomes a column of lists for each of their fields."""

import io
import json
from collections.abc import Iterator
from typing import Any

import polars as pl

from palate.data.limits import MAX_COLUMNS, MAX_DEPTH
from palate.data.table import FAULT, LINE, Table
from palate.errors import DataError
from palate.memory import require_memory

_MOST_NESTED = 300  # columns. Free-form objects may have thousands of keys
_CELL_BYTES = 16


def _too_deep() -> DataError:
    return DataError(f"it has objects nested more than {MAX_DEPTH} deep, which is the limit.")


def flat_columns(column: pl.Series, depth: int = 0) -> Iterator[pl.Series]:
    """Of a column of a frame."""
    dtype = column.dtype
    if depth > MAX_DEPTH:
        raise _too_deep()
    if isinstance(dtype, pl.Struct):
        fields = [column.struct.field(name) for name in column.struct.fields]
    elif isinstance(dtype, pl.List) and isinstance(dtype.inner, pl.Struct):
        fields = [column.list.eval(pl.element().struct.field(own.name)).alias(own.name) for own in dtype.inner.fields]
    else:
        yield column
        return
    for field in fields:
        yield from flat_columns(field.alias(f"{column.name}.{field.name}"), depth + 1)


def flattened(record: dict[str, Any], prefix: str = "", depth: int = 0) -> dict[str, Any]:
    if depth > MAX_DEPTH:
        raise _too_deep()
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if type(value) is dict:
            flat |= flattened(value, f"{prefix}{key}.", depth + 1)
        elif type(value) is list and value and all(type(own) is dict for own in value):
            rows = [flattened(own, f"{prefix}{key}.", depth + 1) for own in value]
            names = list(dict.fromkeys(name for row in rows for name in row))[:_MOST_NESTED]
            flat |= {name: [row.get(name) for row in rows] for name in names}
        else:
            flat[prefix + key] = value
    return flat


def _objects(text: str) -> tuple[str, Iterator[tuple[int, Any]]]:
    """What places are counted in, and each value with its place. It is None where the JSON is not valid."""
    parse = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode

    def parsed(source: str) -> Any:
        try:
            return parse(source)
        except (ValueError, RecursionError):
            return None

    if text.lstrip().startswith("["):
        return "object", enumerate(parsed(text) or [None], 1)
    return "line", ((n, parsed(line)) for n, line in enumerate(io.StringIO(text, newline=None), 1) if line.strip())


def json_table(text: str) -> Table:
    """One object a line, or one array of objects. Numbers stay as they were typed, for they may be ids."""
    (unit, objects), places, faults = _objects(text), list[int](), list[str | None]()
    columns, outer, notes = dict[str, dict[int, Any]](), set[str](), list[str]()
    for place, record in objects:
        if isinstance(record, dict):
            outer.update(record)
            for key, value in flattened(record).items():
                if key in columns or key in outer or len(columns) < _MOST_NESTED:
                    columns.setdefault(key, {})[len(places)] = value
                elif not notes:
                    notes.append(
                        f"left out the nested fields beyond the first {_MOST_NESTED} columns, from {unit} {place} on."
                    )
        if len(outer) > MAX_COLUMNS:
            raise DataError(f"it has more than {MAX_COLUMNS:,} different keys by {unit} {place}.")
        places.append(place)
        faults.append(None if isinstance(record, dict) else "it is not a valid JSON object")
    parents = {name.rpartition(".")[0] for name in columns}
    columns = {name: own for name, own in columns.items() if name not in parents or any(own.values())}
    if not columns:
        raise DataError("it is not valid JSON. Give one object a line, or one array of objects.")
    require_memory(_CELL_BYTES * len(columns) * len(places), f"Reading {len(places):,} objects", "Use a part of them.")
    try:
        cells = [_column(values, len(places)).alias(str(n)) for n, values in enumerate(columns.values())]
    except UnicodeError as error:
        raise DataError("it has a \\u escape that is half of a character. Export it again.") from error
    cells += [pl.Series(LINE, places, pl.UInt32), pl.Series(FAULT, faults, pl.String)]
    return Table(pl.DataFrame(cells), list(columns), unit, notes)


def _column(values: dict[int, Any], rows: int) -> pl.Series:
    def text(value: Any) -> str | None:
        return value if value is None or isinstance(value, str) else json.dumps(value)

    cells, kinds = [values.get(row) for row in range(rows)], set(map(type, values.values())) - {type(None)}
    if kinds == {list}:
        return pl.Series([cell and [text(value) for value in cell] for cell in cells], dtype=pl.List(pl.String))
    return pl.Series(cells if kinds == {str} else list(map(text, cells)), dtype=pl.String)
