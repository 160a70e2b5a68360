"""What a flood of events from a back end, which is trusted, costs other users."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

import palate
from benchmarks.common import dataset, print_table
from palate.engine import recording

EVENTS = 10_000
CROWDS = "5,000 new users on 101 new items", "667 new users on 10 rare and 5 top items"  # which `auto` believes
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
    CROWDS[0]: lambda n, items: {"user": f"x{n // 2}", "item": f"new-{n % 101}"},
    CROWDS[1]: lambda n, items: {"user": f"x{n // 15}", "item": items[n % 15 - 5]},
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
    for visitor in "a first visitor", "a second":  # who bring the store from 1998 to today, flood or no flood
        engine.record(visitor, items[-1])
    if name:
        events = [recording.check_event(**(FLOODS | CAMPAIGNS)[name](n, items)) for n in range(EVENTS)]
        engine._transactions.commit(recording.record(events))
    return float(np.mean([len(set(engine.recommend(user).items) & set(own)) / 10 for user, own in liked.items()]))


def floods() -> None:
    usual = {policy: precision_after(None, policy) for policy in ("auto", "bayes-mf")}
    rows = (
        [name, *(f"{precision_after(name, own) / usual[own] - 1:+.1%}" for own in usual)] for name in FLOODS | CAMPAIGNS
    )
    headings = [f"`{policy}`, from {precision:.3f}" for policy, precision in usual.items()]
    print_table("The change in other users' precision@10 on ML-100K", ["10,000 events", *headings], rows)
