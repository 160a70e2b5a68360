"""Large synthetic data on one machine. `sizes` needs 15 GB of disk."""

import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import polars as pl
import scipy.sparse
import threadpoolctl

import palate
from benchmarks.common import dataset, microseconds, print_ratios, print_table
from benchmarks.generated import pairs, tailed
from palate.data.matrix import Matrix, rating_matrix
from palate.engine import operations
from palate.kernels.jit import kernel
from palate.kernels.lanes import LANES, load, total
from palate.kernels.links import FeatureCapacity
from palate.kernels.scan import UNBOUNDED, TopK, VectorQuery, scan
from palate.ranking.request_checks import check_request
from palate.simulation.ground_truth import GroundTruth
from palate.simulation.runs import Plan
from palate.simulation.world import Rules
from tests.servers import Server

SIZES = {10**6: 5_000, 10**7: 50_000, 10**8: 500_000}  # events, and users
ITEMS = 18_000


def _measured(job: Callable[..., Any], *arguments: Any) -> tuple[float, float, Any]:
    began, answer = time.perf_counter(), job(*arguments)
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return time.perf_counter() - began, int(peak.split()[1]) * 1024 / 1e9, answer


def apart(job: Callable[..., Any], *arguments: Any) -> tuple[float, float, Any]:
    """A job's seconds, peak gigabytes and answer, in a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, job, *arguments).result()


def _write(path: Path, users: int, events: int) -> None:
    tailed(users, ITEMS, events).write_csv(path)


def _import(path: Path, store: Path, policy: str = "bayes-mf") -> None:
    with palate.Engine(store, policy=policy) as engine:
        engine.import_events(path)


def _cpu_seconds_of_import(path: Path, store: Path) -> float:
    _import(path, store, "auto")
    return time.process_time()


def _restart(store: Path) -> None:
    with palate.Engine(store) as engine:
        engine.recommend(0)


def _serve(store: Path, users: int) -> tuple[float, float]:
    """Milliseconds for a list and a click over HTTP, and the server's peak gigabytes."""
    server, rng = Server(["serve", store], store.parent).wait(), np.random.default_rng(0)

    def step(_: int) -> None:
        slate = server.client.recommend(int(rng.integers(users)), 10)
        server.client.feedback(slate.id, slate.items[1:2])

    try:
        spent = microseconds(step, 3000)
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return spent / 1e3, int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e9
    finally:
        server.kill()


def sizes() -> None:
    def row(events: int, users: int) -> list[str]:
        with tempfile.TemporaryDirectory() as folder:
            path, store = Path(folder, "events.csv"), Path(folder, "store")
            apart(_write, path, users, events)
            seconds, memory, _ = apart(_import, path, store)
            log, snapshot = (512 * (store / name).stat().st_blocks / 1e9 for name in ("log.sqlite", "snapshot.bin"))
            figures = seconds, memory, log, snapshot, apart(_restart, store)[0], *_serve(store, users)
        return [f"{events:,}", f"{users:,}", *(f"{figure:.3g}" for figure in figures)]

    row(10**5, 500)  # so that compiling is not timed
    headings = [
        "Events",
        "Users",
        "Import, s",
        "Peak GB",
        "Log, GB",
        "Snapshot, GB",
        "Restart, s",
        "Step, ms",
        "Served, GB",
    ]
    print_table(f"From a CSV file to a served store, {ITEMS:,} items", headings, (row(*size) for size in SIZES.items()))


def auto_sizes(sizes: tuple[int, ...] = (10**7,)) -> None:
    def row(events: int, users: int) -> list[str]:
        with tempfile.TemporaryDirectory() as folder:
            path, store = Path(folder, "events.csv"), Path(folder, "store")
            apart(_write, path, users, events)
            _, memory, seconds = apart(_cpu_seconds_of_import, path, store)
            snapshot = 512 * (store / "snapshot.bin").stat().st_blocks / 1e9
            served = _serve(store, users)[1]
        return [f"{events:,}", f"{users:,}", f"{seconds:,.0f}", *(f"{own:.1f}" for own in (memory, snapshot, served))]

    row(10**5, 500)  # so that the compiler is not counted
    headings = ["Events", "Users", "Import, CPU seconds", "Peak GB", "Snapshot, GB", "Served, GB"]
    print_table("From a CSV file to a served store, under `auto`", headings, (row(n, SIZES[n]) for n in sizes))


