"""Playing a simulation's runs: on threads, or on a cluster."""

import itertools
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from palate.kernels.arrays import Floats, Ints, footprint
from palate.kernels.draws import stream
from palate.kernels.jit import is_kernel
from palate.kernels.links import Descriptions, Room
from palate.memory import require_memory
from palate.policies.base import Policy, Task
from palate.policies.learner import Learner, Player
from palate.progress import progress_bar
from palate.simulation.custom import CustomPolicy, Translator
from palate.simulation.lists import ListWorld
from palate.simulation.result import Run
from palate.simulation.scenery import Scenery
from palate.simulation.single import SingleItemWorld

_RATING_BYTES = 40
_STRETCH = 20_000  # steps between looks at the progress bar and at an interrupt

Contestant = Policy | CustomPolicy


class Cluster(Protocol):
    def map(self, function: Callable[[Any, Any], Any], shared: Any, jobs: list[Any]) -> list[Any]: ...


@dataclass
class Plan:
    """What all the runs of a simulation share."""

    scenery: Scenery
    seed: int
    checkpoints: Ints
    described: tuple[Descriptions, ...]  # the users, and the items
    rooms: tuple[Room, ...]
    stopped: bool = False

    def prepare(self, policy: Contestant, run: int) -> tuple[SingleItemWorld | ListWorld, Player]:
        scenery, truth, seed = self.scenery, self.scenery.truth, int(stream(self.seed, run)[0] >> 33)
        plain = scenery.rules.k == 1 and not scenery.rules.world.eventful
        world = SingleItemWorld(scenery, seed) if plain else ListWorld(scenery, seed)
        if not isinstance(policy, Policy):
            return world, Translator(policy, scenery, seed)
        sizes, hidden = (len(truth.users) + scenery.fakes, len(truth.items)), truth if policy.hindsight else None
        learner = Learner(policy, Task(*sizes, world.pairs, seed, scenery.rules.objective, hidden, self.rooms))
        for side, given in enumerate(self.described):
            if len(given.attribute) and learner.policy.links(learner.state, side):
                learner.describe(side, given, scenery.scale)
        return world, learner

    def bytes_of(self, policy: Contestant) -> float:
        """About how much memory one run takes."""
        truth, rules = self.scenery.truth, self.scenery.rules
        users, items, world = len(truth.users), len(truth.items), _RATING_BYTES * len(truth.values)
        pairs = min(rules.k * rules.steps, users * items if rules.protocol == "open" else len(truth.values))
        if not isinstance(policy, Policy) or policy.hindsight:
            return world
        aimed = policy.aimed_at(rules.objective)
        return world + footprint(lambda u, i, n: aimed.start(Task(u, i, n, 0, rules.objective)), users, items, pairs)

    def run(self, policy: Contestant, run: int, advance: Callable[[int], None]) -> Run:
        world, player = self.prepare(policy, run)
        world.begin(player)
        sums = defaultdict[str, Floats](lambda: np.zeros(len(self.checkpoints)))
        for at, (first, last) in enumerate(itertools.pairwise([0, *self.checkpoints.tolist()])):
            for step in range(first, last, _STRETCH):
                if self.stopped:
                    break
                steps, began = min(_STRETCH, last - step), time.perf_counter()
                figures = world.advance(player, steps)
                for name, total in ({"seconds": time.perf_counter() - began} | figures).items():
                    sums[name][at] += total
                advance(steps)
        return Run(sums, world.outcome(), world.shown)


def run_on(cluster: Cluster, plan: Plan, contestants: dict[str, Contestant], runs: int) -> dict[str, list[Run]]:
    jobs = list(itertools.product(contestants.values(), range(runs)))
    done = cluster.map(lambda plan, job: plan.run(*job, lambda _: None), plan, jobs)
    return {label: done[n * runs : (n + 1) * runs] for n, label in enumerate(contestants)}


def run_here(
    plan: Plan, contestants: dict[str, Contestant], runs: int, threads: int, progress: bool
) -> dict[str, list[Run]]:
    needed = min(threads, runs * len(contestants)) * max(map(plan.bytes_of, contestants.values()))
    require_memory(needed, "This simulation", "Give it fewer --threads, steps or factors.")
    for policy in contestants.values():  # so that compiling is not timed
        if isinstance(policy, Policy):
            plan.prepare(policy, 0)
    with progress_bar("Simulating", len(contestants) * runs * plan.scenery.rules.steps, progress) as advance:
        return _run_all(plan, contestants, runs, threads, advance)


def _run_all(
    plan: Plan, contestants: dict[str, Contestant], runs: int, threads: int, advance: Callable[[int], None]
) -> dict[str, list[Run]]:
    # Plain Python runs alone: beside other threads it would be timed waiting for the interpreter.
    played = {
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
                played[label].append(job.result())
        finally:
            plan.stopped = True
            pool.shutdown(cancel_futures=True)
    return played


def _compiled(policy: Contestant) -> bool:
    return isinstance(policy, Policy) and is_kernel(policy.score)
