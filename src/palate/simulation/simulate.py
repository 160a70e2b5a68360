"""`palate.simulate`: several policies, several runs each, on the same arrivals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from palate.data.limits import MAX_RATING
from palate.data.matrix import rating_matrix
from palate.data.read import read
from palate.data.tables import SIDES, Features, read_tables, warn_if_unmatched
from palate.errors import SettingError, unknown
from palate.kernels.links import Descriptions, FeatureCapacity
from palate.kernels.threads import thread_count
from palate.policies.custom import CustomPolicy
from palate.policies.feature_vocabulary import Vocabulary
from palate.policies.registry import as_policy
from palate.settings import MAX_SEED, labelled, number, whole
from palate.simulation.ground_truth import GroundTruth
from palate.simulation.list_world import CLICK_MODELS
from palate.simulation.matrices import Synthetic, as_filling
from palate.simulation.result import Simulation, summarise
from palate.simulation.runs import Cluster, Plan, SimulatedPolicy, run_here, run_on
from palate.simulation.world import PROTOCOLS, Rules, World, as_world

ROUNDS = {"lists": 50, "open": 30}
MAX_STEPS = 10**9
MAX_EVENTFUL_STEPS = 10**8  # such a world draws all its arrivals beforehand
MAX_ROUNDS = 10_000
MAX_RUNS = 1000
CHECKPOINTS = 100


def simulate(
    data: Any,
    policies: Sequence[str | SimulatedPolicy] | str | SimulatedPolicy = "bayes-mf",
    *,
    protocol: str = "replay",
    steps: int | None = None,
    rounds: int | None = None,
    click_model: str | None = None,
    history: float = 0.0,
    freeze: bool = False,
    world: World | Mapping[str, Any] | None = None,
    items: Any = None,
    users: Any = None,
    kinds: Mapping[str, str] | None = None,
    runs: int = 5,
    seed: int = 0,
    noise: float = 0.0,
    threads: int | None = None,
    cluster: Cluster | None = None,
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

    `world` is a `palate.World`, or its settings as a dict: stock, churn, drift, late feedback, fake profiles and more.
    `items` and `users` are tables of attributes, and `kinds` overrides the kind of some.

    The result depends on `seed`, and not on `threads`, nor on a `cluster`: a `palate.Spark` that shares out the runs.
    """
    if protocol not in PROTOCOLS:
        raise unknown("protocol", protocol, PROTOCOLS)
    by_label = labelled(policies, _as_simulated, "policy")
    runs, seed = whole("runs", runs, 1, MAX_RUNS), whole("seed", seed, 0, MAX_SEED)
    noise = number("noise", noise, 0, MAX_RATING)
    threads = thread_count(threads)
    world = as_world(world)
    if world.repeats and protocol == "no-replay":
        raise SettingError("no-replay shows each item once. For another limit on repeats, use replay.")
    filling = as_filling(world.matrix) if world.matrix else None
    events = pl.DataFrame() if isinstance(filling, Synthetic) else read(data)
    truth, bias = filling.build(events, seed) if filling else (rating_matrix(events), None)
    setup: dict[str, Any] = {"protocol": protocol, "runs": runs, "seed": seed, "noise": noise}
    most = MAX_EVENTFUL_STEPS if world.eventful else MAX_STEPS
    if protocol in ROUNDS:
        if steps is not None:
            raise SettingError(f"{protocol} runs in rounds, so give --rounds (rounds=) and not --steps.")
        most = min(MAX_ROUNDS, most // len(truth.users))
        rounds = whole("rounds", ROUNDS[protocol] if rounds is None else rounds, 1, most)
        click_model, history = click_model or "err", number("history", history, 0, 1)
        if click_model not in CLICK_MODELS:
            raise unknown("click model", click_model, CLICK_MODELS)
        steps, checkpoints = rounds * len(truth.users), np.arange(1, rounds + 1) * len(truth.users)
        setup |= {"rounds": rounds, "click_model": click_model, "history": history, "freeze": bool(freeze)}
    else:
        if rounds is not None or click_model or history or freeze:
            raise SettingError("Rounds, a click model, history and freezing are for the protocols lists and open.")
        steps = _steps(steps, protocol, len(truth.values), most)
        checkpoints = np.unique(np.linspace(0, steps, CHECKPOINTS + 1).round().astype(np.int64))[1:]

    ground_truth = GroundTruth(
        truth, Rules(protocol, steps, noise, click_model or "err", history, bool(freeze), world), events
    )
    del events
    tables = read_tables(users, items, kinds)
    setup["tables"] = [f"{side}s" for side, table in zip(SIDES, tables, strict=True) if table]
    setup |= {"world": world.changes(), "real_times": ground_truth.calendar is not None, "bias": bias}
    described, capacities = zip(*map(_described, tables, (truth.users, truth.items), SIDES), strict=True)
    plan = Plan(ground_truth, seed, checkpoints, described, (*capacities, FeatureCapacity()))
    played = run_on(cluster, plan, by_label, runs) if cluster else run_here(plan, by_label, runs, threads, progress)
    sizes = {"steps": steps, "users": len(truth.users), "items": len(truth.items), "ratings": len(truth.values)}
    return summarise(played, checkpoints, truth.items, setup | sizes)


def _described(table: Features, ids: pl.Series, side: str) -> tuple[Descriptions, FeatureCapacity]:
    warn_if_unmatched(table, ids, side)
    vocabulary, rows = Vocabulary(), {row: own for row, own in enumerate(table.of(ids) if table else []) if own}
    given = vocabulary.describe(rows, table.kinds)
    return given, vocabulary.capacity(len(given.attribute))


def _as_simulated(given: Any) -> tuple[str, SimulatedPolicy]:
    if isinstance(given, CustomPolicy) and not isinstance(given, type):
        return str(getattr(given, "name", type(given).__name__)), given
    policy = as_policy(given)
    return given if isinstance(given, str) else policy.spec, policy


def _steps(steps: int | None, protocol: str, ratings: int, most: int) -> int:
    if steps is None:
        return ratings if protocol == "replay" else (ratings + 1) // 2
    steps = whole("steps", steps, 1, most)
    if protocol == "no-replay" and steps > ratings:
        raise SettingError(
            f"no-replay shows each of the {ratings:,} ratings once, so it cannot run {steps:,} steps. "
            "Ask for fewer steps, or use replay."
        )
    return steps
