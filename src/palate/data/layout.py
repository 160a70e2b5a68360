"""Where a table's header is, and which column plays which role."""

import dataclasses
import re
from collections.abc import Callable

import polars as pl

from palate.data.delimited import TOO_WIDE
from palate.data.names import CONTEXT, OPTIONAL, TIERS, count_names, plain
from palate.data.table import FAULT, Table
from palate.errors import DataError, brief

Choices = dict[str, str | int]
"""For some roles, the column that the caller chose: its name, its number from 1, or "none"."""

POSITIONS = ("user", "item", "rating", "time")
_TOP = 30  # rows among which the header may be
_NUMBER = re.compile(r"[-+]?\d[\d.,e+-]*")


def option(role: str) -> str:
    role = role.partition(":")[0]
    return f"--{role}-column ({role}= in Python)"


def chosen_names(choices: Choices) -> set[str]:
    return {str(column) for column in choices.values() if not str(column).isdigit()} - {"none"}


def take_header(table: Table, find: Callable[[list[list[str]]], int | None]) -> Table:
    """The table without blank rows, and with the header and whatever stands above it taken out of its rows."""
    if table.names is not None or not table.columns:
        return table
    texts = [pl.col(column).cast(pl.String).str.strip_chars().fill_null("") for column in table.columns]
    faulty = pl.col(FAULT).is_not_null() if FAULT in table.cells else pl.lit(False)
    cells = table.cells.filter(pl.any_horizontal(text != "" for text in texts) | faulty)
    rows = [list(row) for row in cells.head(_TOP).select(texts).rows()]
    at = find(rows) if rows else None
    if at is None:
        names, notes = None, []
        width = max((_width(row) for row in rows), key=[_width(row) for row in rows].count, default=0)
    else:
        names, width, cells = rows[at], _width(rows[at]), cells[at + 1 :]
        notes = [f"left out {at} title {table.unit}{'s' * (at > 1)} above the header."] if at else []
    # With no header, a column that only some rows reach may be an optional rating or time.
    spare = [text != "" for text in texts[max(width, 0 if names else len(POSITIONS)) :]]
    if spare and table.unit == "line":
        cells = cells.with_columns(
            pl.when(pl.any_horizontal(spare)).then(pl.lit(TOO_WIDE)).otherwise(FAULT).alias(FAULT)
        )
    if names is None:  # a spreadsheet's table need not start in column A
        margin = min((next(n for n, cell in enumerate([*row, "end"]) if cell) for row in rows), default=0)
        cells = cells.drop(table.columns[:margin]) if table.unit == "row" else cells
    return dataclasses.replace(table, cells=cells, names=names, notes=table.notes + notes)


def _width(row: list[str]) -> int:
    return max((n + 1 for n, cell in enumerate(row) if cell), default=0)


def numeric(row: list[str]) -> set[int]:
    return {n for n, cell in enumerate(row) if _NUMBER.fullmatch(cell)}


def find_header(rows: list[list[str]], header: bool | None, named: set[str]) -> int | None:
    if header is False:
        return None

    filled = [sum(map(bool, row)) for row in rows]
    usual = max(filled, key=filled.count)
    first = next(at for at, count in enumerate(filled) if count >= usual)
    for at, row in enumerate(rows):
        if count_names(row, named) > 1:
            return at
        if at >= first and numeric(row):
            break  # the data has begun
    # Names that Palate does not know still show as words on top of columns of numbers.
    later = [numeric(row) for row in rows[first + 1 :]]
    words_on_numbers = not numeric(rows[first]) and later and set.intersection(*later) - {0, 1}
    words_on_ids = not numeric(rows[first]) and len(later) > 2 and set.intersection(*later) >= {0, 1}
    lone_name = count_names(rows[first], named) and not numeric(rows[first])
    return first if header or words_on_numbers or words_on_ids or lone_name else None


def assign_roles(table: Table, choices: Choices) -> dict[str, str]:
    """For each role that the table fills, its column in `table.cells`."""
    roles = {role: column_chosen(table, role, column) for role, column in choices.items() if column != "none"}
    if len(set(roles.values())) < len(roles):
        raise DataError("one column is named for two roles. Give each role its own column.")
    if table.names is None:
        for role, column in zip(POSITIONS, table.columns, strict=False):
            if role not in choices and column not in roles.values():
                roles[role] = column
        unused = [column for column in table.columns if column not in roles.values()]
        if not choices and any(
            (table.cells[column].cast(pl.String).str.strip_chars() != "").any() for column in unused
        ):
            table.notes.append("has no header, so its columns after user, item, rating and time were left out.")
    else:
        kept = zip(table.names, table.columns, strict=False)
        roles |= {name: column for name, column in kept if name.startswith(CONTEXT) and name not in roles}
        for role in TIERS:
            if role not in choices and (found := column_by_name(table, role, TIERS[role], set(roles.values()))):
                roles[role] = found
    for role in "user", "item":
        if role not in roles:
            raise DataError(f"no column looks like the {role}. {listed(table)} Name it with {option(role)}.")
    return {role: roles[role] for role in [*TIERS, *sorted(roles, key=lambda role: int(roles[role]))] if role in roles}


def column_by_name(table: Table, role: str, tiers: list[set[str]], taken: set[str]) -> str | None:
    free = {column: name for column, name in zip(table.columns, table.names or [], strict=True) if column not in taken}
    for tier in tiers:
        matches = [column for column, name in free.items() if plain(name) in tier]
        if role == "time" and len(matches) == 2:  # a date beside a time of day: `read` joins them
            matches = [column for column in matches if plain(free[column]) != "time"]
        if len(matches) > 1 and role in OPTIONAL:
            return None
        if len(matches) > 1:
            names = " and ".join(brief(free[column]) for column in matches)
            raise DataError(f"{names} could each be the {role}. Name one with {option(role)}.")
        if matches:
            return matches[0]
    return None


def clock_column(table: Table, roles: dict[str, str]) -> str | None:
    """The column of times of day that goes with a column of dates, if there is one."""
    for column, name in zip(table.columns, table.names or [], strict=False):
        if plain(name) == "time" and column not in roles.values() and not table.cells[column].dtype.is_nested():
            clocks = table.cells[column].drop_nulls().head(_TOP).cast(pl.String)
            if clocks.str.contains(r"^\s*\d{1,2}:\d\d").any():
                return column
    return None


def column_chosen(table: Table, role: str, wanted: str | int) -> str:
    text, names = str(wanted).strip(), table.names or []
    matches = [n for n, name in enumerate(names) if name.strip() in (text, role if ":" in role else text)]
    matches = matches or [n for n, name in enumerate(names) if plain(name) == plain(text) != ""]
    if not matches and text.isdecimal() and 1 <= int(text) <= len(table.columns):
        matches = [int(text) - 1]
    if len(matches) != 1:
        count = "several columns" if matches else "no column"
        raise DataError(f"it has {count} {brief(wanted)}. {listed(table)} Give {option(role)} a name or a number.")
    return table.columns[matches[0]]


def listed(table: Table) -> str:
    if table.names is None:
        return f"It has no header and {len(table.columns)} column(s); if that is wrong, give --separator or --header."
    names = ", ".join(brief(name) for name in table.names[:20] if name) + ", ..." * (len(table.names) > 20)
    return f"The columns are {names}" + ("." if table.unit != "line" else " (if those are data, give --no-header).")
