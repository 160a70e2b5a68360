"""Erasing users from a log in SQL, in transactions so short that serving goes on between them.

The searching and the rewriting of blocks take no lock. An `Erasing` record is logged before the first row changes, and
an `Erasure` takes its place after the last, so whoever opens the store after a crash finishes the job. Damage does not
stop it: a damaged row that may be of those users loses its key.
"""

import time
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from palate.errors import DamagedStoreError
from palate.store.codec import SHARED, Row, as_json, encode, users_in
from palate.store.log import Appending
from palate.store.records import Entry, Erased, Erasing, Erasure, Tombstone, event_keys, users_of, without
from palate.store.rows import RowTable
from palate.store.sealing import digest

_ROWS_A_STEP = 200


class Change(NamedTuple):
    old: Row
    new: Row
    freed_ids: list[str]  # of the events that go


class Found(NamedTuple):
    """What a part of the log holds of some users."""

    users: set[str]
    steps: list[list[int]]  # the offsets of their rows, in groups that are quick to write
    unreadable: list[str]  # the owners of damaged rows that name several users


def _rows_about(log: RowTable, users: Iterable[str], after: int, upto: int) -> Iterator[Row]:
    """Those that are of one of the users, and those that may name any."""
    condition = f"kind != 'erasing' AND (owner IN ({log.EACH}) OR substr(owner, 1, {len(SHARED)}) = '{SHARED}')"
    return (row for row in log.rows(after, upto, condition, as_json(list(map(digest, users)))) if row.seq <= upto)


def _users_of(log: RowTable, row: Row) -> Collection[str]:
    return users_in(log.opened(row)) if row.events else users_of(log.entry(row).record)


def entries_about(log: RowTable, users: list[str]) -> Iterator[Entry]:
    def entry_if_theirs(row: Row) -> Entry | None:
        return None if row.is_shared and set(users).isdisjoint(_users_of(log, row)) else log.entry(row)

    return filter(None, log.sound(_rows_about(log, users, 0, log.last()), entry_if_theirs))


def _search(log: RowTable, users: list[str], after: int, upto: int) -> Found:
    wanted = set(users)
    by_owner = {digest(user): user for user in users}
    found = Found(set(), [], [])
    single: list[int] = []
    for row in _rows_about(log, users, after, upto):
        try:
            named = wanted.intersection(_users_of(log, row))
        except DamagedStoreError:
            if row.owner in by_owner:
                found.users.add(by_owner[row.owner])
            elif row.owner:
                found.unreadable.append(row.owner)
            continue
        found.users.update(named)
        if named and row.is_shared:
            found.steps.append([row.seq])
        elif named:
            single.append(row.seq)
    found.steps.extend(single[at : at + _ROWS_A_STEP] for at in range(0, len(single), _ROWS_A_STEP))
    return found


def _blank(offset: int) -> Row:
    return encode(Entry(offset, 0, Erased()))


def _changes(log: RowTable, offsets: Iterable[int], users: list[str]) -> list[Change]:
    changes, erased = [], set(users)
    for row in filter(None, map(log.row, offsets)):
        entry = log.entry(row)
        if (rest := without(entry.record, erased)) is not entry.record:
            freed = set(event_keys(entry.record)).difference(event_keys(rest) if rest else ())
            changes.append(Change(row, encode(entry._replace(record=rest)) if rest else _blank(row.seq), list(freed)))
    return changes


def _make(log: RowTable, change: Change) -> bool:
    """Returns False if its row has changed since it was read."""
    if not log.replace(change.old, change.new):
        return False
    log.forget_keys(change.freed_ids)
    return True


def _unfinished(log: RowTable, intent: int) -> Row | None:
    return row if (row := log.row(intent)) and row.kind == "erasing" else None


def _salt(log: RowTable) -> str | None:
    """That of the earlier erasures, so that an import hashes each of its users once."""
    for kind in "erasure", "tombstone":
        for row in log._select(f"kind = '{kind}' ORDER BY seq DESC LIMIT 1"):
            try:
                return log.entry(row).record.salt  # type: ignore[union-attr]
            except DamagedStoreError:
                continue
    return None


def _carry_out(
    log: RowTable, reader: RowTable, intent: int, users: list[str], upto: int, found: Found, appending: Appending
) -> None:
    """`found` is of the log up to the offset `upto`. It stops if another process has finished first."""
    for offsets in found.steps:
        while offsets:
            changes = _changes(reader, offsets, users)
            with appending():
                if not _unfinished(log, intent):
                    return
                offsets = [change.old.seq for change in changes if not _make(log, change)]
    with appending() as append:
        if row := _unfinished(log, intent):
            for offsets in _search(log, users, upto, log.last()).steps:
                for change in _changes(log, offsets, users):
                    _make(log, change)
            owners = list(map(digest, users))
            log._all(f"DELETE FROM expired WHERE owner IN ({log.EACH})", as_json(owners))
            log.keys.drop(owners + found.unreadable)
            log.replace(row, _blank(intent))
            append(Erasure.of(users, _salt(log)))


def _with_expired_slates(log: RowTable, users: list[str]) -> set[str]:
    by_owner = {digest(user): user for user in users}
    rows = log._all(f"SELECT owner FROM expired WHERE owner IN ({log.EACH})", as_json([*by_owner]))
    return {by_owner[owner] for (owner,) in rows}


def erase(log: RowTable, users: list[str], appending: Appending) -> set[str]:
    """Returns those of the users that the log held."""
    with log.reader() as reader:
        found = _search(reader, users, 0, upto := reader.last())
        held = found.users | _with_expired_slates(reader, users)
        if held or found.unreadable:
            with appending() as append:
                intent = append(Erasing(users))
            _carry_out(log, reader, intent, users, upto, found, appending)
        elif users:
            with appending() as append:
                append(Tombstone(*Erasure.of(users, _salt(log))))
    return held


def finish_interrupted(log: RowTable, seconds: float, appending: Appending) -> None:
    """Finish the erasures that began more than `seconds` ago."""
    with log.reader() as reader:
        unfinished = reader._select("kind = 'erasing' AND time < ?", round(1e6 * (time.time() - seconds)))
        for intent, _, record in reader.sound(unfinished, reader.entry):
            assert isinstance(record, Erasing)
            upto = reader.last()
            _carry_out(log, reader, intent, record.users, upto, _search(reader, record.users, 0, upto), appending)
