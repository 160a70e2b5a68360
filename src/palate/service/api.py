"""The routes under /v1."""

import tempfile
from asyncio import to_thread
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Query
from starlette.background import BackgroundTask
from starlette.responses import FileResponse, Response

from palate.data.attributes import merged
from palate.data.write import write_events, write_table, write_users
from palate.engine import operations
from palate.engine.slates import Recommend
from palate.errors import DataError, StoreError
from palate.ranking.request import new_request
from palate.service import answers, bodies
from palate.service.access import ADMIN, SITE
from palate.service.callers import CALLER, Caller
from palate.service.gate import Gate

SITE_ROUTES = ["/v1/recommend", "/v1/feedback", "/v1/events", "/v1/merge", "/v1/similar", "/v1/onboard"]
_FILE = {200: {"description": "A file.", "content": {"application/octet-stream": {}}}}


def _adder(app: FastAPI, role: str) -> Callable[..., Callable[[Any], Any]]:
    def route(method: str, path: str, answer: Any, *statuses: int) -> Callable[[Any], Any]:
        refusals = answers.refusals(401, 403, 413, 422, 429, 503, *statuses)
        kind = {"response_class": Response} if answer is None else {}
        return app.api_route(
            f"/v1/{path}",
            methods=[method],
            tags=[role],
            response_model=answer,
            responses=refusals | (_FILE if answer is None else {}),
            openapi_extra={"security": [{"key": []}, {}]},
            **kind,  # type: ignore[arg-type]
        )

    return route


def add_site_routes(app: FastAPI, gate: Gate) -> None:
    route, worker = _adder(app, SITE), gate.worker

    async def speaking_for(*users: str | None) -> Caller:
        await (caller := CALLER.get()).speak_for(users, worker.engine.owners)
        return caller

    async def request_of(**parts: Any) -> dict[str, Any]:
        await CALLER.get().filter_by(request := new_request(**parts), worker.engine.private)
        return request

    @route("POST", "recommend", answers.Slate, 404, 410)
    async def recommend(body: bodies.Recommend) -> Any:
        """The best items that a user may be shown. It learns nothing until feedback comes."""
        request = await request_of(**{name: own for name, own in vars(body).items() if name != "user"})
        caller = await speaking_for(body.user)
        return (await worker.commit(Recommend(body.user, request, only_public=caller.is_site))).as_json()

    @route("POST", "feedback", answers.Done, 404, 410)
    async def feedback(body: bodies.Feedback) -> Any:
        """What came of a list. A later report adds to an earlier one, and nothing counts twice."""
        await worker.commit(operations.checked_feedback(body.slate, body.clicked or [], body.ratings or {}, body.seen))
        return {"ok": True}

    @route("POST", "events", answers.Recorded, 404)
    async def record(body: bodies.Events) -> Any:
        """Things that happened outside a list. All are taken, or none."""
        await speaking_for(*(reported.event.user for reported in body.events))  # type: ignore[attr-defined]
        return {"ok": True, "recorded": await worker.commit(operations.record(body.events))}  # type: ignore[arg-type]

    @route("POST", "merge", answers.Merged)
    async def merge(body: bodies.Merge) -> Any:
        """A visitor has signed in: from now on the two ids are one person. It is safe to repeat."""
        (await speaking_for(body.user)).merge(body.visitor)
        return {"ok": True, "merged": await worker.commit(operations.merge_visitor(body.visitor, body.user))}

    @route("POST", "similar", answers.Neighbours)
    async def similar(body: bodies.Similar) -> Any:
        """The items most like one. An unknown item gets the popular ones."""
        request = await request_of(k=body.k or 10, exclude=body.exclude, where=body.where)
        return {"items": (await to_thread(worker.engine.checked_similar, body.item, request)).to_dicts()}

    @route("POST", "onboard", answers.Neighbours)
    async def onboard(body: bodies.Onboard) -> Any:
        """The items to ask a new user about. Send their answers as events."""
        await speaking_for(body.user)
        request = await request_of(k=body.k or 5, candidates=body.candidates, exclude=body.exclude, where=body.where)
        return {"items": (await to_thread(worker.engine.checked_onboard, body.user, request)).to_dicts()}


