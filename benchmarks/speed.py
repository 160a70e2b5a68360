"""Speed and memory, as ratios within one run."""

import functools
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable

import implicit
import numpy as np
import polars as pl
import scipy.sparse
import threadpoolctl
from river import reco

import palate
from benchmarks.common import data_path, dataset, film_tables, microseconds, print_ratios, print_table
from palate.data.matrix import rating_matrix
from palate.engine import operations, recording
from palate.ranking.request_checks import check_request


class RiverBiasedMF:
    """river's online factorization, called as its documentation calls it."""

    def __init__(self) -> None:
        self.model = reco.BiasedMF(n_factors=15, seed=0)
        self.seconds = 0.0

    def __deepcopy__(self, memo: object) -> "RiverBiasedMF":
        return self  # one run, whose timer is read afterwards

    def recommend(self, user: str, candidates: list[str], k: int) -> list[str]:
        began = time.perf_counter()
        ranking = self.model.rank(user, candidates)
        self.seconds += time.perf_counter() - began
        return ranking[:k]

    def learn(self, user: str, item: str, rating: float) -> None:
        began = time.perf_counter()
        self.model.learn_one(user, item, rating)
        self.seconds += time.perf_counter() - began


def steps() -> None:
    """river is timed inside its own two calls alone, and Palate with the simulator's loop around it."""
    peer = RiverBiasedMF()
    palate.simulate(dataset("ML-1M"), peer, steps=30_000, runs=1)
    rates = {"river `BiasedMF`": 30_000 / peer.seconds}
    for policy in "bayes-mf", "seals":
        result = palate.simulate(dataset("ML-1M"), policy, steps=10**6, runs=3, threads=1)
        rates[f"`{policy}`"] = 10**6 / result.table["seconds"][0]
    rows = [(name, f"{rate:,.0f}", f"{rate / rates['river `BiasedMF`']:.0f}") for name, rate in rates.items()]
    print_table("Steps a second in `replay`", ["Policy", "Steps a second", "Times river"], rows)


def live() -> None:
    """A list of five from the whole catalogue, then a click on its second item. implicit's items never learn."""
    liked = dataset("ML-1M").filter(pl.col("rating") >= 4)
    engine, blended, matrix = palate.Engine(policy="bayes-mf"), palate.Engine(), rating_matrix(liked)
    for own in engine, blended:
        own.import_events(liked)
    users = matrix.users.to_list()

    def ours(user: int, engine: palate.Engine = engine) -> None:
        slate = engine.recommend(users[user], 5)
        engine.feedback(slate.id, clicked=slate.items[1:2])

    def in_batches(batch: int, engine: palate.Engine = engine) -> None:
        """As a server commits the requests that arrive together."""
        asked = [operations.recommend(user, check_request(5)) for user in users[32 * batch :][:32]]
        slates = engine._transactions.commit_all(asked)
        engine._transactions.commit_all([recording.feedback(own.id, own.items[1:2], None, None) for own in slates])

    with threadpoolctl.threadpool_limits(1):
        rows = scipy.sparse.csr_matrix((np.ones(len(matrix.values), np.float32), matrix.columns, matrix.starts))
        peer = implicit.als.AlternatingLeastSquares(factors=32, num_threads=1, random_state=0)
        peer.fit(rows, show_progress=False)
        histories = [rows[user] for user in range(len(users))]  # keeping them current is not charged to the peer

        def theirs(user: int) -> None:
            peer.recommend(user, histories[user], N=5)
            peer.partial_fit_users([user], histories[user])

        turns = [
            [
                microseconds(theirs),
                microseconds(ours),
                microseconds(in_batches, 100) / 32,
                microseconds(lambda user: ours(user, blended)),
                microseconds(lambda batch: in_batches(batch, blended), 100) / 32,
            ]
            for _ in range(3)
        ]
    names = (
        "implicit `recommend`, `partial_fit_users`",
        "`Engine` `recommend`, `feedback`, under `bayes-mf`",
        "The same, 32 in one commit",
        "One at a time, under `auto`",
        "Under `auto`, 32 in one commit",
    )
    times = dict(zip(names, np.median(turns, axis=0), strict=True))
    figures = [(name, f"{own:.0f}", f"{next(iter(times.values())) / own:.2f}") for name, own in times.items()]
    print_table("A live step on ML-1M, 32 factors", ["Calls", "Microseconds", "Times faster"], figures)


