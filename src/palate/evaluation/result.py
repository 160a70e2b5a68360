"""What an evaluation measured."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from palate.evaluation.measure import Shares
from palate.evaluation.metric_names import Metric
from palate.metrics.intervals import difference_frame, mean_with_interval
from palate.metrics.tabular import Tabular


@dataclass(frozen=True, repr=False)
class Evaluation(Tabular):
    """The result of `palate.evaluate`. A figure's 95% interval over users is in `<name>_low` and `<name>_high`.

    `table` has a row for each model. `differences` has one for each metric and two models: `model` less
    `baseline`, paired by user. `setup` says what was measured.
    """

    differences: pl.DataFrame
    setup: dict[str, Any]


class Estimate(NamedTuple):
    value: float
    influences: pl.DataFrame  # each user's `influence` on the value: the delta method makes its error their mean


def estimate(shares: Shares, metric: Metric) -> Estimate:
    users = shares.group_by("user", maintain_order=True).sum().sort("user")
    totals, weights = users["total"].to_numpy(), users["weight"].to_numpy()
    value = totals.sum() / weights.sum()
    influences = (totals - value * weights) / weights.mean()
    if metric.name == "rmse" and value > 0:
        value, influences = np.sqrt(value), influences / (2 * np.sqrt(value))
    return Estimate(float(value), users.select("user", influence=pl.Series(influences)))


def summarise(
    facts: dict[str, dict[str, Any]], shares: dict[str, dict[str, Shares]], metrics: list[Metric], setup: dict[str, Any]
) -> Evaluation:
    rows, differences = {model: {"model": model} for model in facts}, []
    for metric in metrics:
        found = {
            model: estimate(own[metric.label], metric)
            for model, own in shares.items()
            if len(own.get(metric.label, ()))
        }
        for model, row in rows.items():
            samples = (
                found[model].value + found[model].influences["influence"].to_numpy()
                if model in found
                else np.array([np.nan])
            )
            row |= mean_with_interval(metric.label, samples)  # type: ignore[arg-type]
        for (baseline, first), (model, second) in itertools.combinations(found.items(), 2):
            both = second.influences.join(first.influences, on="user", maintain_order="left")
            gaps = (both["influence"] - both["influence_right"]).to_numpy()
            interval = mean_with_interval("difference", second.value - first.value + gaps - gaps.mean())
            differences.append({"metric": metric.label, "model": model, "baseline": baseline} | interval)
    table = pl.DataFrame([row | facts[model] for model, row in rows.items()])
    return Evaluation(table.fill_nan(None), difference_frame(differences, "model"), setup)
