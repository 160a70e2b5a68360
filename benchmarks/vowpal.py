"""Vowpal Wabbit beside Palate's policies. Its adapter is also the example of how to compare with another library."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import vowpalwabbit

import palate
from benchmarks.common import dataset, print_table
from palate.reports.text_tables import text_table

TUNING_SEED = 1  # the reported runs use seed 0


class VowpalWabbit:
    """Its contextual bandit with action-dependent features, on the plain-Python policy contract."""

    def __init__(self, options: str) -> None:
        self.name = options

    def start(self, scale: tuple[float, float], seed: int) -> None:
        self.vw = vowpalwabbit.Workspace(f"--cb_explore_adf {self.name} -b 20 --quiet --random_seed {seed}")
        self.scale, self.rng = scale, np.random.default_rng(seed)
        self.numbers: dict[str, int] = {}  # an id may hold signs that mean something in a line of its input
        self.chances: dict[str, float] = {}

    def _lines(self, user: str, items: list[str], label: str = "") -> list[str]:
        numbers = [self.numbers.setdefault(id, len(self.numbers)) for id in (user, *items)]
        return [f"shared |User u{numbers[0]}", *(f"{label}|Item i{number}" for number in numbers[1:])]

    def recommend(self, user: str, candidates: list[str], k: int) -> Sequence[str]:
        """Each place is drawn from its distribution over the candidates that are left."""
        left, chosen, self.chances = list(candidates), [], {}
        for _ in range(k):
            chances = np.array(self.vw.predict(self._lines(user, left)))
            at = self.rng.choice(len(left), p=chances / chances.sum())
            chosen.append(left.pop(at))
            self.chances[chosen[-1]] = chances[at]
        return chosen

    def _tell(self, user: str, item: str, reward: float) -> None:
        self.vw.learn(self._lines(user, [item], f"0:{-reward}:{self.chances[item]} "))

    def learn(self, user: str, item: str, rating: float) -> None:
        low, high = self.scale
        self._tell(user, item, 1.0 if len(self.chances) > 1 else (rating - low) / (high - low))

    def skip(self, user: str, item: str) -> None:
        self._tell(user, item, 0.0)


def beside() -> None:
    explorers = "--epsilon 0.05", "--squarecb --gamma_scale 100"
    learners = "--cb_type mtr -l 0.05", "--cb_type mtr -l 0.5 --power_t 0.5"
    grid = [" ".join(parts) for parts in itertools.product(explorers, learners, ("", "-q UI", "--lrq UI4"))]
    protocols: dict[str, tuple[str, dict[str, Any]]] = {
        "replay": ("regret", {"steps": 20_000}),
        "no-replay": ("regret", {"steps": 8_000}),
        "open": ("click_rate", {"rounds": 8}),
    }

    def row(protocol: str) -> list[str]:
        (metric, options), data = protocols[protocol], dataset("ML-100K")
        options = options | {"protocol": protocol, "world": {"matrix": "dense:users=250,items=100"}}
        trials = palate.simulate(data, list(map(VowpalWabbit, grid)), runs=1, seed=TUNING_SEED, **options).table
        best = trials.sort(metric, descending=metric != "regret")["policy"][0]
        table = palate.simulate(data, ["bayes-mf", VowpalWabbit(best), "random"], runs=4, threads=1, **options).table
        figures, seconds = [row[1] for row in text_table(table)[1]], table["seconds"]
        return [f"`{protocol}`", *figures, f"{seconds[1] / seconds[0]:,.0f}", f"`{' '.join(best.split())}`"]

    headings = ["Protocol", "`bayes-mf`", "Vowpal Wabbit", "`random`", "Times faster", "Its options"]
    print_table("Regret, or in `open` the click rate", headings, map(row, protocols))
