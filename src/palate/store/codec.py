"""A record as a row of the table `log`, with its checksum, and back."""

import io
import zlib
from typing import Any, NamedTuple

import orjson
import polars as pl

from palate.store.ranges import in_range
from palate.store.records import KINDS, Block, Entry, Fit, Network

_KIND_OF = {record: kind for kind, record in KINDS.items()}
_FRAME_OF: dict[type, str] = {Block: "events", Fit: "factors", Network: "vectors"}  # the field that is kept as Parquet


class Row(NamedTuple):
    seq: int
    time: int
    kind: str
    user: str | None
    slate: int | None
    body: str
    events: bytes | None
    checksum: int | None  # None in format 1


def checksum(seq: int, time: int, kind: str, user: str | None, slate: int | None, body: str, events: Any) -> int:
    """A CRC-32 of every other column."""
    text = zlib.crc32(f"{seq} {time} {kind} {user!a} {slate} {body}".encode())
    return text if events is None else zlib.crc32(events, text)


def as_json(value: Any) -> str:
    return orjson.dumps(value).decode()


def encode(entry: Entry) -> Row:
    (offset, time, record), packed = entry, None
    fields, kind = record._asdict(), type(record)
    if kind in _FRAME_OF and (frame := fields.pop(_FRAME_OF[kind])) is not None:
        frame.write_parquet(file := io.BytesIO())
        packed = file.getvalue()
    columns = offset, time, _KIND_OF[kind], fields.get("user"), fields.get("slate"), as_json(fields), packed
    return Row(*columns, checksum(*columns))


def is_intact(row: Row) -> bool:
    return isinstance(row.events, bytes | None) and row.checksum == checksum(*row[:-1])


def decode(row: Row) -> Entry:
    """Raises ValueError for a row that no release of this format could have written."""
    try:
        kind, fields = KINDS[row.kind], orjson.loads(row.body)
        if row.events:
            fields[_FRAME_OF[kind]] = pl.read_parquet(io.BytesIO(row.events))
        return in_range(Entry(row.seq, row.time, kind(**fields)))
    except (LookupError, TypeError, AttributeError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ValueError(error) from error


def users_in(row: Row) -> list[str]:
    """The users of a block, without the cost of its other columns."""
    assert row.events
    return pl.read_parquet(io.BytesIO(row.events), columns=["user"], parallel="none").to_series().unique().to_list()
