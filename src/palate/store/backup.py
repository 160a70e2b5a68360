"""A whole store as one file: its log in SQLite, as it was at one moment while others wrote to it."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from palate.errors import DataError, StoreError
from palate.files import PathLike, drafting
from palate.store.places import copy_store, is_url, open_log
from palate.store.records import FORMAT_VERSION
from palate.store.sql import WAIT_SECONDS
from palate.store.sqlite import APPLICATION, FILE_NAME, SQLiteLog


def is_backup(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            head = file.read(72)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    return head.startswith(b"SQLite format 3\0") and head[68:] == APPLICATION.to_bytes(4)


def back_up(store: PathLike, path: Path) -> None:
    if is_url(store):
        with tempfile.TemporaryDirectory() as between:
            copy_store(store, between)
            back_up(between, path)
        return
    open_log(store, create=False).close()
    folder = Path(store).expanduser()
    if path.resolve().parent == folder.resolve():
        raise DataError(f"Cannot write {path}: a backup belongs outside the store's folder.")
    try:
        with drafting(path) as draft, closing(sqlite3.connect(folder / FILE_NAME, WAIT_SECONDS)) as source:
            source.execute("VACUUM INTO ?", [str(draft)])
    except sqlite3.Error as error:
        raise StoreError(f"Cannot back up to {path}: {error}. Check the disk's space and permissions.") from error


def restore(path: Path, store: PathLike) -> None:
    """Make a new store from a backup."""
    if is_url(store):
        with tempfile.TemporaryDirectory() as between:
            restore(path, between)
            copy_store(between, store)
        return
    folder = Path(store).expanduser()
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as source:
            if source.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                raise StoreError(f"{path} was written by a newer Palate. Upgrade Palate to open it.")
            if source.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("it is damaged")
            with closing(SQLiteLog(folder)) as log:
                if log.last() > 1:  # the first record is a store's settings
                    raise StoreError(f"{path} is a whole store, and {folder} is not empty. Name a new folder.")
            with closing(sqlite3.connect(folder / FILE_NAME, WAIT_SECONDS)) as target:
                source.backup(target)
    except sqlite3.Error as error:
        raise StoreError(
            f"Cannot restore {path}: {error}. Check that the copy is whole, and the disk's space."
        ) from error
