"""From formats 1 and 2 to format 3: every row is sealed into new tables, and the old ones are dropped whole."""

import contextlib
import re
from collections.abc import Iterable, Iterator

import orjson

from palate.store.codec import Row, decode, is_intact, new_shared_owner
from palate.store.rows import PAGE, RowTable
from palate.store.schema import INDEXES, INSERT
from palate.store.sealing import digest

_COPIED = "log", "expired", "event_ids"
_DEFAULT_REST = re.compile(rb'"rest": ?10\b')  # logged even if it was not given, and harmful where few lists are read


def _old_rows(log: RowTable) -> Iterator[Row]:
    """Blocks are large, so they are read one by one."""
    after = -1
    while page := log.select_unsealed("old_log", f"seq > ? ORDER BY seq LIMIT {PAGE}", after, events="length(events)"):
        for row in page:
            yield row if row.events is None else log.select_unsealed("old_log", "seq = ?", row.seq)[0]
        after = page[-1].seq


def _names_users(row: Row) -> bool:
    if row.kind == "attributes":
        return not row.body.startswith(orjson.dumps({"side": "item"})[:-1])
    return row.kind in ("block", "erasing")


def _copy_log(log: RowTable) -> None:
    for row in _old_rows(log):
        if log.version > 1 and not is_intact(row):  # it stays damaged, and whatever it holds can be erased
            (stored,) = log.seal([row._replace(owner=new_shared_owner(), events=None)])
            log._many(INSERT, [stored._replace(checksum=-1).columns])
            continue
        if row.kind in ("event", "block"):
            with contextlib.suppress(ValueError):  # damage, which format 1 had no checksum to show
                log.note_keys(decode(row))
        if row.kind == "settings":
            log.insert(row._replace(body=_DEFAULT_REST.sub(b'"rest":"auto"', row.body, count=1)))
        elif _names_users(row):
            log.insert(row._replace(owner=new_shared_owner()))
        else:
            log.insert(row._replace(owner=row.owner and digest(row.owner)))


def _copy_expired(log: RowTable) -> None:
    """With digests in place of the users' ids."""
    query = 'SELECT * FROM old_expired WHERE "user" IN (SELECT DISTINCT "user" FROM old_expired WHERE "user"'
    comparison, after = ">=", ""
    while rows := log._all(f'{query} {comparison} ? ORDER BY 1 LIMIT {16 * PAGE}) ORDER BY "user"', after):
        log._many("INSERT INTO expired VALUES (?, ?, ?)", [(id and digest(id), *rest) for id, *rest in rows])
        comparison, after = ">", rows[-1][0]


def to_format_3(log: RowTable, creation: Iterable[str]) -> None:
    """Inside `writing`. `creation` makes a new store's tables."""
    for index in INDEXES:
        log._all(f"DROP INDEX IF EXISTS {index}")
    for table in _COPIED:
        log._all(f"ALTER TABLE {table} RENAME TO old_{table}")
    for table in "upkeep", "snapshot", "palate_format":
        log._all(f"DROP TABLE IF EXISTS {table}")
    for statement in creation:
        log._all(statement)
    _copy_log(log)
    _copy_expired(log)
    for table in _COPIED:
        log._all(f"DROP TABLE old_{table}")
