"""Reading a large file a part at a time. Each part is checked as a whole file is."""

import gzip
import itertools
import os
import re
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import IO, Any

import polars as pl

from palate.data.limits import MAX_BYTES, MAX_COLUMNS, MAX_IMPORT
from palate.data.read import read
from palate.data.sources import decode, parquet_files, text_table
from palate.data.table import LINE, BadRows, Table, numbered, warn
from palate.errors import DataError, brief
from palate.progress import progress_bar

PART_BYTES, PART_ROWS = 2**25, 2_000_000
_HEAD_BYTES = 2**14  # of the first lines, which go before every part so that each has the same layout
_MOST_PACKED = 100  # times; events do not compress that well
_QUOTED_LINES = 1000
Parts = Generator[tuple[Table, float], None, None]  # each with the share of the file that has been read


def read_parts(source: Any, progress: bool, **options: Any) -> Iterator[pl.DataFrame]:
    """As `read`. What is small, or cannot be cut into parts, is one part."""
    if not isinstance(source, str | os.PathLike) or options.get("baskets"):
        yield read(source, **options)
        return
    path, done, skipped = Path(source).expanduser(), 0, BadRows()
    with progress_bar("Reading", 1000, progress) as advance, closing(_tables(path, options)) as tables:
        for table, share in tables:
            table.label, table.skipped = str(path), skipped
            yield read(table, **options)
            advance((now := max(round(1000 * share), 1)) - done)
            done = now
        if not done:
            yield read(source, **options)
    if done and skipped.count == skipped.among:
        raise DataError(
            f"Cannot read {path}: {skipped}\nIf a column is the wrong one, name the right one with its flag."
        )
    if skipped.count:
        warn(f"{path}: left out {skipped}")


def _tables(path: Path, options: dict[str, Any]) -> Parts:
    try:
        if files := parquet_files(path):
            yield from _parquet_parts(files)
        elif path.is_file():
            with path.open("rb") as file:
                magic, _ = file.read(4), file.seek(0)
                if magic == b"PAR1":
                    yield from _parquet_parts([path])
                elif magic != b"PK\x03\x04":
                    unpacked: Any = gzip.open(file) if magic.startswith(b"\x1f\x8b") else file  # noqa: SIM115
                    yield from _text_parts(unpacked, file, path.stat().st_size, options)
    except DataError as error:
        raise DataError(f"Cannot read {path}: {error}") from error.__cause__
    except (EOFError, zlib.error, gzip.BadGzipFile, pl.exceptions.PolarsError) as error:
        raise DataError(
            f"Cannot read {path}: it is damaged or cut short ({brief(str(error))}). Copy it again."
        ) from error
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error


def _parquet_parts(files: list[Path]) -> Parts:
    scan = pl.scan_parquet(files, glob=False)
    rows, columns = scan.select(pl.len().cast(pl.Int64)).collect().item(), len(scan.collect_schema())
    if rows > MAX_IMPORT or columns > MAX_COLUMNS:
        raise DataError(
            f"it has {rows:,} rows of {columns:,} columns. The limits are {MAX_IMPORT:,} and {MAX_COLUMNS:,}."
        )
    step = PART_ROWS * 8 // max(columns, 8)
    for first in range(0, rows if rows > step else 0, step):
        part = scan.slice(first, step).collect()
        yield Table(numbered(part, first + 1), part.columns, "row"), (first + len(part)) / rows


def _whole_lines(file: IO[bytes], size: int) -> bytes:
    """About that many bytes, up to a line's end that is outside quotes."""
    pieces = [file.read(size) + file.readline(PART_BYTES)]
    quotes, ends = pieces[0].count(b'"'), file.tell()
    while quotes % 2 and len(pieces) < _QUOTED_LINES and file.tell() < ends + PART_BYTES:
        pieces.append(file.readline(PART_BYTES))
        quotes += pieces[-1].count(b'"')
    return b"".join(pieces)


def _text_parts(text: IO[bytes], file: IO[bytes], size: int, options: dict[str, Any]) -> Parts:
    head = _whole_lines(text, _HEAD_BYTES)
    cuttable = (
        head.endswith(b"\n") and b"\0" not in head and not re.match(rb"\W*\[\s*\{", head)
    )  # not UTF-16 or an array
    first = _whole_lines(text, PART_BYTES) if cuttable else b""
    if len(first) < PART_BYTES or len(first) > _MOST_PACKED * file.tell():
        return
    named = {str(options[role]) for role in ("user", "item", "rating", "time") if options.get(role)}
    repeated, before = head.count(b"\n"), 0
    for part in itertools.chain([first], iter(lambda: _whole_lines(text, PART_BYTES), b"")):
        if text.tell() > max(MAX_BYTES, _MOST_PACKED * size):
            raise DataError(f"it expands over {_MOST_PACKED} times, which is the limit. Decompress it first.")
        if part.strip():
            table = text_table(decode(head + part), options.get("separator"), named)
            table.cells, table.repeated = table.cells.with_columns(pl.col(LINE) + before), before and before + repeated
            yield table, file.tell() / size
        before += part.count(b"\n")