def auto_catalogue() -> None:
    """Each store has learned a million events with times. Their steps take turns."""

    def step(engine: palate.Engine, first: int, n: int) -> None:
        slate = engine.recommend(first + n, 5)
        engine.feedback(slate.id, clicked=slate.items[1:2])

    engines = {items: palate.Engine() for items in (4_000, 10**6)}
    for items, engine in engines.items():
        engine.import_events(tailed(10_000, items, 10**6))
        engine.put_items(pl.DataFrame({"item": range(items)}))
    turns = [[microseconds(partial(step, own, 400 * turn), 300) for own in engines.values()] for turn in range(7)]
    times = np.median(turns, axis=0)
    print_ratios("A live step under `auto`", "Items", (f"{items:,}" for items in engines), times)


def _steps_a_second(truth: Matrix, steps: int) -> tuple[float, float]:
    """And the mean number of candidates."""
    ground_truth, policy = GroundTruth(truth, Rules("no-replay", steps)), palate.policies.BayesMF()
    world, player = Plan(ground_truth, 0, np.array([steps]), (), (FeatureCapacity(),) * 3).prepare(policy, 0)
    began = time.perf_counter()
    world.advance(player, steps)
    seconds, full, left = time.perf_counter() - began, ground_truth.lengths, world._pools.left
    return steps / seconds, ((full + left + 1) * (full - left)).sum() / 2 / steps


def simulation() -> None:
    """The large world's users have ML-1M's numbers of ratings, scaled until a step has as many candidates."""
    small, rng = rating_matrix(dataset("ML-1M")), np.random.default_rng(0)
    rates = np.median([_steps_a_second(small, 500_000) for _ in range(3)], axis=0)
    lengths = np.diff(small.starts)
    scale = rates[1] / (lengths @ lengths / lengths.sum() * 0.96)
    user, item, stars = pairs(np.ceil(scale * rng.choice(lengths, 10**6)).astype(np.int64), 10**5, rng)
    ids = (pl.int_range(n, eager=True).cast(pl.String) for n in (10**6, 10**5))
    large = Matrix(*ids, np.searchsorted(user, np.arange(10**6 + 1, dtype=np.uint32)), item, stars.astype(float))
    cases = {"ML-1M, 500,000 steps": rates, "1M users, 100,000 items, 10M steps": _steps_a_second(large, 10**7)}
    rows = (
        [name, f"{rate:,.0f}", f"{candidates:.0f}", f"{rate / rates[0]:.2f}"]
        for name, (rate, candidates) in cases.items()
    )
    print_table("`bayes-mf` in `no-replay`", ["World", "Steps a second", "Candidates a step", "Share"], rows)


@kernel
def _read(memory: np.ndarray) -> float:
    first, second = load(memory, 0, 0), load(memory, 0, LANES)
    for row in range(1, len(memory)):
        first, second = first + load(memory, row, 0), second + load(memory, row, LANES)
    return total(first + second)


