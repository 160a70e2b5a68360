"""Where a table's header is."""

import dataclasses
import re
from collections.abc import Callable

import polars as pl

from palate.data.delimited import TOO_WIDE
from palate.data.names import TOTALS, count_names, plain
from palate.data.table import FAULT, Table
from palate.data.write import HEADER, ITEMS_HEADER, USERS_HEADER
from palate.errors import brief

POSITIONS = ("user", "item", "rating", "time")  # of the columns of a table without one
_TOP = 30  # rows among which the header may be
_NUMBER = re.compile(r"[-+]?\d[\d.,e+-]*")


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
        cells = _without_units_and_total(cells, names, texts, notes)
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


def _without_units_and_total(
    cells: pl.DataFrame, names: list[str], texts: list[pl.Expr], notes: list[str]
) -> pl.DataFrame:
    """A spreadsheet's row of units under the header, and its sum at the end. Both leave a column of ids empty."""
    if len(cells) < 2 or len(names) < 2 or ",".join(names).startswith((HEADER, ITEMS_HEADER, USERS_HEADER)):
        return cells
    (first, second), last = map(list, cells.head(2).select(texts).rows()), cells.tail(1).select(texts).row(0)
    if second[0] and not (first[0] or re.search(r"\d", "".join(first))) and any(first[n] for n in numeric(second)):
        notes.append("left out a row of units under the header.")
        cells = cells[1:]
    if plain(last[0]) in TOTALS and not last[1]:
        notes.append(f"left out the last row, {brief(last[0])}, which is a sum.")
        cells = cells[:-1]
    return cells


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
