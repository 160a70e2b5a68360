"""The routes under /v1 that need the server key or the admin key."""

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
from palate.engine import ingesting
from palate.engine.changes import feeds
from palate.engine.embedding import with_embeddings
from palate.errors import DataError, StoreError
from palate.service import answers, bodies
from palate.service.access import ADMIN, SERVER
from palate.service.gate import Gate

_FILE = {200: {"description": "A file.", "content": {"application/octet-stream": {}}}}


def route_adder(app: FastAPI, role: str) -> Callable[..., Callable[[Any], Any]]:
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


def add_back_end_routes(app: FastAPI, gate: Gate) -> None:
    route, worker = route_adder(app, SERVER), gate.worker

    @route("PUT", "items", answers.Changed, 409)
    async def put_items(body: bodies.Items) -> Any:
        """Add or change items. One that is hidden or sold out leaves every list at once."""
        rows = await to_thread(with_embeddings, worker.transactions, merged(body.items))  # type: ignore[arg-type]
        operation = feeds.put("item", rows, replace=body.replace, confirm=body.confirm)
        return {"ok": True, "changed": await worker.commit(operation)}

    @route("PUT", "users", answers.Changed)
    async def put_users(body: bodies.Users) -> Any:
        """Add or change what is known of users."""
        return {"ok": True, "changed": await worker.commit(feeds.put("user", merged(body.users)))}  # type: ignore[arg-type]

    @route("POST", "ingest", answers.Ingested)
    async def ingest(body: bodies.Ingest) -> Any:
        """Segment's track, identify and batch messages, or the records of a JSON Lines import.

        A bad one harms no other. The query may name the field of any role, as in `?item=properties.sku`.
        """
        return {"ok": True} | await to_thread(ingesting.ingest, worker.transactions, **body.model_extra or {})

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

    @route("POST", "recommend_all", answers.MailedLists)
    async def recommend_all(body: bodies.Mailing) -> Any:
        """Some users' lists for a mailing, each with the slate that takes its feedback."""
        given = body.model_dump(exclude_none=True)
        return {"lists": (await to_thread(worker.engine.recommend_all, **given)).to_dicts()}

    @route("POST", "audience", answers.Members)
    async def audience(body: bodies.Audience) -> Any:
        """The users who are most likely to want an item, among those who may be shown it."""
        return {"users": (await to_thread(worker.engine.audience, body.item, body.k or 1000)).to_dicts()}


def add_admin_routes(app: FastAPI, gate: Gate) -> None:
    route, worker = route_adder(app, ADMIN), gate.worker

    @route("GET", "user/export", answers.PersonalData)
    async def export_user(query: Annotated[bodies.User, Query()]) -> Any:
        """All that the store holds of one person."""
        return await to_thread(worker.engine.export_user, query.user)

    @route("GET", "settings", dict[str, Any])
    async def settings() -> Any:
        """The store's settings."""
        return await to_thread(worker.engine.configure)

    @route("PUT", "settings", dict[str, Any])
    async def configure(body: bodies.Settings) -> Any:
        """Change some settings. The history is relearned in the background, and the old policy serves meanwhile."""
        return await to_thread(worker.engine.configure, **body.model_dump())

    @route("PUT", "ontology", answers.Changed)
    async def put_ontology(body: bodies.Ontology) -> Any:
        """Replace the terms that are kinds of others, or the same as others. The old ones serve while it relearns."""
        return {"ok": True, "changed": await to_thread(worker.engine.put_ontology, body.terms)}

    @route("GET", "history", answers.History)
    async def history(query: Annotated[bodies.History, Query()]) -> Any:
        """The latest imports, feeds, settings, placements and promotions, the newest first."""
        return {"changes": (await to_thread(worker.engine.history, query.most)).to_dicts()}

    @route("POST", "undo", answers.Undone, 409)
    async def undo(body: bodies.Undo) -> Any:
        """Take a change back, and keep all that came after it. The old state serves during any relearning."""
        return {"ok": True, "change": await to_thread(worker.engine.undo, body.change)}

    @route("POST", "erase", answers.Erased)
    async def erase(body: bodies.Erase) -> Any:
        """Delete all that the store holds of a user, or of many."""
        return {"ok": True, "found": await to_thread(worker.engine.erase, body.user or body.users or [])}

    @route("POST", "ignore", answers.Ignored)
    async def ignore(body: bodies.Ignore) -> Any:
        """Learn nothing from some users, such as a crawler, also in retrospect. Their events stay."""
        return {"ok": True, "ignored": await to_thread(worker.engine.ignore, body.users, body.ignored)}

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
    route, worker = route_adder(app, ADMIN), gate.worker

    @route("PUT", "placement", answers.SavedPlacement, 409)
    async def put_placement(body: bodies.Placement) -> Any:
        """Make or replace a placement. It is in force at once."""
        return await to_thread(worker.engine.put_placement, **vars(body))

    @route("GET", "placements", answers.Placements)
    async def placements() -> Any:
        """Each placement's settings, the weights that it has learned, and what it has earned."""
        return {"placements": await to_thread(worker.engine.placements)}

    @route("POST", "placement/delete", answers.Deleted, 409)
    async def delete_placement(body: bodies.PlacementName) -> Any:
        """Delete a placement. A built-in one gets its first settings again."""
        return {"ok": True, "found": await to_thread(worker.engine.delete_placement, body.name, version=body.version)}


def add_experiment_routes(app: FastAPI, gate: Gate) -> None:
    route, worker = route_adder(app, ADMIN), gate.worker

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

    @route("POST", "experiment/stop", answers.Experiment, 409)
    async def stop_experiment(body: bodies.Stop) -> Any:
        """Keep the result as it stands, and serve everyone with the store's policy again."""
        return await to_thread(worker.engine.stop_experiment, body.name)

    @route("POST", "experiment/promote", answers.Experiment, 409)
    async def promote(body: bodies.Promotion) -> Any:
        """Stop the latest experiment, and give everyone what an arm changed."""
        return await to_thread(worker.engine.promote, body.arm, name=body.name)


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