def add_admin_routes(app: FastAPI, gate: Gate) -> None:
    route, worker = _adder(app, ADMIN), gate.worker

    @route("PUT", "items", answers.Changed)
    async def put_items(body: bodies.Items) -> Any:
        """Add or change items. One that is hidden or sold out leaves every list at once."""
        return {"ok": True, "changed": await worker.commit(operations.put("item", merged(body.items)))}  # type: ignore[arg-type]

    @route("PUT", "users", answers.Changed)
    async def put_users(body: bodies.Users) -> Any:
        """Add or change what is known of users."""
        return {"ok": True, "changed": await worker.commit(operations.put("user", merged(body.users)))}  # type: ignore[arg-type]

    @route("GET", "features", answers.Features)
    async def features() -> Any:
        """The kind of each attribute. The setting `kinds` overrides it."""
        return {"features": (await to_thread(worker.engine.features)).to_dicts()}

    @route("GET", "stats", answers.Stats)
    async def stats() -> Any:
        """What the store holds."""
        return await to_thread(worker.engine.stats)

    @route("GET", "user", answers.User)
    async def user(query: Annotated[bodies.User, Query()]) -> Any:
        """A user's history and current list."""
        return await to_thread(worker.engine.user, query.user)

    @route("GET", "item", answers.Item)
    async def item(query: Annotated[bodies.Item, Query()]) -> Any:
        """An item's counts, attributes and neighbours."""
        return await to_thread(worker.engine.item, query.item)

    @route("POST", "audience", answers.Audience)
    async def audience(body: bodies.Audience) -> Any:
        """The users who are most likely to want an item, among those who may be shown it."""
        return {"users": (await to_thread(worker.engine.audience, body.item, body.k or 1000)).to_dicts()}

    @route("GET", "settings", dict[str, Any])
    async def settings() -> Any:
        """The store's settings."""
        return await to_thread(worker.engine.configure)

    @route("PUT", "settings", dict[str, Any])
    async def configure(body: bodies.Settings) -> Any:
        """Change some settings. The history is relearned in the background, and the old policy serves meanwhile."""
        return await to_thread(worker.engine.configure, **body.model_dump())

    @route("POST", "erase", answers.Erased)
    async def erase(body: bodies.Erase) -> Any:
        """Delete all that the store holds of a user, or of many."""
        return {"ok": True, "found": await to_thread(worker.engine.erase, body.user or body.users or [])}

    @route("POST", "expire", answers.Expired)
    async def expire(body: bodies.Expire) -> Any:
        """Delete old slates. What they taught stays, and feedback for them gets 410."""
        return {"ok": True, "expired": await to_thread(worker.engine.expire, body.days)}

    @route("GET", "backup", None)
    async def backup() -> Any:
        """The whole store as one file, which `palate import` makes a new store of."""
        return await to_thread(_download, "store.palate", worker.engine.backup)

    @route("GET", "export", None)
    async def export(query: Annotated[bodies.Export, Query()]) -> Any:
        """The events, the items or the users, as a table that `palate import` reads; or the slates."""
        write = {"events": write_events, "users": write_users}.get(query.table, write_table)
        table = getattr(worker.engine, query.table)
        return await to_thread(_download, f"{query.table}.{query.format}", lambda path: write(table(), path))


def add_placement_routes(app: FastAPI, gate: Gate) -> None:
    route, worker = _adder(app, ADMIN), gate.worker

    @route("PUT", "placement", answers.Placement)
    async def put_placement(body: bodies.Placement) -> Any:
        """Make or replace a placement. It is in force at once."""
        return await to_thread(worker.engine.put_placement, **vars(body))

    @route("GET", "placements", answers.Placements)
    async def placements() -> Any:
        """Each placement's settings, the weights that it has learned, and what it has earned."""
        return {"placements": await to_thread(worker.engine.placements)}

    @route("POST", "placement/delete", answers.Deleted)
    async def delete_placement(body: bodies.PlacementName) -> Any:
        """Delete a placement. A built-in one gets its first settings again."""
        return {"ok": True, "found": await to_thread(worker.engine.delete_placement, body.name)}


def add_experiment_routes(app: FastAPI, gate: Gate) -> None:
    route, worker = _adder(app, ADMIN), gate.worker

    @route("POST", "experiment/start", answers.Experiment)
    async def start_experiment(body: bodies.Plan) -> Any:
        """Split the users between policies. The arms learn the history in the background, and then take over."""
        return await to_thread(worker.engine.start_experiment, **body.model_dump(exclude_none=True))

    @route("GET", "experiment", answers.Experiment)
    async def experiment(query: Annotated[bodies.Named, Query()]) -> Any:
        """How the arms compare, by user. The intervals hold however often you look."""
        return await to_thread(worker.engine.experiment, query.name)

    @route("GET", "experiments", answers.Experiments)
    async def experiments() -> Any:
        """Every experiment, the latest first."""
        return {"experiments": await to_thread(worker.engine.experiments)}

    @route("POST", "experiment/stop", answers.Experiment)
    async def stop_experiment() -> Any:
        """Keep the result as it stands, and serve everyone with the store's policy again."""
        return await to_thread(worker.engine.stop_experiment)

    @route("POST", "experiment/promote", answers.Experiment)
    async def promote(body: bodies.Promotion) -> Any:
        """Stop the latest experiment, and make an arm's policy the store's."""
        return await to_thread(worker.engine.promote, body.arm)


def _download(name: str, write: Callable[[Path], None]) -> Response:
    """The folder is deleted once the file is sent, or when the answer is dropped."""
    try:
        folder = tempfile.TemporaryDirectory(prefix="palate-")
        write(path := Path(folder.name, name))
    except (OSError, DataError) as error:
        raise StoreError(str(error)) from error
    return FileResponse(
        path, filename=name, media_type="application/octet-stream", background=BackgroundTask(folder.cleanup)
    )
