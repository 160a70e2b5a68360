"""Text with separators, taken apart into cells."""

import csv
import io
import itertools
import re
from collections import Counter
from typing import Any

import polars as pl

from palate.data.limits import MAX_COLUMNS
from palate.data.names import count_names
from palate.data.table import FAULT, LINE, Table
from palate.errors import DataError

SEPARATORS = (
    "\t",
    "::",
    ";",
    "|",
    ",",
    " ",
)  # on equal evidence the earlier wins: 1;2;3,5 has a decimal comma
_UNIT = "\x1f"  # stands for a separator of several characters, which the csv module does not take
_SAMPLE = 200


def split_text(text: str, separator: str | None, named: set[str]) -> Table:
    """The cells of `text`, with the separator found from its first lines unless one is given."""
    rows, separator = split_rows(text, separator, named)
    width = int(rows["cells"].head(_SAMPLE).list.len().max() or 0)  # type: ignore[arg-type]
    if width > MAX_COLUMNS:
        raise DataError(f"it has {width:,} columns, and the limit is {MAX_COLUMNS:,}. Keep those of the events.")
    cells = pl.col("cells")
    beyond = cells.list.slice(width).list.join("").str.strip_chars() != ""
    return Table(
        rows.select(
            *(cells.list.get(n, null_on_oob=True).alias(str(n)) for n in range(width)),
            LINE,
            pl.when(cells.list.len() > width).then(pl.when(beyond).then(pl.lit(TOO_WIDE))).alias(FAULT),
        ),
        names=None,
        separator=separator,
    )


TOO_WIDE = "it has more fields than the table has columns (a value that holds the separator needs quotes)"


def split_rows(text: str, separator: str | None, named: set[str]) -> tuple[pl.DataFrame, str]:
    """Each row that is not blank, as a list of `cells`, beside the LINE on which it starts; and the separator."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.startswith("```") and text.rstrip().endswith("\n```"):  # as it is copied from a chat or a page
        text = text[text.index("\n") :].rstrip().removesuffix("```")
    if hint := re.match(r'"?sep=(.)"?\n', text):  # Excel's way of naming the separator
        separator, text = separator or hint[1], text[hint.end() - 1 :]
    separator = {"tab": "\t", r"\t": "\t"}.get(separator or "", separator) or _sniff(text, named)
    if '"' in text or separator == " ":
        return _split_quoted(text, separator), separator
    lines = pl.Series("cells", [text]).str.split("\n").explode().to_frame().with_row_index(LINE, 1)
    filled = lines.filter(pl.col("cells").str.strip_chars() != "")
    return filled.with_columns(pl.col("cells").str.split(separator)), separator


def _reader(text: str, separator: str) -> Any:
    if len(separator) > 1:
        text, separator = text.replace(separator, _UNIT), _UNIT
    try:
        return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    except ValueError as error:
        raise DataError(f"{separator!r} cannot be the separator. Name another with --separator.") from error


def _split_quoted(text: str, separator: str) -> pl.DataFrame:
    # A quote that never closes swallows the rest of the file, and so also this last line.
    reader, line = _reader(text + "\n\0", separator), 1
    parts, lines, rows = [], [], []
    schema = pl.Schema({LINE: pl.UInt32, "cells": pl.String})
    try:
        for row in reader:
            joined = "\1".join(row)
            if joined.endswith("\n\0") or (reader.line_num > line and _swallows_rows(row, separator)):
                raise csv.Error
            if joined.strip():
                lines.append(line)
                rows.append(joined)
            if len(rows) > 100_000:
                parts.append(pl.DataFrame([lines[:-1], rows[:-1]], schema, orient="col"))
                lines, rows = lines[-1:], rows[-1:]
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"line {line} opens a quote that does not close in that row, or has a value of over "
            f"{csv.field_size_limit():,} characters. Close the quote or remove it."
        ) from error
    parts.append(pl.DataFrame([lines[:-1], rows[:-1]], schema, orient="col"))
    return pl.concat(parts).with_columns(
        pl.col("cells").str.replace_all(_UNIT, separator, literal=True).str.split("\1")
    )


def _swallows_rows(row: list[str], separator: str) -> bool:
    """Whether a stray quote has joined rows: a cell's line breaks come with a row's worth of separators each."""
    mark = _UNIT if len(separator) > 1 else separator
    return any(
        "\n" in cell and cell.count(mark) == cell.count("\n") * (len(row) - 1) > 0 and mark + " " not in cell
        for cell in row
    )


def _sniff(text: str, named: set[str]) -> str:
    """The separator that gives a header, or else the most rows of one width, or else the widest rows."""
    head = text[:100_000].lstrip("\n")

    def evidence(separator: str) -> tuple[bool, bool, float, int]:
        rows = [row for row in itertools.islice(_reader(head, separator), _SAMPLE) if any(map(str.strip, row))]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            return False, False, 0, 0
        width, agreeing = widths.most_common(1)[0]
        header = any(len(row) >= width and count_names(row, named) > 1 for row in rows[:30])
        share = agreeing / len(rows)
        return separator != " " and (header or 2 * widths.total() > len(rows)), header, round(share, 1), width

    found = {separator: evidence(separator) for separator in SEPARATORS}
    best = max(SEPARATORS, key=lambda separator: found[separator])
    return best if found[best][2] > (0.8 if best == " " else 0) else ","
