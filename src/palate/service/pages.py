"""What people and probes fetch: the console, the API's docs, readiness and metrics. No page needs a network."""

import functools
import shlex
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

import prometheus_client
from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import Response
from starlette.staticfiles import StaticFiles

from palate.policies.registry import POLICIES
from palate.ranking.placements.settings import BUILT_IN
from palate.service import answers
from palate.service.access import ADMIN, OPEN
from palate.service.examples import examples
from palate.service.gate import Gate
from palate.service.metrics import metrics_text
from palate.service.refusals import as_json
from palate.service.rendering import page
from palate.store.places import is_url

_CHOICES: dict[str, Any] = {
    "policies": [name for name in POLICIES if not getattr(POLICIES[name], "hindsight", False)],
    "sources": list(BUILT_IN),
}
_EXPORTS = "\nconst { Palate } = window;\nexport { Palate, Palate as default };\n"
CONSOLE = {
    "/": "dashboard",
    "/placements": "placements",
    "/experiments": "experiments",
    "/lookups": "lookups",
    "/history": "history",
}


def hidden_route(app: FastAPI, path: str, role: str) -> Callable[[Any], Any]:
    return app.get(path, tags=[role], include_in_schema=False)


@functools.cache
def _plotly() -> bytes:
    return (files("plotly") / "package_data" / "plotly.min.js").read_bytes()


def add_pages(app: FastAPI, gate: Gate, shop: bool) -> None:
    @app.get("/healthz", tags=[OPEN], response_model=answers.Health, responses={503: {"model": answers.Health}})
    async def health() -> Any:
        """200 once the store is loaded. 503 until then, and while it cannot be reached or written to."""
        status = gate.worker.status()
        return as_json({"status": status, "ready": status == "ready"}, 200 if status == "ready" else 503)

    @app.get("/healthz/lists", tags=[OPEN], response_model=answers.Health, responses={503: {"model": answers.Health}})
    async def health_of_lists() -> Any:
        """For a balancer: 200 while lists are answered, as they are when the store cannot be reached or written to."""
        is_loaded = gate.worker.ready.is_set()
        return as_json({"status": gate.worker.status(), "ready": is_loaded}, 200 if is_loaded else 503)

    @hidden_route(app, "/metrics", ADMIN)
    async def metrics() -> Response:
        text = metrics_text(await gate.worker.figures(), gate.reports(), by_worker=gate.worker.team.size > 1)
        return Response(text, media_type=prometheus_client.CONTENT_TYPE_LATEST)

    def add_console_page(path: str, name: str) -> None:
        @hidden_route(app, path, ADMIN)
        async def console() -> Response:
            folder = None if is_url(gate.worker.store) else shlex.quote(str(Path(gate.worker.store).absolute()))
            return page(f"{name}.html", shop=shop, keyed=gate.access.keyed, folder=folder, **_CHOICES)

    for path, name in CONSOLE.items():
        add_console_page(path, name)

    @hidden_route(app, "/docs", OPEN)
    async def docs(request: Request) -> Response:
        api, keyed = app.openapi(), gate.access.keyed
        return page("docs.html", api=api, examples=examples(api, str(request.base_url), keyed), shop=shop, keyed=keyed)

    @hidden_route(app, "/static/plotly.js", OPEN)
    async def plotly() -> Response:
        return Response(_plotly(), headers={"Cache-Control": "max-age=86400"}, media_type="text/javascript")

    def add_script(path: str, text: str, kind: str) -> None:
        @hidden_route(app, path, OPEN)
        async def script() -> Response:
            headers = {"Cache-Control": "max-age=3600", "Access-Control-Allow-Origin": "*"}  # which a module needs
            return Response(text, headers=headers, media_type=kind)

    script, types = (
        (files("palate.service") / "static" / name).read_text("utf-8") for name in ("palate.js", "palate.d.ts")
    )
    add_script("/palate.js", script, "text/javascript")
    add_script(
        "/palate.mjs", script.replace("document.currentScript.src", "import.meta.url") + _EXPORTS, "text/javascript"
    )
    add_script("/palate.d.ts", types, "text/plain")
    app.mount("/static", StaticFiles(packages=[("palate.service", "static")]))
