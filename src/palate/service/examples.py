"""The examples of /docs: for each route a command that runs on the sandbox, and a sample of its answer."""

import json
import shlex
from typing import Any, NamedTuple
from urllib.parse import urlencode

from palate.service import bodies
from palate.service.sandbox import PREFIX

_SCORED = [{"item": "teapot", "score": 0.61}, {"item": "kettle", "score": 0.47}]
_SLATE = {"items": _SCORED, "slate": "41-9f3c2a7be0d15c44", "personalised": True}
_PLACEMENT = {"name": "example-sale", "source": "trending", "diversity": 0.3, "totals": {"answered": 0, "clicked": 0}}
_EXPERIMENT = {
    "name": "experiment-1",
    "status": "running",
    "arms": [{"arm": "A", "policy": "auto", "users": 5210, "value": 0.31}, {"arm": "B", "difference": -0.06}],
    "winner": "A",
    "verdict": "A, auto, is the best.",
}
_SETTINGS = {"policy": "auto", "repeats": "never", "explore": 0.02}
ANSWERS: dict[str, Any] = {  # by the route's function; some fields are left out
    "recommend": _SLATE,
    "page": {"shelves": [_SLATE]},
    "recommend_all": {"lists": [{"user": "example-user", "rank": 1, "item": "teapot", "slate": _SLATE["slate"]}]},
    "put_ontology": {"ok": True, "changed": 2},
    "feedback": {"ok": True},
    "record": {"ok": True, "recorded": 1},
    "merge": {"ok": True, "merged": True},
    "similar": {"items": _SCORED},
    "onboard": {"items": _SCORED},
    "put_items": {"ok": True, "changed": 1},
    "put_users": {"ok": True, "changed": 1},
    "features": {"features": [{"side": "item", "attribute": "price", "kind": "number", "rows": 3922}]},
    "stats": {"events": 406_829, "users": 4372, "items": 3922, "policy": "auto"},
    "user": {"user": "example-user", "known": True, "events": 1, "items": _SCORED},
    "export_user": {"user": "example-user", "ids": ["example-user"], "attributes": {"country": "FR"}},
    "item": {"item": "example-item", "available": False, "users": 1, "similar": _SCORED},
    "audience": {"users": [{"user": "ada", "score": 0.52}, {"user": "bob", "score": 0.44}]},
    "settings": _SETTINGS,
    "configure": _SETTINGS,
    "ingest": {"ok": True, "recorded": 1, "identified": 0, "left_out": 0, "rejected": []},
    "history": {"changes": [{"change": 3, "kind": "items", "summary": "4 added, 0 changed", "undone": False}]},
    "undo": {"ok": True, "change": 42},
    "erase": {"ok": True, "found": True},
    "ignore": {"ok": True, "ignored": 1},
    "expire": {"ok": True, "expired": 0},
    "put_placement": _PLACEMENT,
    "placements": {"placements": [_PLACEMENT]},
    "delete_placement": {"ok": True, "found": True},
    "start_experiment": {"name": "experiment-1", "status": "preparing"},
    "experiment": _EXPERIMENT,
    "experiments": {"experiments": [_EXPERIMENT]},
    "stop_experiment": _EXPERIMENT | {"status": "stopped"},
    "promote": _EXPERIMENT | {"status": "stopped", "promoted": "A"},
    "health": {"status": "ready", "ready": True},
    "health_of_lists": {"status": "unwritable", "ready": True},
}
_QUERIES: dict[str, type[bodies.Body]] = {
    "user": bodies.User,
    "export_user": bodies.User,
    "item": bodies.Item,
    "export": bodies.Export,
    "history": bodies.History,
}
_FILES = {"backup": "store.palate", "export": "events.csv"}
_SLATE_OF_ANSWER = """sed 's/.*"slate":"\\([^"]*\\)".*/\\1/'"""


class Example(NamedTuple):
    method: str
    target: str  # the path and the query, without the first slash
    body: dict[str, Any] | None
    file: str | None  # in which to keep its answer
    answer: Any
    command: str = ""


def _example(api: dict[str, Any], method: str, path: str, route: dict[str, Any]) -> Example:
    name, body = route["operationId"], None
    if "requestBody" in route:
        model = route["requestBody"]["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
        body = api["components"]["schemas"][model]["examples"][0]
    query = "?" + urlencode(_QUERIES[name].model_json_schema()["examples"][0]) if name in _QUERIES else ""
    target = (PREFIX * path.startswith("/v1/") + path)[1:] + query
    return Example(method.upper(), target, body, _FILES.get(name), ANSWERS.get(name))


def _curl(example: Example, base: str, key: str) -> str:
    is_implied = example.method == ("GET" if example.body is None else "POST")
    parts = ["curl", *["-X", example.method] * (not is_implied), shlex.quote(base + example.target), key]
    parts += ["--json", shlex.quote(json.dumps(example.body))] * (example.body is not None)
    return " ".join(filter(None, parts + ["-o", example.file or ""] * bool(example.file)))


def examples(api: dict[str, Any], base: str, keyed: bool) -> dict[str, Example]:
    """By the route's function. `base` is the server's address, with a last slash."""
    key, found = '-H "Authorization: Bearer $PALATE_ADMIN_KEY"' * keyed, dict[str, Example]()
    for path, methods in api["paths"].items():
        for method, route in methods.items():
            own = _example(api, method, path, route)
            found[route["operationId"]] = own._replace(command=_curl(own, base, key * ("open" not in route["tags"])))
    # Feedback needs a slate that this store has shown, so its command asks for one first.
    feedback = found["feedback"]
    second = feedback.command.replace((feedback.body or {})["slate"], "'\"$SLATE\"'")
    found["feedback"] = feedback._replace(
        command=f"SLATE=$({found['recommend'].command} -s | {_SLATE_OF_ANSWER})\n{second}"
    )
    return found
