"""The way of every request: access, room in the queue, a body within bounds, validation, and the answer."""

import asyncio
import functools
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, get_type_hints

import pydantic
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from palate.errors import PalateError, StoreError
from palate.service.access import OPEN, PROMPT, SITE, Access
from palate.service.bodies import Ingest
from palate.service.callers import CALLER, Browsers, Caller, Network
from palate.service.monitor import Monitor, log
from palate.service.refusals import Refusal, answer_to, as_json, invalid
from palate.service.rendering import page
from palate.service.team import Report
from palate.service.worker import Worker

MAX_BODY = 4 * 2**20
MAX_SITE_BODY = 32 * 2**10  # with the site key, since a request is logged with its list
WORK_BYTES = 16 * 2**10  # a request is one unit of queued work, and one more for each of these in its body
MAX_ARRIVING = 32 * 2**20  # of the bodies that are being received, besides the first WORK_BYTES of each
_ALWAYS_ANSWERED = "/metrics"  # while the store loads, and when the queue is full
_KEY_IN_QUERY = "/v1/feedback"  # which a page that is closing can send only without headers
_NEEDS_NO_BODY = "/v1/experiment/stop"
_REPORT_SECONDS = 1
_BUSY = "The service has more work than it can queue. Try again shortly."


def _wants_a_page(path: str, request: Request) -> bool:
    return not path.startswith("/v1/") and "text/html" in request.headers.get("accept", "")


def _still_loading(request: Request) -> Response:
    if _wants_a_page(request.scope["path"], request):
        return page("loading.html", 503, {"Retry-After": "1", "Refresh": "1"})
    return answer_to(Refusal(503, "The store is still loading. Try again shortly."))


class Gate:
    def __init__(self, worker: Worker, access: Access, max_queue: int, proxies: Sequence[Network] = ()) -> None:
        self.worker, self.access, self.monitor = worker, access, Monitor()
        self.browsers = Browsers(access, self.monitor, worker.team.allowances, proxies)
        self.queued, self._max_queue, self._arriving = 0, max_queue, 0
        self._handlers: dict[tuple[str, str], Callable[[Request], Awaitable[Response]]] = {}

    def _own_report(self) -> Report:
        figures = self.worker.own_figures() | {"queued": self.queued}
        return self.monitor.report(figures) | {
            "damaged": figures.get("damaged", 0),
            "ready": self.worker.ready.is_set(),
        }

    def reports(self) -> dict[int, Report]:
        """Each worker's, by its number. Those of the others are up to a second old."""
        return {self.worker.team.number: self._own_report()} | self.worker.team.others()

    async def keep_reporting(self) -> None:
        while True:
            if self.worker.team.size > 1:
                self.worker.team.publish(self._own_report())
            await asyncio.sleep(_REPORT_SECONDS)

    def route_class(self) -> type[APIRoute]:
        """FastAPI describes the routes; this replaces its parsing, which is slower and answers 500 to some JSON.

        A route's tag is the role that may call it. Its endpoint takes a `body`, a `query` or nothing; an open one
        may take the `request`.
        """
        gate = self

        class Route(APIRoute):
            def get_route_handler(self) -> Any:
                hints = get_type_hints(self.endpoint)
                model = hints.get("body") or hints.get("query") or hints.get("request")
                handler = functools.partial(gate._answer, self.path, str(self.tags[0]), model, self.endpoint)
                methods = [*(self.methods or ()), *["HEAD"] * (self.tags[0] == OPEN)]
                gate._handlers |= {(method, self.path): handler for method in methods}
                return handler

        return Route

    def before(self, app: ASGIApp) -> ASGIApp:
        """`app`, with its routes found by one look-up. Its own layers cost as much as a recommendation."""

        async def front(scope: Scope, receive: Receive, send: Send) -> None:
            scope["path"] = scope["path"].rstrip("/") or "/"
            handler = self._handlers.get((scope["method"], scope["path"]))
            answer = await handler(Request(scope, receive)) if handler else app
            await answer(scope, receive, send)

        return front

    async def _answer(self, path: str, role: str, model: Any, endpoint: Any, request: Request) -> Response:
        began = time.perf_counter()
        try:
            if role == OPEN:
                content = await (endpoint(request) if model else endpoint())
            else:
                content = await self._admit(role, model, endpoint, request)
            response = content if isinstance(content, Response) else as_json(content)
        except pydantic.ValidationError as error:
            response = answer_to(invalid(error))
        except PalateError as error:
            if isinstance(error, StoreError):
                log.error(error, extra={"facts": {"route": path}})
            response = answer_to(error)
            if response.status_code in (401, 403) and self.access.keyed and _wants_a_page(path, request):
                response = page(
                    "sign_in.html", 401, {"WWW-Authenticate": PROMPT}, is_site_key=response.status_code == 403
                )
        except ClientDisconnect:
            response = Response(status_code=400)
        self.monitor.note(path, response.status_code, time.perf_counter() - began)
        return response

    async def _read_body(self, request: Request, stated: bytes, limit: int) -> bytes:
        body, counted = bytearray(), 0
        try:
            if int(stated) <= limit:
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > limit:
                        break
                    if (more := len(body) - WORK_BYTES - counted) > 0:
                        counted, self._arriving = counted + more, self._arriving + more
                        if self._arriving > MAX_ARRIVING:
                            raise Refusal(429, _BUSY)
                else:
                    return bytes(body)
            raise Refusal(413, f"The body is over this key's limit of {limit >> 10:,} KiB. Send it in parts.").at(
                "body"
            )
        finally:
            self._arriving -= counted

    async def _admit(self, role: str, model: Any, endpoint: Callable[..., Awaitable[Any]], request: Request) -> Any:
        method, headers = request.scope["method"], dict(request.scope["headers"])
        if request.scope["query_string"] and request.scope["path"] == _KEY_IN_QUERY:
            headers.setdefault(b"authorization", self.access.from_url(request.query_params.get("key", "")))
        if b"x-forwarded-for" in headers:  # a proxy may add a line of its own
            headers[b"x-forwarded-for"] = ",".join(request.headers.getlist("x-forwarded-for")).encode("latin-1")
        held = self.access.check(role, method, headers)
        CALLER.set(Caller(held, (request.scope.get("client") or [""])[0], headers))
        if request.scope["path"] == _ALWAYS_ANSWERED:
            return await endpoint()
        if not self.worker.ready.is_set():
            return _still_loading(request)
        limit = MAX_SITE_BODY if held == SITE else MAX_BODY
        body = b"" if method == "GET" else await self._read_body(request, headers.get(b"content-length", b"0"), limit)
        if self.queued >= self._max_queue:
            raise Refusal(429, _BUSY)
        work = 1 + len(body) // WORK_BYTES
        self.queued += work
        try:
            if model is None:
                return await endpoint()
            if method == "GET":
                return await endpoint(model.model_validate(dict(request.query_params)))
            if not (body or request.scope["path"] == _NEEDS_NO_BODY):
                raise Refusal(422, "The request has no body. If it was sent with one, a proxy lost that.").at("body")
            if model is Ingest:
                return await endpoint(Ingest.unread(body, dict(request.query_params)))
            if work > 1:
                return await endpoint(await asyncio.to_thread(model.model_validate_json, body))
            return await endpoint(model.model_validate_json(body or b"{}"))
        finally:
            self.queued -= work
