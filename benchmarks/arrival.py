"""The same events, in any order and with any overlap."""

import functools
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

import palate
from benchmarks.common import print_table
from benchmarks.stream import events
from palate.data.meanings import Meanings
from palate.evaluation.backtest.result import summarise_lists
from palate.evaluation.backtest.stream import Stream, replay_on, stream_of

SIGNALS = "auto:sequence=false"


def _in_files(engine: palate.Engine, *files: pl.DataFrame) -> None:
    for file in files:
        engine.import_events(file, progress=False)


def _between(log: pl.DataFrame, first: float, last: float) -> pl.DataFrame:
    """Some shares of the rows, cut where the time changes."""
    times = log["time"]
    is_early = times < times[int(last * len(log))] if last < 1 else True
    return log.filter(times >= times[int(max(first, 0) * len(log))], is_early)


def _shuffled_and_live(engine: palate.Engine, log: pl.DataFrame) -> None:
    for user, item, at in _between(log, 0.99, 1).select("user", "item", "time").rows():
        engine.record(user, item, time=at)
    tenths = np.random.default_rng(0).permutation(10) / 10
    _in_files(engine, *(_between(log, first - 0.02, min(first + 0.12, 0.995)) for first in tenths))


WAYS: dict[str, Callable[[palate.Engine, pl.DataFrame], None]] = {
    "In order": _in_files,
    "Newest first": lambda engine, log: _in_files(engine, log.reverse()),
    "Sorted by user": lambda engine, log: _in_files(engine, log.sort("user", maintain_order=True)),
    "Recent rows, then the earlier ones": lambda engine, log: _in_files(
        engine, _between(log, 0.2, 1), _between(log, 0, 0.2)
    ),
    "Ten overlapping files, shuffled, and a live tail": _shuffled_and_live,
}


def repeated(name: str, rows: int) -> pl.DataFrame:
    """A log's copies with other ids, one after another, until they have that many rows."""
    log = events(name).select("user", "item", "time")
    length, copies = log["time"].max() - log["time"].min(), -(-rows // len(log))
    return pl.concat(
        log.with_columns(pl.col("user", "item") + f"-{n}", pl.col("time") - n * length)
        for n in reversed(range(1, copies))
    )


@functools.cache
def _stream(name: str) -> Stream:
    return stream_of(events(name), 0.8, 10_000, Meanings())


def ndcg(name: str, way: str, policy: str, earlier: pl.DataFrame | None = None) -> float:
    """Under `stream`, of a store whose history arrived in that way, with any `earlier` events."""
    stream = _stream(name)
    log = pl.concat([*[earlier] * (earlier is not None), stream.imported.select("user", "item", "time")])
    engine = palate.Engine(policy=policy, repeats="always" if name == "Online Retail" else "never")
    with warnings.catch_warnings(action="ignore", category=palate.PalateWarning):
        WAYS[way](engine, log)
    assert engine.stats()["events"] == len(log)
    made = replay_on(engine._transactions.replica.current().state, stream, 10, lambda _: None)
    return summarise_lists(stream, {policy: made}, {"k": 10, "protocol": "stream"}).table["ndcg@10"][0]


def orders() -> None:
    earlier = repeated("Globo", 10**7)
    rows = (
        [
            way,
            *(f"{ndcg(name, way, SIGNALS):.3f}" for name in ("Globo", "Online Retail")),
            f"{ndcg('Globo', way, SIGNALS, earlier):.3f}" if way in ("In order", "Newest first") else "",
        ]
        for way in WAYS
    )
    headings = ["Arrival", "Globo", "Online Retail", "Globo, after copies of itself to 10 million rows"]
    print_table(f"`stream` under `{SIGNALS}`: NDCG@10", headings, rows)


def nightly() -> None:
    log, seconds = repeated("Globo", 10**7 + 300_000).sort("time").head(10_050_000), {}
    with tempfile.TemporaryDirectory() as folder, palate.Engine(Path(folder, "shop"), policy=SIGNALS) as engine:
        log.head(10**7).write_csv(first := Path(folder, "first.csv"))
        log.tail(100_000).write_csv(night := Path(folder, "night.csv"))
        steps = {
            "The first import, of 10 million": lambda: engine.import_events(first, progress=False),
            "A file of 100,000, half of them known": lambda: engine.import_events(night, progress=False),
            "Undoing that": lambda: engine.undo(engine.history()["change"][0]),
        }
        for name, step in steps.items():
            began = time.perf_counter()
            step()
            seconds[name] = time.perf_counter() - began
    rows = ([name, f"{own:.1f}", f"{own / next(iter(seconds.values())):.2f}"] for name, own in seconds.items())
    print_table(f"A store under `{SIGNALS}`", ["Step", "Seconds", "Times the first"], rows)
