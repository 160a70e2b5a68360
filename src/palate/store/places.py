"""Where a store is: in a folder, or at a PostgreSQL URL."""

import os
import re
from contextlib import closing
from pathlib import Path

from palate.errors import StoreError
from palate.files import PathLike
from palate.store.postgres import PostgresLog
from palate.store.sqlite import FILE_NAME, SQLiteLog

_KEYWORDS = re.compile(r"(?:^|[\s;])(?:host|hostaddr|server|dbname|password|service)\s*=", re.IGNORECASE)


def is_url(store: object) -> bool:
    """Or a mistyped one, or libpq's `host=... password=...`: neither must become a folder named after a password."""
    if not isinstance(store, str | Path):
        return False
    keywords = _KEYWORDS.search(text := str(store)) and not os.path.isfile(os.path.join(text, FILE_NAME))
    return bool(keywords) or "://" in text or text.startswith(("postgresql:", "postgres:"))


def open_log(store: PathLike, create: bool = True) -> SQLiteLog | PostgresLog:
    if str(store).startswith(("postgresql://", "postgres://")):
        return PostgresLog(str(store), create)
    if is_url(store) or not str(store):
        raise StoreError(
            "A store is the path of a folder, such as 'shop', or a URL that starts with postgresql://, such as "
            "postgresql://user@host:5432/database. Give its password in PGPASSWORD."
        )
    return SQLiteLog(Path(store).expanduser().absolute(), create)


def copy_store(source: PathLike, target: PathLike) -> int:
    """Copy a whole store, even while it is served, to a new folder or PostgreSQL URL. Returns its last offset."""
    with closing(open_log(source, create=False)) as old, closing(open_log(target)) as new:
        return old.copy_to(new)
