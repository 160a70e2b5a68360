"""From files or a data frame to one table of cells. A file's kind is told by its content, not by its name."""

import contextlib
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import fastexcel
import polars as pl

from palate.data import xml_feeds
from palate.data.delimited import split_text
from palate.data.layout import take_header
from palate.data.limits import MAX_COLUMNS, MAX_ROWS
from palate.data.nested import flat_columns, json_table
from palate.data.paths import PARQUET, ZIP, File, content, decode, files_of, is_paths, opened
from palate.data.table import FAULT, LINE, Table, numbered
from palate.data.workbooks import workbook_table
from palate.data.write import HEADER, ITEMS_HEADER, USERS_HEADER, unguarded
from palate.errors import DataError, brief
from palate.memory import require_memory

_TEXT_GROWTH, _CELL_BYTES = 12, 30  # at the peak of reading: times the size of a text, and for a cell of Parquet
_IMPORT_INSTEAD = "Use a part of it. `palate import` reads in parts, and needs far less."


class Form(NamedTuple):
    """How a reader takes a file apart."""

    find_header: Callable[[list[list[str]]], int | None]  # among its first rows
    named: set[str]  # the columns that the caller named
    separator: str | None = None
    sheet: str | None = None


def source_table(source: Any, form: Form) -> Table:
    """With its header taken out of its rows."""
    return (
        joined(file_tables(files_of(source), form))
        if is_paths(source)
        else take_header(frame_table(source), form.find_header)
    )


def frame_table(source: Any) -> Table:
    """A polars, pandas or Arrow table."""
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    elif type(source).__module__.startswith("pandas") and hasattr(source, "columns"):
        source = source.reset_index(drop=not any(source.index.names))
        columns = [_from_pandas(column).alias(str(n)) for n, (_, column) in enumerate(source.items())]
        unnamed = list(source.columns) == list(range(len(columns)))
        return Table(numbered(pl.DataFrame(columns)), None if unnamed else list(map(str, source.columns)), "row")
    elif not isinstance(source, pl.DataFrame):
        if not hasattr(source, "__arrow_c_stream__"):
            raise DataError(f"give a path or a polars, pandas or Arrow table, not a {type(source).__name__}.")
        source = pl.DataFrame(source)
    columns = [own for column in source for own in flat_columns(column)]
    return Table(numbered(columns), [column.name for column in columns], "row")


def _from_pandas(column: Any) -> pl.Series:
    """One column. polars's own conversion needs pyarrow, and fails on ids that mix `7` and `"7"`."""
    if column.dtype.kind in "iufb" and not hasattr(column.dtype, "na_value"):
        return pl.Series(column.to_numpy())
    texts = column.astype("string").to_numpy(object, na_value=None)
    return pl.Series(texts.tolist(), dtype=pl.String)


def parquet_scan(file: File) -> pl.LazyFrame | None:
    """If it is a plain Parquet file, which need not be read whole."""
    if file.member or not file.path.is_file():
        return None
    with opened(file) as (_, stored):
        stored.seek(0)
        return pl.scan_parquet(file.path, glob=False, hive_partitioning=False) if stored.read(4) == PARQUET else None


@contextlib.contextmanager
def reading(where: str) -> Iterator[None]:
    """Turn what a damaged file raises into a `DataError` that starts with `where`."""
    try:
        yield
    except (pl.exceptions.PolarsError, fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, DataError) as error:
        cause = f"it is damaged, or neither Parquet nor xlsx ({brief(str(error))}). Export it again."
        raise DataError(where + (str(error) if isinstance(error, DataError) else cause)) from error.__cause__ or error


def file_tables(files: list[File], form: Form, among_others: bool = False) -> Iterator[tuple[File, Table]]:
    """Delimited text, JSON, Parquet or xlsx, each plain or compressed. The limits hold for them all together."""
    size = rows = 0
    for file in files:
        with reading(f"in {file}, " * (among_others or len(files) > 1)):
            raw = b"" if (scan := parquet_scan(file)) is not None else content(file, size)
            size += len(raw)
            if scan is not None or raw.startswith(PARQUET):
                table = _parquet(pl.scan_parquet(io.BytesIO(raw)) if scan is None else scan, rows)
            elif raw.startswith(ZIP):
                table = workbook_table(raw, form.sheet, form.named)
            else:
                require_memory(_TEXT_GROWTH * len(raw), f"Reading {file}", _IMPORT_INSTEAD)
                text, raw = decode(raw), b""
                table = text_table(text, form)
                del text
            table = take_header(table, form.find_header)
        rows += len(table.cells)
        yield file, table


