"""The regret tables."""

import itertools
from typing import Any

import numpy as np
import polars as pl

import palate
from benchmarks.common import dataset, film_tables, print_table
from palate.reports.text_tables import text_table

RUNS = 10
TUNING_SEED = 1  # the reported runs use seed 0


def regrets(data: pl.DataFrame, policies: list[str], **options: Any) -> list[str]:
    return [row[1] for row in text_table(palate.simulate(data, policies, **options).table)[1]]


def movielens() -> None:
    names = ["random", "greedy", "ucb1", "epsilon-greedy", "thompson", "popular", "pts", "seals", "repeat-best"]
    protocols: list[dict[str, Any]] = [
        {"steps": 10**6},
        {"steps": 10**6, "noise": 0.5},
        {"steps": 500_000, "protocol": "no-replay"},
    ]
    no_replay = {"seals": "seals:alpha=4000,period=250", "greedy": "greedy:period=250"}

    def row(name: str) -> list[str]:
        specs, runs = (name, name, no_replay.get(name, name)), 2 if name == "pts" else RUNS
        cells = [
            regrets(dataset("ML-1M"), [spec], runs=runs, **way)[0] for spec, way in zip(specs, protocols, strict=True)
        ]
        return [f"`{name}`", *cells]

    headings = ["Policy", "`replay`, 1M steps", "with `--noise 0.5`", "`no-replay`, 500k steps"]
    print_table("Regret on MovieLens 1M", headings, map(row, [*names, "bayes-mf"]))


def long_tail() -> pl.DataFrame:
    """670 users of ML-1M. A film that few of them rated is cut into copies, so that most items have a rating or two."""
    rng, ratings = np.random.default_rng(0), dataset("ML-1M")
    users = rng.choice(ratings["user"].unique().sort(), 670, replace=False)
    kept = ratings.filter(pl.col("user").is_in(users.tolist()))
    n = kept.select(pl.len().over("item")).to_series().to_numpy()
    copy = (rng.random(len(n)) * n).astype(int) * (n <= 17)
    return kept.with_columns(item=pl.col("item") + "-" + pl.Series(copy).cast(pl.String))


def others() -> None:
    grid = [
        f"seals:alpha={alpha},regularization={regularization},period=250"
        for alpha, regularization in itertools.product((30, 100, 250, 500, 1000, 2000), (0.1, 0.15, 0.2, 0.25))
    ]

    def row(name: str, data: pl.DataFrame, steps: int) -> list[str]:
        options: dict[str, Any] = {"protocol": "no-replay", "steps": steps}
        trials = palate.simulate(data, grid, runs=4, seed=TUNING_SEED, **options).table
        best = trials.sort("regret")["policy"][0]
        return [name, f"{steps:,}", *regrets(data, ["bayes-mf", best], runs=2 * RUNS, **options), f"`{best}`"]

    headings = ["Data", "Steps", "`bayes-mf`", "Tuned `seals`", "Its settings"]
    sparse = long_tail()
    rows = [row(name, dataset(name), steps) for name, steps in (("ML-100K", 50_000), ("Jester", 150_000))]
    rows.append(row(f"670 users and {sparse['item'].n_unique():,} items", sparse, 50_000))
    print_table("`no-replay` on other data", headings, rows)


def bandits() -> None:
    tables, options = film_tables("ML-100K"), {"protocol": "no-replay", "steps": 50_000, "runs": 5}
    names = ["random", "ucb1", "bayes-ucb", "linucb", "icf", "icf:strategy=ucb", "bayes-mf"]
    found = regrets(dataset("ML-100K"), names, **tables, **options)
    print_table(
        "`no-replay` on ML-100K, with its tables",
        ["Policy", "Regret"],
        zip((f"`{n}`" for n in names), found, strict=True),
    )
