"""A log in a schema of a PostgreSQL database, which processes on any number of machines may share.

A writer holds an advisory lock from before it reads the last offset until it commits. So offsets have no gaps and
become visible in order, and a replica that has read up to one has missed nothing.
"""

import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, BinaryIO

from palate.errors import BusyStoreError, StoreError, UncertainCommitError
from palate.store import schema, snapshot
from palate.store.connection import PROMPT_SECONDS, SLOW_SECONDS, Connection
from palate.store.records import FORMAT_VERSION
from palate.store.rows import WAIT_SECONDS, no_store
from palate.store.sql import SQLLog

_CREATION = [  # every table has a primary key, without which a publication forbids changes to it
    *schema.statements(integer="bigint", bytes="bytea", by_key=""),
    "CREATE TABLE snapshot (position bigint PRIMARY KEY, piece bytea NOT NULL)",
    "ALTER TABLE log ALTER events SET STORAGE EXTERNAL",  # Parquet and floats are not worth compressing
    "ALTER TABLE snapshot ALTER piece SET STORAGE EXTERNAL",
    # The planner's statistics would keep samples of these.
    "ALTER TABLE master_keys ALTER secret SET STATISTICS 0",
    "ALTER TABLE snapshot ALTER piece SET STATISTICS 0",
    "CREATE TABLE palate_format (version integer PRIMARY KEY)",
    f"INSERT INTO palate_format VALUES ({FORMAT_VERSION})",
]
_WRITER, _SNAPSHOT, _LEARNING = range(3)  # locks
_OFFSETS_A_QUERY = 50_000


