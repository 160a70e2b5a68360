"""`palate.tune`: a search for settings, by Optuna's tree-structured Parzen estimator."""

import inspect
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from palate.data.read import read
from palate.data.split import split as split_events
from palate.data.tables import read_tables
from palate.errors import PalateWarning, SettingError, unknown
from palate.evaluation.evaluate import as_model, evaluate
from palate.evaluation.metric_names import LOWER_IS_BETTER, default_metrics, parse_metric
from palate.extras import require
from palate.kernels.draws import stream
from palate.metrics.tabular import Tabular
from palate.models import Model
from palate.models.base import context_of
from palate.policies.base import Policy
from palate.policies.registry import as_policy
from palate.progress import steps
from palate.settings import MAX_SEED, Settings, Span, parse_pairs, whole
from palate.simulation.simulate import simulate

MAX_TRIALS = 1000
_POLICY_METRICS = {
    "replay": ("regret", "mean_reward"),
    "no-replay": ("regret", "mean_reward"),
    "lists": ("ndcg@5", "err@5", "click_rate", "abandonment"),
    "open": ("click_rate", "err@5", "ndcg@5", "abandonment"),
}


@dataclass(frozen=True, repr=False)
class Tuning(Tabular):
    """The result of `palate.tune`. `spec` is the one to use.

    The best of many trials owes something to luck. So `table` measures the given settings and the best found again,
    with a seed that the search did not see, and `spec` is the better of those two. `trials` is the search.
    """

    spec: str
    metric: str
    trials: pl.DataFrame


class _Subject(NamedTuple):
    """What is tuned, and how it is judged."""

    resolve: Callable[[Any], Settings]
    metric: str
    measure: Callable[[list[str], int], pl.DataFrame]  # some SPECs, with a seed


def tune(
    data: Any,
    *,
    model: str | Model | None = None,
    policy: str | Policy | None = None,
    metric: str | None = None,
    trials: int = 30,
    seed: int = 0,
    progress: bool = True,
    **options: Any,
) -> Tuning:
    """Search for the settings of a `model` or a `policy`. Those that its SPEC names stay as they are.

    A model is judged on a fifth of `data`, so give it your training rows alone. `options` are `split`, which names the
    method, its `n`, and the keywords of `palate.evaluate`.

    A policy is judged in simulations, on seeds of the search's own. `options` are the keywords of `palate.simulate`.
    """
    if (model is None) == (policy is None):
        raise SettingError("Give one thing to tune: --model SPEC (model=) or --policy SPEC (policy=).")
    trials, seed = whole("trials", trials, 1, MAX_TRIALS), whole("seed", seed, 0, MAX_SEED)
    optuna = require("optuna", "tune")
    options["users"], options["items"] = read_tables(*(options.get(key) for key in ("users", "items", "kinds")))
    subject = _policy(data, metric, options) if model is None else _model(data, model, metric, options)
    given = subject.resolve(model or policy)
    spec = typed if isinstance(typed := model or policy, str) else given.spec
    spans = {name: span for name, span in given.spans().items() if name not in _pairs(spec)}
    if not spans:
        raise SettingError(f"{spec} has no setting left to search. Leave out of its SPEC those that should be.")

    metric, (searching, checking) = subject.metric, (int(stream(seed, use)[0] >> 33) for use in ("tune", "check"))
    lower = metric == "regret" or metric.lower().partition("@")[0] in LOWER_IS_BETTER
    first = subject.measure([spec], searching).row(0, named=True)
    if first[metric] is None:
        raise SettingError(f"{spec} has no {metric}. Choose another metric.")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=searching)
    study = optuna.create_study(direction="minimize" if lower else "maximize", sampler=sampler)
    start = given.settings | _pairs(first.get("settings", ""))
    study.enqueue_trial({name: start[name] for name, span in spans.items() if _holds(span, start.get(name))})
    tried = {spec: first[metric]}
    with warnings.catch_warnings(action="ignore", category=PalateWarning):  # the first measure gave them
        for _ in steps("Searching", trials, progress):
            candidate = _suggest(trial := study.ask(), spec, spans)
            if candidate not in tried:
                try:
                    tried[candidate] = subject.measure([candidate], searching)[metric][0]
                except SettingError:  # it diverged, or would not fit in memory
                    tried[candidate] = None
            study.tell(trial, (math.inf if lower else -math.inf) if tried[candidate] is None else tried[candidate])
        found = pl.DataFrame({"spec": list(tried), metric: list(tried.values())})
        found = found.sort(metric, descending=not lower, nulls_last=True, maintain_order=True)
        check = subject.measure(list(dict.fromkeys([spec, found["spec"][0]])), checking)
    check = check.select(pl.nth(0).alias("spec"), metric, f"{metric}_low", f"{metric}_high")
    return Tuning(check, check.sort(metric, descending=not lower, maintain_order=True)["spec"][0], metric, found)


def _pairs(spec: str) -> dict[str, Any]:
    return parse_pairs(spec.partition(":")[2], "name:key=value")


def _holds(span: Span, value: Any) -> bool:
    return value is not None and span.low <= value <= span.high


def _suggest(trial: Any, spec: str, spans: dict[str, Span]) -> str:
    """Two digits are all that a search can tell apart, and all that anyone wants to paste."""
    name, _, fixed = spec.partition(":")
    pairs = [pair.strip() for pair in fixed.split(",") if pair.strip()]
    for key, (is_whole, low, high) in spans.items():
        value = (trial.suggest_int if is_whole else trial.suggest_float)(key, low, high, log=low > 0)
        pairs.append(f"{key}={value if is_whole else float(f'{value:.2g}'):g}")
    return f"{name.strip()}:{','.join(pairs)}"


def _refuse_unknown(options: dict[str, Any], function: Callable[..., Any], *ours: str) -> None:
    keywords = (p.name for p in inspect.signature(function).parameters.values() if p.kind == p.KEYWORD_ONLY)
    known = [name for name in keywords if name not in ("train", "seed", "progress")] + list(ours)
    for name in options.keys() - known:
        raise unknown(f"option for tuning a {'policy' if function is simulate else 'model'}", name, known)


def _model(data: Any, model: str | Model, metric: str | None, options: dict[str, Any]) -> _Subject:
    _refuse_unknown(options, evaluate, "split", "n")
    given, method, n = as_model(model)[1], options.pop("split", "random"), options.pop("n", 1)
    events = read(data, context=context_of([given]))
    ranks = given.learns_from == "events" or not given.predicts or options.get("relevant_from") is not None
    label = parse_metric(metric or default_metrics(events, ranks)[0]).label

    def measure(specs: list[str], seed: int) -> pl.DataFrame:
        parts = split_events(events, method, n=n, seed=seed)
        return evaluate(
            specs, parts if method == "k-fold" else [parts], label, seed=seed, progress=False, **options
        ).table

    return _Subject(lambda given: as_model(given)[1], label, measure)


def _policy(data: Any, metric: str | None, options: dict[str, Any]) -> _Subject:
    _refuse_unknown(options, simulate)
    if (protocol := options.get("protocol", "replay")) not in _POLICY_METRICS:
        raise unknown("protocol", protocol, _POLICY_METRICS)
    if metric and metric not in _POLICY_METRICS[protocol]:
        raise unknown(f"metric of {protocol}", metric, _POLICY_METRICS[protocol])
    events, options = None if data is None else read(data), {"runs": 2} | options

    def measure(specs: list[str], seed: int) -> pl.DataFrame:
        return simulate(events, specs, seed=seed, progress=False, **options).table

    return _Subject(as_policy, metric or _POLICY_METRICS[protocol][0], measure)
