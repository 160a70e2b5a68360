"""`palate.simulate`: several policies, several runs each, on the same arrivals."""

import functools
import itertools
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from palate.data.limits import MAX_RATING
from palate.data.matrix import Matrix, rating_matrix
from palate.data.read import read
from palate.data.tables import SIDES, Features, read_tables, warn_if_unmatched
from palate.errors import SettingError, unknown
from palate.kernels.arrays import Ints
from palate.kernels.draws import stream
from palate.kernels.jit import is_kernel
from palate.kernels.links import Descriptions, Room
from palate.kernels.threads import thread_count
from palate.policies.base import Policy, Task
from palate.policies.describing import Vocabulary
from palate.policies.learner import Learner, Player
from palate.policies.registry import as_policy
from palate.progress import progress_bar
from palate.settings import MAX_SEED, labelled, number, whole
from palate.simulation.custom import CustomPolicy, Translator
from palate.simulation.lists import CLICK_MODELS, ListWorld
from palate.simulation.result import Simulation, Trace, summarise
from palate.simulation.single import SingleItemWorld

PROTOCOLS = ("replay", "no-replay", "lists", "open")
ROUNDS = {"lists": 50, "open": 30}
MAX_STEPS = 10**9
MAX_ROUNDS = 10_000
MAX_RUNS = 1000
CHECKPOINTS = 100
_STRETCH = 20_000  # steps between looks at the progress bar and at an interrupt

Contestant = Policy | CustomPolicy
World = SingleItemWorld | ListWorld


