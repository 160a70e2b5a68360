"""Erasing users from a log in SQL, in transactions so short that serving goes on between them.

The searching and the rewriting of blocks take no lock. An `Erasing` record is logged before the first row changes, and
an `Erasure` takes its place after the last, so whoever opens the store after a crash finishes the job.
"""

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from palate.store.codec import Row, encode, users_in
from palate.store.log import Appending
from palate.store.records import Entry, Erased, Erasing, Erasure, event_ids, users_of, without

if TYPE_CHECKING:
    from palate.store.sql import SQLLog

_ROWS_A_STEP = 200


class Change(NamedTuple):
    old: Row
    new: Row
    freed_ids: list[str]  # of the events that go


def _search(log: "SQLLog", users: list[str], after: int, upto: int) -> tuple[set[str], list[list[int]]]:
    """The users who are in a part of the log, and the offsets of their rows, in groups that are quick to write."""
    wanted, found, blocks, others = set(users), set[str](), list[list[int]](), list[int]()
    for row in log.rows_about(users, after, upto):
        if named := wanted.intersection(users_in(row) if row.events else users_of(log.entry(row).record)):
            found |= named
            if row.user is None:
                blocks.append([row.seq])
            else:
                others.append(row.seq)
    return found, blocks + [others[at : at + _ROWS_A_STEP] for at in range(0, len(others), _ROWS_A_STEP)]


def _blank(offset: int) -> Row:
    return encode(Entry(offset, 0, Erased()))


def _changes(log: "SQLLog", offsets: Iterable[int], users: list[str]) -> list[Change]:
    changes, erased = [], set(users)
    for row in filter(None, map(log.row, offsets)):
        entry = log.entry(row)
        if (rest := without(entry.record, erased)) is not entry.record:
            freed = set(event_ids(entry.record)).difference(event_ids(rest) if rest else ())
            changes.append(Change(row, encode(entry._replace(record=rest)) if rest else _blank(row.seq), list(freed)))
    return changes


def _unfinished(log: "SQLLog", intent: int) -> Row | None:
    return row if (row := log.row(intent)) and row.kind == "erasing" else None


def _carry_out(
    log: "SQLLog",
    reader: "SQLLog",
    intent: int,
    users: list[str],
    upto: int,
    steps: list[list[int]],
    appending: Appending,
) -> None:
    """`steps` hold the users' rows up to the offset `upto`. It stops if another process has finished first."""
    for offsets in steps:
        while offsets:
            changes = _changes(reader, offsets, users)
            with appending():
                if not _unfinished(log, intent):
                    return
                offsets = [change.old.seq for change in changes if not log.replace(*change)]
    with appending() as append:
        if row := _unfinished(log, intent):
            for offsets in _search(log, users, upto, log.last())[1]:
                for change in _changes(log, offsets, users):
                    log.replace(*change)
            log.forget_expired_slates(users)
            log.replace(row, _blank(intent), [])
            append(Erasure.of(users))


def erase(log: "SQLLog", users: list[str], appending: Appending) -> int:
    """Returns how many of the users the log held."""
    with log.reader() as reader:
        found, steps = _search(reader, users, 0, upto := reader.last())
        if users := sorted(found | reader.with_expired_slates(users)):
            with appending() as append:
                intent = append(Erasing(users))
            _carry_out(log, reader, intent, users, upto, steps, appending)
    return len(users)


def finish_interrupted(log: "SQLLog", seconds: float, appending: Appending) -> None:
    """Finish the erasures that began more than `seconds` ago."""
    with log.reader() as reader:
        for intent, _, record in reader.unfinished_erasures(round(1e6 * (time.time() - seconds))):
            assert isinstance(record, Erasing)
            upto = reader.last()
            _carry_out(log, reader, intent, record.users, upto, _search(reader, record.users, 0, upto)[1], appending)
