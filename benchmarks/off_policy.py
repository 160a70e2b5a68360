"""Off-policy estimates beside known truths."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

import palate
from benchmarks.common import data_path, dataset, print_table
from palate.metrics.definitions import satisfaction

SEGMENTS, ITEMS, EXAMINED = 4, 10, np.array([1.0, 0.6])


def simulated_log(seed: int, lists: int = 2000) -> tuple[pl.DataFrame, float]:
    """Lists of two from a logger that favours what each segment likes, and what random lists would truly earn."""
    appeal, rng = np.random.default_rng(0).beta(1.5, 6, (SEGMENTS, ITEMS)), np.random.default_rng(seed)
    chances = appeal**1.5 / (appeal**1.5).sum(axis=1, keepdims=True) * 0.8 + 0.2 / ITEMS
    segment, position = np.repeat(rng.integers(SEGMENTS, size=lists), 2), np.tile([0, 1], lists)
    item = (rng.random((2 * lists, 1)) > chances[segment].cumsum(axis=1)).sum(axis=1)
    click = rng.random(2 * lists) < appeal[segment, item] * EXAMINED[position]
    rows = {"slate": np.arange(2 * lists) // 2, "user": segment, "item": item, "position": position, "click": click}
    return pl.DataFrame(rows | {"propensity": chances[segment, item]}), float(appeal.mean() * EXAMINED.sum())


def errors(logs: int) -> dict[str, tuple[float, float, float]]:
    """For each estimator: its mean error, that mean's standard error, and the share of intervals with the truth."""
    made = [simulated_log(seed) for seed in range(logs)]
    table, truth = pl.concat(palate.off_policy(log, "random", progress=False).table for log, _ in made), made[0][1]
    return {
        name: (
            table[name].to_numpy().mean() - truth,
            table[name].to_numpy().std() / logs**0.5,
            ((table[f"{name}_low"] < truth) & (truth < table[f"{name}_high"])).sum() / logs,
        )
        for name in ("ips", "snips", "dr", "dm", "replay")
    }


def known_truth() -> None:
    rows = (
        [name, f"{bias:+.4f} ± {1.96 * error:.4f}", f"{held:.1%}"] for name, (bias, error, held) in errors(200).items()
    )
    print_table(
        f"200 logs, where the truth is {simulated_log(0)[1]:.4f}", ["Estimator", "Mean error", "Coverage"], rows
    )


def open_bandit() -> None:
    def row(name: str) -> list[str]:
        with warnings.catch_warnings(action="ignore", category=palate.PalateWarning):  # of few clicks
            found = palate.off_policy(data_path(f"open-bandit/{name}.csv.gz"), "random", progress=False).table
        return [name, *(f"{found[key][0]:.7f}" for key in ("logged", "ips", "snips", "dr", "ips_low", "ips_high"))]

    headings = ["Log", "Logged", "IPS", "SNIPS", "DR", "IPS from", "to"]
    print_table("The uniform policy on Open Bandit", headings, map(row, ["bts-all", "random-all"]))


Clicks = Callable[[np.ndarray, np.ndarray], np.ndarray]


def by_position(chances: np.ndarray, luck: np.ndarray) -> np.ndarray:
    return luck < chances / np.sqrt(np.arange(1, chances.shape[-1] + 1))


def by_cascade(chances: np.ndarray, luck: np.ndarray) -> np.ndarray:
    return (luck < chances) & ((luck < chances).cumsum(axis=-1) == 1)


def visit(site: Any, appeal: dict[str, dict[str, float]], lists: int, k: int, clicks: Clicks, seed: int = 0) -> None:
    """Random users ask an engine or a client for lists. They report clicks, and say nothing of half the others."""
    rng, users = np.random.default_rng(seed), list(appeal)
    for user in rng.choice(users, lists):
        slate = site.recommend(user, k)
        clicked = clicks(np.array([appeal[user].get(item, 0) for item in slate.items]), rng.random(k))
        if clicked.any() or rng.random() < 0.5:
            site.feedback(slate.id, np.array(slate.items)[clicked].tolist())


def true_value(site: Any, appeal: dict[str, dict[str, float]], k: int, clicks: Clicks) -> float:
    """The clicks a list of a policy that gets no feedback, and so stays as it is."""
    chances = np.array([[own.get(item, 0) for item in site.recommend(user, k).items] for user, own in appeal.items()])
    luck = np.random.default_rng(0).random((2000, *chances.shape))
    return float(clicks(chances[None], luck).sum(axis=-1).mean())


def small_shop(ratings: pl.DataFrame, items: int) -> tuple[pl.DataFrame, dict[str, dict[str, float]]]:
    """A third of the ratings of the best-known items, as history, and each user's chance of clicking each item."""
    known = ratings["item"].value_counts().sort("count", "item", descending=True)["item"].head(items)
    kept, appeal = ratings.filter(pl.col("item").is_in(known.implode())), dict[str, dict[str, float]]()
    for user, item, rating in kept.select("user", "item", "rating").iter_rows():
        appeal.setdefault(user, {})[item] = float(satisfaction(rating))
    return kept.gather_every(3), appeal


def stores() -> None:
    history, appeal = small_shop(dataset("ML-100K"), 10)

    def row(k: int, clicks: Clicks, positions: int | None = None) -> list[object]:
        site, other = (
            palate.Engine(policy=policy, repeats="always", rest=0, explore=explore)
            for policy, explore in (("bayes-mf", 0.1), ("popularity", 0))
        )
        for engine in site, other:
            engine.import_events(history)
        visit(site, appeal, 50_000, k, clicks)
        found = palate.off_policy(site, "popularity", freeze=True, positions=positions, progress=False).table
        truth = true_value(other, appeal, positions or k, clicks)
        spans = [
            "{:.3f} ({:.3f} to {:.3f})".format(*found.select(f"^{key}(_low|_high)?$").row(0)) for key in ("ips", "dr")
        ]
        return [k, clicks.__name__, positions or "all", f"{found['logged'][0]:.3f}", f"{truth:.3f}", *spans]

    cases = [(1, by_position), (3, by_position), (3, by_cascade), (3, by_cascade, 1)]
    headings = ["k", "Clicks", "Positions", "Logged", "Truth", "IPS", "DR"]
    print_table("A frozen `popularity`, from a store's log", headings, (row(*case) for case in cases))  # type: ignore[arg-type]
