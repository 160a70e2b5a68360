"""`palate.read`: from a file or a table, as people keep them, to checked events."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from palate.data.layout import Choices, assign_roles, chosen_names, clock_column, find_header, option, take_header
from palate.data.limits import MAX_COUNT, MAX_ID_LENGTH, MAX_RATING
from palate.data.meanings import check_kind
from palate.data.names import CONTEXT, OPTIONAL, TIERS, UNIT_PRICES, plain
from palate.data.sources import basket_table, file_table, frame_table
from palate.data.table import FAULT, LINE, SHOWN, BadRows, Table, warn
from palate.data.times import TIME_FORMATS, parse_times
from palate.data.values import one_spelling, parse_ids, parse_numbers, trimmed
from palate.data.write import HEADER
from palate.errors import DataError, brief, unknown

Column = str | int | None
Fault = tuple[str, pl.Expr, str]
"""A way in which a row can be bad: the role, the test, and what to say of the raw value."""


def read(
    source: Any,
    *,
    user: Column = None,
    item: Column = None,
    rating: Column = None,
    time: Column = None,
    kind: Column = None,
    count: Column = None,
    id: Column = None,
    propensity: Column = None,
    value: Column = None,
    order: Column = None,
    event_kind: str | None = None,
    context: Sequence[str | int] | str = (),
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    time_format: str | None = None,
    sheet: str | None = None,
    baskets: bool = False,
    skip_bad_rows: bool = False,
) -> pl.DataFrame:
    """Read events from a path, or from a polars, pandas or Arrow table.

    The result has the columns `user` and `item` (text), and those of `rating`, `time` (UTC), `kind`, `count`,
    `id`, `propensity`, `value` and `order` that the source has. Each is found by its name, or without a header by its
    place: user, item, rating, time. The keyword of the same name chooses another, by name or by number from 1, or
    `"none"`. A value from a column of unit prices is multiplied by the count. `event_kind` is the kind of every row.
    Each column named in `context` is kept too, as the text `context:NAME`.

    A source that is ambiguous or has bad rows raises a `DataError` that names the cause and the keyword that
    settles it. With `skip_bad_rows`, bad rows are left out, and a `PalateWarning` names them.
    """
    if time_format and time_format not in TIME_FORMATS and "%" not in time_format:
        raise unknown("time format", time_format, [*TIME_FORMATS, "a pattern such as %d/%m/%Y"])
    if decimal not in (None, ".", ","):
        raise unknown("decimal mark", decimal, ["'.'", "','"])
    given = dict(user=user, item=item, rating=rating, time=time, kind=kind, count=count, id=id, propensity=propensity)  # noqa: C408
    given |= {"value": value, "order": order} | ({"kind": "none"} if event_kind and kind is None else {})
    choices: Choices = {role: column for role, column in given.items() if column is not None}
    choices |= {f"{CONTEXT}{name}": name for name in ([context] if isinstance(context, str | int) else context or ())}
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    label = source.label if isinstance(source, Table) else str(path or "the table")
    try:
        if path is None:
            table = source if isinstance(source, Table) else frame_table(source)
        else:
            table = (
                basket_table(path, separator) if baskets else file_table(path, separator, sheet, chosen_names(choices))
            )
        table = take_header(table, lambda rows: find_header(rows, header, chosen_names(choices)))
        if table.cells.is_empty() and ",".join(table.names or ()) == HEADER:  # the export of a store without events
            return pl.DataFrame(schema={"user": pl.String, "item": pl.String})
        if table.cells.is_empty():
            raise DataError("it has no rows of events.")
        parsed = _parse(table, choices, decimal, time_format).filter(pl.col(LINE) > table.repeated)
        if event_kind:
            parsed = parsed.with_columns(pl.lit(check_kind(event_kind)).alias(name) for name in ("kind", "raw kind"))
        events = _without_bad_rows(table, parsed, skip_bad_rows)
    except DataError as error:
        raise DataError(f"Cannot read {label}: {error}") from error.__cause__
    for note in table.notes:
        warn(f"{label}: {note}")
    return events


def _parse(table: Table, choices: Choices, decimal: str | None, time_format: str | None) -> pl.DataFrame:
    """Each role's values, beside the raw ones (`raw user`, ...), LINE and FAULT."""
    roles = assign_roles(table, choices)
    cells = table.cells if FAULT in table.cells else table.cells.with_columns(pl.lit(None, pl.String).alias(FAULT))
    if isinstance(cells[roles["item"]].dtype, pl.List):  # such as the items clicked in one visit
        cells = cells.filter(pl.col(roles["item"]).list.len().ne_missing(0)).explode(roles["item"])
    columns = [cells[LINE], cells[FAULT]]
    for role, column in roles.items():
        raw = trimmed(cells[column])
        if role in OPTIONAL and role not in choices:
            columns += _if_sound(role, raw, decimal)
            continue
        if not (
            raw.dtype.is_numeric()
            or raw.dtype in (pl.String, pl.Boolean)
            or (role == "time" and raw.dtype in (pl.Date, pl.Datetime))
        ):
            raise DataError(f"the {role} column holds {raw.dtype}. Convert it, or name another with {option(role)}.")
        if role.startswith(CONTEXT):
            columns.append(raw.cast(pl.String).str.replace(r"^(-?\d+)\.0$", "$1").alias(role))
            continue
        if role == "time":
            if clock := clock_column(table, roles):
                raw = trimmed(raw.cast(pl.String) + " " + trimmed(cells[clock].cast(pl.String)).fill_null(""))
            values = parse_times(raw, time_format)
        elif role in ("rating", "count", "propensity", "value"):
            values = parse_numbers(raw, decimal)
        else:
            values = parse_ids(raw).str.to_lowercase() if role == "kind" else one_spelling(parse_ids(raw))
        # A column that only shares a name, such as a `Time` of weekdays, is not the caller's mistake.
        guessed = table.names is not None and role not in choices and role in ("time", "count")
        if (
            guessed
            and values.null_count() == len(raw) > raw.null_count()
            and not raw.cast(pl.String).str.contains(r"\d").any()
        ):
            table.notes.append(
                f"left out the {role} column, whose values, such as {brief(raw.drop_nulls()[0])}, are not {role}s."
            )
        elif raw.null_count() < len(raw) or role in ("user", "item"):
            columns += [values.alias(role), raw.alias(f"raw {role}")]
    frame = pl.DataFrame(columns)
    if "value" in frame and "count" in frame and table.names and plain(table.names[int(roles["value"])]) in UNIT_PRICES:
        frame = frame.with_columns((pl.col("value") * pl.col("count").fill_null(1)).clip(-MAX_COUNT, MAX_COUNT))
    if "rating" in frame and "kind" in frame and frame["raw rating"].dtype.is_float():
        # pandas spells the missing rating of a click or a purchase NaN.
        absent = pl.col("rating").is_nan() & pl.col("kind").ne_missing("rating")
        frame = frame.with_columns(pl.when(~absent).then(pl.col(name)).alias(name) for name in ("rating", "raw rating"))
    return frame


