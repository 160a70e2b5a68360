"""The regret tables."""

import itertools
from typing import Any

import palate
from benchmarks.common import dataset, print_table
from palate.reports.text_tables import text_table

RUNS = 10
TUNING_SEED = 1  # the reported runs use seed 0


def regrets(name: str, policies: list[str], **options: Any) -> list[str]:
    return [row[1] for row in text_table(palate.simulate(dataset(name), policies, **options).table)[1]]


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
        cells = [regrets("ML-1M", [spec], runs=runs, **way)[0] for spec, way in zip(specs, protocols, strict=True)]
        return [f"`{name}`", *cells]

    headings = ["Policy", "`replay`, 1M steps", "with `--noise 0.5`", "`no-replay`, 500k steps"]
    print_table("Regret on MovieLens 1M", headings, map(row, [*names, "bayes-mf"]))


def others() -> None:
    grid = [
        f"seals:alpha={alpha},regularization={regularization},period=250"
        for alpha, regularization in itertools.product((30, 100, 250, 500, 1000, 2000), (0.1, 0.15, 0.2, 0.25))
    ]

    def row(name: str, steps: int) -> list[str]:
        options: dict[str, Any] = {"protocol": "no-replay", "steps": steps}
        trials = palate.simulate(dataset(name), grid, runs=4, seed=TUNING_SEED, **options).table
        best = trials.sort("regret")["policy"][0]
        return [name, f"{steps:,}", *regrets(name, ["bayes-mf", best], runs=2 * RUNS, **options), f"`{best}`"]

    headings = ["Data", "Steps", "`bayes-mf`", "Tuned `seals`", "Its settings"]
    print_table("`no-replay` on other data", headings, [row("ML-100K", 50_000), row("Jester", 150_000)])