def text_table(text: str, form: Form) -> Table:
    if re.match(r'\s*(\[\s*)?\{\s*"', text):
        return json_table(text)
    if xml_feeds.START.match(text):
        return xml_feeds.xml_table(text)
    is_export = text.startswith((HEADER, ITEMS_HEADER, f"{USERS_HEADER},", f"{USERS_HEADER}\n"))  # as Palate wrote it
    table = split_text(text, form.separator or ("," if is_export else None), form.named)
    if text.startswith((HEADER, ITEMS_HEADER, USERS_HEADER)):
        table.cells = unguarded(table.cells)
    return table


def _parquet(scan: pl.LazyFrame, before: int) -> Table:
    rows, columns = scan.select(pl.len()).collect().item(), len(scan.collect_schema())
    if before + rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise DataError(
            f"it has {before + rows:,} rows of {columns:,} columns, and the limits are {MAX_ROWS:,} and "
            f"{MAX_COLUMNS:,}. {_IMPORT_INSTEAD}"
        )
    require_memory(_CELL_BYTES * rows * columns, f"Reading {rows:,} rows", _IMPORT_INSTEAD)
    return frame_table(scan)


def _by_name(file: File, table: Table, names: list[str] | None) -> pl.DataFrame:
    """Its cells under `names`, beside what its folders say. A name that repeats is numbered after a NUL."""
    given = [name.strip() for name in names] if names else table.columns
    keys = [name + f"\0{n}" * (name in given[:n] or not name) for n, name in enumerate(given)]
    kept = [pl.col(column).alias(key) for column, key in zip(table.columns, keys, strict=False)]
    added = [pl.lit(value, pl.String).alias(name) for name, value in dict(file.partitions).items() if name not in keys]
    return table.cells.select(*kept, *added, LINE, *[FAULT] * (FAULT in table.cells))


def _refuse_unlike(first: tuple[File, Table], other: tuple[File, Table]) -> None:
    """Parts may differ in some columns. Tables of different things differ in most."""
    (names, width), (its_names, its_width) = ((table.names, len(table.columns)) for _, table in (first, other))
    if not (len(set(names or ()) & {*its_names}) >= min(2, width) if its_names else its_width == width):
        raise DataError(
            f"{first[0]} and {other[0]} do not have the same columns. Name the one to read, such as {first[0]}."
        )


def joined(tables: Iterable[tuple[File, Table]]) -> Table:
    """Columns are matched by name. A file without a header has the first one's."""
    every = list(tables)
    (file, first), *others = filled = [own for own in every if not own[1].cells.is_empty()] or every[:1]
    if not (others or file.partitions):
        return first
    frames, starts = [], [(0, str(file))]
    for other in others:
        _refuse_unlike((file, first), other)
    for file, table in filled:
        starts[-1] = start, _ = starts[-1][0], str(file)
        frames.append(_by_name(file, table, table.names or first.names).with_columns(pl.col(LINE) + start))
        starts.append((start + int(table.cells[LINE].to_numpy().max(initial=0)), ""))
    try:
        cells = pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise DataError(f"a column holds different things in different files ({brief(str(error))}).") from error
    keys = [name for name in cells.columns if name not in (LINE, FAULT)]
    if len(keys) > MAX_COLUMNS:
        raise DataError(f"its files have {len(keys):,} different columns, and the limit is {MAX_COLUMNS:,}.")
    cells = cells.select(*(cells[key].alias(str(n)) for n, key in enumerate(keys)), LINE, *[FAULT] * (FAULT in cells))
    notes = list(dict.fromkeys(note for _, table in filled for note in table.notes))
    names = first.names and [key.partition("\0")[0] for key in keys]
    return Table(
        cells, names, first.unit, notes, starts[:-1] if others else first.files, first.repeated, first.separator
    )
