"""A log in the SQL that SQLite and PostgreSQL share."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Self

from palate.errors import DamagedStoreError, StoreError
from palate.store import erasure
from palate.store.codec import Row, as_json, checksum, decode, encode, is_intact, users_in
from palate.store.log import Appending
from palate.store.records import FORMAT_VERSION, Entry, Feedback, StoreSettings, event_ids, users_of

WAIT_SECONDS = 60
PAGE = 256  # rows
INDEXES = (
    "CREATE INDEX feedback ON log (slate) WHERE slate IS NOT NULL",
    "CREATE INDEX settings ON log (seq) WHERE kind = 'settings'",
    "CREATE INDEX erasures ON log (seq) WHERE kind = 'erasure'",
    "CREATE INDEX expiries ON log (seq) WHERE kind = 'expiry'",
    "CREATE INDEX experiments ON log (seq) WHERE kind = 'experiment'",
)
INSERT = "INSERT INTO log VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
_FORMAT_2 = (
    "ALTER TABLE log ADD checksum bigint",
    "CREATE INDEX erasing ON log (seq) WHERE kind = 'erasing'",
    "CREATE TABLE upkeep (scrubbed bigint NOT NULL, probe text)",
    "INSERT INTO upkeep VALUES (0, NULL)",
)
_PROBE_BYTES = 2**18


def no_store(name: object) -> StoreError:
    return StoreError(f"There is no store at {name}. Make one with: palate import STORE FILE")


def damaged(name: object, problem: str) -> DamagedStoreError:
    return DamagedStoreError(f"{problem} To see what is lost, and the way back, run: palate check {name}")


class SQLLog:
    """With a backend's connection, transactions and snapshots, it meets `Log`."""

    name: str
    version: int  # of the format. Any can be read, and only the latest written
    durable, reconnections = True, 0
    _EACH: ClassVar[str]  # a query for the values of a JSON array
    _MARK_FORMAT_2: ClassVar[tuple[str, ...]]

    def _all(self, statement: str, *values: Any) -> list[Any]:
        raise NotImplementedError

    def _many(self, statement: str, rows: Iterable[tuple[Any, ...]]) -> None:
        raise NotImplementedError

    def _insert(self, row: Row) -> None:
        self._all(INSERT, *row)

    def _stored_version(self) -> int:
        raise NotImplementedError

    def _page_end(self, after: int, upto: int) -> int:
        """The offset up to which one query looks for the rows that follow `after`."""
        raise NotImplementedError

    def writing(self, long: bool = False) -> AbstractContextManager[object]:
        raise NotImplementedError

    def reading(self) -> AbstractContextManager[object]:
        """A transaction that sees the log as it was at one moment, while others write."""
        raise NotImplementedError

    def reader(self) -> AbstractContextManager[Self]:
        raise NotImplementedError

    def faults(self) -> list[str]:
        """What the database finds wrong with its own structure."""
        return []

    def verify(self) -> None:
        if faults := self.faults():
            raise damaged(self.name, f"{self.name} is damaged ({faults[0]}).")

    def _read_version(self) -> None:
        self.version = self._stored_version()
        if self.version > FORMAT_VERSION:
            raise StoreError(
                f"{self.name} has store format {self.version}, and this Palate reads formats up to {FORMAT_VERSION}. "
                "Upgrade Palate to open it."
            )

    def migrate(self) -> None:
        """In one transaction, so that a kill leaves the old format whole."""
        if self.version < FORMAT_VERSION:
            self.verify()
            with self.writing(long=True):
                self._read_version()  # another process may have been first
                if self.version == 1:
                    self._to_format_2()
            self.version = FORMAT_VERSION

    def _to_format_2(self) -> None:
        for statement in _FORMAT_2:
            self._all(statement)
        sums = ((checksum(*row[:-1]), row.seq) for row in self.rows(0, self.last()))
        while batch := list(itertools.islice(sums, PAGE)):
            self._many("UPDATE log SET checksum = ? WHERE seq = ?", batch)
        for statement in self._MARK_FORMAT_2:
            self._all(statement)

    def _select(self, condition: str, *values: Any, events: str = "events") -> list[Row]:
        columns = f'seq, time, kind, "user", slate, body, {events}, {"checksum" if self.version > 1 else "NULL"}'
        return list(map(Row._make, self._all(f"SELECT {columns} FROM log WHERE {condition}", *values)))

    def rows(self, after: int, upto: int, condition: str = "TRUE", *values: Any) -> Iterator[Row]:
        """In pages, and an import's blocks one by one, so that a long read takes little memory and pins nothing.

        The last row may lie past `upto`: a damaged offset would else end the reading without a word.
        """
        while after < upto:
            end, query = self._page_end(after, upto), f"seq > ? AND seq <= ? AND {condition} ORDER BY seq LIMIT {PAGE}"
            page = self._select(query, after, end, *values, events="length(events)")
            for row in page:
                yield from (row.events is not None and self._select("seq = ?", row.seq)) or [row]
                if row.seq > upto:
                    return
            after = max(page[-1].seq, after + 1) if len(page) == PAGE else end

    def checked(self, row: Row) -> Row:
        if self.version > 1 and not is_intact(row):
            raise self._damaged(row)
        return row

    def entry(self, row: Row) -> Entry:
        try:
            return decode(self.checked(row))
        except ValueError as error:
            raise self._damaged(row) from error

    def _damaged(self, row: Row) -> StoreError:
        return damaged(self.name, f"Record {row.seq} of {self.name} is damaged, or was written by a newer Palate.")

    def _entries(self, condition: str, *values: Any) -> list[Entry]:
        return list(map(self.entry, self._select(condition, *values)))

    def append(self, entry: Entry) -> None:
        self._insert(encode(entry))
        if ids := event_ids(entry.record):
            self._all(f"INSERT INTO event_ids SELECT value, ? FROM ({self._EACH}) AS ids", entry.offset, as_json(ids))

    def replace(self, old: Row, new: Row, freed_ids: list[str]) -> bool:
        """Change a row, inside `writing`, unless someone else has since it was read. Returns whether it did.

        The row keeps its place. A deletion would make SQLite move its neighbours, and leave copies of them behind.
        """
        if not self._all("SELECT 1 FROM log WHERE seq = ? AND checksum = ?", old.seq, old.checksum):
            return False
        columns = 'time = ?, kind = ?, "user" = ?, slate = ?, body = ?, events = ?, checksum = ?'
        self._all(f"UPDATE log SET {columns} WHERE seq = ?", *new[1:], old.seq)
        if freed_ids:
            self._all(f"DELETE FROM event_ids WHERE id IN ({self._EACH})", as_json(freed_ids))
        return True

    def last(self) -> int:
        return self._all("SELECT coalesce(max(seq), 0) FROM log")[0][0]

    def read(self, after: int, upto: int, slates: bool = False) -> Iterator[Entry]:
        for row in self.rows(after, upto, "kind != 'erased'" if slates else "kind NOT IN ('erased', 'slate')"):
            if row.seq <= upto:
                yield self.entry(row)
            else:
                self.checked(row)

    def _latest(self, condition: str) -> Any:
        return next(iter(self._entries(f"{condition} ORDER BY seq DESC LIMIT 1")), None)

    def settings(self) -> StoreSettings | None:
        if entry := self._latest("kind = 'settings'"):
            return entry.record
        if self.last() and not (entry := self._latest("kind = 'settings'")):  # again: it may have just been made
            raise damaged(self.name, f"{self.name} is damaged: it has records, but no settings.")
        return entry and entry.record

    def experiments(self, most: int = -1) -> list[Entry]:
        return self._entries("kind = 'experiment' ORDER BY seq DESC LIMIT ?", most if most > 0 else 2**62)[::-1]

    def slate(self, offset: int) -> tuple[Entry | None, Feedback | None]:
        shown, feedback = self._entries("seq = ? AND kind = 'slate'", offset), self._entries("slate = ?", offset)
        return shown[0] if shown else None, max(feedback).record if feedback else None  # type: ignore[return-value]

    def rows_about(self, users: list[str], after: int, upto: int) -> Iterator[Row]:
        """Those that are of one of the users, and those that may name any."""
        condition = f"(\"user\" IN ({self._EACH}) OR kind IN ('block', 'attributes'))"
        return (row for row in map(self.checked, self.rows(after, upto, condition, as_json(users))) if row.seq <= upto)

    def row(self, offset: int) -> Row | None:
        return next(iter(self._select("seq = ?", offset)), None)

    def with_expired_slates(self, users: list[str]) -> set[str]:
        return {
            user for (user,) in self._all(f'SELECT "user" FROM expired WHERE "user" IN ({self._EACH})', as_json(users))
        }

    def forget_expired_slates(self, users: list[str]) -> None:
        self._all(f'DELETE FROM expired WHERE "user" IN ({self._EACH})', as_json(users))

    def about(self, users: list[str]) -> Iterator[Entry]:
        rows = self.rows_about(users, 0, self.last())
        entries = (self.entry(row) for row in rows if not row.events or set(users) & set(users_in(row)))
        return (entry for entry in entries if set(users) & set(users_of(entry.record)))

    def was_shown(self, user: str) -> bool:
        slates = self.rows(self.last_expired(), self.last(), '"user" = ?', user)
        return bool(self.with_expired_slates([user]) or next(slates, None))

    def erase(self, users: list[str], appending: Appending) -> int:
        return erasure.erase(self, users, appending)

    def finish_erasures(self, seconds: float, appending: Appending) -> None:
        erasure.finish_interrupted(self, seconds, appending)

    def unfinished_erasures(self, before: int) -> list[Entry]:
        return self._entries("kind = 'erasing' AND time < ?", before)

    def last_erasure(self) -> int:
        return self._all("SELECT coalesce(max(seq), 0) FROM log WHERE kind = 'erasure'")[0][0]

    def last_scrubbed(self) -> int:
        return self._all("SELECT coalesce(max(scrubbed), 0) FROM upkeep")[0][0]

    def mark_scrubbed(self, offset: int) -> None:
        with self.writing():
            self._all("UPDATE upkeep SET scrubbed = ? WHERE scrubbed < ?", offset, offset)

    def probe(self) -> None:
        for text in "x" * _PROBE_BYTES, None:
            with self.writing():
                self._all("UPDATE upkeep SET probe = ?", text)

    def expire(self, before: int, most: int) -> tuple[int, int]:
        after = self.last_expired()
        oldest = "SELECT seq, time FROM log WHERE seq > ? AND kind = 'slate' ORDER BY seq LIMIT ?"
        ((upto,),) = self._all(f"SELECT max(seq) FROM ({oldest}) AS oldest WHERE time < ?", after, most, before)
        old, span = "seq > ? AND seq <= ? AND kind = 'slate'", (after, upto or after)
        slates: list[Any] = [entry.record for entry in self._entries(old, *span)]
        totals = Counter((slate.user or "", slate.policy) for slate in slates)
        self.count_expired((*key, count) for key, count in totals.items())
        self._all(f"DELETE FROM log WHERE {old}", *span)
        return len(slates), span[1]

    def expired_totals(self) -> list[Any]:
        return self._all("SELECT * FROM expired")

    def count_expired(self, totals: Iterable[tuple[Any, ...]]) -> None:
        adding = 'ON CONFLICT ("user", policy) DO UPDATE SET slates = expired.slates + excluded.slates'
        self._many(f"INSERT INTO expired VALUES (?, ?, ?) {adding}", totals)

    def last_expired(self) -> int:
        return entry.record.upto if (entry := self._latest("kind = 'expiry'")) else 0

    def known(self, ids: list[str]) -> set[str]:
        return {id for (id,) in self._all(f"SELECT id FROM event_ids WHERE id IN ({self._EACH})", as_json(ids))}

    def fill(self, entries: Iterable[Entry], expired: Iterable[tuple[Any, ...]]) -> None:
        """Give a log that holds at most its settings the contents of another, whole or not at all."""
        self.migrate()
        with self.writing(long=True):
            if self.last() > 1:
                raise StoreError(f"{self.name} is not empty. Name a new store.")
            self._all("DELETE FROM log")
            for entry in entries:
                self.append(entry)
            self.count_expired(expired)

    def copy_to(self, target: "SQLLog") -> int:
        """Returns the last offset."""
        with self.reading():
            self.verify()
            target.fill(map(self.entry, self.rows(0, last := self.last())), self.expired_totals())
        return last
