"""From what a caller names (paths, patterns, folders, archives or standard input) to files and their bytes."""

import contextlib
import glob
import gzip
import io
import itertools
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

from bs4.dammit import UnicodeDammit

from palate.data.limits import MAX_BYTES, MAX_FILES
from palate.errors import DataError, brief

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STANDARD_INPUT = "-"
PARQUET, ZIP = b"PAR1", b"PK\x03\x04"  # how such files start
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\x28\xb5": zstd.open}
_DAMAGE = EOFError, zlib.error, gzip.BadGzipFile, zstd.ZstdError, zipfile.BadZipFile
_NOT_DATA = re.compile(r"(^|/)([._]|(readme|licen[sc]e)[^/]*$)|\.(crc|md|pdf|html)$", re.IGNORECASE)
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_ENCODINGS = "utf-8", "windows-1252"


class File(NamedTuple):
    path: Path
    member: str | None = None  # of a zip archive
    partitions: tuple[tuple[str, str | None], ...] = ()  # what its folders, such as day=2024-01-31, say of its rows

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    def size(self) -> int:
        """As it is stored. A pipe's is 0."""
        return self.path.stat().st_size if self.path.is_file() else 0


def is_paths(source: Any) -> bool:
    given = source if isinstance(source, list | tuple) and source else [source]
    return all(isinstance(own, str | os.PathLike) for own in given)


def _paths(source: Any) -> list[Path]:
    return [Path(own).expanduser() for own in (source if isinstance(source, list | tuple) else [source])]


def label_of(source: Any) -> str:
    """For messages."""
    if not is_paths(source):
        return "the table"
    first, *others = _paths(source)
    name = "standard input" if str(first) == STANDARD_INPUT else str(first)
    return name + f" and {len(others):,} more" * bool(others)


@contextlib.contextmanager
def naming(label: str) -> Iterator[None]:
    """An error in the data says which source it is in."""
    try:
        yield
    except DataError as error:
        raise DataError(f"Cannot read {label}: {error}") from error.__cause__


@contextlib.contextmanager
def naming_faults() -> Iterator[None]:
    """Turn what goes wrong in reading a file into a `DataError`."""
    try:
        yield
    except _DAMAGE as error:
        raise DataError("the compressed data is damaged or cut short. Copy the file again.") from error
    except OSError as error:
        raise DataError(f"{error.strerror or error}.") from error


def _partitions(name: str) -> tuple[tuple[str, str | None], ...]:
    pairs = (folder.partition("=") for folder in name.split("/")[:-1])
    return tuple(
        (unquote(key), None if value == _NO_VALUE else unquote(value)) for key, _, value in pairs if key and value
    )


def _data_among(names: Iterable[str]) -> list[str]:
    """Of the names in a folder or an archive. Beside Parquet files, no others count."""
    kept = sorted(itertools.islice((name for name in names if not _NOT_DATA.search(name)), MAX_FILES + 1))
    return [name for name in kept if name.endswith(".parquet")] or kept


def _members(path: Path) -> list[str] | None:
    """None unless it is a zip archive, and no workbook."""
    with path.open("rb") as file:
        if file.read(4) != ZIP:
            return None
    with zipfile.ZipFile(path) as archive:
        names = [member.filename for member in archive.infolist() if not member.is_dir()]
    return None if any(name.startswith("xl/") for name in names) else names


def _files_at(path: Path) -> Iterator[File]:
    if path.is_dir():
        names = _data_among(own.relative_to(path).as_posix() for own in path.rglob("*") if own.is_file())
        yield from (own._replace(partitions=_partitions(name)) for name in names for own in _files_at(path / name))
    elif path.is_file() and (members := _members(path)) is not None:
        yield from (File(path, name, _partitions(name)) for name in _data_among(members))
    elif path.exists() or str(path) == STANDARD_INPUT:
        yield File(path)
    elif (archive := next(filter(Path.is_file, path.parents), None)) and (members := _members(archive)):
        if (name := path.relative_to(archive).as_posix()) not in members:
            raise DataError(f"the archive has no {brief(name)}. It has {', '.join(map(brief, members[:10]))}.")
        yield File(archive, name)
    else:
        yield from _files_matching(path)


def _files_matching(pattern: Path) -> Iterator[File]:
    fixed = Path(*itertools.takewhile(lambda part: not glob.has_magic(part), pattern.parts))
    if fixed == pattern:
        raise DataError("No such file or directory.")
    matches = (Path(own).relative_to(fixed).as_posix() for own in glob.iglob(str(pattern), recursive=True))
    for name in sorted(itertools.islice((own for own in matches if not _NOT_DATA.search(own)), MAX_FILES + 1)):
        yield from (own._replace(partitions=_partitions(name) + own.partitions) for own in _files_at(fixed / name))


def files_of(source: Any) -> list[File]:
    """Each once. In a folder or an archive, names that start with a dot or an underscore are passed over."""
    with naming_faults():
        found = (file for path in _paths(source) for file in _files_at(path))
        files = list(
            {(file.path.resolve(), file.member): file for file in itertools.islice(found, 2 * MAX_FILES)}.values()
        )
    if not 0 < len(files) <= MAX_FILES:
        raise DataError(
            f"it names more than {MAX_FILES:,} files, which is the limit." if files else "it names no file of data."
        )
    return files


@contextlib.contextmanager
def opened(file: File) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Its content, decompressed; and the stored bytes, whose position says how far that has been read."""
    with naming_faults(), contextlib.ExitStack() as stack:
        stored: Any = (
            sys.stdin.buffer if str(file.path) == STANDARD_INPUT else stack.enter_context(file.path.open("rb"))
        )
        if not stored.seekable():
            stored = io.BytesIO(stored.read(MAX_BYTES + 1))
        inner = stored
        if file.member:
            try:
                inner = stack.enter_context(stack.enter_context(zipfile.ZipFile(stored)).open(file.member))
            except RuntimeError as error:  # a password, or a method that Python lacks
                raise DataError(
                    f"the archive cannot be unpacked here ({brief(str(error))}). Unpack it first."
                ) from error
        unpack, _ = _UNPACKERS.get(inner.read(2)), inner.seek(0)
        yield stack.enter_context(unpack(inner)) if unpack else inner, stored


def refuse_above_limit(size: int, what: str) -> None:
    if size > MAX_BYTES:
        raise DataError(f"{what} is over the limit of {MAX_BYTES / 2**30:g} GiB. Use a part of it, or `palate import`.")


def content(file: File, before: int = 0) -> bytes:
    """`before` is how many bytes of the same table were read from other files."""
    with opened(file) as (unpacked, stored):
        size = file.size() if unpacked is stored else unpacked.seek(MAX_BYTES + 1 - before)  # seeking keeps nothing
        refuse_above_limit(before + size, "its size" if unpacked is stored else "its decompressed size")
        unpacked.seek(0)
        raw = unpacked.read()
    refuse_above_limit(before + len(raw), "its size")
    return raw


def decode(raw: bytes) -> str:
    if not raw:
        return ""  # which the library would log as undecodable
    decoded = UnicodeDammit(raw, user_encodings=_ENCODINGS)
    text = decoded.unicode_markup or ""
    if raw.strip() and (decoded.original_encoding not in (*_ENCODINGS, "utf-16le", "utf-16be") or "\0" in text[:1000]):
        raise DataError("it is not Parquet, xlsx, or text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 CSV.")
    return text
