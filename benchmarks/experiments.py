"""How often an experiment names a winner."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np

from benchmarks.common import print_table
from palate.engine.experiments.assignment import Assignment
from palate.kernels.contract import CLICKED
from palate.store.records import Experiment, Exposure, Feedback


def first_winner(
    seed: int, users: int, lift: float, rate: float = 0.1, lists: int = 5, arms: int = 2, bandit: bool = False
) -> tuple[str | None, int]:
    """The first arm to be named, and the users by then. It looks every 100 lists, or each 1% more once that is more.

    Users differ widely in how much they click, and in how often they return. The last arm has the `lift`.
    """
    rng = np.random.default_rng(seed)
    assignment = Assignment(Experiment(str(seed), ["random"] * arms, [1 / arms] * arms, "shared", bandit, "click_rate"))
    rates = rng.beta(2, 2 / rate - 2, users)
    visitors = np.repeat(np.arange(users), rng.geometric(1 / lists, users))
    arrivals = rng.random(users)[visitors]
    visitors, look = visitors[np.argsort(arrivals + (1 - arrivals) * rng.random(len(visitors)) ** 2)], 100
    for n, (user, luck) in enumerate(zip(map(str, visitors), rng.random(len(visitors)) / rates[visitors], strict=True)):
        arm = assignment.own_arm(user)
        assignment.note_list(Exposure(user, arm, assignment.progress.shares))
        if luck < 1 + lift * (arm == arms - 1):
            assignment.note_feedback(Feedback(user, n, "", "", [""], [CLICKED], [None], None, None, 0, None, arm))
        if n >= look:
            look += max(100, n // 100)
            if winner := assignment.result()["winner"]:
                return winner, len(assignment.users)
    return None, users


def _many(n: int, **case: Any) -> list[tuple[str | None, int]]:
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        return list(pool.map(partial(first_winner, **case), range(n), chunksize=10))


def false_winners() -> None:
    cases: dict[str, dict[str, Any]] = {
        "10,000 users, 5 lists each": {"users": 10_000, "rate": 0.3},
        "500 users, 100 lists each": {"users": 500, "lists": 100, "rate": 0.3},
        "Three arms and a bandit, 10,000 users, 2 lists each": {
            "users": 10_000,
            "lists": 2,
            "rate": 0.3,
            "arms": 3,
            "bandit": True,
        },
    }
    rows = ([name, sum(bool(winner) for winner, _ in _many(1000, lift=0, **case))] for name, case in cases.items())
    print_table("Of 1,000 A/A experiments", ["Case", "Named a winner"], rows)


def power() -> None:
    def row(rate: float, users: int) -> list[object]:
        winners, needed = zip(*_many(100, users=users, lift=0.1, rate=rate), strict=True)
        counts = users, winners.count("B"), winners.count("A"), *np.quantile(needed, [0.5, 0.8]).round(-2)
        return [rate, *(f"{count:,.0f}" for count in counts)]

    headings = ["Click rate", "Users", "Found, of 100", "Wrong", "Median users", "80% by"]
    print_table("A lift of 10%", headings, (row(*case) for case in [(0.3, 20_000), (0.1, 80_000), (0.03, 250_000)]))
