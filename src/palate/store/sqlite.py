"""A log in a SQLite file, which several processes may share."""

import io
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from palate.errors import StoreError
from palate.store.records import (
    FORMAT_VERSION,
    KINDS,
    Block,
    Entry,
    Feedback,
    Record,
    StoreSettings,
    event_ids,
    without,
)

FILE_NAME = "log.sqlite"
WAIT_SECONDS = 60
APPLICATION = int.from_bytes(b"Plte")
_KIND_OF = {record: kind for kind, record in KINDS.items()}

_SCHEMA = (
    """CREATE TABLE log (
        seq INTEGER PRIMARY KEY,
        time INTEGER NOT NULL,
        kind TEXT NOT NULL,
        user TEXT,
        slate INTEGER,
        body TEXT NOT NULL,
        events BLOB
    )""",
    "CREATE INDEX feedback ON log (slate) WHERE slate IS NOT NULL",
    "CREATE INDEX settings ON log (seq) WHERE kind = 'settings'",
    "CREATE INDEX erasures ON log (seq) WHERE kind = 'erasure'",
    "CREATE INDEX expiries ON log (seq) WHERE kind = 'expiry'",
    "CREATE INDEX experiments ON log (seq) WHERE kind = 'experiment'",
    "CREATE TABLE expired (user TEXT, policy TEXT, slates INTEGER NOT NULL, PRIMARY KEY (user, policy)) WITHOUT ROWID",
    "CREATE TABLE event_ids (id TEXT PRIMARY KEY, seq INTEGER NOT NULL) WITHOUT ROWID",
    f"PRAGMA application_id = {APPLICATION}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


def _json(value: Any) -> str:
    return orjson.dumps(value).decode()


class SQLiteLog:
    """Meets `Log`. A commit is on disk when it returns."""

    def __init__(self, folder: Path) -> None:
        self._path, self._erased = folder / FILE_NAME, False
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(self._path, WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            raise StoreError(
                f"Cannot open a store at {folder}: {error}. A store is a folder that you can write to."
            ) from error
        try:
            self._prepare()
        except BaseException:
            self._db.close()
            raise

    def _prepare(self) -> None:
        new = self._is_new()
        # Of two processes that switch a new file to WAL at once, one is refused without the usual wait.
        for tries_left in reversed(range(100)):
            try:
                self._all("PRAGMA journal_mode = WAL")
                break
            except StoreError as error:
                if not tries_left or getattr(error.__cause__, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                    raise
                time.sleep(0.01)
        self._all("PRAGMA synchronous = FULL")
        self._all("PRAGMA secure_delete = ON")
        self._all(f"PRAGMA journal_size_limit = {2**26}")
        if new:
            with self.writing():
                for statement in _SCHEMA if self._is_new() else ():
                    self._all(statement)

    def _is_new(self) -> bool:
        """Whether the file is still empty. One that is not a store of this format is refused."""
        ((application, version, tables),) = self._all(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        )
        if (application, version, tables) == (0, 0, 0):
            return True
        if application != APPLICATION:
            raise StoreError(f"{self._path} is not a Palate store. Choose another folder.")
        if version > FORMAT_VERSION:
            raise StoreError(
                f"{self._path.parent} has store format {version}, and this Palate reads formats up to "
                f"{FORMAT_VERSION}. Upgrade Palate to open it."
            )
        return False

    def _failure(self, error: sqlite3.Error) -> StoreError:
        cure = {
            sqlite3.SQLITE_BUSY: "Another process is writing to it; try again when that is done.",
            sqlite3.SQLITE_CORRUPT: "Restore it from a backup.",
            sqlite3.SQLITE_NOTADB: "Restore it from a backup.",
        }.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, "Check the disk's space and permissions.")
        return StoreError(f"Cannot use {self._path}: {error}. {cure}")

    def _all(self, statement: str, *values: Any) -> list[Any]:
        try:
            return self._db.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def _entries(self, condition: str, *values: Any) -> Iterator[Entry]:
        try:
            for row in self._db.execute(f"SELECT seq, time, kind, body, events FROM log WHERE {condition}", values):
                yield self._decode(*row)
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def _decode(self, offset: int, at: int, kind: str, body: str, events: bytes | None) -> Entry:
        try:
            fields = orjson.loads(body)
            if events:
                fields["events"] = pl.read_parquet(io.BytesIO(events))
            return Entry(offset, at, KINDS[kind](**fields))
        except (KeyError, TypeError, ValueError, pl.exceptions.PolarsError) as error:
            raise StoreError(
                f"Record {offset} of {self._path} is damaged, or was written by a newer Palate. "
                "Upgrade Palate, or restore the store from a backup."
            ) from error

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            self._all("BEGIN IMMEDIATE")
            yield
            self._all("COMMIT")
        finally:
            if self._db.in_transaction:
                self._all("ROLLBACK")
        if self._erased:  # the write-ahead file still has the old pages; a long reader is not worth waiting for
            self._erased = False
            self._all("PRAGMA busy_timeout = 2000")
            try:
                self._all("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                self._all(f"PRAGMA busy_timeout = {1000 * WAIT_SECONDS}")

    def append(self, entry: Entry) -> None:
        record, events = entry.record, None
        fields = record._asdict()
        if isinstance(record, Block):
            fields.pop("events").write_parquet(packed := io.BytesIO())
            events = packed.getvalue()
        self._all(
            "INSERT INTO log VALUES (?, ?, ?, ?, ?, ?, ?)",
            entry.offset,
            entry.time,
            _KIND_OF[type(record)],
            fields.get("user"),
            fields.get("slate"),
            _json(fields),
            events,
        )
        if ids := event_ids(record):
            self._all("INSERT INTO event_ids SELECT value, ? FROM json_each(?)", entry.offset, _json(ids))

    def last(self) -> int:
        return self._all("SELECT coalesce(max(seq), 0) FROM log")[0][0]

    def read(self, after: int, upto: int, slates: bool = False) -> Iterator[Entry]:
        return self._entries("seq > ? AND seq <= ? AND (? OR kind != 'slate') ORDER BY seq", after, upto, slates)

    def reader(self) -> "closing[SQLiteLog]":
        return closing(SQLiteLog(self._path.parent))

    def _latest(self, condition: str, *values: Any) -> Any:
        entries = list(self._entries(f"{condition} ORDER BY seq DESC LIMIT 1", *values))
        return entries[0] if entries else None

    def settings(self) -> StoreSettings | None:
        return (entry := self._latest("kind = 'settings'")) and entry.record

    def experiments(self, most: int = -1) -> list[Entry]:
        return list(self._entries("kind = 'experiment' ORDER BY seq DESC LIMIT ?", most))[::-1]

    def slate(self, offset: int) -> tuple[Entry | None, Feedback | None]:
        feedback = self._latest("slate = ?", offset)
        return self._latest("seq = ? AND kind = 'slate'", offset), feedback and feedback.record

    def erase(self, user: str) -> bool:
        changes = self._db.total_changes
        for (offset,) in self._all("SELECT seq FROM log WHERE user = ? OR kind IN ('block', 'attributes')", user):
            entry = self._latest("seq = ?", offset)
            if (rest := without(entry.record, user)) is not entry.record:
                self._replace(entry, rest)
        self._all("DELETE FROM expired WHERE user = ?", user)
        self._erased = self._db.total_changes > changes
        return self._erased

    def _replace(self, entry: Entry, record: Record | None) -> None:
        ids = _json(event_ids(entry.record))
        self._all("DELETE FROM event_ids WHERE id IN (SELECT value FROM json_each(?))", ids)
        self._all("DELETE FROM log WHERE seq = ?", entry.offset)
        if record:
            self.append(entry._replace(record=record))

    def last_erasure(self) -> int:
        return self._all("SELECT coalesce(max(seq), 0) FROM log WHERE kind = 'erasure'")[0][0]

    def expire(self, before: int, most: int) -> tuple[int, int]:
        after = self.last_expired()
        oldest = "SELECT seq, time FROM log WHERE seq > ? AND kind = 'slate' ORDER BY seq LIMIT ?"
        ((count, upto),) = self._all(f"SELECT count(*), max(seq) FROM ({oldest}) WHERE time < ?", after, most, before)
        old = "FROM log WHERE seq > ? AND seq <= ? AND kind = 'slate'"
        self._all(
            f"INSERT INTO expired SELECT coalesce(user, ''), json_extract(body, '$.policy'), count(*) {old} "
            "GROUP BY 1, 2 ON CONFLICT (user, policy) DO UPDATE SET slates = slates + excluded.slates",
            after,
            upto,
        )
        self._all(f"DELETE {old}", after, upto)
        return count, upto or after

    def last_expired(self) -> int:
        return entry.record.upto if (entry := self._latest("kind = 'expiry'")) else 0

    def known(self, ids: list[str]) -> set[str]:
        found = self._all("SELECT id FROM event_ids WHERE id IN (SELECT value FROM json_each(?))", _json(ids))
        return {id for (id,) in found}

    def close(self) -> None:
        self._db.close()
