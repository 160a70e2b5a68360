"""Where a store is: in a folder, or at a PostgreSQL URL."""

from contextlib import closing
from pathlib import Path

from palate.errors import StoreError
from palate.files import PathLike
from palate.store.postgres import PostgresLog
from palate.store.sqlite import SQLiteLog


def is_url(store: object) -> bool:
    """Or a mistyped one, which must not become a folder that is named after a password."""
    return isinstance(store, str | Path) and (
        "://" in str(store) or str(store).startswith(("postgresql:", "postgres:"))
    )


def open_log(store: PathLike, create: bool = True) -> SQLiteLog | PostgresLog:
    if str(store).startswith(("postgresql://", "postgres://")):
        return PostgresLog(str(store), create)
    if is_url(store) or not str(store):
        raise StoreError("A store is the path of a folder, such as 'shop', or a URL that starts with postgresql://.")
    return SQLiteLog(Path(store).expanduser().absolute(), create)


def copy_store(source: PathLike, target: PathLike) -> int:
    """Copy a whole store, even while it is served, to a new folder or PostgreSQL URL. Returns its last offset."""
    with closing(open_log(source, create=False)) as old, closing(open_log(target)) as new:
        return old.copy_to(new)
