"""The routes that a browser may call, with the site key. A back end calls them too, with fewer limits."""

from asyncio import gather, to_thread
from typing import Any

import polars as pl
from fastapi import FastAPI

from palate.engine import operations, recording
from palate.engine.browsers import Browser
from palate.engine.slates import Recommend
from palate.ranking.request import DEFAULT_K, Request
from palate.ranking.request_checks import completed
from palate.service import answers, bodies
from palate.service.access import SITE
from palate.service.api import route_adder
from palate.service.gate import Gate
from palate.service.refusals import Refusal
from palate.slate import Slate

SITE_ROUTES = ["/v1/recommend", "/v1/page", "/v1/feedback", "/v1/events", "/v1/merge", "/v1/similar", "/v1/onboard"]
_LIMITS = {"k": 100, "exclude": 500, "candidates": 500, "events": 100}  # with the site key
_MOST_ON_A_PAGE = 200  # items, likewise
_MOST_QUESTIONS = 20  # likewise. Each costs as much as a list


def _check_limits(body: bodies.Body, **lower: int) -> None:
    for field, limit in (_LIMITS | lower).items():
        given = getattr(body, field, None) or 0
        if (given if isinstance(given, int) else len(given)) > limit:
            raise Refusal(422, f"With the site key, {field} is limited to {limit}. Use PALATE_SERVER_KEY.").at(field)


def _request(body: bodies.Body, browser: Browser | None) -> Request:
    request = Request(**{name: own for name, own in vars(body).items() if name not in ("user", "shelves")})
    if browser:
        _check_limits(body)
    return request._replace(time=None) if browser and request.time is not None else request


def _shown(slate: Slate, browser: Browser | None) -> dict[str, Any]:
    return slate.as_public_json() if browser else slate.as_json()


def _items(found: pl.DataFrame, browser: Browser | None) -> dict[str, Any]:
    return {"items": (found.drop("score") if browser else found).to_dicts()}


def add_site_routes(app: FastAPI, gate: Gate) -> None:
    route, worker, browsers = route_adder(app, SITE), gate.worker, gate.browsers

    async def admit(body: bodies.Body, user: str | None, request: Request, **limits: int) -> Browser | None:
        if browser := browsers.current():
            _check_limits(body, **limits)
            await to_thread(worker.engine.admit, browser, user, request)
        return browser

    @route("POST", "recommend", answers.Slate, 404, 410)
    async def recommend(body: bodies.Recommend) -> Any:
        """The best items that a user may be shown. It learns nothing until feedback comes."""
        browser = browsers.current()
        slate = await worker.commit(Recommend(body.user, completed(_request(body, browser)), browser=browser))
        return _shown(slate, browser)

    @route("POST", "page", answers.Shelves, 404, 410)
    async def page(body: bodies.Page) -> Any:
        """A list for each shelf of a page, with no item twice."""
        if browser := browsers.current():
            asked = sum(shelf.k or body.k or DEFAULT_K for shelf in body.shelves)
            if asked > _MOST_ON_A_PAGE:
                raise Refusal(422, f"With the site key, a page is limited to {_MOST_ON_A_PAGE} items.").at("shelves")
        shelves = [_request(shelf, browser) for shelf in body.shelves]
        asked_for = operations.page(body.user, shelves, _request(body, browser), browser)
        slates = await gather(*map(worker.commit, asked_for))
        return {"shelves": [_shown(slate, browser) for slate in slates]}

    @route("POST", "feedback", answers.Done, 404, 410)
    async def feedback(body: bodies.Feedback) -> Any:
        """What came of a list. A later report adds to an earlier one, and nothing counts twice."""
        browser = browsers.current(1, body.token)
        if not browsers.is_crawler():
            clicks, ratings = body.clicked or [], body.ratings or {}
            await worker.commit(recording.checked_feedback(body.slate, clicks, ratings, body.seen, browser, body.time))
        return {"ok": True}

    @route("POST", "events", answers.Recorded, 404)
    async def record(body: bodies.Events) -> Any:
        """Things that happened outside a list. All are taken, or none."""
        if browser := browsers.current(min(len(body.events), _LIMITS["events"])):
            _check_limits(body)
        if browsers.is_crawler():
            return {"ok": True, "recorded": 0}
        new, unknown = await worker.commit(recording.record(body.events, browser))  # type: ignore[arg-type]
        return {"ok": True, "recorded": new} | ({"unknown_kinds": dict(unknown)} if unknown else {})

    @route("POST", "merge", answers.Merged)
    async def merge(body: bodies.Merge) -> Any:
        """A visitor has signed in: from now on the two ids are one person. It is safe to repeat."""
        operation = operations.merge_visitor(body.visitor, body.user, browsers.current(1))
        return {"ok": True, "merged": await worker.commit(operation)}

    @route("POST", "similar", answers.Neighbours)
    async def similar(body: bodies.Similar) -> Any:
        """The items most like one. An unknown item gets the popular ones."""
        request = Request(k=body.k or 10, exclude=body.exclude, where=body.where)
        browser = await admit(body, None, request)
        return _items(await to_thread(worker.engine.checked_similar, body.item, request), browser)

    @route("POST", "onboard", answers.Neighbours)
    async def onboard(body: bodies.Onboard) -> Any:
        """The items to ask a new user about. Send their answers as events."""
        request = Request(k=body.k or 5, candidates=body.candidates, exclude=body.exclude, where=body.where)
        browser = await admit(body, body.user, request, k=_MOST_QUESTIONS)
        return _items(await to_thread(worker.engine.checked_onboard, body.user, request), browser)
