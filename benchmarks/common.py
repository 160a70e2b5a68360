"""The data sets, and tables in Markdown."""

import functools
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import polars as pl

import palate
from palate.data.tables import Features, read_tables

FILES = {"ML-1M": "ml-1m/ratings.tsv", "ML-100K": "ml-100k/u.data", "Jester": "jester/ratings.csv.gz"}


def data_path(name: str) -> Path:
    if not os.environ.get("PALATE_DATA"):
        sys.exit("Set PALATE_DATA to the folder of data sets; docs/benchmarks.md lists them.")
    return Path(os.environ["PALATE_DATA"]) / name


@functools.cache
def dataset(name: str) -> pl.DataFrame:
    return palate.read(data_path(FILES[name]))


@functools.cache
def film_tables(name: str) -> dict[str, Features]:
    files = {"ML-1M": ("ml-1m/users.dat", "ml-1m/movies.dat"), "ML-100K": ("ml-100k/u.user", "ml-100k/u.item")}[name]
    with warnings.catch_warnings(action="ignore", category=palate.PalateWarning):  # they have no header
        return dict(zip(("users", "items"), read_tables(*map(data_path, files), None), strict=True))


def print_table(title: str, headings: list[str], rows: Iterable[Iterable[object]]) -> None:
    print(f"\n*{title}*\n\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def print_ratios(title: str, heading: str, cases: Iterable[str], times: Sequence[float]) -> None:
    rows = [(case, f"{own / times[0]:.2f}") for case, own in zip(cases, times, strict=True)]
    print_table(title, [heading, "Times as long as the first"], rows)


def microseconds(step: Callable[[int], object], times: int = 3000) -> float:
    step(0)
    began = time.perf_counter()
    for n in range(1, times + 1):
        step(n)
    return (time.perf_counter() - began) / times * 1e6
