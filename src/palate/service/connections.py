"""Deadlines and a limit for connections. uvicorn times only the wait between two requests."""

import asyncio
import contextlib
import functools
import math
import time
from http import HTTPStatus
from typing import Any

import httptools
import orjson
import psutil
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

SILENCE_SECONDS = 10  # for a request's head, and between two pieces of its body
BODY_SECONDS = 60  # for a whole body, and for a client to take some of an answer
MAX_HEAD = 64 * 2**10


def connection_limit(wanted: int) -> int:
    """Fewer if need be, so that the store's own files always have descriptors."""
    with contextlib.suppress(AttributeError):  # psutil reads limits on Linux alone
        descriptors = psutil.Process().rlimit(psutil.RLIMIT_NOFILE)[0]
        return min(wanted, max(descriptors - 128, descriptors // 2))
    return wanted


class Connections:
    """Those that are open. At the limit, a new one takes the place of the one that has been silent for longest."""

    def __init__(self, limit: int) -> None:
        self.limit, self.open = connection_limit(limit), set[_Connection]()
        self.waiting: dict[_Connection, None] = {}  # for their clients, the longest first

    def protocol(self) -> Any:
        return functools.partial(_Connection, self)

    async def enforce_deadlines(self) -> None:
        while True:
            await asyncio.sleep(1)
            now = time.monotonic()
            for connection in [connection for connection in self.open if connection.due < now]:
                connection.refuse(HTTPStatus.REQUEST_TIMEOUT, "The request came too slowly. Send it again.")


class _Parser(httptools.HttpRequestParser):
    """httptools ends a request that offers an upgrade at its head, and takes the body for the other protocol's."""

    unread = b""

    def feed_data(self, data: Any) -> None:
        try:
            super().feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self.unread = data[upgrade.args[0] :]


class _Connection(HttpToolsProtocol):
    def __init__(self, group: Connections, **options: Any) -> None:
        super().__init__(**options)
        self._group, self.due = group, time.monotonic() + SILENCE_SECONDS
        self._head_bytes: int | None = None  # while a head is coming
        self._body_due: float | None = None  # while a body is
        self._plain_head = b""  # of a request that offered an upgrade, to be parsed again without the offer
        self._start_parsing()

    def _start_parsing(self) -> None:
        self.parser = _Parser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn has it

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        group = self._group
        group.open.add(self)
        group.waiting[self] = None
        if len(group.open) > group.limit:
            next(iter(group.waiting)).refuse(HTTPStatus.TOO_MANY_REQUESTS, "There are too many connections. Try again.")

    def connection_lost(self, exc: Exception | None) -> None:
        self._leave()
        super().connection_lost(exc)

    def _leave(self) -> None:
        self._group.open.discard(self)
        self._group.waiting.pop(self, None)

    def refuse(self, status: HTTPStatus, message: str) -> None:
        """Close it, with an answer if a request is under way and has none."""
        if self._head_bytes is not None or (self._body_due and not self.cycle.response_started):
            body = orjson.dumps({"error": message, "field": None})
            head = f"HTTP/1.1 {status} {status.phrase}\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
            self.transport.write(f"{head}\r\nconnection: close\r\n\r\n".encode() + body)
        self._leave()
        self.transport.abort()

    def data_received(self, data: bytes) -> None:
        if self.due == math.inf and self in self._group.waiting:  # even an empty line ends uvicorn's own timer
            self.due = time.monotonic() + SILENCE_SECONDS
        super().data_received(data)
        while self._plain_head:
            again, self._plain_head = self._plain_head + self.parser.unread, b""  # type: ignore[attr-defined]
            self._start_parsing()
            super().data_received(again)
        if self._head_bytes is not None:
            self._head_bytes += min(len(data), MAX_HEAD // 2)  # the rest may be of an earlier request
            if self._head_bytes > MAX_HEAD:
                self.refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, f"The headers are over {MAX_HEAD >> 10} KiB.")
        elif self._body_due:
            self.due = min(self._body_due, time.monotonic() + SILENCE_SECONDS)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade() and any(name == b"upgrade" for name, _ in self.headers):
            start = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
            headers = [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
            self._plain_head = b"\r\n".join([start, *headers, b"", b""])
            return
        super().on_headers_complete()
        self._head_bytes, self._body_due = None, time.monotonic() + BODY_SECONDS

    def on_message_complete(self) -> None:
        if self._plain_head:
            return
        super().on_message_complete()
        self._body_due, self.due = None, math.inf
        if self.cycle.response_complete:  # it was refused before its end
            self.due = time.monotonic() + self.timeout_keep_alive
        else:
            self._group.waiting.pop(self, None)

    def on_response_complete(self) -> None:
        if not self.pipeline and self in self._group.open:
            self._group.waiting[self] = None
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self.due = time.monotonic() + BODY_SECONDS

    def resume_writing(self) -> None:
        super().resume_writing()
        self.due = math.inf
