"""A log in a SQLite file, which several processes may share."""

import contextlib
import os
import secrets
import sqlite3
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from palate.errors import BusyStoreError, DamagedStoreError, StoreError
from palate.files import PRIVATE_FOLDER, create_file, replacing
from palate.store import schema, snapshot
from palate.store.records import FORMAT_VERSION
from palate.store.rows import WAIT_SECONDS, damaged, no_store
from palate.store.sql import SQLLog

FILE_NAME, SNAPSHOT, LOCK = "log.sqlite", "snapshot.bin", "log.lock"
APPLICATION = int.from_bytes(b"Plte")
_LEARNING_LOCK = "learning.lock"
_ABANDONED_SECONDS = 3600
_FIRST_PAUSE, _LONGEST_PAUSE = 0.0001, 0.005  # seconds between tries for a lock
# Text that is not UTF-8 has no code, and a table or a column that has gone is a plain error.
_DAMAGE = 0, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CONSTRAINT

_CREATION = [
    *schema.statements(integer="INTEGER", bytes="BLOB", by_key="WITHOUT ROWID"),
    f"PRAGMA application_id = {APPLICATION}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
]


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, WAIT_SECONDS, isolation_level=None, check_same_thread=False)


def _create(path: Path) -> None:
    """It appears with its tables, so an empty file is never a new store. SQLite's other files take its mode."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.draft")
    try:
        create_file(draft, like=path)
        with closing(_connect(draft)) as db:
            db.executescript(";".join(["BEGIN", *_CREATION, "COMMIT", "PRAGMA journal_mode = WAL"]))
        with contextlib.suppress(FileExistsError):  # another process was first
            os.link(draft, path)
    finally:
        draft.unlink(missing_ok=True)


class SQLiteLog(SQLLog):
    """A commit is on disk when it returns."""

    EACH = "SELECT value FROM json_each(?)"
    EMPTY = "DELETE FROM"  # under `secure_delete`, which zeroes every page that it frees
    OLD_BODY = "CAST(body AS BLOB)"
    _CREATION = _CREATION

    def __init__(self, folder: Path, create: bool = True, file_name: str = FILE_NAME) -> None:
        super().__init__()
        self.folder, self._path = folder, folder / file_name
        self.name = str(folder if file_name == FILE_NAME else self._path)
        self._locks: dict[str, sqlite3.Connection] = {}
        try:
            self._find(create)
            self._db = _connect(self._path)
        except (OSError, sqlite3.Error) as error:
            raise StoreError(
                f"Cannot open a store at {folder}: {error}. A store is a folder that you can write to."
            ) from error
        try:
            self._read_version()
            self._all("PRAGMA synchronous = FULL")
            self._all("PRAGMA fullfsync = ON")  # on macOS, a plain fsync leaves a commit in the drive's cache
            self._all("PRAGMA secure_delete = ON")
            self._all(f"PRAGMA journal_size_limit = {2**26}")
        except BaseException:
            self._db.close()
            raise

    def _find(self, create: bool) -> None:
        was_a_store = (self.folder / LOCK).exists() or (self.folder / SNAPSHOT).exists()
        if self._path.stat().st_size == 0 if self._path.is_file() else was_a_store:
            raise DamagedStoreError(
                f"{self._path} is damaged: it is empty or gone. Restore a backup with: palate import NEW BACKUP. "
                "To start afresh, delete the folder."
            )
        if not self._path.is_file():
            if not create:
                raise no_store(self.folder)
            self.folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
            _create(self._path)

    def _stored_version(self) -> int:
        ((application, version),) = self._all("SELECT * FROM pragma_application_id, pragma_user_version")
        if application != APPLICATION or version < 1:
            raise StoreError(f"{self._path} is not a Palate store, or its header is damaged. Choose another folder.")
        return version

    def _run(self, db: sqlite3.Connection, statement: str, values: tuple[Any, ...] = ()) -> list[Any]:
        try:
            return db.execute(statement, values).fetchall()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            problem = f"Cannot use {self._path}: {str(error)[:200]}."
            if (code := getattr(error, "sqlite_errorcode", 0) & 0xFF) in _DAMAGE:
                raise damaged(self.name, f"{problem} It seems to be damaged.") from error
            if code == sqlite3.SQLITE_BUSY:
                raise BusyStoreError(f"{problem} Another process is writing to it; try again later.") from error
            raise StoreError(f"{problem} Check the disk's space and permissions.") from error

    def _execute(self, statement: str, values: tuple[Any, ...]) -> list[Any]:
        return self._run(self._db, statement, values)

    def _many(self, statement: str, rows: Iterable[tuple[Any, ...]]) -> None:
        for row in rows:
            self._execute(statement, row)

    def _page_end(self, after: int, upto: int) -> int:
        return 2**63 - 1

    def faults(self) -> list[str]:
        return [" ".join(str(fault).split()) for (fault,) in self._all("PRAGMA integrity_check(20)") if fault != "ok"]

    def _lock(self, name: str) -> sqlite3.Connection:
        """A lock is an empty database, since SQLite can lock on every platform."""
        if name not in self._locks:
            try:
                with contextlib.suppress(FileExistsError):
                    create_file(self.folder / name, like=self._path)
                lock = _connect(self.folder / name)
            except (OSError, sqlite3.Error) as error:
                raise StoreError(f"Cannot write to {self.folder}: {error}. Check its permissions.") from error
            self._run(lock, "PRAGMA journal_mode = OFF")
            self._run(lock, "PRAGMA busy_timeout = 0")
            self._locks[name] = lock
        return self._locks[name]

    def _begin(self, db: sqlite3.Connection, patience: float) -> None:
        """SQLite's own waiting sleeps for milliseconds at a time, which is longer than most commits take."""
        began = time.monotonic()
        while True:
            try:
                self._run(db, "BEGIN IMMEDIATE")
                return
            except BusyStoreError:
                if (waited := time.monotonic() - began) >= patience:
                    raise
            time.sleep(min(_FIRST_PAUSE + waited / 20, _LONGEST_PAUSE))

    @contextmanager
    def _impatient(self) -> Iterator[None]:
        self._all("PRAGMA busy_timeout = 0")
        try:
            yield
        finally:
            self._all(f"PRAGMA busy_timeout = {1000 * WAIT_SECONDS}")

    @contextmanager
    def _alone(self, patience: float = WAIT_SECONDS) -> Iterator[None]:
        """Keep every other connection from committing and from checkpointing.

        Before SQLite 3.51.3, one of each at the same instant can corrupt the file (the WAL-reset bug), and SQLite's
        own locks let them meet.
        """
        self._begin(lock := self._lock(LOCK), patience)
        try:
            yield
        finally:
            lock.rollback()

    def claim_learning(self) -> bool:
        try:
            self._begin(self._lock(_LEARNING_LOCK), 0)
        except BusyStoreError:
            return False
        return True

    def migrate(self) -> None:
        if self._all("PRAGMA journal_mode") != [("wal",)]:  # a backup that was put in place
            with self._alone():
                self._all("PRAGMA journal_mode = WAL")
        super().migrate()

    def _after_migrating(self) -> None:
        """Earlier releases made files that all could read. A group that may write was let in on purpose."""
        self.discard_snapshot()
        self._empty_write_ahead_file()
        for path in self.folder.glob("log.*"):
            with contextlib.suppress(OSError):
                mode = path.stat().st_mode
                path.chmod(mode & (0o770 if mode & stat.S_IWGRP else 0o700))

    @contextmanager
    def reading(self) -> Iterator[None]:
        self._all("BEGIN")
        try:
            yield
        finally:
            self._db.rollback()

    @contextmanager
    def writing(self, long: bool = False, patience: float = WAIT_SECONDS) -> Iterator[None]:
        with self._alone(patience):
            try:
                with self._impatient():  # another program may hold the database's own lock
                    self._begin(self._db, patience)
                yield
                self._all("COMMIT")
            finally:
                self._unsent = []
                if self._db.in_transaction:
                    self._all("ROLLBACK")

    def reader(self) -> "closing[SQLiteLog]":
        log = SQLiteLog(self.folder, create=False)
        log.damage = self.damage
        return closing(log)

    def write_copy(self, path: Path) -> None:
        """Write the whole log to an empty file, as it is at one moment."""
        self._all("VACUUM INTO ?", str(path))

    def compact(self) -> None:
        with self._alone():
            self._all("VACUUM")
        self._empty_write_ahead_file()

    def scrub(self) -> bool:
        with self.writing():
            self.keys.rewrite_master_keys()
        return self._empty_write_ahead_file()  # which holds old pages

    def _empty_write_ahead_file(self) -> bool:
        """It waits for no reader, since every writer would wait meanwhile."""
        with self._alone(), self._impatient():
            return not self._all("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]

    def _drafts(self) -> Iterator[Path]:
        return self.folder.glob(f".{SNAPSHOT}.*.draft")

    def save_snapshot(self, pieces: Iterable[snapshot.Piece]) -> None:
        for draft in self._drafts():  # left by a process that was killed
            with contextlib.suppress(OSError):
                if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                    draft.unlink()
        with replacing(self.folder / SNAPSHOT, like=self._path) as file:
            snapshot.write(file, pieces)

    def open_snapshot(self) -> BinaryIO | None:
        try:
            return (self.folder / SNAPSHOT).open("rb")
        except FileNotFoundError:
            return None

    def discard_snapshot(self) -> bool:
        """Windows deletes no file that is mapped. Such a one loses its ids at once, and the rest on a later call."""
        gone = True
        for path in self.folder / SNAPSHOT, *self._drafts():
            try:
                path.unlink(missing_ok=True)
            except OSError:
                gone = False
                with contextlib.suppress(OSError, ValueError), path.open("r+b") as file:
                    snapshot.void(file)
        return gone

    def close(self) -> None:
        self._db.close()
        for lock in self._locks.values():
            lock.close()
