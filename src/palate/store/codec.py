"""A record as a row of the table `log`, with its checksum, and back."""

import io
import secrets
import zlib
from typing import Any, NamedTuple

import orjson
import polars as pl

from palate.store.ranges import in_range
from palate.store.records import KIND_OF, KINDS, Attributes, Block, Entry, Erasing, Fit, Network, Record, SetAside
from palate.store.sealing import digest, seal, unseal, unwrap

SHARED = "shared-"  # starts the owner of a record that names several users, and so has a key of its own
_FRAME_OF: dict[type, str] = {Block: "events", SetAside: "events", Fit: "factors", Network: "vectors"}  # as Parquet


class Row(NamedTuple):
    seq: int
    time: int
    kind: str
    owner: str | None  # whose key seals the body and the events. Before format 3, the user's id, and nothing was sealed
    slate: int | None
    body: bytes
    events: bytes | None
    checksum: int | None = None  # None in format 1
    # These two are read with the row, from the tables of keys.
    master_key: bytes | None = None
    wrapped_key: bytes | None = None

    @property
    def columns(self) -> tuple[Any, ...]:
        return self[:-2]

    @property
    def is_shared(self) -> bool:
        return str(self.owner).startswith(SHARED)


def checksum(row: Row) -> int:
    """A CRC-32 of every other column."""
    head = zlib.crc32(f"{row.seq} {row.time} {row.kind} {row.owner!a} {row.slate} ".encode())
    return zlib.crc32(row.events or b"", zlib.crc32(row.body, head))


def is_intact(row: Row) -> bool:
    return isinstance(row.body, bytes) and isinstance(row.events, bytes | None) and row.checksum == checksum(row)


def as_json(value: Any) -> str:
    return orjson.dumps(value).decode()


def new_shared_owner() -> str:
    return SHARED + secrets.token_hex(12)


def _owner_of(record: Record) -> str | None:
    if isinstance(record, Block | SetAside | Erasing) or (isinstance(record, Attributes) and record.side == "user"):
        return new_shared_owner()
    user = getattr(record, "user", None)
    return user and digest(user)


def encode(entry: Entry) -> Row:
    """It has yet to be `sealed`."""
    offset, time, record = entry
    fields = record._asdict()
    kind = type(record)
    packed = None
    if kind in _FRAME_OF and (frame := fields.pop(_FRAME_OF[kind])) is not None:
        frame.write_parquet(file := io.BytesIO())
        packed = file.getvalue()
    return Row(offset, time, KIND_OF[kind], _owner_of(record), fields.get("slate"), orjson.dumps(fields), packed)


def sealed(row: Row, key: bytes | None) -> Row:
    """As it is stored. Only a row with an owner has a key."""
    if key:
        row = row._replace(body=seal(key, row.body), events=row.events and seal(key, row.events))
    return row._replace(checksum=checksum(row))


def unsealed(row: Row) -> Row:
    """Raises ValueError if it or its key is damaged."""
    if row.owner is None:
        return row
    key = unwrap(row.master_key, row.wrapped_key)
    return row._replace(body=unseal(key, row.body), events=row.events and unseal(key, row.events))


def decode(row: Row) -> Entry:
    """Of an unsealed row. Raises ValueError for one that no release of this format could have written."""
    try:
        kind, fields = KINDS[row.kind], orjson.loads(row.body)
        if row.events:
            fields[_FRAME_OF[kind]] = pl.read_parquet(io.BytesIO(row.events))
        return in_range(Entry(row.seq, row.time, kind(**fields)))
    except (LookupError, TypeError, AttributeError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ValueError(error) from error


def users_in(row: Row) -> list[str]:
    """The users of an unsealed block, without the cost of its other columns."""
    assert row.events
    return pl.read_parquet(io.BytesIO(row.events), columns=["user"], parallel="none").to_series().unique().to_list()