def _if_sound(role: str, raw: pl.Series, decimal: str | None) -> list[pl.Series]:
    """The values and the raw ones of a guessed column of values or of orders, or nothing if any of them is bad."""
    if raw.null_count() == len(raw) or not (raw.dtype.is_numeric() or raw.dtype == pl.String):
        return []
    raw = raw.fill_nan(None) if raw.dtype.is_float() else raw
    try:
        values = parse_numbers(raw, decimal) if role == "value" else parse_ids(raw)
    except DataError:
        return []
    frame = pl.DataFrame([values.alias(role), raw.alias(f"raw {role}")])
    is_bad = frame.select(pl.any_horizontal(test for _, test, _ in _faults(frame)).any()).item()
    return [] if is_bad else frame.get_columns()


def id_faults(frame: pl.DataFrame, role: str) -> list[Fault]:
    value, raw, faults = pl.col(role), pl.col(f"raw {role}"), list[Fault]()
    if role in ("user", "item"):
        blank = raw.fill_nan(None) if frame[f"raw {role}"].dtype.is_float() else raw
        faults.append((role, blank.is_null(), "is empty"))
        faults.append((role, value.is_null(), "{} is a fraction or an inexact number; give ids as text"))
    faults.append((role, value.str.len_chars() > MAX_ID_LENGTH, f"{{}} is over {MAX_ID_LENGTH} characters long"))
    faults.append((role, value.str.contains(r"[\x00-\x1f]"), "{} holds a line break or a control character"))
    return faults


