"""From a path or a data frame to a table of cells. A file's kind is told by its content, not by its name."""

import gzip
import io
import json
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import charset_normalizer
import fastexcel
import polars as pl

from palate.data.delimited import split_rows, split_text
from palate.data.limits import MAX_BYTES, MAX_COLUMNS, MAX_ROWS, MAX_SHEET_CELLS
from palate.data.names import count_names
from palate.data.table import FAULT, LINE, Table, numbered
from palate.data.write import HEADER, ITEMS_HEADER, USERS_HEADER, unguarded
from palate.errors import DataError, brief
from palate.memory import require_memory

_TEXT_GROWTH, _CELL_BYTES = 12, 30  # at the peak of reading: times the size of a text, and for a cell of Parquet
_IMPORT_INSTEAD = "Use a part of it. `palate import` reads in parts, and needs far less."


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
    return Table(numbered(source), source.columns, "row")


def _from_pandas(column: Any) -> pl.Series:
    """One column. polars's own conversion needs pyarrow, and fails on ids that mix `7` and `"7"`."""
    if column.dtype.kind in "iufb" and not hasattr(column.dtype, "na_value"):
        return pl.Series(column.to_numpy())
    texts = column.astype("string").to_numpy(object, na_value=None)
    return pl.Series(texts.tolist(), dtype=pl.String)


