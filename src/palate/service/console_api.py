"""The routes that only the console's own pages call. They are no part of the public API, and may change."""

from asyncio import to_thread
from collections.abc import Callable
from typing import Annotated, Any

import polars as pl
from fastapi import FastAPI, Query

from palate.data.where import check_where
from palate.engine import merchandising
from palate.engine.engine import labels
from palate.engine.lookups import titled
from palate.ranking.request import Request
from palate.ranking.request_checks import completed
from palate.service import bodies
from palate.service.access import ADMIN
from palate.service.activity import Activity
from palate.service.gate import Gate
from palate.service.monitor import latency
from palate.service.site_api import SITE_ROUTES

_PAGE = 50  # events
_MATCHES = 20


def add_console_routes(app: FastAPI, gate: Gate) -> None:
    worker = gate.worker
    activity = Activity()

    def route(method: str, path: str) -> Callable[[Any], Any]:
        return app.api_route(f"/v1/{path}", methods=[method], tags=[ADMIN], include_in_schema=False)

    @route("GET", "user/events")
    async def timeline(query: Annotated[bodies.Timeline, Query()]) -> Any:
        """A page of a user's events and skips, the newest first."""
        events = await to_thread(worker.engine.timeline, query.user)
        shown = events.slice((query.page - 1) * _PAGE, _PAGE)
        titles = pl.Series(await to_thread(labels, worker.engine, shown["item"].to_list()), dtype=pl.String)
        return {
            "events": shown.with_columns(label=titles).to_dicts(),
            "total": len(events),
            "pages": -(-len(events) // _PAGE),
        }

    @route("GET", "items/find")
    async def find_items(query: Annotated[bodies.Words, Query()]) -> Any:
        """The best-known items whose title or id holds all of the words."""
        items, total = await to_thread(worker.engine.look, titled, query.words, (query.page - 1) * _MATCHES, _MATCHES)
        return {"items": items, "total": total, "pages": -(-total // _MATCHES)}

    @route("GET", "attributes")
    async def attributes() -> Any:
        """What a rule may be built of."""
        return {"attributes": await to_thread(worker.engine.look, merchandising.attributes)}

    @route("GET", "items/count")
    async def count_items(query: Annotated[bodies.Filter, Query()]) -> Any:
        """How many items on offer meet a filter."""
        return await to_thread(worker.engine.look, merchandising.count_matching, check_where(query.where))

    @route("GET", "activity")
    async def recent_activity(query: Annotated[bodies.Window, Query()]) -> Any:
        """The dashboard's figures."""
        figures = await to_thread(activity.figures, worker.transactions, query.window)
        reports = list(gate.reports().values())
        return figures | {"latency": latency(reports, SITE_ROUTES), "damaged": max(own["damaged"] for own in reports)}

    @route("POST", "placement/preview")
    async def preview(body: bodies.Preview) -> Any:
        """The list that a placement would give, were it saved with these settings. Nothing is changed or logged."""
        settings = dict(vars(body))
        user, missing = settings.pop("user"), settings.pop("missing")
        del settings["version"]
        asked = {name: settings.pop(name) for name in ("k", "context", "candidates", "query")}
        request = completed(Request(placement=settings.pop("name"), **asked))
        return await to_thread(worker.engine.preview, user, request, settings, missing)
