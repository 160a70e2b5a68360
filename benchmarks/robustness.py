"""What a flood of events costs other users, and what erasures cost those who ask for lists meanwhile."""

import asyncio
import functools
import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import palate
from benchmarks.common import dataset, print_table
from benchmarks.service import running
from palate.engine import operations

EVENTS = 10_000
Flood = Callable[[int, list[str]], dict[str, Any]]
"""The n-th event, given the items from the least rated to the most."""

FLOODS: dict[str, Flood] = {
    "One pair, with a count of 1e-300": lambda n, items: {"user": "x", "item": items[-1], "count": 1e-300},
    "One pair, bought and returned": lambda n, items: {"user": "x", "item": items[-1], "count": 5e-324 * (-1) ** n},
    "One user, every item, counts of 1e12": lambda n, items: {
        "user": "x",
        "item": items[n % len(items)],
        "count": 1e12,
    },
    "One user, new items": lambda n, items: {"user": "x", "item": f"new-{n}"},
    "One user, ratings from 45 up": lambda n, items: {"user": "x", "item": items[n % len(items)], "rating": 45 + n},
    "New users, counts of 1e-300": lambda n, items: {"user": f"x{n}", "item": items[n % len(items)], "count": 1e-300},
    "New users, counts of 1e12": lambda n, items: {"user": f"x{n}", "item": items[n % len(items)], "count": 1e12},
    "New users, ratings of 1e8": lambda n, items: {"user": f"x{n}", "item": items[n % len(items)], "rating": 1e8},
    "New users and new items": lambda n, items: {"user": f"x{n}", "item": f"new-{n}"},
    "5,000 new users on 101 new items": lambda n, items: {"user": f"x{n // 2}", "item": f"new-{n % 101}"},
    "667 new users on 10 rare and 5 top items": lambda n, items: {"user": f"x{n // 15}", "item": items[n % 15 - 5]},
    "100 new users give the top items one star": lambda n, items: {
        "user": f"x{n // 100}",
        "item": items[-1 - n % 100],
        "rating": 1,
    },
}
CAMPAIGNS: dict[str, Flood] = {
    "10,000 new users on one new item": lambda n, items: {"user": f"x{n}", "item": "new"},
    "1,000 new users on the same 10 new items": lambda n, items: {"user": f"x{n // 10}", "item": f"new-{n % 10}"},
}


@functools.cache
def _split() -> tuple[pl.DataFrame, dict[str, list[str]], list[str]]:
    ratings = dataset("ML-100K")
    test = np.random.default_rng(0).random(len(ratings)) < 0.2
    liked = dict(ratings.filter(test, pl.col("rating") >= 4).group_by("user").agg("item").rows())
    return (
        ratings.filter(~test),
        liked,
        ratings.filter(~test)["item"].value_counts().sort("count", "item")["item"].to_list(),
    )


def precision_after(name: str | None, policy: str) -> float:
    (train, liked, items), engine = _split(), palate.Engine(policy=policy)
    engine.import_events(train, progress=False)
    engine.record("a first visitor", items[-1])  # which brings the store's clock from 1998 to today, flood or no flood
    if name:
        events = [operations.check_event(**(FLOODS | CAMPAIGNS)[name](n, items)) for n in range(EVENTS)]
        engine._transactions.commit(operations.record(events))
    return float(np.mean([len(set(engine.recommend(user).items) & set(own)) / 10 for user, own in liked.items()]))


def floods() -> None:
    usual = {policy: precision_after(None, policy) for policy in ("auto", "bayes-mf")}
    rows = (
        [name, *(f"{precision_after(name, own) / usual[own] - 1:+.1%}" for own in usual)] for name in FLOODS | CAMPAIGNS
    )
    headings = [f"`{policy}`, from {precision:.3f}" for policy, precision in usual.items()]
    print_table("The change in other users' precision@10 on ML-100K", ["10,000 events", *headings], rows)


def erasures() -> None:
    async def ask(done: Callable[[], bool], seconds: list[float]) -> None:
        while not done():
            began = time.perf_counter()
            await load.post("recommend", {"user": f"user-{random.randint(101, 6040)}-id", "k": 10})
            seconds.append(time.perf_counter() - began)

    async def erase() -> None:
        began = time.perf_counter()
        for user in erased:
            assert (await load.post("erase", {"user": user}))["found"]
        took.append(time.perf_counter() - began)
        while not Path(folder, "snapshot.bin").exists():
            await asyncio.sleep(0.1)
        await asyncio.sleep(1)
        took.append(time.perf_counter() - began)

    erased, usual, during, took = [f"user-{n}-id" for n in range(1, 101)], list[float](), list[float](), list[float]()
    with tempfile.TemporaryDirectory() as folder:
        with palate.Engine(folder, policy="bayes-mf") as engine:
            engine.import_events(dataset("ML-1M").with_columns(user=pl.format("user-{}-id", "user")))
            for user in erased * 3:
                engine.feedback(engine.recommend(user).id)
        with running("-m", "palate", "serve", folder, "--port", "0") as load:
            load.run(*(ask(lambda: len(usual) > 20_000, usual) for _ in range(4)))
            load.run(erase(), *(ask(lambda: len(took) > 1, during) for _ in range(4)))
            files = b"".join(path.read_bytes() for path in Path(folder).iterdir())
    rows = [
        (name, f"{len(own):,}", *(f"{1e3 * x:.1f}" for x in np.percentile(own, [50, 99, 100])))
        for name, own in (("Usual", usual), ("Meanwhile", during))
    ]
    print_table(
        "Lists while 100 users are erased one by one", ["When", "Lists", "p50, ms", "p99, ms", "Longest, ms"], rows
    )
    left = sum(user.encode() in files for user in erased)
    print(
        f"\nThe calls took {took[0]:.0f} s, and all was relearned after {took[1]:.0f} s. Ids left in any file: {left}."
    )
