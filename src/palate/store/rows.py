"""The table `log`, row by row: reading any format, writing the latest, and going on past damage."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, Self, TypeVar

from palate.errors import DamagedStoreError, NoStoreError, StoreError
from palate.store.codec import Row, as_json, decode, is_intact, sealed, unsealed
from palate.store.keys import Keys
from palate.store.records import FORMAT_VERSION, Entry, event_keys
from palate.store.schema import INSERT
from palate.store.sealing import digest

T = TypeVar("T")
WAIT_SECONDS = 60
PAGE = 256  # rows
_SEALED_FROM = 3  # the format


def no_store(name: object) -> StoreError:
    return NoStoreError(
        f"There is no store at {name}. Make one with: palate import STORE FILE. To serve an empty one, add --create."
    )


def damaged(name: object, problem: str) -> DamagedStoreError:
    return DamagedStoreError(f"{problem} To see what is lost, and the way back, run: palate check {name}")


class Damage:
    """What a server has found wrong with its log. It serves without those records."""

    def __init__(self) -> None:
        self.records: set[int] = set()  # by offset
        self.faults: list[str] = []  # of the database's own structure


class RowTable:
    """A backend gives it a connection and transactions."""

    name: str
    version: int  # of the format. Any can be read, and only the latest written
    damage: Damage | None = None  # with one, what is damaged is noted there and passed over
    EACH: str  # as `keys.Database` has these two
    EMPTY: str
    OLD_BODY: str  # the text of a body before format 3, as bytes

    def __init__(self) -> None:
        self.keys = Keys(self)
        self._unsent: list[Row] = []

    def _execute(self, statement: str, values: tuple[Any, ...]) -> list[Any]:
        raise NotImplementedError

    def _many(self, statement: str, rows: Iterable[tuple[Any, ...]]) -> None:
        raise NotImplementedError

    def _stored_version(self) -> int:
        raise NotImplementedError

    def _page_end(self, after: int, upto: int) -> int:
        """The offset up to which one query looks for the rows that follow `after`."""
        raise NotImplementedError

    def writing(self, long: bool = False, patience: float = WAIT_SECONDS) -> AbstractContextManager[object]:
        """It ends with `_send`, or if it fails, drops what is unsent."""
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
        if self.damage is None and (faults := self.faults()):
            raise damaged(self.name, f"{self.name} is damaged ({faults[0]}).")

    def _read_version(self) -> None:
        self.version = self._stored_version()
        if self.version > FORMAT_VERSION:
            raise StoreError(
                f"{self.name} has store format {self.version}, and this Palate reads formats up to {FORMAT_VERSION}. "
                "Upgrade Palate to open it."
            )

    @property
    def is_sealed(self) -> bool:
        return self.version >= _SEALED_FROM

    def _all(self, statement: str, *values: Any) -> list[Any]:
        if self._unsent:
            self._send()
        return self._execute(statement, values)

    def insert(self, row: Row) -> None:
        """Of an unsealed row. A commit's rows travel together, and share one look-up of their keys."""
        self._unsent.append(row)
        if row.events or len(self._unsent) >= PAGE:
            self._send()

    def _send(self) -> None:
        rows, self._unsent = self._unsent, []
        if rows:
            self._many(INSERT, [row.columns for row in self.seal(rows)])

    def seal(self, rows: list[Row]) -> list[Row]:
        owners = {row.owner for row in rows if row.owner}
        keys = self.keys.of(owners) if owners else {}
        return [sealed(row, keys.get(row.owner or "")) for row in rows]

    def replace(self, old: Row, new: Row) -> bool:
        """Put an unsealed row in place of a stored one, unless that has changed since. Returns whether it did."""
        if not self._all("SELECT 1 FROM log WHERE seq = ? AND checksum = ?", old.seq, old.checksum):
            return False
        columns = "time = ?, kind = ?, owner = ?, slate = ?, body = ?, events = ?, checksum = ?"
        self._all(f"UPDATE log SET {columns} WHERE seq = ?", *self.seal([new])[0].columns[1:], old.seq)
        if old.owner and old.is_shared:
            self.keys.drop([old.owner])
        return True

    def note_keys(self, entry: Entry) -> None:
        if keys := event_keys(entry.record):
            digests = as_json(list(map(digest, keys)))
            self._all(f"INSERT INTO event_ids SELECT value, ? FROM ({self.EACH}) AS ids", entry.offset, digests)

    def forget_keys(self, keys: Collection[str]) -> None:
        if keys:
            self.forget_digests(list(map(digest, keys)))

    def forget_digests(self, digests: list[str]) -> None:
        self._all(f"DELETE FROM event_ids WHERE id IN ({self.EACH})", as_json(digests))

    def _select(self, condition: str, *values: Any, events: str = "events") -> list[Row]:
        if self.is_sealed:
            tables = "log LEFT JOIN keys USING (owner) LEFT JOIN master_keys USING (bucket)"
            columns = f"seq, time, kind, owner, slate, body, {events}, checksum, secret, wrapped"
            return list(map(Row._make, self._all(f"SELECT {columns} FROM {tables} WHERE {condition}", *values)))
        return self.select_unsealed("log", condition, *values, events=events)

    def select_unsealed(self, table: str, condition: str, *values: Any, events: str = "events") -> list[Row]:
        """From a table of format 1 or 2."""
        columns = (
            f'seq, time, kind, "user", slate, {self.OLD_BODY}, {events}, {"checksum" if self.version > 1 else "NULL"}'
        )
        return [Row(*row) for row in self._all(f"SELECT {columns} FROM {table} WHERE {condition}", *values)]

    def last(self) -> int:
        return self._all("SELECT coalesce(max(seq), 0) FROM log")[0][0]

    def row(self, offset: int) -> Row | None:
        return next(iter(self._select("seq = ?", offset)), None)

    def rows(self, after: int, upto: int, condition: str = "TRUE", *values: Any) -> Iterator[Row]:
        """In pages, and an import's blocks one by one, so that a long read takes little memory and pins nothing.

        The last row may lie past `upto`: a damaged offset would else end the reading without a word.
        """
        while after < upto:
            page, after = self._page(after, upto, condition, values)
            for row in page:
                yield from [row] if row.events is None else self._one_by_one([row.seq])
                if row.seq > upto and (self.damage is None or row.events is not None or is_intact(row)):
                    return

    def _page(self, after: int, upto: int, condition: str, values: tuple[Any, ...]) -> tuple[list[Row], int]:
        """Its rows, with only the length of their `events`, and the offset up to which it has read."""
        end = self._page_end(after, upto)
        query = f"seq > ? AND seq <= ? AND {condition} ORDER BY seq LIMIT {PAGE}"
        try:
            page = self._select(query, after, end, *values, events="length(events)")
        except DamagedStoreError:
            if self.damage is None:
                raise
            offsets = range(after + 1, min(after + PAGE, upto) + 1)
            return self._one_by_one(offsets, condition, *values), offsets[-1]
        return page, max(page[-1].seq, after + 1) if len(page) == PAGE else end

    def _one_by_one(self, offsets: Iterable[int], condition: str = "TRUE", *values: Any) -> list[Row]:
        rows = []
        for offset in offsets:
            try:
                rows += self._select(f"seq = ? AND {condition}", offset, *values)
            except DamagedStoreError:
                if self.damage is None:
                    raise
                self.damage.records.add(offset)
        return rows

    def opened(self, row: Row) -> Row:
        """A stored row, checked and unsealed."""
        try:
            if self.version > 1 and not is_intact(row):
                raise ValueError("its checksum differs")
            return unsealed(row) if self.is_sealed else row
        except ValueError as error:
            raise self._damaged(row) from error

    def entry(self, row: Row) -> Entry:
        opened = self.opened(row)
        try:
            return decode(opened)
        except ValueError as error:
            raise self._damaged(row) from error

    def _damaged(self, row: Row) -> StoreError:
        return damaged(self.name, f"Record {row.seq} of {self.name} is damaged, or was written by a newer Palate.")

    def sound(self, rows: Iterable[Row], read: Callable[[Row], T]) -> Iterator[T]:
        """What `read` makes of each row. A damaged one is an error, unless damage is being noted."""
        for row in rows:
            try:
                yield read(row)
            except DamagedStoreError:
                if self.damage is None:
                    raise
                self.damage.records.add(row.seq)