def file_table(path: Path, separator: str | None, sheet: str | None, named: set[str]) -> Table:
    """Delimited text, JSON Lines, Parquet or xlsx, each plain or compressed with gzip."""
    try:
        if files := parquet_files(path):
            return _parquet(pl.scan_parquet(files, glob=False))
        raw = content(path)
        if raw.startswith(b"PAR1"):
            return _parquet(pl.scan_parquet(io.BytesIO(raw)))
        if raw.startswith(b"PK\x03\x04"):
            return _workbook(raw, sheet, named)
    except (pl.exceptions.PolarsError, fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise DataError(
            f"it is damaged, or neither Parquet nor xlsx ({brief(str(error))}). Export it again."
        ) from error
    require_memory(_TEXT_GROWTH * len(raw), f"Reading {path}", _IMPORT_INSTEAD)
    text = decode(raw)
    del raw
    return text_table(text, separator, named)


def parquet_files(folder: Path) -> list[Path]:
    """Those of a data set that is a folder, as Spark writes one."""
    return sorted(folder.glob("**/*.parquet")) if folder.is_dir() else []


def text_table(text: str, separator: str | None, named: set[str]) -> Table:
    if re.match(r'\s*(\[\s*)?\{\s*"', text):
        return _json(text)
    if text.startswith((HEADER, ITEMS_HEADER, f"{USERS_HEADER},", f"{USERS_HEADER}\n")):  # as Palate wrote it
        separator = separator or ","
    table = split_text(text, separator, named)
    if text.startswith((HEADER, ITEMS_HEADER, USERS_HEADER)):
        table.cells = unguarded(table.cells)
    return table


def basket_table(path: Path, separator: str | None) -> Table:
    """One basket a line: the line's number is the user, and each value on it an item."""
    rows = split_rows(decode(content(path)), separator, set())
    cells = rows.select(pl.col(LINE).cast(pl.String).alias("0"), pl.col("cells").alias("1"), LINE).explode("1")
    return Table(cells.filter(pl.col("1").str.strip_chars() != ""), ["user", "item"])


def _refuse_above_limit(size: int, what: str) -> None:
    if size > MAX_BYTES:
        raise DataError(f"{what} is over the limit of {MAX_BYTES / 2**30:g} GiB. Split it into several files.")


def content(path: Path) -> bytes:
    try:
        _refuse_above_limit(path.stat().st_size, "its size")
        with path.open("rb") as file:
            raw = file.read() if path.is_file() else file.read(MAX_BYTES + 1)  # a pipe has no size
        _refuse_above_limit(len(raw), "its size")
        if not raw.startswith(b"\x1f\x8b"):
            return raw
        with gzip.open(io.BytesIO(raw)) as packed:
            _refuse_above_limit(packed.seek(MAX_BYTES + 1), "its decompressed size")  # seeking keeps nothing
            packed.seek(0)
            return packed.read()
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError("the gzip data is damaged or cut short. Copy the file again.") from error
    except OSError as error:
        raise DataError(f"{error.strerror}.") from error


def decode(raw: bytes) -> str:
    text = charset_normalizer.from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if text is None:
        raise DataError("it is not Parquet, xlsx, or text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 CSV.")
    return str(text)


def _parquet(scan: pl.LazyFrame) -> Table:
    rows, columns = scan.select(pl.len()).collect().item(), len(scan.collect_schema())
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise DataError(
            f"it has {rows:,} rows of {columns:,} columns, and the limits are {MAX_ROWS:,} and {MAX_COLUMNS:,}. "
            "Split it into several files."
        )
    require_memory(_CELL_BYTES * rows * columns, f"Reading {rows:,} rows", _IMPORT_INSTEAD)
    return frame_table(scan)


def _workbook(raw: bytes, sheet: str | None, named: set[str]) -> Table:
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        _refuse_above_limit(sum(member.file_size for member in archive.infolist()), "its decompressed size")
        if not any(name.startswith("xl/") for name in archive.namelist()):
            raise DataError("it is a zip archive, not an xlsx workbook. Unpack it, and name the file of events.")
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                _refuse_vast_sheet(archive.read(name))
    book = fastexcel.read_excel(raw)
    listed = ", ".join(map(brief, book.sheet_names))
    if sheet is not None and sheet not in book.sheet_names:
        raise DataError(f"it has no sheet {brief(sheet)}. Name one of {listed} with --sheet.")
    sheets = {
        name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
        for name in ([sheet] if sheet else book.sheet_names)
    }
    tables = [name for name, cells in sheets.items() if cells.width > 1]
    headed = [
        name
        for name in tables
        if any(count_names([*filter(None, row)], named) > 1 for row in sheets[name].head(30).rows())
    ]
    if len(headed or tables) > 1:
        raise DataError(f"several sheets could hold the events: {listed}. Name one with --sheet.")
    chosen = (headed or tables or list(sheets))[0]
    notes = [f"read only the sheet {brief(chosen)}; --sheet names another."] if len(tables) > 1 else []
    return Table(numbered(sheets[chosen]), None, "row", notes)


def _refuse_vast_sheet(xml: bytes) -> None:
    """A sheet is read as one dense block, which a single stray cell can make larger than memory."""
    letters, rows = b"A", 0
    for cell in re.finditer(rb'<c r="([A-Z]+)(\d+)"[^>/]*>', xml):
        letters, rows = max(letters, cell[1], key=lambda name: (len(name), name)), max(rows, int(cell[2]))
    columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
    if columns > MAX_COLUMNS or columns * rows > MAX_SHEET_CELLS:
        raise DataError(
            f"a sheet reaches to {letters.decode()}{rows}, past the limit of {MAX_COLUMNS:,} columns or "
            f"{MAX_SHEET_CELLS:,} cells. Delete what lies outside the table, or save it as CSV."
        )


def _json(text: str) -> Table:
    """One object a line, or one array of objects. Numbers stay as they were typed, for they may be ids."""
    parse = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode

    def parsed(source: str) -> Any:
        try:
            return parse(source)
        except (ValueError, RecursionError):
            return None

    if text.lstrip().startswith("["):
        unit, objects = "object", ((n, record) for n, record in enumerate(parsed(text) or [None], 1))
    else:
        unit, lines = "line", enumerate(io.StringIO(text, newline=None), 1)
        objects = ((n, parsed(line)) for n, line in lines if line.strip())

    places, faults, columns = list[int](), [], dict[str, dict[int, Any]]()
    for place, record in objects:
        for key, value in record.items() if isinstance(record, dict) else ():
            columns.setdefault(key, {})[len(places)] = value
        if len(columns) > MAX_COLUMNS:
            raise DataError(f"it has more than {MAX_COLUMNS:,} different keys by {unit} {place}.")
        places.append(place)
        faults.append(None if isinstance(record, dict) else "it is not a valid JSON object")
    if not columns:
        raise DataError("it is not valid JSON. Give one object a line, or one array of objects.")
    try:
        cells = [_json_column(values, len(places)).alias(str(n)) for n, values in enumerate(columns.values())]
    except UnicodeError as error:
        raise DataError("it has a \\u escape that is half of a character. Export it again.") from error
    cells += [pl.Series(LINE, places, pl.UInt32), pl.Series(FAULT, faults, pl.String)]
    return Table(pl.DataFrame(cells), list(columns), unit)


def _json_column(values: dict[int, Any], rows: int) -> pl.Series:
    def text(value: Any) -> str | None:
        return value if value is None or isinstance(value, str) else json.dumps(value)

    cells = [values.get(row) for row in range(rows)]
    if all(isinstance(value, list | None) for value in values.values()) and any(
        value is not None for value in values.values()
    ):
        return pl.Series([cell and [text(value) for value in cell] for cell in cells], dtype=pl.List(pl.String))
    return pl.Series([text(cell) for cell in cells], dtype=pl.String)
