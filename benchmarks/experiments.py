"""How often an experiment names a winner."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np

from benchmarks.common import print_table
from palate.engine.experiments.arms import assignment_for
from palate.engine.experiments.assignment import Assignment
from palate.engine.experiments.holdout import Holdout
from palate.kernels.contract import CLICKED, SKIPPED
from palate.ranking.interleaving import draft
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
    visitors, look = _visitors(rng, users, lists), 100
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


def _visitors(rng: np.random.Generator, users: int, lists: int) -> list[int]:
    """Who each list is for."""
    visitors = np.repeat(np.arange(users), rng.geometric(1 / lists, users))
    arrivals = rng.random(users)[visitors]
    return visitors[np.argsort(arrivals + (1 - arrivals) * rng.random(len(visitors)) ** 2)].tolist()


def _feedback(user: str, clicked: list[bool], **more: Any) -> Feedback:
    outcomes = [CLICKED if is_clicked else SKIPPED for is_clicked in clicked]
    return Feedback(user, 0, "", "", [""] * len(outcomes), outcomes, [None] * len(outcomes), None, None, 0, **more)


def first_better_ranker(seed: int, users: int, noise: float, interleave: bool) -> tuple[str | None, int]:
    """As `first_winner`, of two rankers of twenty items. They share most of their error, and A has the `noise` beside
    B's 0.3. Users differ widely in how often they read a list, and click the first item that tempts them."""
    rng = np.random.default_rng(seed)
    plan = Experiment(str(seed), ["random"] * 2, [0.5, 0.5], "shared", False, "click_rate", interleave=interleave)
    assignment, attention, look = assignment_for(plan), rng.beta(1, 2, users), 100
    for n, row in enumerate(_visitors(rng, users, 5)):
        user, pair = str(row), [0, 1] if interleave else None
        arm = 0 if interleave else assignment.own_arm(user)
        assignment.note_list(Exposure(user, arm, plan.shares, pair=pair))
        if rng.random() < attention[row]:
            appeal, shared, *own = rng.normal(size=(4, 20))
            lists = [
                (-appeal - shared - size * error).argsort()[:5].tolist()
                for size, error in zip((noise, 0.3), own, strict=True)
            ]
            picks, teams = draft(lists, rng, {}, {}) if interleave else ([(arm, at) for at in range(5)], None)
            tempted = rng.logistic(size=5) < appeal[[lists[side][at] for side, at in picks]] - 3.5
            clicked = (tempted & (tempted.cumsum() == 1)).tolist()
            assignment.note_feedback(_feedback(user, clicked, arm=arm, pair=pair, teams=teams))
        if n >= look:
            look += max(100, n // 20)
            if winner := assignment.result()["winner"]:
                return winner, len(assignment.users)
    return None, users


def holdout_errs(seed: int, users: int) -> bool:
    """Whether any interval of a holdout of 5% ever leaves out 0, where its users do just as the others."""
    rng, holdout, look = np.random.default_rng(seed), Holdout(0.05, 0, 0), 100
    rates, visitors = rng.beta(2, 5, users), _visitors(rng, users, 3)
    for n, (row, luck, spent) in enumerate(
        zip(visitors, rng.random(len(visitors)), rng.lognormal(3, 1, len(visitors)), strict=True)
    ):
        user = f"{seed}-{row}"
        holdout.note_list(Exposure(user, holdout.own_arm(user), holdout.plan.shares))
        if luck < rates[row]:
            holdout.note_feedback(_feedback(user, [True]))
        if luck < rates[row] / 5:
            holdout.note_purchase(user, 0, spent)
        if n >= look:
            look += max(100, n // 20)
            status = holdout.status()
            lifts = [status[metric] for metric in ("clicks", "conversions", "revenue")]
            if any(lift["difference_low"] and lift["difference_low"] * lift["difference_high"] > 0 for lift in lifts):
                return True
    return False


def _many(n: int, run: Any = first_winner, **case: Any) -> list[Any]:
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        return list(pool.map(partial(run, **case), range(n), chunksize=5))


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


def interleaving() -> None:
    def row(name: str, interleave: bool) -> list[object]:
        winners, needed = zip(
            *_many(20, first_better_ranker, users=60_000, noise=0.9, interleave=interleave), strict=True
        )
        return [name, winners.count("B"), winners.count("A"), f"{round(np.median(needed), -2):,.0f}"]

    rows = row("Users split", False), row("Lists interleaved", True)
    print_table("Two close rankers, 20 times", ["Experiment", "Found the better", "Wrong", "Median users"], rows)


def false_alarms() -> None:
    duels = _many(1000, first_better_ranker, users=1000, noise=0.3, interleave=True)
    rows = [
        ["Interleaving, 1,000 users with 5 lists each", sum(bool(winner) for winner, _ in duels)],
        ["A holdout of 5% of 5,000 users, by any of its three intervals", sum(_many(1000, holdout_errs, users=5000))],
    ]
    print_table("Of 1,000 A/A runs", ["Case", "Wrong"], rows)
