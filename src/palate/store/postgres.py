"""A log in a schema of a PostgreSQL database, which processes on any number of machines may share.

A writer holds an advisory lock from before it reads the last offset until it commits. So offsets have no gaps and
become visible in order, and a replica that has read up to one has missed nothing.
"""

import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any, BinaryIO

from palate.errors import StoreError, UncertainCommitError
from palate.store import snapshot
from palate.store.codec import Row
from palate.store.connection import PROMPT_SECONDS, SLOW_SECONDS, Connection, LockTimeoutError
from palate.store.sql import INDEXES, INSERT, PAGE, WAIT_SECONDS, SQLLog, no_store

_FORMAT_1 = (
    """CREATE TABLE log (
        seq bigint PRIMARY KEY,
        time bigint NOT NULL,
        kind text NOT NULL,
        "user" text,
        slate bigint,
        body text NOT NULL,
        events bytea
    )""",
    *INDEXES,
    'CREATE TABLE expired ("user" text, policy text, slates bigint NOT NULL, PRIMARY KEY ("user", policy))',
    "CREATE TABLE event_ids (id text PRIMARY KEY, seq bigint NOT NULL)",
    "CREATE TABLE snapshot (position bigint PRIMARY KEY, piece bytea NOT NULL)",
    "ALTER TABLE log ALTER events SET STORAGE EXTERNAL",  # Parquet and floats are not worth compressing
    "ALTER TABLE snapshot ALTER piece SET STORAGE EXTERNAL",
    "CREATE TABLE palate_format AS SELECT 1 AS version",
)
_WRITER, _SNAPSHOT = range(2)  # locks
_OFFSETS_A_QUERY = 50_000


class PostgresLog(SQLLog):
    """Between transactions it connects again by itself. A transaction that loses its connection fails."""

    _EACH = "SELECT value FROM json_array_elements_text(?::json)"
    _MARK_FORMAT_2 = ("UPDATE palate_format SET version = 2",)

    def __init__(self, url: str, create: bool = True, seconds: float = PROMPT_SECONDS) -> None:
        self._url, self._connection = url, Connection(url, seconds)
        self.name, self._key = self._connection.name, zlib.crc32(self._connection.schema.encode()) >> 1
        self._unsent: list[Row] = []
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
                if not self._all("SELECT 1 FROM pg_namespace WHERE nspname = ?", schema := self._connection.schema):
                    self._all(f'CREATE SCHEMA "{schema}"')
                for statement in () if self._tables() else _FORMAT_1:
                    self._all(statement)
        if "palate_format" not in self._tables():
            raise StoreError(f"{self.name} is not a Palate store. Choose another schema.")
        self._read_version()

    def _stored_version(self) -> int:
        return self._all("SELECT version FROM palate_format")[0][0]

    def _all(self, statement: str, *values: Any) -> list[Any]:
        self._send()
        return self._connection.execute(statement.replace("?", "%s"), values)

    def _many(self, statement: str, rows: Iterable[tuple[Any, ...]]) -> None:
        self._connection.execute_many(statement.replace("?", "%s"), list(rows))

    def _insert(self, row: Row) -> None:
        """A commit's rows travel together."""
        self._unsent.append(row)
        if row.events or len(self._unsent) >= PAGE:
            self._send()

    def _send(self) -> None:
        if self._unsent:
            rows, self._unsent = self._unsent, []
            self._many(INSERT, rows)

    def _page_end(self, after: int, upto: int) -> int:
        return min(upto, after + _OFFSETS_A_QUERY)

    def _begin(self, statement: str) -> None:
        """It waits for a lock in short turns, so that a busy server is never as silent as a frozen one."""
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            try:
                self._all(statement)
                return
            except LockTimeoutError:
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
    def _transaction(self, begin: str, long: bool) -> Iterator[None]:
        connection, usual = self._connection, self._connection.seconds
        try:
            self._begin(begin)
            connection.in_transaction, connection.seconds = True, SLOW_SECONDS if long else usual
            yield
            self._commit()
        except BaseException:
            self._unsent = []
            connection.roll_back()
            raise
        finally:
            connection.in_transaction, connection.seconds = False, usual

    def writing(self, long: bool = False) -> Any:
        """The server ends the transaction of a writer that has frozen, so that the others can go on."""
        idle = 0 if long else 1000 * WAIT_SECONDS
        return self._transaction(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = {idle}; "
            f"SET LOCAL lock_timeout = '{PROMPT_SECONDS // 2}s'; SELECT pg_advisory_xact_lock({self._key}, {_WRITER})"
            + f"; SET LOCAL lock_timeout = '{WAIT_SECONDS}s'"
            * long,
            long,
        )

    def reading(self) -> Any:
        return self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", long=True)

    def reader(self) -> "closing[PostgresLog]":
        return closing(PostgresLog(self._url, create=False, seconds=WAIT_SECONDS))

    def compact(self) -> None:
        with closing(PostgresLog(self._url, create=False, seconds=SLOW_SECONDS)) as log:
            log._all("VACUUM FULL log, expired, event_ids, snapshot")

    def scrub(self, thorough: bool) -> bool:
        """Old rows are the server's to vacuum."""
        return True

    def save_snapshot(self, pieces: Iterable[snapshot.Piece]) -> None:
        """If another replica is at it, theirs will do."""
        with self._transaction("BEGIN ISOLATION LEVEL READ COMMITTED", long=True):
            if self._all(f"SELECT pg_try_advisory_xact_lock({self._key}, {_SNAPSHOT})")[0][0]:
                self._all("DELETE FROM snapshot")
                for piece in pieces:
                    self._all("INSERT INTO snapshot VALUES (?, ?)", *piece)

    def open_snapshot(self) -> BinaryIO | None:
        with self.reader() as log, log.reading():
            if not (positions := log._all("SELECT position FROM snapshot ORDER BY position")):
                return None
            file = tempfile.TemporaryFile()  # noqa: SIM115
            snapshot.write(file, (log._all("SELECT * FROM snapshot WHERE position = ?", *at)[0] for at in positions))
            return file

    def discard_snapshot(self) -> bool:
        with self._transaction("BEGIN ISOLATION LEVEL READ COMMITTED", long=True):
            self._all(f"SELECT pg_advisory_xact_lock({self._key}, {_SNAPSHOT})")  # one that is being written goes too
            self._all("DELETE FROM snapshot")
        return True

    def close(self) -> None:
        self._connection.close()