def catalogue() -> None:
    """A store that has learned 10M events on a million items. Every method gets its factors, and one thread."""
    import implicit

    threadpoolctl.threadpool_limits(1)
    engine = palate.Engine(policy="bayes-mf")
    engine.import_events(tailed(100_000, 10**6, 10**7))
    engine.put_items([{"item": item} for item in range(10**6)])
    state = engine._transactions.replica.current().state
    P, Q = (side.posterior.mean for side in (state.learner.state.users, state.learner.state.items))
    score_bounds, n, ids = state.learner.state.bounds, len(state.items), state.users.ids
    unbounded = score_bounds._replace(
        norm=np.full_like(score_bounds.norm, UNBOUNDED),
        extremes=score_bounds.extremes + np.float32([0, UNBOUNDED, 0, 0, 0, 0]),
    )
    peer = implicit.als.AlternatingLeastSquares(factors=32, num_threads=1)
    peer.user_factors, peer.item_factors, none = P, Q[:n], scipy.sparse.csr_matrix((1, n), dtype=np.float32)

    def queries(first: int, count: int = 1) -> list[VectorQuery]:
        return [
            VectorQuery(TopK(10, None, np.zeros(0, int)), P[user], (1.0, 0.1)) for user in range(first, first + count)
        ]

    def group(first: int) -> None:
        engine._transactions.commit_all(
            [operations.recommend(user, check_request(10)) for user in ids[first : first + 32]]
        )

    cases: dict[str, tuple[Callable[[int], Any], int]] = {
        "A plain read of the vectors": (lambda _: _read(Q[:n]), 1),
        "implicit's `recommend`": (lambda user: peer.recommend(user, none), 1),
        "The scan, reading every vector": (lambda user: scan(Q, unbounded, n, queries(user)), 1),
        "The same, 32 users in one pass": (lambda user: scan(Q, unbounded, n, queries(user, 32)), 32),
        "The scan, with bounds": (lambda user: scan(Q, score_bounds, n, queries(user)), 1),
        "`Engine.recommend`": (lambda user: engine.recommend(ids[user]), 1),
        "The same, 32 in one commit": (lambda user: group(32 * user), 32),
    }
    turns = [[microseconds(step, 200 // size) / size / 1e3 for step, size in cases.values()] for _ in range(3)]
    times = np.median(turns, axis=0)
    rows = ([name, f"{own:.2f}", f"{own / times[0]:.2f}"] for name, own in zip(cases, times, strict=True))
    print_table(f"The top 10 of {n:,} items", ["Method", "Milliseconds a user", "Times the read"], rows)
    found = []
    for user in ids[:200]:
        quick = set(engine.recommend(user).items)
        with mock.patch("palate.ranking.retrieval.LARGE", 10**9):
            found.append(len(quick & set(engine.recommend(user).items)) / 10)
    print(f"\nRecall@10 of `Engine.recommend`, beside scoring every item: {np.mean(found):.4f}")


def terms() -> None:
    """The requests take turns, so that the machine's changes of pace fall on all alike."""
    engine, events = palate.Engine(), tailed(20_000, 120_000, 1_000_000)
    engine.import_events(events.with_columns(kind=pl.lit("purchase")).drop("rating"))
    engine.put_items([{"item": item, "brand": str(item % 50), "price": 1 + item % 97} for item in range(120_000)])
    boosts = [{"where": {"brand": "7"}, "by": 2}, {"where": {"price": {"lte": 5}}, "by": 0.5}]
    engine.put_placement("sale", boosts=boosts, pins={1: 3, 4: 5})
    engine.put_placement("dear", value="price")
    histories = events.group_by("user", maintain_order=True).agg(pl.col("item").tail(10)).rows()
    cases: dict[str, Callable[[list[int]], dict[str, Any]]] = {
        "Plain": lambda recent: {},
        "Ten recent items": lambda recent: {"context": {"item": recent}},
        "`diversity` 0.3": lambda recent: {"diversity": 0.3},
        "`diversity` 0.5": lambda recent: {"diversity": 0.5},
        "`explain`": lambda recent: {"explain": True},
        "Two boosts, two pins and two fields": lambda recent: {"placement": "sale", "fields": ["brand", "price"]},
        '`value="price"`': lambda recent: {"placement": "dear"},
    }
    for name in "similar", "together", "trending", "new", "buy-again", "viewed":
        cases[f"`{name}`"] = lambda recent, name=name: {"placement": name, "context": {"item": recent[-1]}}

    def timed(options: Callable[[list[int]], dict[str, Any]], first: int) -> float:
        return microseconds(lambda n: engine.recommend(histories[first + n][0], **options(histories[first + n][1])), 60)

    times = np.median([[timed(options, 1000 * turn) for options in cases.values()] for turn in range(5)], axis=0)
    print_ratios(
        f"A list of ten from 120,000 items, where a plain one takes {times[0]:,.0f} µs", "Request", cases, times
    )
