"""A log in three tables, in the SQL that SQLite and PostgreSQL share."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import orjson
import polars as pl

from palate.errors import StoreError
from palate.store.records import (
    FORMAT_VERSION,
    KINDS,
    Block,
    Entry,
    Feedback,
    Fit,
    Record,
    StoreSettings,
    event_ids,
    without,
)

WAIT_SECONDS = 60
INDEXES = (
    "CREATE INDEX feedback ON log (slate) WHERE slate IS NOT NULL",
    "CREATE INDEX settings ON log (seq) WHERE kind = 'settings'",
    "CREATE INDEX erasures ON log (seq) WHERE kind = 'erasure'",
    "CREATE INDEX expiries ON log (seq) WHERE kind = 'expiry'",
    "CREATE INDEX experiments ON log (seq) WHERE kind = 'experiment'",
)
INSERT = "INSERT INTO log VALUES (?, ?, ?, ?, ?, ?, ?)"
_KIND_OF = {record: kind for kind, record in KINDS.items()}
_FRAME_OF: dict[type, str] = {Block: "events", Fit: "factors"}  # the field that is kept as Parquet


def _json(value: Any) -> str:
    return orjson.dumps(value).decode()


def no_store(name: object) -> StoreError:
    return StoreError(f"There is no store at {name}. Make one with: palate import STORE FILE")


class SQLLog:
    """With a backend's connection, transactions and snapshots, it meets `Log`."""

    name: str
    durable, reconnections = True, 0
    _EACH: ClassVar[str]  # a query for the values of a JSON array

    def _all(self, statement: str, *values: Any) -> list[Any]:
        raise NotImplementedError

    def _many(self, statement: str, rows: Iterable[tuple[Any, ...]]) -> None:
        raise NotImplementedError

    def _rows(self, statement: str, *values: Any) -> Iterable[Any]:
        """As `_all`, but maybe a row at a time."""
        return self._all(statement, *values)

    def _insert(self, *row: Any) -> None:
        self._all(INSERT, *row)

    def writing(self, long: bool = False) -> AbstractContextManager[object]:
        raise NotImplementedError

    def reading(self) -> AbstractContextManager[object]:
        """A transaction that sees the log as it was at one moment, while others write."""
        raise NotImplementedError

    def _refuse_newer(self, version: int) -> None:
        if version > FORMAT_VERSION:
            raise StoreError(
                f"{self.name} has store format {version}, and this Palate reads formats up to {FORMAT_VERSION}. "
                "Upgrade Palate to open it."
            )

    def _entries(self, condition: str, *values: Any) -> Iterator[Entry]:
        for row in self._rows(f"SELECT seq, time, kind, body, events FROM log WHERE {condition}", *values):
            yield self._decode(*row)

    def _decode(self, offset: int, at: int, kind: str, body: str, frame: bytes | None) -> Entry:
        try:
            fields = orjson.loads(body)
            if frame:
                fields[_FRAME_OF[KINDS[kind]]] = pl.read_parquet(io.BytesIO(frame))
            return Entry(offset, at, KINDS[kind](**fields))
        except (KeyError, TypeError, ValueError, pl.exceptions.PolarsError) as error:
            raise StoreError(
                f"Record {offset} of {self.name} is damaged, or was written by a newer Palate. "
                "Upgrade Palate, or restore the store from a backup."
            ) from error

    def append(self, entry: Entry) -> None:
        (offset, time, record), packed = entry, None
        fields = record._asdict()
        if (frame := fields.pop(_FRAME_OF.get(type(record), ""), None)) is not None:
            frame.write_parquet(file := io.BytesIO())
            packed = file.getvalue()
        self._insert(
            offset, time, _KIND_OF[type(record)], fields.get("user"), fields.get("slate"), _json(fields), packed
        )
        if ids := event_ids(record):
            self._all(f"INSERT INTO event_ids SELECT value, ? FROM ({self._EACH}) AS ids", offset, _json(ids))

    def last(self) -> int:
        return self._all("SELECT coalesce(max(seq), 0) FROM log")[0][0]

    def read(self, after: int, upto: int, slates: bool = False) -> Iterator[Entry]:
        return self._entries("seq > ? AND seq <= ? AND (? OR kind != 'slate') ORDER BY seq", after, upto, slates)

    def _latest(self, condition: str, *values: Any) -> Any:
        entries = list(self._entries(f"{condition} ORDER BY seq DESC LIMIT 1", *values))
        return entries[0] if entries else None

    def settings(self) -> StoreSettings | None:
        return (entry := self._latest("kind = 'settings'")) and entry.record

    def experiments(self, most: int = -1) -> list[Entry]:
        return list(self._entries("kind = 'experiment' ORDER BY seq DESC LIMIT ?", most if most > 0 else 2**62))[::-1]

    def slate(self, offset: int) -> tuple[Entry | None, Feedback | None]:
        feedback = list(self._entries("slate = ?", offset))
        return self._latest("seq = ? AND kind = 'slate'", offset), max(feedback).record if feedback else None  # type: ignore[return-value]

    def erase(self, user: str) -> bool:
        found = bool(self._all('SELECT 1 FROM expired WHERE "user" = ?', user))
        self._all('DELETE FROM expired WHERE "user" = ?', user)
        for (offset,) in self._all("SELECT seq FROM log WHERE \"user\" = ? OR kind IN ('block', 'attributes')", user):
            entry = self._latest("seq = ?", offset)
            if (rest := without(entry.record, user)) is not entry.record:
                self._replace(entry, rest)
                found = True
        return found

    def _replace(self, entry: Entry, record: Record | None) -> None:
        self._all(f"DELETE FROM event_ids WHERE id IN ({self._EACH})", _json(event_ids(entry.record)))
        self._all("DELETE FROM log WHERE seq = ?", entry.offset)
        if record:
            self.append(entry._replace(record=record))

    def last_erasure(self) -> int:
        return self._all("SELECT coalesce(max(seq), 0) FROM log WHERE kind = 'erasure'")[0][0]

    def expire(self, before: int, most: int) -> tuple[int, int]:
        after = self.last_expired()
        oldest = "SELECT seq, time FROM log WHERE seq > ? AND kind = 'slate' ORDER BY seq LIMIT ?"
        ((upto,),) = self._all(f"SELECT max(seq) FROM ({oldest}) AS oldest WHERE time < ?", after, most, before)
        old, span = "FROM log WHERE seq > ? AND seq <= ? AND kind = 'slate'", (after, upto or after)
        slates = self._all(f'SELECT "user", body {old}', *span)
        totals = Counter((user or "", orjson.loads(body)["policy"]) for user, body in slates)
        self._count_expired((*key, count) for key, count in totals.items())
        self._all(f"DELETE {old}", *span)
        return len(slates), span[1]

    def _count_expired(self, totals: Iterable[tuple[Any, ...]]) -> None:
        adding = 'ON CONFLICT ("user", policy) DO UPDATE SET slates = expired.slates + excluded.slates'
        self._many(f"INSERT INTO expired VALUES (?, ?, ?) {adding}", totals)

    def last_expired(self) -> int:
        return entry.record.upto if (entry := self._latest("kind = 'expiry'")) else 0

    def known(self, ids: list[str]) -> set[str]:
        return {id for (id,) in self._all(f"SELECT id FROM event_ids WHERE id IN ({self._EACH})", _json(ids))}

    def copy_to(self, target: "SQLLog") -> int:
        """Copy everything, whole or not at all, to a log that holds at most its settings. Returns the last offset."""
        with self.reading(), target.writing():
            if target.last() > 1:
                raise StoreError(f"{target.name} is not empty. Name a new store.")
            target._all("DELETE FROM log")
            for entry in self.read(0, last := self.last(), slates=True):
                target.append(entry)
            target._count_expired(self._rows("SELECT * FROM expired"))
        return last