def simulate(
    data: Any,
    policies: Sequence[str | Contestant] | str | Contestant = "bayes-mf",
    *,
    protocol: str = "replay",
    steps: int | None = None,
    rounds: int | None = None,
    click_model: str | None = None,
    history: float = 0.0,
    freeze: bool = False,
    items: Any = None,
    users: Any = None,
    kinds: Mapping[str, str] | None = None,
    runs: int = 5,
    seed: int = 0,
    noise: float = 0.0,
    threads: int | None = None,
    progress: bool = True,
) -> Simulation:
    """Let each policy start from nothing and serve users whose ratings in `data` it cannot see.

    `data` is anything that `palate.read` takes. A policy is a SPEC, an object from `palate.policies`, or your
    own object with `recommend(user, candidates, k)` and `learn(user, item, rating)`.

    In `replay` a uniformly drawn user may be shown any item that they rated, again and again. In `no-replay`
    users come in proportion to their ratings, and see each item once. `steps` defaults to the number of ratings
    in `replay` and to half of it in `no-replay`. `noise` is the deviation of Gaussian noise on each rating.

    In `lists` and `open` every user is shown five items once a round, and clicks at most one by the `click_model`.
    `lists` offers the items that they rated, and `open` all that they have not yet clicked or skipped. `history` is
    the share of each user's high ratings that is imported first, and with `freeze` a policy learns nothing after it.

    `items` and `users` are tables of attributes, and `kinds` overrides the kind of some.

    The result depends on `seed`, and not on `threads`.
    """
    if protocol not in PROTOCOLS:
        raise unknown("protocol", protocol, PROTOCOLS)
    contestants = labelled(policies, _as_contestant, "policy")
    runs, seed = whole("runs", runs, 1, MAX_RUNS), whole("seed", seed, 0, MAX_SEED)
    noise = number("noise", noise, 0, MAX_RATING)
    threads = thread_count(threads)
    truth = rating_matrix(read(data))
    setup: dict[str, Any] = {"protocol": protocol, "runs": runs, "seed": seed, "noise": noise}
    world: Callable[[int], World]
    if protocol in ROUNDS:
        if steps is not None:
            raise SettingError(f"{protocol} runs in rounds, so give --rounds (rounds=) and not --steps.")
        most = min(MAX_ROUNDS, MAX_STEPS // len(truth.users))
        rounds = whole("rounds", ROUNDS[protocol] if rounds is None else rounds, 1, most)
        click_model, history = click_model or "err", number("history", history, 0, 1)
        if click_model not in CLICK_MODELS:
            raise unknown("click model", click_model, CLICK_MODELS)
        steps, checkpoints = rounds * len(truth.users), np.arange(1, rounds + 1) * len(truth.users)
        world = functools.partial(
            ListWorld, truth, protocol == "open", click_model, steps, history, bool(freeze), noise
        )
        setup |= {"rounds": rounds, "click_model": click_model, "history": history, "freeze": bool(freeze)}
    else:
        if rounds is not None or click_model or history or freeze:
            raise SettingError("Rounds, a click model, history and freezing are for the protocols lists and open.")
        steps = _steps(steps, protocol, len(truth.values))
        checkpoints = np.unique(np.linspace(0, steps, CHECKPOINTS + 1).round().astype(np.int64))[1:]
        world = functools.partial(SingleItemWorld, truth, protocol == "replay", steps, noise)

    tables = read_tables(users, items, kinds)
    setup["tables"] = [f"{side}s" for side, table in zip(SIDES, tables, strict=True) if table]
    described, rooms = zip(*map(_described, tables, (truth.users, truth.items), SIDES), strict=True)
    plan = Plan(truth, world, seed, checkpoints, described, (*rooms, Room()))
    with progress_bar("Compiling (first use only)", len(contestants), progress) as advance:
        for policy in contestants.values():
            if isinstance(policy, Policy):
                plan.prepare(policy, 0)
            advance(1)
    with progress_bar("Simulating", len(contestants) * runs * steps, progress) as advance:
        traces = _run_all(plan, contestants, runs, threads, advance)
    sizes = {"steps": steps, "users": len(truth.users), "items": len(truth.items), "ratings": len(truth.values)}
    return summarise(traces, checkpoints, setup | sizes)


@dataclass
class Plan:
    """What all the runs of a simulation share."""

    truth: Matrix
    world: Callable[[int], World]  # from a seed
    seed: int
    checkpoints: Ints
    described: tuple[Descriptions, ...]  # the users, and the items
    rooms: tuple[Room, ...]
    stop: threading.Event = field(default_factory=threading.Event)

    def prepare(self, policy: Contestant, run: int) -> tuple[World, Player]:
        truth, seed = self.truth, int(stream(self.seed, run)[0] >> 33)
        world = self.world(seed)
        if not isinstance(policy, Policy):
            return world, Translator(policy, truth, world.scale, seed)
        sizes, hidden = (len(truth.users), len(truth.items), world.pairs), truth if policy.hindsight else None
        learner = Learner(policy, Task(*sizes, seed, world.objective, hidden, self.rooms))
        for side, given in enumerate(self.described):
            if len(given.attribute) and learner.policy.links(learner.state, side):
                learner.describe(side, given, world.scale)
        return world, learner

    def run(self, policy: Contestant, run: int, advance: Callable[[int], None]) -> Trace:
        world, player = self.prepare(policy, run)
        world.begin(player)
        totals = np.zeros((len(self.checkpoints), 1 + len(world.totals)))
        for at, (first, last) in enumerate(itertools.pairwise([0, *self.checkpoints.tolist()])):
            for step in range(first, last, _STRETCH):
                if self.stop.is_set():
                    break
                steps, began = min(_STRETCH, last - step), time.perf_counter()
                totals[at, 1:] += world.advance(player, steps)
                totals[at, 0] += time.perf_counter() - began
                advance(steps)
        return dict(zip(("seconds", *world.totals), totals.T, strict=True))


def _run_all(
    plan: Plan, contestants: dict[str, Contestant], runs: int, threads: int, advance: Callable[[int], None]
) -> dict[str, list[Trace]]:
    # Plain Python runs alone: beside other threads it would be timed waiting for the interpreter.
    traces = {
        label: [] if _compiled(policy) else [plan.run(policy, run, advance) for run in range(runs)]
        for label, policy in contestants.items()
    }
    with ThreadPoolExecutor(threads) as pool:
        try:
            jobs = [
                (label, pool.submit(plan.run, policy, run, advance))
                for label, policy in contestants.items()
                for run in range(runs)
                if _compiled(policy)
            ]
            for label, job in jobs:
                traces[label].append(job.result())
        finally:
            plan.stop.set()
            pool.shutdown(cancel_futures=True)
    return traces


def _described(table: Features, ids: pl.Series, side: str) -> tuple[Descriptions, Room]:
    warn_if_unmatched(table, ids, side)
    vocabulary, rows = Vocabulary(), {row: own for row, own in enumerate(table.of(ids) if table else []) if own}
    given = vocabulary.describe(rows, table.kinds)
    return given, vocabulary.room(len(given.attribute))


def _as_contestant(given: Any) -> tuple[str, Contestant]:
    if isinstance(given, CustomPolicy) and not isinstance(given, type):
        return str(getattr(given, "name", type(given).__name__)), given
    policy = as_policy(given)
    return given if isinstance(given, str) else policy.spec, policy


def _compiled(policy: Contestant) -> bool:
    return isinstance(policy, Policy) and is_kernel(policy.score)


def _steps(steps: int | None, protocol: str, ratings: int) -> int:
    if steps is None:
        return ratings if protocol == "replay" else (ratings + 1) // 2
    steps = whole("steps", steps, 1, MAX_STEPS)
    if protocol == "no-replay" and steps > ratings:
        raise SettingError(
            f"no-replay shows each of the {ratings:,} ratings once, so it cannot run {steps:,} steps. "
            "Ask for fewer steps, or use replay."
        )
    return steps
