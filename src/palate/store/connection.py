"""A connection to PostgreSQL that finds the primary, gives up on a server that has frozen, and connects again."""

import os
import re
import socket
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote

from palate.errors import BusyStoreError, StoreError
from palate.extras import require

PROMPT_SECONDS, SLOW_SECONDS = 10, 3600  # that a statement may take while serving, and in upkeep
_RETRY_SECONDS = 1  # after a failure to connect, for which calls fail at once instead of each waiting in turn
_DEFAULTS = {  # the keepalives find a server that has vanished within half a minute
    "application_name": "palate",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
_SESSION = """SELECT set_config('search_path', quote_ident(%s), false), set_config('lock_timeout', '60s', false),
    CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', false) END"""


def _parse(url: str, psycopg: Any) -> tuple[dict[str, Any], str]:
    """No message here quotes the URL, or the driver's view of it: a mistyped password could be any part of it."""
    address, _, query = url.partition("?")
    pairs = [pair for pair in query.split("&") if pair and not pair.startswith("schema=")]
    schema = unquote(found[1]) if (found := re.search(r"(?:^|&)schema=([^&]*)", query)) else "palate"
    try:
        options = psycopg.conninfo.conninfo_to_dict(f"{address}?{'&'.join(pairs)}".removesuffix("?"))
    except (psycopg.Error, ValueError):
        options = None
    if options is None or any("@" in options.get(key, "") for key in ("host", "port", "dbname")):
        raise StoreError(
            "The database URL is not valid. Write it like postgresql://user@host:5432/database?schema=shop, and "
            "give the password in PGPASSWORD, or with its special characters percent-encoded."
        )
    if not re.fullmatch(r"[\w-]{1,63}", schema, re.ASCII):
        raise StoreError("A store's schema is named by 1 to 63 letters, digits, _ and -.")
    primary = {"target_session_attrs": "read-write"} if "," in options.get("host", "") else {}  # else libpq takes any
    return _DEFAULTS | primary | options | {"client_encoding": "utf8"}, schema


def _watch(reference: "weakref.ref[Connection]", closed: threading.Event) -> None:
    while not closed.wait(0.5) and (connection := reference()):
        connection.cut_if_overdue()
        del connection


class Connection:
    """One thread uses it at a time. A frozen server's kernel still answers keepalives, so a second thread times it."""

    def __init__(self, url: str, seconds: float) -> None:
        self._psycopg = require("psycopg", "A store on PostgreSQL")
        self._options, self.schema = _parse(url, self._psycopg)
        place = ":".join(self._options[key] for key in ("host", "port") if key in self._options)
        self.name = f"postgresql://{place}/{self._options.get('dbname', '')}?schema={self.schema}"
        self.seconds, self.connections, self.in_transaction = seconds, 0, False
        self.db: Any = None
        self._due: float | None = None
        self._overdue, self._closed = False, threading.Event()
        self._failure: tuple[float, str] = -float("inf"), ""
        threading.Thread(target=_watch, args=[weakref.ref(self), self._closed], daemon=True).start()

    def cut_if_overdue(self) -> None:
        if (due := self._due) and time.monotonic() > due:
            self._overdue = True
            with suppress(OSError, self._psycopg.Error), socket.socket(fileno=os.dup(self.db.fileno())) as line:
                line.shutdown(socket.SHUT_RDWR)

    @contextmanager
    def _timed(self, seconds: float) -> Iterator[None]:
        self._due, self._overdue = time.monotonic() + seconds, False
        try:
            yield
        except self._psycopg.errors.LockNotAvailable:
            raise BusyStoreError(f"Cannot use {self.name}: another process is writing to it. Try again.") from None
        except self._psycopg.Error as error:
            if isinstance(error, self._psycopg.errors.ReadOnlySqlTransaction):  # the name may lead to a primary by now
                self.db.close()
            if self._overdue:
                raise self._failed(f"it gave no answer for {seconds:g} seconds.") from None
            raise self._error(error) from None
        finally:
            self._due = None

    def _error(self, cause: object) -> StoreError:
        problem = " ".join(str(cause).split())[:400]
        return StoreError(f"Cannot use {self.name}: {problem} Check the database server and the URL.")

    def _failed(self, cause: object) -> StoreError:
        self._failure = time.monotonic(), str(error := self._error(cause))
        return error

    def _connect(self) -> None:
        if time.monotonic() < self._failure[0] + _RETRY_SECONDS:
            raise StoreError(self._failure[1])
        try:
            self.db = self._psycopg.connect(autocommit=True, **self._options)
        except self._psycopg.Error as error:
            raise self._failed(error) from None
        self.connections += 1
        with self._timed(PROMPT_SECONDS):
            self.db.execute(_SESSION, [self.schema])

    def execute(self, statement: str, values: tuple[Any, ...] = ()) -> list[Any]:
        """Between transactions, a connection that turns out to be lost is made again."""
        fresh = not self.in_transaction and (self.db is None or self.db.closed)
        if fresh:
            self._connect()
        try:
            with self._timed(self.seconds):
                cursor = self.db.execute(statement, values or None, binary=bool(values))
                return cursor.fetchall() if cursor.description else []
        except StoreError:
            if fresh or self.in_transaction or self._overdue or not self.db.broken:
                raise
        return self.execute(statement, values)

    def execute_many(self, statement: str, rows: list[Any]) -> None:
        with self._timed(self.seconds):
            self.db.cursor().executemany(statement, rows)

    def roll_back(self) -> None:
        with suppress(StoreError), self._timed(PROMPT_SECONDS):  # the server rolls back what a lost connection began
            if self.db:
                self.db.rollback()

    def close(self) -> None:
        self._closed.set()
        if self.db:
            self.db.close()
