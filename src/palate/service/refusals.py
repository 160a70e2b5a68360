"""Errors as HTTP answers: JSON that names the field and the cure."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import orjson
import pydantic
from starlette.responses import Response

from palate.engine.browsers import NotAllowedError, TokenNeededError
from palate.errors import (
    ConflictError,
    ExpiredSlateError,
    PalateError,
    StoreError,
    UncertainCommitError,
    UnknownSlateError,
)

_STATUSES = {
    TokenNeededError: 401,
    NotAllowedError: 403,
    ConflictError: 409,
    ExpiredSlateError: 410,
    UnknownSlateError: 404,
    StoreError: 503,
    PalateError: 422,
}
_WORDING = {
    "missing": "{field} is required.",
    "extra_forbidden": "{field} is not a field of this route. See /docs for those that are.",
    "json_invalid": "The body must be JSON in UTF-8, nested at most 200 deep: {ctx[error]}.",
    "model_type": "Give {field} as a JSON object.",
    "value_error": "{ctx[error]}",
}


class Refusal(PalateError):
    """A request that the service itself turns away."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


def as_json(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(orjson.dumps(content), status, headers, "application/json")


def invalid(error: pydantic.ValidationError) -> Refusal:
    first = error.errors(include_input=False, include_url=False)[0]
    field = ".".join(str(part)[:60] for part in first["loc"]) or "body"
    return Refusal(422, _WORDING.get(first["type"], "{field}: {msg}.").format(field=field, **first)).at(field)


def answer_to(error: PalateError) -> Response:
    if isinstance(error, Refusal):
        status, headers = error.status, dict(error.headers or {})
    else:
        status, headers = next(code for kind, code in _STATUSES.items() if isinstance(error, kind)), {}
    message = str(error)
    if isinstance(error, StoreError):  # its own words hold a path, so they go to the log alone
        message = "The store cannot be used just now. Try again; the server's log says why."
    if isinstance(error, UncertainCommitError):  # without Retry-After, which promises that nothing was changed
        message = "The database was lost during the commit, so the request may or may not have taken effect."
    elif status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
        headers.setdefault("Retry-After", "1")
    return as_json({"error": message, "field": error.field}, status, headers)