def _faults(frame: pl.DataFrame) -> list[Fault]:
    faults: list[Fault] = []
    for role in (role for role in TIERS if role in frame):
        value, raw = pl.col(role), pl.col(f"raw {role}")
        unread = value.is_null() & raw.is_not_null()
        if role in ("rating", "count", "value"):
            limit = MAX_RATING if role == "rating" else MAX_COUNT
            faults.append((role, unread | value.is_nan(), "{} is not a number"))
            faults.append((role, value.abs() > limit, f"{{}} is beyond the limit of ±{limit:,.0f}"))
        elif role == "propensity":
            faults.append((role, ~value.is_between(0, 1, "right").fill_null(False), "{} is not above 0 and at most 1"))
        elif role == "time":
            faults.append((role, unread, "{} is not a time that Palate knows; --time-format takes a pattern"))
        else:
            faults += id_faults(frame, role)
    if "kind" in frame:
        unrated = pl.col("rating").is_null() if "rating" in frame else pl.lit(True)
        faults.append(("kind", (pl.col("kind") == "rating") & unrated, "is {}, but there is no rating"))
    return faults


def refuse_bad_rows(table: Table, frame: pl.DataFrame, faults: list[Fault], skip: bool, hint: str = "") -> pl.DataFrame:
    """The good rows, if all are good or the others may be skipped. `hint` is for a file where most are bad."""
    first = pl.coalesce(pl.when(test).then(n) for n, (_, test, _) in enumerate(faults))
    frame = frame.with_columns(fault=first)
    is_bad = pl.col("fault").is_not_null() | pl.col(FAULT).is_not_null()
    bad, good = frame.filter(is_bad), frame.filter(~is_bad)
    found = table.skipped or BadRows()
    found.count, found.among = found.count + len(bad), found.among + len(frame)
    for row in bad.head(SHOWN).cast({pl.selectors.temporal(): pl.Int64}).iter_rows(named=True):
        role, _, text = faults[row["fault"] or 0]
        reason = row[FAULT] or f"the {role} {text.format(brief(row[f'raw {role}']))}"
        found.first.append(f"{table.unit} {row[LINE]}: {reason}")
    if len(bad) and 2 * found.count > found.among and not (skip and (len(good) or table.skipped)):
        role = faults[bad["fault"][0] or 0][0]
        raise DataError(
            f"{found}\nIf that is the wrong column, name the right one, or none, with {option(role)}. "
            f"{hint}To leave bad rows out, give --skip-bad-rows."
        )
    if len(bad) and not skip:
        raise DataError(f"{found}\nMend them, or leave them out with --skip-bad-rows (skip_bad_rows=True).")
    if not found.among:
        raise DataError("it has no rows of events.")
    if len(bad) and not table.skipped:
        table.notes.append(f"left out {found}")
    return good.drop("fault")


def _without_bad_rows(table: Table, frame: pl.DataFrame, skip: bool) -> pl.DataFrame:
    good = refuse_bad_rows(table, frame, _faults(frame), skip, "For one basket a line, give --baskets. ")
    events = good.drop(LINE, FAULT, "^raw .*$")
    if "rating" in events and "kind" not in events and (unrated := events["rating"].null_count()):
        line = good.filter(pl.col("rating").is_null())[LINE][0]
        table.notes.append(
            f"{unrated:,} of the rows, the first at {table.unit} {line}, have no rating and count as clicks."
        )
        events = events.with_columns(kind=default_kind())
    return events


def default_kind() -> pl.Expr:
    """The kind of an event that names none."""
    return pl.when(pl.col("rating").is_null()).then(pl.lit("click")).otherwise(pl.lit("rating"))
