"""A page from its template."""

from collections.abc import Mapping
from typing import Any

import jinja2
from starlette.responses import HTMLResponse, Response

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("palate.service"), autoescape=True)
_TEMPLATES.policies["json.dumps_kwargs"] = {}
# plotly writes styles inline. No script is inline, so text that slipped into markup still could not run.
_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: https:; frame-ancestors 'none'"


def page(name: str, status: int = 200, headers: Mapping[str, str] | None = None, **content: Any) -> Response:
    return HTMLResponse(
        _TEMPLATES.get_template(name).render(content), status, {"Content-Security-Policy": _POLICY, **(headers or {})}
    )
