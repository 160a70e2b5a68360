"""The list protocols."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import palate
from benchmarks.common import dataset, print_table
from palate.simulation.list_world import CLICK_MODELS

LEADERS = ("bayes-mf", "top-clicked", "dual-mf")
HALF_ROUND = 3020  # of ML-1M: the thesis refits its baselines that often


def cell(name: str, policy: str, first: str, runs: int = 1, **options: Any) -> str:
    row = palate.simulate(dataset(name), policy, runs=runs, progress=False, **options).table.row(0, named=True)
    return f"{row[first]:.3f} ({row['err@5']:.3f})"


def whole_catalogue() -> None:
    def row(policy: str) -> list[str]:
        runs = 6 if policy in LEADERS else 2
        cases = ("ML-1M", 30, runs), ("ML-100K", 30, runs), ("Jester", 10, 6 if policy == "cascade-ts" else runs)
        return [
            f"`{policy}`",
            *(cell(name, policy, "click_rate", times, protocol="open", rounds=n) for name, n, times in cases),
        ]

    policies = [*LEADERS, "random", "popular", "oracle", "co-rating", "cascade-ts"]
    policies += ["bayes-mf:explore_at=top", "bayes-mf:explore_at=bottom"]
    print_table("`open`: click rate (ERR@5)", ["Policy", "ML-1M", "ML-100K", "Jester, 10 rounds"], map(row, policies))


def history() -> None:
    def row(share: float) -> list[object]:
        options: dict[str, Any] = {"protocol": "open", "history": share}
        return [
            share,
            *(cell("ML-1M", "bayes-mf", "click_rate", 2, freeze=frozen, **options) for frozen in (False, True)),
        ]

    print_table("`open` after an import: click rate (ERR@5)", ["History", "Learning", "Frozen"], map(row, (0.05, 0.5)))


def auto() -> None:
    cases = {"No history": {}} | {
        f"History {share}{', frozen' * frozen}": {"history": share, "freeze": frozen}
        for share in (0.05, 0.5)
        for frozen in (False, True)
    }
    rows = ([name, cell("ML-1M", "auto", "click_rate", 2, protocol="open", **own)] for name, own in cases.items())
    print_table("`auto` in `open` on ML-1M, over two runs", ["Start", "Click rate (ERR@5)"], rows)


def click_table(policies: list[str]) -> None:
    def row(policy: str) -> list[str]:
        with ThreadPoolExecutor(2) as pool:
            cells = pool.map(
                lambda model: cell("ML-1M", policy, "ndcg@5", protocol="lists", click_model=model), CLICK_MODELS
            )
            return [f"`{policy}`", *cells]

    print_table("`lists`: NDCG@5 (ERR@5)", ["Policy", *(f"`{model}`" for model in CLICK_MODELS)], map(row, policies))


def rated_items() -> None:
    placed = ["bayes-mf:explore_at=top", "bayes-mf:explore_at=bottom"]
    dual = "dual-mf:level=4,regularization=5"
    click_table(["bayes-mf", *placed, "random", "popular", dual, "co-rating", "top-clicked", "cascade-ts"])


def slow_baselines() -> None:
    models = "als:regularization=0,ridge=5,epochs=3,", "svdpp:", "xclimf:", "cofirank:"
    refitted = [f"{model}factors=15,period={HALF_ROUND}" for model in models]
    click_table([*refitted, "svd-plus-minus", "pts"])
