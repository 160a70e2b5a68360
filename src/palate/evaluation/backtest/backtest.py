"""`palate.backtest`."""

from collections.abc import Mapping
from typing import Any

from palate.data.meanings import Meanings
from palate.data.read import read
from palate.data.visits import mention_repeats
from palate.engine.checks import check_settings
from palate.engine.helper_processes import help_with_first_use
from palate.evaluation.backtest.result import Backtest, summarise_lists
from palate.evaluation.backtest.stream import replay, stream_of
from palate.policies.registry import as_policy
from palate.progress import progress_bar
from palate.settings import labelled, number, whole
from palate.store.records import StoreSettings

_LONGEST_LIST = 100


def backtest(
    data: Any,
    policies: Any = None,
    *,
    k: int = 10,
    history: float = 0.8,
    visits: int | None = 10_000,
    repeats: str = "never",
    weights: Mapping[str, float] | None = None,
    meanings: Mapping[str, Any] | None = None,
    seed: int = 0,
    progress: bool = True,
    **reading: Any,
) -> Backtest:
    """Replay a log in order of time, and measure how well each policy's lists foresee what users did next.

    The first `history` of the events are imported. At each of the next `visits` (None for all), a policy lists `k`
    items, knowing the user and the time, and then learns the visit. A visit is all of one user's events at one moment.

    `policies` is a SPEC or a list of them: by default the baselines, `bayes-mf` and `auto`. `repeats`, `weights`,
    `meanings` and `seed` are a store's settings, and other keywords go to `palate.read`. A dislike or a refund is
    learned, and is no target.
    """
    k, history = whole("k", k, 1, _LONGEST_LIST), number("history", history, 0.001, 0.999)
    visits = None if visits is None else whole("visits", visits, 1, 1e12)
    if policies is None:
        policies = ["best-sellers", "trending", "follows", *["buy-again"] * (repeats == "always"), "bayes-mf", "auto"]
    specs = labelled(policies, lambda given: (as_policy(given).spec, given), "policy")
    chosen = {
        label: StoreSettings(
            **check_settings(policy=policy, seed=seed, repeats=repeats, weights=weights, meanings=meanings)
        ).learning
        for label, policy in specs.items()
    }
    own = next(iter(chosen.values()))
    stream, made = stream_of(read(data, **reading), history, visits, Meanings(own.meanings, own.weights)), {}
    if repeats == "never":
        mention_repeats(len(stream.imported), stream.imported.select("user", "item").n_unique())
    for settings in chosen.values():
        help_with_first_use(settings)
    for label, settings in chosen.items():
        with progress_bar(label, len(stream.visits), progress) as advance:
            made[label] = replay(stream, settings, k, advance)
    times = {"first": stream.visits["time"][0], "last": stream.visits["time"][-1]}
    counts = {"imported": len(stream.imported), "visits": len(stream.visits), "k": k, "repeats": repeats, "seed": seed}
    return summarise_lists(stream, made, counts | times)
