"""`palate.Client`: the engine's verbs, over HTTP."""

import itertools
import json
import math
import random
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import polars as pl
import urllib3

from palate.errors import (
    ConflictError,
    DataError,
    ExpiredSlateError,
    SettingError,
    StoreError,
    UnknownSlateError,
    brief,
)
from palate.slate import NO_SLATE, Slate

Id = str | int
_ERRORS = {401: SettingError, 403: SettingError, 404: UnknownSlateError, 409: ConflictError, 410: ExpiredSlateError}
_REPEATABLE = (
    "feedback",
    "events",
    "similar",
    "onboard",
    "merge",
    "audience",
    "placement",
    "erase",
    "ignore",
    "expire",
    "experiment/start",
)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 120.0
_BATCH_ROWS, _BATCH_BYTES = 1_000, 900_000  # under the 1 MiB that proxies allow by default
_SCORED = {"item": pl.String, "score": pl.Float64}
_MAILED = {"user": pl.String, "rank": pl.Int32, **_SCORED, "slate": pl.String}


def _plain(value: Any) -> Any:
    """Times, numpy's values and any collection, as JSON has them."""
    if hasattr(value, "total_seconds"):
        return f"{value.total_seconds():f}s"
    if hasattr(value, "tolist"):
        return value.tolist()
    return value.isoformat() if hasattr(value, "isoformat") else list(value)


