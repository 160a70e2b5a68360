"""A whole store as one file: its log in SQLite, as it was at one moment while others wrote to it."""

import tempfile
from contextlib import closing
from pathlib import Path

from palate.errors import DamagedStoreError, DataError, StoreError
from palate.files import PathLike, drafting
from palate.store.places import copy_store, is_url, open_log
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
    """A damaged store is refused, so that it never takes the place of a good backup."""
    if is_url(store):
        with tempfile.TemporaryDirectory() as between:
            copy_store(store, between)
            back_up(between, path)
        return
    with closing(SQLiteLog(folder := Path(store).expanduser(), create=False)) as log:
        if path.resolve().parent == folder.resolve():
            raise DataError(f"Cannot write {path}: a backup belongs outside the store's folder.")
        _verify(log)
        with drafting(path) as draft:
            log.write_copy(draft)


def _verify(log: SQLiteLog) -> None:
    log.verify()
    for row in log.rows(0, log.last()):
        log.opened(row)


def restore(path: Path, store: PathLike) -> None:
    """Make a new store from a backup."""
    try:
        with closing(SQLiteLog(path.parent, create=False, file_name=path.name)) as backup:
            _verify(backup)
            with closing(open_log(store)) as target:
                backup.copy_to(target)
    except DamagedStoreError as error:
        raise StoreError(
            f"Cannot restore {path}: it is damaged. Use another backup. Or, to save what is sound, put it in a folder "
            f"as {FILE_NAME} and run: palate check FOLDER"
        ) from error
