"""A log in a SQLite file, which several processes may share."""

import contextlib
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from palate.errors import StoreError
from palate.files import replacing
from palate.store import snapshot
from palate.store.records import FORMAT_VERSION
from palate.store.sql import INDEXES, WAIT_SECONDS, SQLLog, no_store

FILE_NAME, SNAPSHOT = "log.sqlite", "snapshot.bin"
APPLICATION = int.from_bytes(b"Plte")
_ABANDONED_SECONDS = 3600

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
    *INDEXES,
    "CREATE TABLE expired (user TEXT, policy TEXT, slates INTEGER NOT NULL, PRIMARY KEY (user, policy)) WITHOUT ROWID",
    "CREATE TABLE event_ids (id TEXT PRIMARY KEY, seq INTEGER NOT NULL) WITHOUT ROWID",
    f"PRAGMA application_id = {APPLICATION}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class SQLiteLog(SQLLog):
    """A commit is on disk when it returns."""

    _EACH = "SELECT value FROM json_each(?)"

    def __init__(self, folder: Path, create: bool = True) -> None:
        self.folder, self.name, self._path, self._erased = folder, str(folder), folder / FILE_NAME, False
        if not (create or self._path.is_file()):
            raise no_store(folder)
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
        self._refuse_newer(version)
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

    def _many(self, statement: str, rows: Iterable[tuple[Any, ...]]) -> None:
        for row in rows:
            self._all(statement, *row)

    def _rows(self, statement: str, *values: Any) -> Iterator[Any]:
        try:
            for row in self._db.execute(statement, values):  # noqa: UP028, for that would close a closed cursor
                yield row
        except sqlite3.Error as error:
            raise self._failure(error) from error

    @contextmanager
    def reading(self) -> Iterator[None]:
        self._all("BEGIN")
        try:
            yield
        finally:
            self._db.rollback()

    @contextmanager
    def writing(self, long: bool = False) -> Iterator[None]:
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

    def reader(self) -> "closing[SQLiteLog]":
        return closing(SQLiteLog(self.folder))

    def erase(self, user: str) -> bool:
        self._erased = super().erase(user)
        return self._erased

    def _drafts(self) -> Iterator[Path]:
        return self.folder.glob(f".{SNAPSHOT}.*.draft")

    def save_snapshot(self, pieces: Iterable[snapshot.Piece]) -> None:
        for draft in self._drafts():  # left by a process that was killed
            with contextlib.suppress(OSError):
                if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                    draft.unlink()
        with replacing(self.folder / SNAPSHOT) as file:
            snapshot.write(file, pieces)

    def open_snapshot(self) -> BinaryIO | None:
        try:
            return (self.folder / SNAPSHOT).open("rb")
        except FileNotFoundError:
            return None

    def discard_snapshot(self) -> None:
        for path in self.folder / SNAPSHOT, *self._drafts():
            with contextlib.suppress(OSError):
                path.unlink()

    def close(self) -> None:
        self._db.close()
