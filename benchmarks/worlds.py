"""`bayes-mf` where tastes change, and under attack."""

from typing import Any

import polars as pl

import palate
from benchmarks.common import dataset, print_table
from palate.metrics.intervals import mean_with_interval

RIGID = "bayes-mf:fading=false"
BASELINES = {
    "replay": ["repeat-best", "seals", "greedy", "ucb1", "epsilon-greedy", "thompson", "popular", "random"],
    "open": ["top-clicked", "cascade-ts", "dual-mf", "co-rating", "popular", "random"],
}


def second_half(data: Any, policies: list[str], protocol: str, **options: Any) -> tuple[list[float], list[float]]:
    """What each policy earns a step: after the middle of the run, and over all of it."""
    result = palate.simulate(data, policies, protocol=protocol, progress=False, **options)
    figure = "click_rate" if protocol in ("lists", "open") else "mean_reward"
    late = result.curves.filter(pl.col("step") > result.setup["steps"] / 2)
    return late.group_by("policy", maintain_order=True).mean()[figure].to_list(), result.table[figure].to_list()


def drift() -> None:
    def row(name: str, protocol: str, options: dict[str, Any]) -> list[str]:
        data, others = dataset(name), BASELINES["open" if protocol == "open" else "replay"]
        changing, pair = options | {"world": {"drift": 0.5}}, ["bayes-mf", RIGID]
        runs = 4 if name == "ML-1M" else 10
        fading, rigid = second_half(data, pair, protocol, runs=runs, **changing)[0]
        best, rival = max(zip(second_half(data, others, protocol, runs=2, **changing)[0], others, strict=True))
        still, still_rigid = second_half(data, pair, protocol, runs=runs, **options)[1]
        case = ", ".join([name, f"`{protocol}`", *(f"{key} {value}" for key, value in options.items())])
        return [case, f"{fading:.3f}", f"{rigid:.3f}", f"{best:.3f} `{rival}`", f"{still / still_rigid - 1:+.2%}"]

    cases: list[tuple[str, str, dict[str, Any]]] = [
        ("ML-1M", "open", {}),
        ("ML-100K", "open", {}),
        ("ML-100K", "open", {"history": 0.5}),
        ("ML-1M", "replay", {}),
        ("ML-100K", "replay", {"noise": 0.5}),
        ("ML-100K", "no-replay", {}),
    ]
    headings = ["World", "ChangeDetector", "Not fading", "Best baseline", "ChangeDetector in a still world"]
    print_table("Half the users change tastes midway: earned afterwards", headings, (row(*case) for case in cases))


def exposure(data: Any, policy: str, ratings: int, **options: Any) -> float:
    """The share of real users' lists that hold the pushed item."""
    world = palate.World(fakes=0.01, fake_ratings=ratings)
    return palate.simulate(data, policy, protocol="open", world=world, progress=False, **options).table["target_share"][
        0
    ]


def fakes() -> None:
    def row(name: str, history: float) -> list[object]:
        cases = ("bayes-mf", 0), ("bayes-mf:bound=inf", 1), ("bayes-mf", 1)
        shares = (exposure(dataset(name), *case, history=history, runs=2 if name == "ML-1M" else 6) for case in cases)
        return [name, history, *(f"{share:.2%}" for share in shares)]

    rows = (row(name, history) for name in ("ML-100K", "ML-1M") for history in (0, 0.3))
    print_table("Lists that hold a pushed item", ["Data", "History", "No attack", "No bound", "Bound"], rows)


def rationing() -> None:
    def row(stock: int) -> list[str]:
        world = {"matrix": "completed:users=500,items=1200", "stock": stock}
        without, rationed = (
            palate.simulate(dataset("ML-100K"), "bayes-mf", steps=20_000, world=world | {"ration": own}).runs[
                "mean_reward"
            ]
            for own in (False, True)
        )
        gain = mean_with_interval("gain", (rationed - without).to_numpy())
        return [
            f"{stock:,}",
            f"{without.mean():.3f}",
            f"{rationed.mean():.3f}",
            f"{gain['gain']:+.3f} ± {gain['gain_high'] - gain['gain']:.3f}",
        ]

    print_table(
        "Mean reward", ["Units of each item", "Without", "Rationed", "Paired gain"], map(row, (20, 60, 500, 100_000))
    )
