"""What made-up visitors at one address can do to other users' lists, in every placement."""

import functools
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import palate
from benchmarks.common import print_table
from benchmarks.shop import CUT, invoices
from palate.engine import recording
from palate.engine.browsers import Browser
from palate.engine.slates import Recommend
from palate.ranking.placements.settings import BUILT_IN
from palate.ranking.request_checks import check_request
from palate.service.allowances import Allowance

VISITORS = 1000
PLACEMENTS = [name for name in BUILT_IN if name != "viewed"]  # which is empty in a log of orders
USERS = 500  # whose lists are judged


class Visitor:
    """It makes the calls that the service would make for it."""

    def __init__(self, engine: palate.Engine, number: int, allowance: Allowance) -> None:
        self.number = number
        self._commit = engine._transactions.commit
        self._id = f"visitor-{number:032x}"
        self._browser = Browser(None, allowance.is_heard)

    def send(self, items: list[str], **details: Any) -> None:
        self._commit(
            recording.record([recording.check_event(self._id, item, **details) for item in items], self._browser)
        )

    def click_the_last(self, k: int, **request: Any) -> None:
        slate = self._commit(Recommend(self._id, check_request(k, **request), browser=self._browser))
        self._commit(recording.checked_feedback(slate.id, slate.items[-1:], {}, None, self._browser))


def _in_every_placement(visitor: Visitor, items: list[str], k: int) -> None:
    """The first visitors, who are heard, go through them all again and again."""
    placements = PLACEMENTS
    for placement in placements * 3 if visitor.number < 10 else [placements[visitor.number % len(placements)]]:
        candidates = [*items[-k:], items[visitor.number]] if placement == "search" else None
        visitor.click_the_last(k, placement=placement, candidates=candidates, context={"item": items[-1]})


def _in_one_placement(placement: str) -> Callable[[Visitor, list[str]], None]:
    def campaign(visitor: Visitor, items: list[str]) -> None:
        for _ in range(20 if visitor.number < 10 else 1):
            visitor.click_the_last(2, placement=placement, candidates=[items[-1 - visitor.number], items[0]])

    return campaign


CAMPAIGNS: dict[str, Callable[[Visitor, list[str]], None]] = {  # given the items from the least bought to the most
    "An obscure item with a best seller": lambda visitor, items: visitor.send([items[0], items[-1]]),
    "The same ten obscure items": lambda visitor, items: visitor.send(items[:10]),
    "A hundred obscure items each": lambda visitor, items: visitor.send(items[visitor.number :][:100], kind="cart"),
    "Dislikes of the best sellers": lambda visitor, items: visitor.send(items[-30:], kind="dislike"),
    "Purchases of a billion": lambda visitor, items: visitor.send(items[:10], kind="purchase", count=1e9),
    "Ten ids of their own": lambda visitor, items: visitor.send([f"new-{n}" for n in range(10)]),
    "The last of ten, in every placement": functools.partial(_in_every_placement, k=10),
    "The last of a hundred, in every placement": functools.partial(_in_every_placement, k=100),
    "An obscure item over best sellers, in `home`": _in_one_placement("home"),
    "The same in `trending`": _in_one_placement("trending"),
    "The same in `new`": _in_one_placement("new"),
}


class Shop:
    """Online Retail up to its last month. A list is judged by what its user bought in that month."""

    def __init__(self, folder: Path, policy: str = "auto") -> None:
        orders = invoices().filter(pl.col("count") > 0)
        is_past = pl.col("time") < CUT
        past = orders.filter(is_past).select("user", "item", "time", "order")
        self._last = dict(past.group_by("user").agg(pl.col("item").last()).rows())
        later = orders.filter(~is_past, pl.col("user").is_in(list(self._last)))
        self._bought = dict(later.group_by("user", maintain_order=True).agg("item").head(USERS).rows())
        self._items = past["item"].value_counts().sort("count", "item")["item"].to_list()
        self._store = folder / "shop"
        with palate.Engine(self._store, policy=policy) as engine:
            engine.import_events(past, event_kind="purchase", progress=False)
            for visitor in "a first visitor", "a second":  # who bring the store's clock and trends to today
                engine.record(visitor, self._items[-1])

    def _precisions(self, engine: palate.Engine) -> Iterator[float]:
        for placement in PLACEMENTS:
            hits = 0
            for user, bought in self._bought.items():
                context = {"item": self._last[user]} if placement in ("similar", "together") else None
                results = self._items[::-20][:50] if placement == "search" else None
                slate = engine.recommend(user, 10, placement=placement, context=context, candidates=results)
                hits += len(set(slate.items) & set(bought))
            yield hits / 10 / len(self._bought)

    def precisions_after(self, campaign: str | None, addresses: int = 1) -> np.ndarray:
        """By placement."""
        allowances = [Allowance() for _ in range(addresses)]
        with (
            tempfile.TemporaryDirectory() as folder,
            palate.Engine(shutil.copytree(self._store, f"{folder}/copy")) as engine,
        ):
            engine._transactions.log._all("PRAGMA synchronous = OFF")
            for number in range(VISITORS if campaign else 0):
                CAMPAIGNS[campaign](Visitor(engine, number, allowances[number % addresses]), self._items)
            return np.array(list(self._precisions(engine)))


def campaigns() -> None:
    with tempfile.TemporaryDirectory() as folder:
        shop = Shop(Path(folder))
        usual = shop.precisions_after(None)

        def row(label: str, campaign: str, addresses: int = 1) -> list[str]:
            return [label, *(f"{change:+.1%}" for change in shop.precisions_after(campaign, addresses) / usual - 1)]

        def rows() -> Iterator[list[str]]:
            yield ["Without them, precision@10", *(f"{precision:.3f}" for precision in usual)]
            yield from (row(name, name) for name in CAMPAIGNS)
            for addresses in 30, 1000:
                yield row(
                    f"The same ten obscure items, from {addresses:,} addresses", "The same ten obscure items", addresses
                )

        title = "The change in other users' precision@10 on Online Retail, after 1,000 visitors from one address"
        print_table(title, ["What they choose", *(f"`{name}`" for name in PLACEMENTS)], rows())
