"""Reading a large file a part at a time. It is read twice: first for how it spells numbers and times."""

import itertools
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import IO, Any

import polars as pl

from palate.data.faults import refuse
from palate.data.layout import take_header
from palate.data.limits import MAX_BYTES, MAX_COLUMNS, MAX_IMPORT
from palate.data.paths import PARQUET, ZIP, File, decode, files_of, is_paths, naming, opened
from palate.data.read import Reader
from palate.data.sources import Form, file_tables, frame_table, joined, parquet_scan, text_table
from palate.data.table import LINE, BadRows, Table, warn
from palate.errors import DataError, brief
from palate.progress import progress_bar

PART_BYTES, PART_ROWS = 2**25, 2_000_000
_HEAD_BYTES = 2**14  # of the first lines, which go before every part so that each has the same layout
_MOST_PACKED = 100  # times; events do not compress that well
_CELLS_A_BYTE = 20  # the most bytes that a table's cells take for each of its text
_QUOTED_LINES = 1000
Parts = Generator[tuple[Table, float], None, None]  # each with the share of the file that has been read


def read_parts(source: Any, progress: bool, **options: Any) -> Iterator[pl.DataFrame]:
    """As `read`, or as a `Reader` that is the `source`. What is small, or cannot be cut into parts, is one part."""
    reader = source if isinstance(source, Reader) else Reader(source, **options)
    if not is_paths(reader.source) or reader.baskets:
        yield reader.whole()
        return
    done, skipped = 0, BadRows()
    with progress_bar("Reading", 1000, progress) as advance, naming(reader.label):
        files = files_of(reader.source)
        with closing(_tables(files, reader.form)) as tables:
            for n, (table, share) in enumerate(tables):
                if not n and share == 1:
                    yield reader.events(table)
                    return
                reader.take_evidence(table)
        if not all(file.path.is_file() for file in files):
            raise DataError("a pipe cannot be read twice, as it must be beside large files. Save it to a file first.")
        with closing(_tables(files, reader.form)) as tables:
            for table, share in tables:
                table.skipped = skipped
                events = reader.events(table)
                if reader.skips_bad_rows or not skipped.count:
                    yield events
                advance((now := round(1000 * share)) - done)
                done = now
        refuse(skipped, reader.skips_bad_rows)
    if skipped.count:
        warn(f"{reader.label}: left out {skipped}")


def _tables(files: list[File], form: Form) -> Parts:
    """A large file is cut into parts, and small ones are put together."""
    waiting, cells, expanded = list[tuple[File, Table]](), 0, 0
    most = max(MAX_BYTES, _MOST_PACKED * sum({file.path: file.size() for file in files}.values()))
    for n, file in enumerate(files):
        is_cut = False
        for table, share in _parts_of(file, form):
            is_cut, expanded = True, expanded + int(table.cells.estimated_size())
            table.files = [(0, str(file))] * (len(files) > 1)
            yield joined([(file, table)]), min((n + share) / len(files), 0.999)
        if not is_cut:
            waiting += file_tables([file], form, len(files) > 1)
            cells, expanded = cells + (size := int(waiting[-1][1].cells.estimated_size())), expanded + size
        if expanded > _CELLS_A_BYTE * most:
            raise DataError(f"it expands over {_MOST_PACKED} times, which is the limit. Decompress it first.")
        if waiting and (cells > PART_BYTES or n + 1 == len(files)):
            if (table := joined(waiting)).cells.height or len(waiting) == len(files):
                yield table, (n + 1) / len(files)
            waiting, cells = [], 0


def _parts_of(file: File, form: Form) -> Parts:
    """None, of a file that is to be read whole."""
    try:
        if (scan := parquet_scan(file)) is not None:
            yield from _parquet_parts(scan)
        elif file.size():
            with opened(file) as (text, stored):
                magic, _ = text.read(4), text.seek(0)
                yield from () if magic in (PARQUET, ZIP) else _text_parts(text, stored, file.size(), form)
    except pl.exceptions.PolarsError as error:
        raise DataError(f"in {file}, it is damaged or cut short ({brief(str(error))}). Copy it again.") from error


def _parquet_parts(scan: pl.LazyFrame) -> Parts:
    rows, columns = scan.select(pl.len().cast(pl.Int64)).collect().item(), len(scan.collect_schema())
    if rows > MAX_IMPORT or columns > MAX_COLUMNS:
        raise DataError(
            f"it has {rows:,} rows of {columns:,} columns. The limits are {MAX_IMPORT:,} and {MAX_COLUMNS:,}."
        )
    step = PART_ROWS * 8 // max(columns, 8)
    for first in range(0, rows if rows > step else 0, step):
        table = frame_table(scan.slice(first, step))
        table.cells = table.cells.with_columns(pl.col(LINE) + first)
        yield table, (first + len(table.cells)) / rows


def _whole_lines(file: IO[bytes], size: int) -> bytes:
    """About that many bytes, up to a line's end that is outside quotes."""
    pieces = [file.read(size) + file.readline(PART_BYTES)]
    quotes, ends = pieces[0].count(b'"'), file.tell()
    while quotes % 2 and len(pieces) < _QUOTED_LINES and file.tell() < ends + PART_BYTES:
        pieces.append(file.readline(PART_BYTES))
        quotes += pieces[-1].count(b'"')
    return b"".join(pieces)


def _text_parts(text: IO[bytes], file: IO[bytes], size: int, form: Form) -> Parts:
    head = _whole_lines(text, _HEAD_BYTES)
    cuttable = (
        head.endswith(b"\n") and b"\0" not in head and not re.match(rb"\W*\[\s*\{", head)
    )  # not UTF-16 or an array
    first = _whole_lines(text, PART_BYTES) if cuttable else b""
    if len(first) < PART_BYTES or len(first) > _MOST_PACKED * file.tell():
        return
    repeated, before = head.count(b"\n"), 0
    for part in itertools.chain([first], iter(lambda: _whole_lines(text, PART_BYTES), b"")):
        if text.tell() > max(MAX_BYTES, _MOST_PACKED * size):
            raise DataError(f"it expands over {_MOST_PACKED} times, which is the limit. Decompress it first.")
        if part.strip():
            table = take_header(text_table(decode(head + part), form), form.find_header)
            table.cells, table.repeated = table.cells.with_columns(pl.col(LINE) + before), before and before + repeated
            yield table, file.tell() / size
        before += part.count(b"\n")
