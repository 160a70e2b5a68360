"""`auto` beside a peer that reads order, and what its signals and its sequence model cost."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import palate
from benchmarks.common import dataset, print_table
from benchmarks.next_item import parts
from benchmarks.stream import events

ROOT = Path(__file__).parents[1]
POLICIES = "bayes-mf", "auto:sequence=false", "auto"
_EVERY = 50  # of Ta-Feng's users. The peer takes about a second for each


def _recall_of_tifu(train: pl.DataFrame, test: pl.DataFrame) -> float:
    """In an environment of its own, since Cornac needs another version of numpy."""
    with tempfile.TemporaryDirectory() as folder:
        train.write_csv(Path(folder, "train.csv"))
        test.write_csv(Path(folder, "test.csv"))
        command = [ROOT / "build/tifu/bin/python", ROOT / "benchmarks/apart/tifu.py", "train.csv", "test.csv"]
        printed = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout
    return float(printed.split()[-1])


def beside_tifu() -> None:
    given = parts("Ta-Feng")
    test = given["test"].filter(pl.col("user").cast(int) % _EVERY == 0)
    theirs = _recall_of_tifu(given["train"], test)
    ours = palate.evaluate("auto", metrics="recall@10", **given | {"test": test}).table["recall@10"][0]
    rows = [("`auto`", f"{ours:.3f}"), ("Cornac's TIFU-KNN", f"{theirs:.3f}")]
    print_table(f"Ta-Feng's last basket, for {test['user'].n_unique()} users", ["Model", "Recall@10"], rows)


def costs() -> None:
    def imported(policy: str, events: pl.DataFrame) -> tuple[palate.Engine, float]:
        engine, began = palate.Engine(policy=policy), time.perf_counter()
        engine.import_events(events)
        return engine, time.perf_counter() - began

    def megabytes(engine: palate.Engine) -> float:
        arrays = engine._transactions.replica.current().state.arrays().values()
        return sum(np.trim_zeros(own.ravel(), "b").nbytes for own in arrays) / 1e6

    small = [min(imported(policy, dataset("ML-100K"))[1] for _ in "12") for policy in POLICIES]
    orders = [imported(policy, events("Online Retail"))[1] for policy in POLICIES]
    in_order = parts("ML-1M")["train"]  # the ratings' file has no times, and so would get no sequence model
    engines, large = zip(*(imported(policy, in_order) for policy in POLICIES), strict=True)
    figures = zip(POLICIES, small, orders, large, map(megabytes, engines), strict=True)
    rows = ([f"`{policy}`", *(f"{own:.1f}" for own in seconds), f"{size:.0f}"] for policy, *seconds, size in figures)
    headings = ["Policy", "Import of ML-100K, s", "Of Online Retail, s", "Of ML-1M, s", "Its state, MB"]
    print_table("On two cores", headings, rows)
