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
from palate.kernels.links import Descriptions, FeatureCapacity
from palate.memory import require_memory
from palate.policies.base import Player, Policy, Task
from palate.policies.capabilities import UsesFeatures, has_capability
from palate.policies.custom import CustomPolicy
from palate.progress import progress_bar
from palate.simulation.custom import CustomPlayer
from palate.simulation.ground_truth import GroundTruth
from palate.simulation.list_world import ListWorld
from palate.simulation.result import Run
from palate.simulation.single_item_world import SingleItemWorld

_RATING_BYTES = 40
_STRETCH = 20_000  # steps between looks at the progress bar and at an interrupt

SimulatedPolicy = Policy | CustomPolicy


class Cluster(Protocol):
    def map(self, function: Callable[[Any, Any], Any], shared: Any, jobs: list[Any]) -> list[Any]: ...


@dataclass
class Plan:
    """What all the runs of a simulation share."""

    ground_truth: GroundTruth
    seed: int
    checkpoints: Ints
    described: tuple[Descriptions, ...]  # the users, and the items
    capacities: tuple[FeatureCapacity, ...]
    stopped: bool = False

    def prepare(self, policy: SimulatedPolicy, run: int) -> tuple[SingleItemWorld | ListWorld, Player]:
        ground_truth, truth, seed = self.ground_truth, self.ground_truth.truth, int(stream(self.seed, run)[0] >> 33)
        plain = ground_truth.rules.k == 1 and not ground_truth.rules.world.eventful
        world = SingleItemWorld(ground_truth, seed) if plain else ListWorld(ground_truth, seed)
        if not isinstance(policy, Policy):
            return world, CustomPlayer(policy, ground_truth, seed)
        sizes, hidden = (len(truth.users) + ground_truth.fakes, len(truth.items)), truth if policy.hindsight else None
        learner = policy.learner(Task(*sizes, world.pairs, seed, ground_truth.rules.objective, hidden, self.capacities))
        for side, given in enumerate(self.described):
            if len(given.attribute) and has_capability(learner, UsesFeatures):
                learner.describe(side, given, self.capacities[side], ground_truth.scale)
        return world, learner

    def bytes_of(self, policy: SimulatedPolicy) -> float:
        """About how much memory one run takes."""
        truth, rules = self.ground_truth.truth, self.ground_truth.rules
        users, items, world = len(truth.users), len(truth.items), _RATING_BYTES * len(truth.values)
        pairs = min(rules.k * rules.steps, users * items if rules.protocol == "open" else len(truth.values))
        if not isinstance(policy, Policy) or policy.hindsight:
            return world
        aimed = policy.aimed_at(rules.objective)
        return world + footprint(lambda u, i, n: aimed.start(Task(u, i, n, 0, rules.objective)), users, items, pairs)

    def run(self, policy: SimulatedPolicy, run: int, advance: Callable[[int], None]) -> Run:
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


def run_on(cluster: Cluster, plan: Plan, policies: dict[str, SimulatedPolicy], runs: int) -> dict[str, list[Run]]:
    jobs = list(itertools.product(policies.values(), range(runs)))
    done = cluster.map(lambda plan, job: plan.run(*job, lambda _: None), plan, jobs)
    return {label: done[n * runs : (n + 1) * runs] for n, label in enumerate(policies)}


def run_here(
    plan: Plan, policies: dict[str, SimulatedPolicy], runs: int, threads: int, progress: bool
) -> dict[str, list[Run]]:
    needed = min(threads, runs * len(policies)) * max(map(plan.bytes_of, policies.values()))
    require_memory(needed, "This simulation", "Give it fewer --threads, steps or factors.")
    for policy in policies.values():  # so that compiling is not timed
        if isinstance(policy, Policy):
            plan.prepare(policy, 0)
    with progress_bar("Simulating", len(policies) * runs * plan.ground_truth.rules.steps, progress) as advance:
        return _run_all(plan, policies, runs, threads, advance)


def _run_all(
    plan: Plan, policies: dict[str, SimulatedPolicy], runs: int, threads: int, advance: Callable[[int], None]
) -> dict[str, list[Run]]:
    # Plain Python runs alone: beside other threads it would be timed waiting for the interpreter.
    played = {
        label: [] if _compiled(policy) else [plan.run(policy, run, advance) for run in range(runs)]
        for label, policy in policies.items()
    }
    with ThreadPoolExecutor(threads) as pool:
        try:
            jobs = [
                (label, pool.submit(plan.run, policy, run, advance))
                for label, policy in policies.items()
                for run in range(runs)
                if _compiled(policy)
            ]
            for label, job in jobs:
                played[label].append(job.result())
        finally:
            plan.stopped = True
            pool.shutdown(cancel_futures=True)
    return played


def _compiled(policy: SimulatedPolicy) -> bool:
    return isinstance(policy, Policy) and is_kernel(policy.score)
