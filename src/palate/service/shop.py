"""The demo's storefront, and the made-up visitors who browse it."""

import contextlib
import itertools
import threading
from asyncio import to_thread
from typing import Any

import numpy as np
from fastapi import FastAPI
from starlette.responses import Response

from palate.client import Client
from palate.data.synthetic import GENRES, Cinema
from palate.engine.engine import Engine
from palate.errors import PalateError
from palate.service.access import SITE
from palate.service.gate import Gate
from palate.service.pages import hidden_route, page

VISITS_A_SECOND = 20
_VISITORS = 400


def stock_shelves(store: str, world: Cinema) -> None:
    with Engine(store) as engine:
        engine.import_events(world.ratings)
        engine.put_items([{"item": film, "genre": genre} for film, genre in world.genres.items()])


def add_shop(app: FastAPI, gate: Gate) -> None:
    @hidden_route(app, "/shop", SITE)
    async def shop() -> Response:
        return page("shop.html", genres=GENRES, shop=True)

    @hidden_route(app, "/shop/genres", SITE)
    async def genres() -> Any:
        return dict((await to_thread(gate.worker.engine.items)).select("item", "genre").rows())


def browse(url: str, genres: dict[str, str], closing: threading.Event) -> None:
    """Each visitor loves one genre, reads from the top, and is replaced by another in time."""
    rng, kinds = np.random.default_rng(0), list(GENRES)
    with Client(url, retries=0) as client:
        for visit in itertools.count():
            if closing.wait(rng.exponential(1 / VISITS_A_SECOND)):
                return
            visitor = int(rng.integers(_VISITORS)) + visit // 20
            with contextlib.suppress(PalateError):  # the service is starting or stopping
                slate = client.recommend(f"visitor-{visitor}", k=6)
                loved = np.array([genres.get(film) == kinds[visitor % len(kinds)] for film in slate.items])
                tempted = np.flatnonzero(rng.random(len(loved)) < np.where(loved, 0.45, 0.02))
                client.feedback(slate.id, clicked=[slate.items[at] for at in tempted[:1]])
