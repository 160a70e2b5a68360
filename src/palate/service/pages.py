"""What people and probes fetch: the dashboard, the API's docs, readiness and metrics. No page needs a network."""

import functools
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import jinja2
import prometheus_client
from fastapi import FastAPI
from starlette.responses import HTMLResponse, Response
from starlette.staticfiles import StaticFiles

from palate.service import answers
from palate.service.access import ADMIN, OPEN
from palate.service.gate import Gate
from palate.service.refusals import as_json

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("palate.service"), autoescape=True)
_TEMPLATES.policies["json.dumps_kwargs"] = {}
# plotly writes styles inline. No script is inline, so text that slipped into markup still could not run.
_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"


def page(name: str, **content: Any) -> Response:
    return HTMLResponse(_TEMPLATES.get_template(name).render(content), headers={"Content-Security-Policy": _POLICY})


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

    @hidden_route(app, "/metrics", ADMIN)
    async def metrics() -> Response:
        gate.monitor.set_figures(await gate.worker.figures() | {"queued": gate.queued})
        text = prometheus_client.generate_latest(gate.monitor.registry)
        return Response(text, media_type=prometheus_client.CONTENT_TYPE_LATEST)

    @hidden_route(app, "/", ADMIN)
    async def dashboard() -> Response:
        return page("dashboard.html", shop=shop)

    @hidden_route(app, "/experiments", ADMIN)
    async def experiments() -> Response:
        return page("experiments.html", shop=shop)

    @hidden_route(app, "/docs", OPEN)
    async def docs() -> Response:
        return page("docs.html", api=app.openapi(), shop=shop)

    @hidden_route(app, "/static/plotly.js", OPEN)
    async def plotly() -> Response:
        return Response(_plotly(), headers={"Cache-Control": "max-age=86400"}, media_type="text/javascript")

    @hidden_route(app, "/palate.js", OPEN)
    async def script() -> Response:
        text = (files("palate.service") / "static" / "palate.js").read_bytes()
        return Response(text, headers={"Cache-Control": "max-age=3600"}, media_type="text/javascript")

    app.mount("/static", StaticFiles(packages=[("palate.service", "static")]))
