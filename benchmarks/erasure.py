"""What erasures from a log of a gigabyte cost those who ask for lists meanwhile, and what they leave in its files."""

import asyncio
import contextlib
import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

import palate
from benchmarks.common import dataset, print_table
from benchmarks.service import running
from palate.store.records import Shown
from tests.databases import Postgres
from tests.support import log_of, sql

SLATES, LENGTH = 600_000, 40
USUAL_SECONDS = 20
ERASED = [f"user-{n}-id" for n in range(1, 101)]


def _fill(store: str) -> None:
    """ML-1M, and then slates for its users."""
    rng = random.Random(0)
    with palate.Engine(store, policy="bayes-mf") as engine:
        engine.import_events(dataset("ML-1M").with_columns(user=pl.format("user-{}-id", "user")), progress=False)
        items, scores = engine.recommend(k=LENGTH)[1:3]
        for _ in range(SLATES // 10_000):
            with engine._transactions.appending() as append:
                for _ in range(10_000):
                    user = f"user-{rng.randint(1, 6040)}-id"
                    append(Shown(user, "0" * 16, "bayes-mf", items, scores, scores, 3706, {"k": LENGTH}))


def _master_keys(store: str) -> set[bytes]:
    """Those that open any record of the users to be erased."""
    with log_of(store) as log:
        return {log.row(entry.offset).master_key for entry in log.about(ERASED)}


def _found_in(folder: Path, wanted: list[bytes]) -> int:
    """By another process: closing a database's file here would drop this one's locks on it."""
    with tempfile.NamedTemporaryFile() as patterns:
        patterns.write(b"\n".join(max(own.split(b"\n"), key=len) for own in wanted))
        patterns.flush()
        found = subprocess.run(["grep", "-rahoFf", patterns.name, folder], capture_output=True, env={"LC_ALL": "C"})
    return len(set(found.stdout.split(b"\n")) - {b""})


def _row(backend: str, store: str, folder: Path) -> list[str]:
    async def ask(done: Callable[[], bool], seconds: list[float]) -> None:
        while not done():
            began = time.perf_counter()
            assert "items" in await load.post("recommend", {"user": f"user-{random.randint(101, 6040)}-id", "k": 10})
            seconds.append(time.perf_counter() - began)

    async def erase() -> None:
        began = time.perf_counter()
        for users in *([user] for user in ERASED[:5]), ERASED[5:]:
            assert (await load.post("erase", {"users": users}))["found"] == len(users)
        took.append(time.perf_counter() - began)
        await asyncio.sleep(60)
        took.append(time.perf_counter() - began)

    _fill(store)
    gigabytes = sum(path.stat().st_size for path in folder.rglob("*")) / 1e9
    secrets = [*(user.encode() for user in ERASED), *_master_keys(store)]
    usual, during, took = list[float](), list[float](), list[float]()
    with running("-m", "palate", "serve", store, "--port", "0") as load:
        end = time.monotonic() + USUAL_SECONDS
        load.run(*(ask(lambda: time.monotonic() > end, usual) for _ in range(4)))
        load.run(erase(), *(ask(lambda: len(took) > 1, during) for _ in range(4)))
        if backend == "PostgreSQL":
            sql(store, "CHECKPOINT")
        left = _found_in(folder, secrets)
    before, after = (1e3 * np.percentile(seconds, 99) for seconds in (usual, during))
    figures = f"{gigabytes:.1f}", f"{took[0]:.0f}", f"{before:.1f}", f"{after:.1f}", f"{1e3 * max(during):.0f}"
    return [backend, *figures, f"{left} of {len(secrets)}"]


def _rows() -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        yield _row("SQLite", folder, Path(folder))
    with contextlib.closing(Postgres()) as server:
        yield _row("PostgreSQL", server.url, server.folder / "data/base")


def large_log() -> None:
    headings = [
        "Backend",
        "GB",
        "The calls, s",
        "Usual p99, ms",
        "p99 meanwhile",
        "Longest",
        "Ids and master keys left",
    ]
    print_table("Erasing 100 users: five one by one, and then the rest together", headings, _rows())
