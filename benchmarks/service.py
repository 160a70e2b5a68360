"""The HTTP service on an ML-1M store. Linux, and loopback alone."""

import asyncio
import contextlib
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import uvloop

import palate
from benchmarks.common import dataset, print_table

CONNECTIONS = 32
EMPTY = """
import fastapi, socket, uvicorn
app, listener = fastapi.FastAPI(), socket.create_server(("127.0.0.1", 0))
@app.post("/v1/recommend")
async def empty(): return {}
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="error", proxy_headers=False)).run([listener])
"""


class Load:
    """Calls to a server of our own, with their latencies by status."""

    def __init__(self, pid: int, port: int) -> None:
        self.pid, self.port, self.seconds = pid, port, defaultdict[int, list[float]](list)
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter, float]] = []

    def cpu(self) -> float:
        return sum(map(int, Path(f"/proc/{self.pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self, field: str = "VmRSS") -> int:
        return round(int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0]) * 1024e-6)

    async def post(self, route: str, content: Any) -> Any:
        body, began = orjson.dumps(content), time.perf_counter()
        if self._idle and began - self._idle[-1][2] < 2:  # a server closes a connection that idles for long
            reader, writer, _ = self._idle.pop()
        else:
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        head = f"POST /v1/{route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        writer.write(head.encode() + body)
        answer = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", answer)[0]))
        self.seconds[int(answer[9:12])].append(time.perf_counter() - began)
        self._idle.append((reader, writer, time.perf_counter()))
        return orjson.loads(body)

    async def wait_until_ready(self) -> None:
        while "error" in await self.post("recommend", {}):
            await asyncio.sleep(0.1)

    async def visit(self, answers: bool = True) -> None:
        slate = await self.post("recommend", {"user": random.randint(1, 6040), "k": 5})
        if answers and slate.get("slate"):
            await self.post("feedback", {"slate": slate["slate"], "clicked": [slate["items"][1]["item"]]})

    async def batch(self) -> None:
        events = [{"user": random.randint(1, 6040), "item": random.randint(1, 3000)} for _ in range(10)]
        await self.post("events", {"events": events})

    def close_connections(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    def run(self, *tasks: Any, seconds: float = 600) -> float:
        """Returns the requests a second."""

        async def together() -> None:
            await asyncio.wait_for(asyncio.gather(*tasks), seconds)
            self.close_connections()

        self.seconds.clear()
        began = time.perf_counter()
        uvloop.run(together())
        return sum(map(len, self.seconds.values())) / (time.perf_counter() - began)

    def closed_loop(self, step: Any, times: int) -> float:
        async def connection() -> None:
            for _ in range(times // CONNECTIONS):
                await step()

        return self.run(*(connection() for _ in range(CONNECTIONS)))

    def latency(self, status: int = 200) -> list[str]:
        return [f"{1e3 * seconds:.1f}" for seconds in np.percentile(self.seconds[status], [50, 99])]


@contextlib.contextmanager
def running(*arguments: str) -> Iterator[Load]:
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            load = Load(server.pid, int(re.findall(rb":(\d+)", server.stdout.readline())[0]))
            load.run(load.wait_until_ready())
            load.closed_loop(load.visit, 500)
            load.seconds.clear()
            yield load
        finally:
            server.terminate()


@contextlib.contextmanager
def store() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        with palate.Engine(folder, policy="bayes-mf") as engine:
            engine.import_events(dataset("ML-1M"))
        yield folder


@contextlib.contextmanager
def serving() -> Iterator[Load]:
    with store() as folder, running("-m", "palate", "serve", folder, "--port", "0") as load:
        yield load


def throughput() -> None:
    with running("-c", EMPTY) as empty, serving() as ours:
        spent, figures = Counter[Load](), {}
        for _ in range(3):
            for load, visits in (empty, 32_000), (ours, 16_000):
                before = load.cpu()
                figures[load] = [f"{load.closed_loop(load.visit, visits):,.0f}", *load.latency()]
                assert list(load.seconds) == [200]
                spent[load] += load.cpu() - before
    rows = [
        (name, f"{96_000 / spent[load]:,.0f}", f"{spent[empty] / spent[load]:.0%}", *figures[load])
        for name, load in (("An empty FastAPI route", empty), ("Recommend and feedback, durable", ours))
    ]
    headings = ["Route", "Requests a CPU second", "Share", "Requests a second", "p50, ms", "p99, ms"]
    print_table(f"{CONNECTIONS} connections", headings, rows)


def overload() -> None:
    """Batches of ten events, which cost the server more than the client. They arrive whether or not it keeps up."""

    async def flood(rate: float) -> None:
        began = time.perf_counter()
        async with asyncio.TaskGroup() as group:
            for n in range(int(10 * rate)):
                await asyncio.sleep(began + n / rate - time.perf_counter())
                group.create_task(load.batch())

    def row(name: str, rate: float) -> list[object]:
        refused = [f"{len(load.seconds[429]):,}", *load.latency(429)] if load.seconds[429] else [0, "", ""]
        return [name, f"{rate:,.0f}", f"{len(load.seconds[200]):,}", *load.latency(), *refused, load.megabytes()]

    with serving() as load:
        rows = [row("Before", capacity := load.closed_loop(load.batch, 4000))]
        rows.append(row("Twice that, for 10 s", load.run(flood(2 * capacity))))
        rows.append(row("After", load.closed_loop(load.batch, 4000)))
    print_table(
        "Overload", ["Load", "A second", "200s", "p50, ms", "p99, ms", "429s", "p50, ms", "p99, ms", "MB"], rows
    )


def soak() -> None:
    """A snapshot holds a copy of the state while it is written, so one reading of memory would depend on its moment."""

    def reading(answers: bool) -> int:
        load.closed_loop(lambda: load.visit(answers), 50_000 // (1 + answers))
        return load.megabytes()

    def row(answers: bool) -> list[object]:
        median = sorted(reading(answers) for _ in range(5))[2]
        return [f"250,000 {'with' if answers else 'without'} feedback", median, load.megabytes("VmHWM")]

    with serving() as load:
        print_table("Soak", ["Over a further", "Median MB", "Peak MB so far"], map(row, [False, False, True, True]))


def restart() -> None:
    def seconds() -> float:
        began = time.perf_counter()
        with palate.Engine(folder):
            return time.perf_counter() - began

    with store() as folder:
        quick = min(seconds() for _ in range(3))
        slow = min(Path(folder, "snapshot.bin").unlink() or seconds() for _ in range(3))
    rows = [(f"{quick:.2f}", f"{slow:.2f}", f"{slow / quick:.0f}")]
    print_table("Opening the store, seconds", ["From a snapshot", "From the log", "Times faster"], rows)
