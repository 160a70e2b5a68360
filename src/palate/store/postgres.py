"""A log in a schema of a PostgreSQL database, which processes on any number of machines may share.

A writer holds an advisory lock from before it reads the last offset until it commits. So offsets have no gaps and
become visible in order, and a replica that has read up to one has missed nothing.
"""

import re
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, BinaryIO
from urllib.parse import unquote

from palate.errors import StoreError
from palate.extras import require
from palate.store import snapshot
from palate.store.records import FORMAT_VERSION, Entry
from palate.store.sql import INDEXES, INSERT, WAIT_SECONDS, SQLLog, no_store

_SCHEMA = (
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
    f"CREATE TABLE palate_format AS SELECT {FORMAT_VERSION} AS version",
)
_DEFAULTS = {  # the keepalives find a server that has vanished within half a minute
    "application_name": "palate",
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
_SESSION = """SELECT set_config('search_path', quote_ident(%s), false), set_config('lock_timeout', %s, false),
    CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', false) END"""
_WRITER, _SNAPSHOT = range(2)  # locks
_PAGE = 256  # rows


class PostgresLog(SQLLog):
    """Between transactions it connects again by itself. A transaction that loses its connection fails."""

    _EACH = "SELECT value FROM json_array_elements_text(?::json)"

    def __init__(self, url: str, create: bool = True) -> None:
        self._psycopg, self._url = require("psycopg", "A store on PostgreSQL"), url
        self._options, self._schema = self._parse(url)
        place = ":".join(self._options[key] for key in ("host", "port") if key in self._options)
        self.name = f"postgresql://{place}/{self._options.get('dbname', '')}?schema={self._schema}"
        self._key, self._in_transaction = zlib.crc32(self._schema.encode()) >> 1, False
        self._unsent: list[tuple[Any, ...]] = []
        with self._failures():
            self._db = self._connect()
        try:
            self._prepare(create)
        except BaseException:
            self.close()
            raise

    def _parse(self, url: str) -> tuple[dict[str, Any], str]:
        """No message here quotes the URL, or the driver's view of it: a mistyped password could be any part of it."""
        address, _, query = url.partition("?")
        pairs = [pair for pair in query.split("&") if pair and not pair.startswith("schema=")]
        schema = unquote(found[1]) if (found := re.search(r"(?:^|&)schema=([^&]*)", query)) else "palate"
        try:
            options = self._psycopg.conninfo.conninfo_to_dict(f"{address}?{'&'.join(pairs)}".removesuffix("?"))
        except (self._psycopg.Error, ValueError):
            options = None
        if options is None or any("@" in options.get(key, "") for key in ("host", "port", "dbname")):
            raise StoreError(
                "The database URL is not valid. Write it like postgresql://user@host:5432/database?schema=shop, and "
                "give the password in PGPASSWORD, or with its special characters percent-encoded."
            )
        if not re.fullmatch(r"[\w-]{1,63}", schema, re.ASCII):
            raise StoreError("A store's schema is named by 1 to 63 letters, digits, _ and -.")
        return _DEFAULTS | options | {"client_encoding": "utf8"}, schema

    def _connect(self) -> Any:
        db = self._psycopg.connect(autocommit=True, **self._options)
        db.execute(_SESSION, [self._schema, f"{WAIT_SECONDS}s"])
        return db

    def _tables(self) -> set[str]:
        return {name for (name,) in self._all("SELECT tablename FROM pg_tables WHERE schemaname = ?", self._schema)}

    def _prepare(self, create: bool) -> None:
        if not self._tables():
            if not create:
                raise no_store(self.name)
            with self.writing():
                if not self._all("SELECT 1 FROM pg_namespace WHERE nspname = ?", self._schema):
                    self._all(f'CREATE SCHEMA "{self._schema}"')
                for statement in () if self._tables() else _SCHEMA:
                    self._all(statement)
        if "palate_format" not in self._tables():
            raise StoreError(f"{self.name} is not a Palate store. Choose another schema.")
        self._refuse_newer(self._all("SELECT version FROM palate_format")[0][0])

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except self._psycopg.Error as error:
            busy = isinstance(error, self._psycopg.errors.LockNotAvailable)
            cure = "Another process is writing to it; try again." if busy else "Check the database server and the URL."
            raise StoreError(f"Cannot use {self.name}: {' '.join(str(error).split())[:400]} {cure}") from None

    def _all(self, statement: str, *values: Any) -> list[Any]:
        self._send()
        with self._failures():
            try:
                cursor = self._db.execute(statement.replace("?", "%s"), values or None, binary=bool(values))
            except self._psycopg.Error:
                if self._in_transaction or not self._db.broken:
                    raise
                self._db, self.reconnections = self._connect(), self.reconnections + 1
                return self._all(statement, *values)
            return cursor.fetchall() if cursor.description else []

    def _many(self, statement: str, rows: Iterable[tuple[Any, ...]]) -> None:
        with self._failures():
            self._db.cursor().executemany(statement.replace("?", "%s"), rows)

    def _insert(self, *row: Any) -> None:
        """A commit's rows travel together."""
        self._unsent.append(row)
        if row[-1] or len(self._unsent) >= _PAGE:
            self._send()

    def _send(self) -> None:
        if self._unsent:
            rows, self._unsent = self._unsent, []
            self._many(INSERT, rows)

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        try:
            self._all(begin)
            self._in_transaction = True
            yield
            self._all("COMMIT")
        except BaseException:
            self._unsent = []
            with suppress(self._psycopg.Error):  # the server rolls back what a lost connection began
                self._db.rollback()
            raise
        finally:
            self._in_transaction = False

    def writing(self, long: bool = False) -> Any:
        """The server ends the transaction of a writer that has frozen, so that the others can go on."""
        idle = 0 if long else 1000 * WAIT_SECONDS
        return self._transaction(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = {idle}; "
            f"SELECT pg_advisory_xact_lock({self._key}, {_WRITER})"
        )

    def reading(self) -> Any:
        return self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def reader(self) -> "closing[PostgresLog]":
        return closing(PostgresLog(self._url, create=False))

    def read(self, after: int, upto: int, slates: bool = False) -> Iterator[Entry]:
        """In pages, and an import's blocks one by one: a result is held whole in memory."""
        kinds = "" if slates else "AND kind != 'slate'"
        page = f"SELECT seq, time, kind, body, events IS NOT NULL FROM log WHERE seq > ? AND seq <= ? {kinds}"
        while after < upto:
            rows = self._all(f"{page} ORDER BY seq LIMIT {_PAGE}", after, upto)
            for *row, has_frame in rows:
                yield from self._entries("seq = ?", row[0]) if has_frame else [self._decode(*row, frame=None)]  # type: ignore[misc]
            after = rows[-1][0] if len(rows) == _PAGE else upto

    def save_snapshot(self, pieces: Iterable[snapshot.Piece]) -> None:
        """If another replica is at it, theirs will do."""
        with self._transaction("BEGIN ISOLATION LEVEL READ COMMITTED"):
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

    def discard_snapshot(self) -> None:
        self._all("DELETE FROM snapshot")

    def close(self) -> None:
        self._db.close()
