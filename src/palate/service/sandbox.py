"""A made-up store under /sandbox, on which the examples of /docs run. It lasts as long as the server."""

import asyncio
import tempfile
from collections.abc import Callable

from fastapi import FastAPI
from starlette.types import ASGIApp, Receive, Scope, Send

from palate.engine.engine import Engine
from palate.errors import PalateError
from palate.service.access import ADMIN, Access, Headers
from palate.service.gate import Gate
from palate.service.refusals import answer_to
from palate.service.worker import Worker

PREFIX = "/sandbox"
_MAX_QUEUE = 64
_ITEMS = {"teapot": 24.0, "kettle": 39.0, "tray": 12.5, "saucer": 4.0}


class _Admitted(Access):
    """Only those who hold the admin key get as far as the sandbox's own gate."""

    def check(self, role: str, method: str, headers: Headers) -> str:
        return ADMIN


def _stock(store: str) -> None:
    with Engine(store) as engine:
        engine.put_items([{"item": item, "title": item.title(), "price": price} for item, price in _ITEMS.items()])
        for user, item in ("ada", "teapot"), ("ada", "kettle"), ("bob", "teapot"), ("cy", "tray"):
            engine.record(user, item)


class Sandbox:
    """It is made when it is first called."""

    def __init__(self, access: Access, make_app: Callable[[Gate], FastAPI]) -> None:
        self._access, self._make_app = access, make_app
        self._opening: asyncio.Task[ASGIApp] | None = None
        self._worker: Worker | None = None

    async def _open(self) -> ASGIApp:
        self._folder = tempfile.TemporaryDirectory(prefix="palate-sandbox-", ignore_cleanup_errors=True)
        await asyncio.to_thread(_stock, self._folder.name)
        self._worker = Worker(self._folder.name)
        await self._worker.open()
        gate = Gate(self._worker, _Admitted(), _MAX_QUEUE)
        return gate.before(self._make_app(gate))

    def before(self, app: ASGIApp) -> ASGIApp:
        async def front(scope: Scope, receive: Receive, send: Send) -> None:
            answer = app
            if scope["path"].startswith(f"{PREFIX}/v1/"):
                scope["path"] = scope["path"].removeprefix(PREFIX)
                try:
                    self._access.check(ADMIN, scope["method"], dict(scope["headers"]))
                    self._opening = self._opening or asyncio.create_task(self._open())
                    answer = await asyncio.shield(self._opening)
                except PalateError as error:
                    answer = answer_to(error)
            await answer(scope, receive, send)

        return front

    def close(self) -> None:
        if self._worker:
            self._worker.close()
            self._folder.cleanup()
