"""Real logs, replayed in order of time."""

import functools
import warnings
from typing import Any

import polars as pl

import palate
from benchmarks.common import data_path, dataset, print_table

LOGS = "ML-100K", "Online Retail", "Globo"
IN_CONTEXT = "Globo, with its context"
SIGNALS = "trending", "follows", "repeat", "age", "taste", "similar", "sequence"
POLICIES = "best-sellers", "trending", "follows", "buy-again", "bayes-mf", "auto:sequence=false", "auto"


@functools.cache
def events(name: str) -> pl.DataFrame:
    if name == "ML-100K":
        return dataset(name).drop("rating")
    if name.startswith("Globo"):
        context = ["device", "region", "referrer"] if name == IN_CONTEXT else []
        return palate.read(data_path("globo/clicks.csv.gz"), context=context)
    lines = pl.read_csv(data_path("online-retail/online_retail.csv.gz"), infer_schema=False)
    sold = lines.filter(pl.col("CustomerID").is_not_null(), pl.col("Quantity").cast(int) > 0)
    return palate.read(sold.select(user="CustomerID", item="StockCode", time="InvoiceDate"))


def ndcg(name: str, policy: str, **options: Any) -> float:
    repeats = "always" if name == "Online Retail" else "never"
    with warnings.catch_warnings(action="ignore", category=palate.PalateWarning):
        return palate.backtest(events(name), policy, repeats=repeats, progress=False, **options).table["ndcg@10"][0]


def signals() -> None:
    def row(name: str) -> list[str]:
        engine = palate.Engine(repeats="always")
        engine.import_events(events(name))
        shares = engine.stats()["signals"]
        return [
            name,
            f"{ndcg(name, 'auto', visits=None):.3f}",
            *(f"{shares[own]:.0%}" if own in shares else "Left out" for own in SIGNALS),
        ]

    headings = ["Log", "NDCG@10 over all later visits", *(f"`{signal}`" for signal in SIGNALS)]
    print_table("`auto`, and each signal's share after an import of the whole log", headings, map(row, LOGS))


def logs() -> None:
    def cell(name: str, policy: str) -> str:
        suits = name == "Online Retail" if policy == "buy-again" else name != IN_CONTEXT or policy.startswith("auto")
        return f"{ndcg(name, policy):.3f}" if suits else ""

    rows = [[f"`{policy}`", *(cell(name, policy) for name in (*LOGS, IN_CONTEXT))] for policy in POLICIES]
    print_table("`stream`: NDCG@10", ["Policy", *LOGS, IN_CONTEXT], rows)