def live_features() -> None:
    """The same step in stores that take turns, so that the machine's moods fall on all alike."""
    liked, given = dataset("ML-1M").filter(pl.col("rating") >= 4), film_tables("ML-1M")
    users, bare, described = liked["user"].unique().sort().to_list(), *(palate.Engine(policy="bayes-mf") for _ in "12")
    for engine in bare, described:
        engine.import_events(liked)
    described.put_items(given["items"])
    described.put_users(given["users"])
    cases = {
        "No attributes": (bare, lambda n: {}),
        "Film and user tables": (described, lambda n: {}),
        "Those, and a device and an hour": (described, lambda n: {"context": {"device": "ab"[n % 2], "hour": n % 24}}),
        "Those, and a viewed item": (described, lambda n: {"context": {"item": 1 + n % 50}}),
        "Those, and `diversity`": (described, lambda n: {"diversity": 0.3}),
        "Those, and `explain`": (described, lambda n: {"explain": True}),
    }

    def step(engine: palate.Engine, options: Callable[[int], dict], first: int, n: int) -> None:
        slate = engine.recommend(users[first + n], 5, **options(n))
        engine.feedback(slate.id, clicked=slate.items[1:2])

    turns = [
        [microseconds(functools.partial(step, *case, 600 * turn), 500) for case in cases.values()] for turn in range(9)
    ]
    times = np.median(turns, axis=0)
    print_ratios("A live step under `bayes-mf`, on ML-1M", "Store and request", cases, times)


def live_placements() -> None:
    """Under `auto`, on a log with times and contexts. The requests take turns."""
    log = dataset("ML-100K").with_columns(**{"context:device": pl.col("user").hash() % 2})
    engine, users = palate.Engine(), log["user"].unique().sort().to_list()
    engine.import_events(log.drop("rating"), progress=False)
    cases = {
        "Plain": lambda n: {},
        "A device and an hour": lambda n: {"context": {"device": n % 2, "hour": n % 24}},
        "A viewed item": lambda n: {"context": {"item": 1 + n % 50}},
        "`similar`": lambda n: {"placement": "similar", "context": {"item": 1 + n % 50}},
    }

    def step(options: Callable[[int], dict], n: int) -> None:
        slate = engine.recommend(users[n % len(users)], 5, **options(n))
        engine.feedback(slate.id, clicked=slate.items[1:2])

    turns = [[microseconds(functools.partial(step, case), 900) for case in cases.values()] for _ in range(7)]
    times = np.median(turns, axis=0)
    print_ratios("A live step under `auto`, on ML-100K", "Request", cases, times)


def long_histories() -> None:
    """One user with every item, and one item with every user."""

    def row(length: int) -> list[str]:
        others, engine = np.arange(length).astype(str), palate.Engine(policy="bayes-mf")
        engine.import_events(pl.DataFrame({"user": [*others, *["fan"] * length], "item": [*["hit"] * length, *others]}))
        steps = (lambda n: engine.record("fan", f"new-{n}"), lambda n: engine.record(f"new-{n}", "hit"))
        return [f"{length:,}", *(f"{microseconds(step, length // 2):.0f}" for step in steps)]

    print_table("Microseconds an event", ["History", "Of a user", "Of an item"], map(row, (2000, 20_000)))


def memory() -> None:
    """Copies of ML-1M side by side: ten times the events, users and items is 100 times the matrix."""
    rows = []
    for copies in 1, 10:
        data = pl.concat(dataset("ML-1M").with_columns(pl.col("user", "item") + f"/{n}") for n in range(copies))
        peaks = []
        for policy in "bayes-mf", "seals:period=100000":
            palate.simulate(data.head(100), policy, runs=1)  # compiled code is not counted
            tracemalloc.start()
            palate.simulate(data, policy, protocol="no-replay", runs=1)
            peaks.append(f"{tracemalloc.get_traced_memory()[1] / 1e6:,.0f}")
            tracemalloc.stop()
        rows.append((f"{len(data):,}", f"{data['user'].n_unique():,} × {data['item'].n_unique():,}", *peaks))
    headings = ["Ratings", "Users × items", "`bayes-mf`, MB", "`seals`, MB"]
    print_table("Peak array memory of a `no-replay` run", headings, rows)


def startup() -> None:
    def seconds(*arguments: str) -> str:
        times = []
        for _ in range(4):
            began = time.perf_counter()
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
            times.append(time.perf_counter() - began)
        return f"{min(times):.2f}"

    simulate = ["simulate", str(data_path("ml-100k/u.data")), "--policy", "bayes-mf", "--steps", "1000", "--runs", "1"]
    rows = [
        ("`palate --help`", seconds("-m", "palate", "--help")),
        ("`palate simulate`, 1,000 steps on ML-100K", seconds("-m", "palate", *simulate)),
        ("`from river import reco`", seconds("-c", "from river import reco")),
    ]
    print_table("Start-up, with a warm cache", ["Command", "Seconds"], rows)


def first_use() -> None:
    with tempfile.TemporaryDirectory() as folder:

        def seconds(*arguments: object) -> str:
            began, variables = time.perf_counter(), os.environ | {"PALATE_CACHE": f"{folder}/cache"}
            command = [sys.executable, "-m", "palate", *map(str, arguments)]
            subprocess.run(command, cwd=folder, env=variables, check=True, capture_output=True)
            return f"{time.perf_counter() - began:.1f}"

        rows = [
            [cache, seconds("import", cache, data_path("ml-100k/u.data")), seconds("recommend", cache, "--user", 1)]
            for cache in ("Empty", "Warm")
        ]
    print_table("Seconds from ML-100K's file to a list", ["Cache", "`palate import`", "`palate recommend`"], rows)