def _as_json(content: Any) -> str:
    try:
        return json.dumps(content, default=_plain, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise DataError(f"Cannot send that as JSON: {error}.") from error


def _batches(rows: Iterable[Any]) -> Iterator[list[Any]]:
    batch, size = list[Any](), 0
    for row in rows:
        length = len(_as_json(row)) + 2
        if batch and (len(batch) == _BATCH_ROWS or size + length > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(row)
        size += length
    if batch:
        yield batch


def _slate(answer: dict[str, Any], options: Mapping[str, Any]) -> Slate:
    def column(name: str, is_asked_for: bool) -> list[Any] | None:
        found = [row[name] for row in answer["items"] if name in row]
        return found if found or (is_asked_for and not answer["items"]) else None

    return Slate(
        answer["slate"],
        [row["item"] for row in answer["items"]],
        [row.get("score", math.nan) for row in answer["items"]],
        answer["personalised"],
        column("reasons", bool(options.get("explain"))),
        answer.get("arm"),
        column("fields", options.get("fields") is not None),
        column("count", bool(options.get("window"))),
    )


class Client:
    """Calls a `palate serve` at `url`, and raises what `Engine` would. Threads may share one.

    A call that meets a busy, restarting or unreachable service is tried again up to `retries` times, with growing
    pauses. One that may have arrived is sent again only if that is harmless: a look-up, feedback, or an event, since
    each is given an id. `token` is a user's, which the site key needs to speak for them.
    That key gets no scores: a slate's are NaN.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        key: str | None = None,
        *,
        retries: int = 6,
        timeout: float = 30,
        token: str | None = None,
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise SettingError(f"The url must look like http://127.0.0.1:8000, not {brief(url)}.")
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key.strip()}"} if key else {})
        headers |= {"Palate-Token": token} if token else {}
        self._url, self._retries = url.rstrip("/"), retries
        self._pool = urllib3.PoolManager(headers=headers, retries=False, timeout=timeout, maxsize=32)

    def _send(self, method: str, route: str, **content: Any) -> urllib3.BaseHTTPResponse:
        repeatable = method == "GET" or route in _REPEATABLE
        for attempt in itertools.count():
            last, asked = attempt >= self._retries, 0.0
            try:
                response = self._pool.request(method, f"{self._url}/v1/{route}", **content)
            except urllib3.exceptions.HTTPError as error:
                unsent = isinstance(error, urllib3.exceptions.ConnectTimeoutError)  # a refused connection is one
                if last or not (repeatable or unsent):
                    warning = (
                        "" if repeatable or unsent else " The call may have taken effect, so it was not sent again."
                    )
                    raise StoreError(f"No Palate service answers at {self._url}: {error}.{warning}") from error
            else:
                wait = response.headers.get("Retry-After", "")  # Palate sends it only if nothing was changed
                refused = response.status == 429 or (response.status == 503 and bool(wait))
                if last or not (refused or (repeatable and response.status in (502, 503, 504))):
                    break
                asked = float(wait) if wait.isdecimal() else 0.0
            time.sleep(min(asked + _FIRST_PAUSE * 2 ** min(attempt, 20) * random.uniform(1, 1.25), _LONGEST_PAUSE))
        return response

    def _call(self, method: str, route: str, **fields: Any) -> Any:
        given = {name: value for name, value in fields.items() if value is not None}
        response = self._send(method, route, **{"fields": given} if method == "GET" else {"body": _as_json(given)})
        return self._parsed(response, self._checked(response))

    def _parsed(self, response: urllib3.BaseHTTPResponse, body: bytes) -> Any:
        try:
            return json.loads(body)
        except ValueError as error:
            raise StoreError(f"No Palate service answers at {self._url}: its status is {response.status}.") from error

    def _checked(self, response: urllib3.BaseHTTPResponse) -> bytes:
        if response.status != 200:
            answer = self._parsed(response, response.data)
            kind = _ERRORS.get(response.status, DataError if response.status in (413, 422) else StoreError)
            raise kind(answer.get("error", f"{self._url} answered {response.status}.")).at(answer.get("field"))
        return response.data

    def recommend(self, user: Id | None = None, k: int | None = None, **options: Any) -> Slate:
        """`options` are those of `Engine.recommend`."""
        return _slate(self._call("POST", "recommend", user=user, k=k, **options), options)

    def page(self, user: Id | None, shelves: Iterable[Mapping[str, Any]], **common: Any) -> list[Slate]:
        shelves = list(shelves)
        answers = self._call("POST", "page", user=user, shelves=shelves, **common)["shelves"]
        return [_slate(answer, common | dict(shelf)) for answer, shelf in zip(answers, shelves, strict=True)]

    def recommend_all(self, k: int = 10, *, users: Iterable[Id], **options: Any) -> pl.DataFrame:
        """Over HTTP, the `users` must be named."""
        parts = (self._call("POST", "recommend_all", users=part, k=k, **options)["lists"] for part in _batches(users))
        return pl.DataFrame([row for part in parts for row in part], _MAILED)

    def put_ontology(self, source: Iterable[Mapping[str, Any]]) -> int:
        return self._call("PUT", "ontology", terms=list(source))["changed"]

    def audience(self, item: Id, k: int = 1000) -> pl.DataFrame:
        users = self._call("POST", "audience", item=item, k=k)["users"]
        return pl.DataFrame(users, {"user": pl.String, "score": pl.Float64})

    def merge(self, visitor: Id, user: Id) -> bool:
        return self._call("POST", "merge", visitor=visitor, user=user)["merged"]

    def put_placement(self, name: str, **settings: Any) -> dict[str, Any]:
        """`settings` are those of `Engine.put_placement`."""
        return self._call("PUT", "placement", name=name, **settings)

    def placements(self) -> list[dict[str, Any]]:
        return self._call("GET", "placements")["placements"]

    def delete_placement(self, name: str, *, version: int | None = None) -> bool:
        return self._call("POST", "placement/delete", name=name, version=version)["found"]

    def slates(self) -> pl.DataFrame:
        return pl.read_parquet(
            self._checked(self._send("GET", "export", fields={"table": "slates", "format": "parquet"}))
        )

    def feedback(
        self,
        slate: str | None,
        clicked: Iterable[Id] | None = None,
        ratings: Mapping[Any, float] | None = None,
        seen: int | None = None,
        *,
        time: Any = None,
    ) -> None:
        if slate is None:
            raise UnknownSlateError(NO_SLATE).at("slate")
        self._call("POST", "feedback", slate=slate, clicked=clicked, ratings=ratings, seen=seen, time=time)

    def record(self, user: Id, item: Id, rating: float | None = None, *, id: Id | None = None, **more: Any) -> None:
        """`more` are the other keywords of `Engine.record`."""
        event = {"id": uuid.uuid4().hex if id is None else id, "user": user, "item": item, "rating": rating}
        self._call("POST", "events", events=[event | more])

    def _put(self, route: str, rows: list[Mapping[str, Any]]) -> int:
        return sum(self._call("PUT", route, **{route: part})["changed"] for part in list(_batches(rows)))

    def put_items(self, source: Iterable[Mapping[str, Any]], *, replace: bool = False, confirm: bool = False) -> int:
        """Many items go in several requests, each taken whole or not at all. With `replace`, all go in one."""
        if replace:
            return self._call("PUT", "items", items=list(source), replace=True, confirm=confirm)["changed"]
        return self._put("items", list(source))

    def put_users(self, source: Iterable[Mapping[str, Any]]) -> int:
        return self._put("users", list(source))

    def onboard(self, user: Id | None = None, k: int = 5, **options: Any) -> pl.DataFrame:
        return pl.DataFrame(self._call("POST", "onboard", user=user, k=k, **options)["items"], _SCORED)

    def features(self) -> pl.DataFrame:
        return pl.DataFrame(self._call("GET", "features")["features"])

    def similar(self, item: Id, k: int = 10, **options: Any) -> pl.DataFrame:
        return pl.DataFrame(self._call("POST", "similar", item=item, k=k, **options)["items"], _SCORED)

    def user(self, user: Id) -> dict[str, Any]:
        return self._call("GET", "user", user=user)

    def export_user(self, user: Id) -> dict[str, Any]:
        return self._call("GET", "user/export", user=user)

    def item(self, item: Id) -> dict[str, Any]:
        return self._call("GET", "item", item=item)

    def stats(self) -> dict[str, Any]:
        return self._call("GET", "stats")

    def configure(self, **settings: Any) -> dict[str, Any]:
        return self._call("PUT" if settings else "GET", "settings", **settings)

    def start_experiment(self, policies: Iterable[Any], shares: Any = None, **options: Any) -> dict[str, Any]:
        return self._call("POST", "experiment/start", policies=policies, shares=shares, **options)

    def experiment(self, name: str | None = None) -> dict[str, Any]:
        return self._call("GET", "experiment", name=name)

    def experiments(self) -> list[dict[str, Any]]:
        return self._call("GET", "experiments")["experiments"]

    def stop_experiment(self, name: str | None = None) -> dict[str, Any]:
        return self._call("POST", "experiment/stop", name=name)

    def promote(self, arm: str | None = None, *, name: str | None = None) -> dict[str, Any]:
        return self._call("POST", "experiment/promote", arm=arm, name=name)

    def erase(self, user: Id | Iterable[Id]) -> bool | int:
        if isinstance(user, str) or not isinstance(user, Iterable):
            return self._call("POST", "erase", user=user)["found"]
        return sum(self._call("POST", "erase", users=part)["found"] for part in _batches(user))

    def ignore(self, user: Id | Iterable[Id], ignored: bool = True) -> int:
        users = [user] if isinstance(user, str) or not isinstance(user, Iterable) else user
        return self._call("POST", "ignore", users=users, ignored=ignored)["ignored"]

    def history(self, most: int = 100) -> pl.DataFrame:
        columns = {"change": pl.Int64, "time": pl.String, "kind": pl.String, "summary": pl.String, "undone": pl.Boolean}
        changes = pl.DataFrame(self._call("GET", "history", most=most)["changes"], columns)
        return changes.with_columns(pl.col("time").str.to_datetime(time_unit="us", time_zone="UTC"))

    def undo(self, change: int) -> int:
        return self._call("POST", "undo", change=change)["change"]

    def ingest(self, records: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
        """Segment's messages, or the records of a JSON Lines import. The answer names those that were `rejected`."""
        return self._call("POST", "ingest", batch=list(records))

    def expire(self, days: float) -> int:
        return self._call("POST", "expire", days=days)["expired"]

    def close(self) -> None:
        self._pool.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
