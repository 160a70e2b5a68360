"""The default policy on several workers and replicas, and while something long goes on. Linux, and loopback alone."""

import asyncio
import contextlib
import itertools
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import urllib3

import palate
from benchmarks.common import dataset, print_table
from benchmarks.generated import tailed
from benchmarks.service import CONNECTIONS, Load, running
from palate.store.places import copy_store
from tests.databases import Postgres

_RATE = 50  # visits a second, while an import runs
_USUAL_SECONDS = 30


@contextlib.contextmanager
def stores() -> Iterator[dict[str, str]]:
    """ML-100K, on each backend."""
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Postgres()) as postgres:
        with palate.Engine(folder) as engine:
            engine.import_events(dataset("ML-100K"), progress=False)
        copy_store(folder, postgres.url)
        yield {"SQLite": folder, "PostgreSQL": postgres.url}


def server(store: str, workers: int = 1) -> contextlib.AbstractContextManager[Load]:
    return running("-m", "palate", "serve", store, "--port", "0", "--workers", str(workers))


def metric(load: Load, name: str) -> float:
    """Summed over its labels."""
    text = urllib3.request("GET", f"http://127.0.0.1:{load.port}/metrics").data.decode()
    return sum(map(float, re.findall(rf"^palate_{name}(?:{{.*}})? (\S+)$", text, re.MULTILINE)))


def _lists_a_second(loads: list[Load], lists: int = 8000) -> float:
    async def connection(load: Load) -> None:
        for _ in range(lists // CONNECTIONS):
            await load.post("recommend", {"user": random.randint(1, 943)})

    async def close(load: Load, connections: "asyncio.Future[list[None]]") -> None:
        await connections
        load.close_connections()

    async def all_of_them() -> None:
        shares = (asyncio.gather(*(connection(load) for _ in range(CONNECTIONS // len(loads)))) for load in loads)
        await asyncio.gather(*itertools.starmap(close, zip(loads, shares, strict=True)))

    began = time.perf_counter()
    loads[0].run(all_of_them())
    assert all(list(load.seconds) == [200] for load in loads)
    return lists / (time.perf_counter() - began)


def scaling() -> None:
    """The client and the database share the machine's cores with the servers."""

    def measured(store: str, replicas: int, workers: int) -> tuple[float, float]:
        with contextlib.ExitStack() as stack:
            loads = [stack.enter_context(server(store, workers)) for _ in range(replicas)]
            while metric(loads[0], "ready") < workers:
                time.sleep(0.2)
            time.sleep(1.5)  # for the workers' reports
            locked = -sum(metric(load, "write_lock_seconds_total") for load in loads)
            rates = [_lists_a_second(loads) for _ in range(3)]
            time.sleep(1.5)
            locked += sum(metric(load, "write_lock_seconds_total") for load in loads)
        busy = replicas * workers * sum(8000 / rate for rate in rates)
        return float(np.median(rates)), locked / busy

    rows = []
    with stores() as places:
        for backend, name, shape in ("SQLite", "Two workers", (1, 2)), ("PostgreSQL", "Two replicas", (2, 1)):
            one, two = measured(places[backend], 1, 1), measured(places[backend], *shape)
            for label, (rate, share) in ("One process", one), (name, two):
                rows.append([backend, label, f"{rate:,.0f}", f"{rate / one[0]:.2f}", f"{share:.1%}"])
    headings = ["Backend", "Servers", "Lists a second", "Times one", "Time under the write lock"]
    print_table(f"Lists of ten under `auto`, on {CONNECTIONS} connections", headings, rows)


def during_import(events: int = 10**6) -> None:
    """Visits arrive at a fixed rate, whether or not the server keeps up. A fifth of the lists get a click."""

    async def visit(load: Load, waits: list[float]) -> None:
        began = time.perf_counter()
        slate = await load.post("recommend", {"user": random.randint(1, 943)})
        waits.append(time.perf_counter() - began)
        if slate.get("slate") and random.random() < 0.2:
            await load.post("feedback", {"slate": slate["slate"], "clicked": [slate["items"][1]["item"]]})

    async def visits(load: Load, waits: list[float], is_over: "asyncio.Future[object]") -> None:
        async with asyncio.TaskGroup() as group:
            while not is_over.done():
                group.create_task(visit(load, waits))
                await asyncio.sleep(1 / _RATE)

    def p99_while(load: Load, job: object, *arguments: object) -> float:
        async def both() -> None:
            await visits(load, waits, asyncio.ensure_future(asyncio.to_thread(job, *arguments)))

        waits: list[float] = []
        load.run(both(), seconds=3600)
        return 1e3 * float(np.percentile(waits, 99))

    def import_until_served(load: Load, store: str) -> None:
        subprocess.run([sys.executable, "-m", "palate", "import", store, path], check=True, capture_output=True)
        while metric(load, "events") < events:
            time.sleep(1)

    def row(backend: str, store: str) -> list[object]:
        with server(store) as load:
            usual, began = p99_while(load, time.sleep, _USUAL_SECONDS), time.perf_counter()
            during = p99_while(load, import_until_served, load, store)
            seconds, without = time.perf_counter() - began, metric(load, "lists_without_slate_total")
            errors = sum(len(own) for status, own in load.seconds.items() if status != 200)
        assert load.seconds[200]
        return [
            backend,
            f"{seconds:.0f}",
            f"{usual:.1f}",
            f"{during:.1f}",
            f"{during / usual:.1f}",
            errors,
            int(without),
        ]

    with stores() as places, tempfile.TemporaryDirectory() as folder:
        others = (pl.lit("new-") + pl.col(side).cast(pl.String) for side in ("user", "item"))
        log = tailed(events // 200, 18_000, events).with_columns(user=next(others), item=next(others))
        log.write_csv(path := Path(folder, "events.csv"))
        del log
        headings = [
            "Backend",
            "Seconds until served",
            "Usual p99, ms",
            "During, ms",
            "Times",
            "Errors",
            "Without slate",
        ]
        print_table(f"Lists during an import of {events:,} events", headings, itertools.starmap(row, places.items()))


def visitors(each: int = 25_000, rounds: int = 6) -> None:
    """Each visitor comes once, gets a list, and clicks in it."""
    numbers = itertools.count()

    async def visit() -> None:
        slate = await load.post("recommend", {"user": f"visitor-{next(numbers):032x}", "k": 5})
        await load.post("feedback", {"slate": slate["slate"], "clicked": [slate["items"][1]["item"]]})

    def row(number: int) -> list[object]:
        load.closed_loop(visit, each)
        return [f"{(number + 1) * each:,}", load.megabytes("RssAnon"), load.megabytes("RssFile")]

    with tempfile.TemporaryDirectory() as folder:
        with palate.Engine(folder) as engine:
            engine.import_events(dataset("ML-100K"), progress=False)
        with server(folder) as load:
            headings = ["Visitors", "Its own memory, MB", "Mapped from files, MB"]
            print_table("A server under `auto`, as visitors come and go", headings, map(row, range(rounds)))
