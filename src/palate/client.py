"""`palate.Client`: the engine's verbs, over HTTP."""

import json
import uuid
from collections.abc import Iterable, Mapping
from typing import Any, Self

import polars as pl
import urllib3

from palate.errors import DataError, ExpiredSlateError, SettingError, StoreError, UnknownSlateError, brief
from palate.slate import Slate

Id = str | int
_ERRORS = {401: SettingError, 403: SettingError, 404: UnknownSlateError, 410: ExpiredSlateError}
_BATCH = 1_000
_SCORED = {"item": pl.String, "score": pl.Float64}


def _plain(value: Any) -> Any:
    """Times, numpy's values and any collection, as JSON has them."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return value.isoformat() if hasattr(value, "isoformat") else list(value)


class Client:
    """Calls a `palate serve` at `url`, and raises what `Engine` would. Threads may share one.

    A call that meets a busy, restarting or unreachable service is tried again up to `retries` times, with growing
    pauses. That is safe: feedback counts once, and each event is given an id.
    """

    def __init__(
        self, url: str = "http://127.0.0.1:8000", key: str | None = None, *, retries: int = 6, timeout: float = 30
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise SettingError(f"The url must look like http://127.0.0.1:8000, not {brief(url)}.")
        again = urllib3.Retry(
            retries,
            redirect=False,
            allowed_methods=None,
            status_forcelist=[429, 502, 503, 504],
            backoff_factor=0.2,
            backoff_jitter=0.2,
            raise_on_status=False,
        )
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key.strip()}"} if key else {})
        self._url = url.rstrip("/")
        self._pool = urllib3.PoolManager(headers=headers, retries=again, timeout=timeout, maxsize=32)

    def _call(self, method: str, route: str, **fields: Any) -> Any:
        url, given = f"{self._url}/v1/{route}", {name: value for name, value in fields.items() if value is not None}
        try:
            if method == "GET":
                response = self._pool.request(method, url, fields=given)
            else:
                response = self._pool.request(method, url, body=json.dumps(given, default=_plain, allow_nan=False))
            answer = json.loads(response.data)
        except (urllib3.exceptions.HTTPError, json.JSONDecodeError) as error:
            raise StoreError(f"No Palate service answers at {self._url}: {error}") from error
        except (TypeError, ValueError) as error:
            raise DataError(f"Cannot send that as JSON: {error}.") from error
        if response.status != 200:
            kind = _ERRORS.get(response.status, DataError if response.status in (413, 422) else StoreError)
            raise kind(answer.get("error", f"{self._url} answered {response.status}.")).at(answer.get("field"))
        return answer

    def recommend(self, user: Id | None = None, k: int = 10, **options: Any) -> Slate:
        """`options` are those of `Engine.recommend`."""
        answer = self._call("POST", "recommend", user=user, k=k, **options)
        items, scores = ([row[name] for row in answer["items"]] for name in ("item", "score"))
        reasons = [row["reasons"] for row in answer["items"]] if options.get("explain") else None
        return Slate(answer["slate"], items, scores, answer["personalised"], reasons, answer.get("arm"))

    def feedback(
        self,
        slate: str,
        clicked: Iterable[Id] | None = None,
        ratings: Mapping[Any, float] | None = None,
        seen: int | None = None,
    ) -> None:
        self._call("POST", "feedback", slate=slate, clicked=clicked, ratings=ratings, seen=seen)

    def record(self, user: Id, item: Id, rating: float | None = None, *, id: Id | None = None, **more: Any) -> None:
        """`more` are the `kind`, `count` and `time` of `Engine.record`."""
        event = {"id": uuid.uuid4().hex if id is None else id, "user": user, "item": item, "rating": rating}
        self._call("POST", "events", events=[event | more])

    def _put(self, route: str, rows: list[Mapping[str, Any]]) -> int:
        parts = [rows[at : at + _BATCH] for at in range(0, len(rows), _BATCH)]
        return sum(self._call("PUT", route, **{route: part})["changed"] for part in parts)

    def put_items(self, source: Iterable[Mapping[str, Any]]) -> int:
        """Many items go in several requests, each of which is taken whole or not at all."""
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

    def item(self, item: Id) -> dict[str, Any]:
        return self._call("GET", "item", item=item)

    def stats(self) -> dict[str, Any]:
        return self._call("GET", "stats")

    def configure(self, **settings: Any) -> dict[str, Any]:
        return self._call("PUT", "settings", **settings)

    def start_experiment(self, policies: Iterable[str], shares: Any = None, **options: Any) -> dict[str, Any]:
        return self._call("POST", "experiment/start", policies=policies, shares=shares, **options)

    def experiment(self, name: str | None = None) -> dict[str, Any]:
        return self._call("GET", "experiment", name=name)

    def experiments(self) -> list[dict[str, Any]]:
        return self._call("GET", "experiments")["experiments"]

    def stop_experiment(self) -> dict[str, Any]:
        return self._call("POST", "experiment/stop")

    def promote(self, arm: str | None = None) -> dict[str, Any]:
        return self._call("POST", "experiment/promote", arm=arm)

    def erase(self, user: Id) -> bool:
        return self._call("POST", "erase", user=user)["found"]

    def expire(self, days: float) -> int:
        return self._call("POST", "expire", days=days)["expired"]

    def close(self) -> None:
        self._pool.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