class PostgresLog(SQLLog):
    """Between transactions it connects again by itself. A transaction that loses its connection fails."""

    EACH = "SELECT value FROM json_array_elements_text(?::json)"
    EMPTY = "TRUNCATE"  # which gives it a new file
    OLD_BODY = "convert_to(body, 'UTF8')"
    _CREATION = _CREATION

    def __init__(self, url: str, create: bool = True, seconds: float = PROMPT_SECONDS) -> None:
        super().__init__()
        self._url, self._connection = url, Connection(url, seconds)
        self.name, self._key = self._connection.name, zlib.crc32(self._connection.schema.encode()) >> 1
        try:
            self._prepare(create)
        except BaseException:
            self.close()
            raise

    @property
    def reconnections(self) -> int:  # type: ignore[override]
        return self._connection.connections - 1

    def _tables(self) -> set[str]:
        query = "SELECT tablename FROM pg_tables WHERE schemaname = ?"
        return {name for (name,) in self._all(query, self._connection.schema)}

    def _prepare(self, create: bool) -> None:
        if not self._tables():
            if not create:
                raise no_store(self.name)
            with self.writing():
                if not self._all("SELECT 1 FROM pg_namespace WHERE nspname = ?", name := self._connection.schema):
                    self._all(f'CREATE SCHEMA "{name}"')
                for statement in () if self._tables() else _CREATION:
                    self._all(statement)
        if "palate_format" not in self._tables():
            raise StoreError(f"{self.name} is not a Palate store. Choose another schema.")
        self._read_version()

    def _stored_version(self) -> int:
        return self._all("SELECT version FROM palate_format")[0][0]

    def _execute(self, statement: str, values: tuple[Any, ...]) -> list[Any]:
        return self._connection.execute(statement.replace("?", "%s"), values)

    def _many(self, statement: str, rows: Iterable[tuple[Any, ...]]) -> None:
        self._connection.execute_many(statement.replace("?", "%s"), list(rows))

    def _page_end(self, after: int, upto: int) -> int:
        return min(upto, after + _OFFSETS_A_QUERY)

    def _begin(self, statement: str, patience: float) -> None:
        """It waits for a lock in short turns, so that a busy server is never as silent as a frozen one."""
        deadline = time.monotonic() + patience
        while True:
            try:
                self._all(statement)
                return
            except BusyStoreError:
                self._connection.roll_back()
                if time.monotonic() > deadline:
                    raise

    def _commit(self) -> None:
        self._send()
        try:
            self._all("COMMIT")
        except StoreError as error:
            raise UncertainCommitError(f"{error} The change may have been committed.") from None

    @contextmanager
    def _transaction(self, begin: str, long: bool, patience: float = WAIT_SECONDS) -> Iterator[None]:
        connection, usual = self._connection, self._connection.seconds
        try:
            self._begin(begin, patience)
            connection.in_transaction, connection.seconds = True, SLOW_SECONDS if long else usual
            yield
            self._commit()
        except BaseException:
            self._unsent = []
            connection.roll_back()
            raise
        finally:
            connection.in_transaction, connection.seconds = False, usual

    def writing(self, long: bool = False, patience: float = WAIT_SECONDS) -> Any:
        """The server ends the transaction of a writer that has frozen, so that the others can go on."""
        idle, turn = 0 if long else 1000 * WAIT_SECONDS, max(round(1000 * min(patience, PROMPT_SECONDS / 2)), 1)
        return self._transaction(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = {idle}; "
            f"SET LOCAL lock_timeout = {turn}; SELECT pg_advisory_xact_lock({self._key}, {_WRITER}); "
            f"SET LOCAL lock_timeout = '{WAIT_SECONDS if long else PROMPT_SECONDS // 2}s'",
            long,
            patience,
        )

    def claim_learning(self) -> bool:
        return self._all(f"SELECT pg_try_advisory_lock({self._key}, {_LEARNING})")[0][0]

    def reading(self) -> Any:
        """An earlier moment's view would find the master keys gone once they are rewritten, so that must wait."""
        holding = "; LOCK master_keys IN ACCESS SHARE MODE" * self.is_sealed
        return self._transaction(f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY{holding}", long=True)

    def reader(self) -> "closing[PostgresLog]":
        log = PostgresLog(self._url, create=False, seconds=WAIT_SECONDS)
        log.damage = self.damage
        return closing(log)

    def _vacuum(self, what: str) -> None:
        with closing(PostgresLog(self._url, create=False, seconds=SLOW_SECONDS)) as log:
            log._all(f"VACUUM {what}")

    def _after_migrating(self) -> None:
        """The old tables' statistics held ids. For a role that does not own the database, this does nothing."""
        with suppress(StoreError):
            self._vacuum("(FULL, SKIP_LOCKED) pg_statistic")

    def compact(self) -> None:
        self._vacuum(", ".join([*schema.TABLES, "snapshot"]))

    def scrub(self) -> bool:
        """It hardly waits for a reader, since every other one would wait behind it."""
        try:
            with self.writing():
                self._all("SET LOCAL lock_timeout = '20ms'; LOCK master_keys")
                self.keys.rewrite_master_keys()
        except BusyStoreError:
            return False
        return True

    def save_snapshot(self, pieces: Iterable[snapshot.Piece]) -> None:
        """If another replica is at it, theirs will do."""
        with self._transaction("BEGIN ISOLATION LEVEL READ COMMITTED", long=True):
            if self._all(f"SELECT pg_try_advisory_xact_lock({self._key}, {_SNAPSHOT})")[0][0]:
                self._all("DELETE FROM snapshot")
                for piece in pieces:
                    self._all("INSERT INTO snapshot VALUES (?, ?)", *piece)

    def open_snapshot(self) -> BinaryIO | None:
        with self.reader() as log, log._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", long=True):
            if not (positions := log._all("SELECT position FROM snapshot ORDER BY position")):
                return None
            file = tempfile.TemporaryFile()  # noqa: SIM115
            snapshot.write(file, (log._all("SELECT * FROM snapshot WHERE position = ?", *at)[0] for at in positions))
            return file

    def discard_snapshot(self) -> bool:
        with self._transaction("BEGIN ISOLATION LEVEL READ COMMITTED", long=True):
            self._all(f"SELECT pg_advisory_xact_lock({self._key}, {_SNAPSHOT})")  # one that is being written goes too
            self._all("TRUNCATE snapshot")
        return True

    def close(self) -> None:
        self._connection.close()
