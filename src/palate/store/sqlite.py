"""A log in a SQLite file, which several processes may share."""

import io
import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from palate.errors import StoreError
from palate.store.records import (
    FORMAT_VERSION,
    KINDS,
    Block,
    Entry,
    Feedback,
    Shown,
    StoreSettings,
    event_ids,
)

FILE_NAME = "log.sqlite"
WAIT_SECONDS = 60
_APPLICATION = int.from_bytes(b"Plte")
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
    "CREATE TABLE event_ids (id TEXT PRIMARY KEY, seq INTEGER NOT NULL) WITHOUT ROWID",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class SQLiteLog:
    """Meets `Log`. A commit is on disk when it returns."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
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
        if application != _APPLICATION:
            raise StoreError(f"{self._path} is not a Palate store. Choose another folder.")
        if version > FORMAT_VERSION:
            raise StoreError(
                f"{self._path.parent} has store format {version}, and this Palate reads formats up to "
                f"{FORMAT_VERSION}. Upgrade Palate to open it."
            )
        return False

    def _rows(self, statement: str, *values: Any) -> Iterator[Any]:
        try:
            yield from self._db.execute(statement, values)
        except sqlite3.Error as error:
            cure = {
                sqlite3.SQLITE_BUSY: "Another process is writing to it; try again when that is done.",
                sqlite3.SQLITE_CORRUPT: "Restore it from a backup.",
                sqlite3.SQLITE_NOTADB: "Restore it from a backup.",
            }.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, "Check the disk's space and permissions.")
            raise StoreError(f"Cannot use {self._path}: {error}. {cure}") from error

    def _all(self, statement: str, *values: Any) -> list[Any]:
        return list(self._rows(statement, *values))

    def _entries(self, condition: str, *values: Any) -> Iterator[Entry]:
        for offset, at, kind, body, events in self._rows(
            f"SELECT seq, time, kind, body, events FROM log WHERE {condition}", *values
        ):
            try:
                fields = json.loads(body) | ({"events": pl.read_parquet(io.BytesIO(events))} if events else {})
                record = KINDS[kind](**fields)
            except (KeyError, TypeError, ValueError, pl.exceptions.PolarsError) as error:
                raise StoreError(
                    f"Record {offset} of {self._path} is damaged, or was written by a newer Palate. "
                    "Upgrade Palate, or restore the store from a backup."
                ) from error
            yield Entry(offset, at, record)

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            self._all("BEGIN IMMEDIATE")
            yield
            self._all("COMMIT")
        finally:
            if self._db.in_transaction:
                self._all("ROLLBACK")

    def append(self, entry: Entry) -> None:
        record, events = entry.record, io.BytesIO()
        fields = record._asdict()
        if isinstance(record, Block):
            fields.pop("events").write_parquet(events)
        self._all(
            "INSERT INTO log VALUES (?, ?, ?, ?, ?, ?, ?)",
            entry.offset,
            entry.time,
            _KIND_OF[type(record)],
            fields.get("user"),
            fields.get("slate"),
            json.dumps(fields, separators=(",", ":"), allow_nan=False),
            events.getvalue() or None,
        )
        if ids := event_ids(record):
            self._all("INSERT INTO event_ids SELECT value, ? FROM json_each(?)", entry.offset, json.dumps(ids))

    def last(self) -> int:
        return self._all("SELECT coalesce(max(seq), 0) FROM log")[0][0]

    def read(self, after: int, upto: int) -> Iterator[Entry]:
        return self._entries("seq > ? AND seq <= ? AND kind != 'slate' ORDER BY seq", after, upto)

    def _latest(self, condition: str, *values: Any) -> Any:
        entries = list(self._entries(f"{condition} ORDER BY seq DESC LIMIT 1", *values))
        return entries[0].record if entries else None

    def settings(self) -> StoreSettings | None:
        return self._latest("kind = 'settings'")

    def slate(self, offset: int) -> tuple[Shown | None, Feedback | None]:
        return self._latest("seq = ? AND kind = 'slate'", offset), self._latest("slate = ?", offset)

    def expired(self, offset: int) -> bool:
        return False  # every slate is kept

    def known(self, ids: list[str]) -> set[str]:
        found = self._rows("SELECT id FROM event_ids WHERE id IN (SELECT value FROM json_each(?))", json.dumps(ids))
        return {id for (id,) in found}

    def close(self) -> None:
        self._db.close()
