"""The context that a caller gives with a prediction, as a frame like that of the events."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from palate.data.attributes import as_scalar, spellings
from palate.data.names import CONTEXT
from palate.data.times import parse_times
from palate.errors import DataError, SettingError, brief, unknown
from palate.models.fitted import Trained
from palate.models.fm_design import ContextEncoder


def context_frame(model: Trained, context: Any, rows: int) -> pl.DataFrame | None:
    if context is None or (isinstance(context, Mapping) and not context):
        return None
    if "circumstances" not in model.parameters:
        raise SettingError(
            f"This {model.algorithm.name} was fitted without context. fm takes it, as in fm:context=device."
        )
    if not isinstance(context, Mapping):
        raise DataError(f"context must map names to values, like {{'device': 'phone'}}, not {brief(context)}.")
    known, columns = ContextEncoder.unpack(model.parameters["circumstances"]), []
    names = {"time": "time"} if known.moments else {}
    names |= {name.removeprefix(CONTEXT): name for name in known.names}
    for name, given in context.items():
        if name not in names:
            raise unknown("context", name, names)
        values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        if len(values) not in (1, rows):
            raise DataError(f"The context {brief(name)} has {len(values):,} values. Give one, or {rows:,}.")
        column = _times(values) if names[name] == "time" else _texts(name, values)
        columns.append((column.new_from_index(0, rows) if len(values) == 1 else column).alias(names[name]))
    return pl.DataFrame(columns)


def _texts(name: str, values: list[Any]) -> pl.Series:
    checked = (None if value is None or value != value else as_scalar(name, value) for value in values)
    return pl.Series(["|".join(spellings(value)) for value in checked], dtype=pl.String)


def _times(values: list[Any]) -> pl.Series:
    texts = pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
    times = parse_times(texts, None)
    if len(odd := texts.filter(times.is_null()).drop_nulls()):
        raise DataError(f"{brief(odd[0])} is not a time. Give a datetime, ISO 8601 text or epoch seconds.")
    return times
