"""`palate.backtest`."""

from collections.abc import Mapping
from typing import Any

from palate.data.read import read
from palate.data.table import warn
from palate.data.visits import repeat_share
from palate.engine.checks import check_settings
from palate.evaluation.backtest.result import Backtest, summarise_lists
from palate.evaluation.backtest.stream import replay, stream_of
from palate.policies.registry import as_policy
from palate.progress import progress_bar
from palate.settings import labelled, number, whole
from palate.store.records import StoreSettings

MAX_K = 100
_MANY_REPEATS = 0.1


def backtest(
    data: Any,
    policies: Any = None,
    *,
    k: int = 10,
    test: float = 0.2,
    visits: int | None = 10_000,
    repeats: str = "never",
    weights: Mapping[str, float] | None = None,
    seed: int = 0,
    progress: bool = True,
    **reading: Any,
) -> Backtest:
    """Replay a log in order of time, and measure how well each policy's lists foresee what users did next.

    All but the last `test` of the events are imported. At each of the next `visits` (None for all), a policy lists `k`
    items, knowing the user and the time, and then learns the visit. A visit is all of one user's events at one moment.

    `policies` is a SPEC or a list of them: by default the baselines, `bayes-mf` and `auto`. `repeats`, `weights` and
    `seed` are a store's settings, and other keywords go to `palate.read`.
    """
    k, test = whole("k", k, 1, MAX_K), number("test", test, 0.001, 0.999)
    visits = None if visits is None else whole("visits", visits, 1, 1e12)
    if policies is None:
        policies = ["best-sellers", "trending", "follows", *["buy-again"] * (repeats == "always"), "bayes-mf", "auto"]
    specs = labelled(policies, lambda given: (as_policy(given).spec, given), "policy")
    chosen = {
        label: StoreSettings(**check_settings(policy=policy, seed=seed, repeats=repeats, weights=weights)).learning
        for label, policy in specs.items()
    }
    stream, made = stream_of(read(data, **reading), test, visits), {}
    if repeats != "always" and (share := repeat_share(stream.imported)) >= _MANY_REPEATS:
        warn(f"{share:.0%} of the events are repeats, which no list may hold: consider --repeats always (repeats=).")
    for label, settings in chosen.items():
        with progress_bar(label, len(stream.visits), progress) as advance:
            made[label] = replay(stream, settings, k, advance)
    times = {"first": stream.visits["time"][0], "last": stream.visits["time"][-1]}
    counts = {"imported": len(stream.imported), "visits": len(stream.visits), "k": k, "repeats": repeats, "seed": seed}
    return summarise_lists(stream, made, counts | times)
