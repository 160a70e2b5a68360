"""The demo's storefront, and the made-up visitors who browse it."""

import contextlib
import itertools
import threading
import zlib
from asyncio import to_thread
from typing import Any

import numpy as np
from fastapi import FastAPI
from starlette.responses import Response

from palate.client import Client
from palate.data.synthetic import GENRES, Cinema
from palate.engine import recording
from palate.engine.engine import Engine
from palate.errors import PalateError
from palate.service.access import SITE
from palate.service.bodies import Body, Id, Ids
from palate.service.gate import Gate
from palate.service.pages import hidden_route
from palate.service.rendering import page
from palate.tokens import user_token

VISITS_A_SECOND = 20
_VISITORS = 400


class SignIn(Body):
    user: Id


class Order(SignIn):
    order: Id
    films: Ids


def price_of(film: str) -> float:
    return 2.99 + zlib.crc32(film.encode()) % 12


def stock_shelves(store: str, world: Cinema) -> None:
    with Engine(store) as engine:
        engine.import_events(world.ratings)
        engine.put_items(
            [
                {"item": film, "title": film, "genre": genre, "price": price_of(film)}
                for film, genre in world.genres.items()
            ]
        )
        engine.configure(public=["title", "genre", "price"])


def add_shop(app: FastAPI, gate: Gate) -> None:
    @hidden_route(app, "/shop", SITE)
    async def shop() -> Response:
        return page("shop.html", genres=GENRES, shop=True)

    @hidden_route(app, "/shop/films", SITE)
    async def films() -> Any:
        table = await to_thread(gate.worker.engine.items)
        return {film.pop("item"): film for film in table.select("item", "genre", "price").to_dicts()}

    @app.post("/shop/token", tags=[SITE], include_in_schema=False)
    async def token(body: SignIn) -> Any:
        """It stands in for a shop's sign-in, and asks for no password."""
        return {"token": user_token(body.user, gate.access.secrets[0])}

    @app.post("/shop/checkout", tags=[SITE], include_in_schema=False)
    async def checkout(body: Order) -> Any:
        """It stands in for a shop's back end, which alone reports what was paid."""
        purchases = [
            recording.check_event(
                body.user, film, kind="purchase", value=price_of(film), order=body.order, id=body.order
            )
            for film in body.films
        ]
        return {"recorded": (await gate.worker.commit(recording.record(purchases))).new}


def browse(url: str, genres: dict[str, str], closing: threading.Event) -> None:
    """Each visitor loves one genre, reads from the top, sometimes buys, and is replaced by another in time."""
    rng, kinds = np.random.default_rng(0), list(GENRES)
    with Client(url, retries=0) as client:
        for visit in itertools.count():
            if closing.wait(rng.exponential(1 / VISITS_A_SECOND)):
                return
            visitor = int(rng.integers(_VISITORS)) + visit // 20
            with contextlib.suppress(PalateError):  # the service is starting or stopping
                user, placement = f"visitor-{visitor}", str(rng.choice(("home", "trending", "new"), p=(0.8, 0.1, 0.1)))
                slate = client.recommend(user, k=6, placement=placement)
                loved = np.array([genres.get(film) == kinds[visitor % len(kinds)] for film in slate.items])
                tempted = np.flatnonzero(rng.random(len(loved)) < np.where(loved, 0.45, 0.02))
                client.feedback(slate.id, clicked=[slate.items[at] for at in tempted[:1]])
                if len(tempted) and rng.random() < 0.2:
                    film = slate.items[tempted[0]]
                    client.record(user, film, kind="purchase", value=price_of(film), slate=slate.id)
