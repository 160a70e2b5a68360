"""Putting the service together, and running it until a signal."""

import asyncio
import ipaddress
import os
import signal
import socket
import sys
from importlib.metadata import version
from typing import Any, NamedTuple

import uvicorn
from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response

from palate.engine.browsers import TOKEN
from palate.errors import SettingError, brief
from palate.service.access import Access
from palate.service.api import add_admin_routes, add_back_end_routes, add_experiment_routes, add_placement_routes
from palate.service.callers import Network
from palate.service.connections import Connections
from palate.service.console_api import add_console_routes
from palate.service.gate import Gate
from palate.service.monitor import log, start_logging
from palate.service.pages import add_pages
from palate.service.refusals import Refusal, answer_to
from palate.service.sandbox import Sandbox
from palate.service.site_api import add_site_routes
from palate.service.team import Team
from palate.service.worker import Worker

DRAIN_SECONDS = 30
BACKLOG = 2048


async def _no_route(request: Request, error: Any) -> Response:
    return answer_to(Refusal(error.status_code, f"{error.detail}. /docs lists the routes.", error.headers))


def make_app(gate: Gate, shop: bool = False) -> FastAPI:
    app = FastAPI(
        title="Palate",
        version=version("palate"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,  # behind TLS it would lead to http://. The gate drops the slash
        exception_handlers={HTTPException: _no_route},
        generate_unique_id_function=lambda route: route.name,
    )
    app.router.route_class = gate.route_class()
    add_site_routes(app, gate)
    add_back_end_routes(app, gate)
    add_admin_routes(app, gate)
    add_placement_routes(app, gate)
    add_experiment_routes(app, gate)
    add_console_routes(app, gate)
    add_pages(app, gate, shop)
    app.openapi()["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return app


def listen(host: str, port: int, keyed: bool) -> socket.socket:
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        if not (keyed or ipaddress.ip_address(address[0]).is_loopback):
            raise SettingError(f"Other machines can reach {brief(host)}, so it needs keys. Set PALATE_ADMIN_KEY.")
        return socket.create_server(address, family=family, backlog=BACKLOG)
    except (OSError, UnicodeError) as error:
        raise SettingError(f"Cannot listen on {brief(host)}, port {port}: {error}. Change --host or --port.") from error


def one_each(listener: socket.socket, workers: int) -> list[socket.socket]:
    """Linux deals connections evenly among sockets on one port. On a shared socket, one worker would take most."""
    if workers == 1 or sys.platform != "linux":
        return [listener] * workers
    address, family = listener.getsockname(), listener.family
    listener.close()
    return [socket.create_server(address, family=family, backlog=BACKLOG, reuse_port=True) for _ in range(workers)]


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: FastAPI, gate: Gate, listener: socket.socket, max_connections: int, keep_alive: int) -> None:
    """Serve until SIGTERM or SIGINT. Then answer the requests under way, and write a snapshot."""
    sandbox = Sandbox(gate.access, make_app)
    front, connections = sandbox.before(gate.before(app)), Connections(max_connections)
    if origins := gate.access.origins:
        front = CORSMiddleware(front, origins, ["POST"], ["Authorization", TOKEN], expose_headers=["Retry-After"])
    config = uvicorn.Config(
        front,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        http=connections.protocol(),
        timeout_keep_alive=keep_alive,
        ws="none",
        lifespan="off",
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    server = uvicorn.Server(config)
    gate.monitor.connections.set_function(lambda: len(connections.open))

    def stop(*_: object) -> None:
        server.should_exit = True

    async def serve() -> None:
        jobs = server.serve([listener]), gate.worker.run(), gate.keep_reporting(), connections.enforce_deadlines()
        for finished in (await asyncio.wait(map(asyncio.create_task, jobs), return_when=asyncio.FIRST_COMPLETED))[0]:
            finished.result()

    for number in signal.SIGTERM, signal.SIGINT:  # uvicorn raises a signal again once it has drained
        signal.signal(number, stop)
    log.info("listening", extra={"facts": {"url": url_of(listener), "keys": gate.access.keyed, "pid": os.getpid()}})
    try:
        with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
            runner.run(serve())
    finally:
        gate.worker.close()
        sandbox.close()
    log.info("stopped")


class Options(NamedTuple):
    """Those of `palate serve`, checked."""

    store: str
    access: Access
    snapshot_seconds: float
    keep_days: float | None
    max_queue: int
    proxies: list[Network]
    max_connections: int
    keep_alive: int
    access_log: bool

    def serve(self, listener: socket.socket, team: Team) -> None:
        start_logging(self.access_log)
        worker = Worker(self.store, self.snapshot_seconds, self.keep_days, team)
        gate = Gate(worker, self.access, self.max_queue, self.proxies)
        run(make_app(gate), gate, listener, self.max_connections, self.keep_alive)
