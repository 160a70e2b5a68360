"""What a backtest measured."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from palate.evaluation.backtest.stream import Stream
from palate.evaluation.metric_names import parse_metric
from palate.evaluation.result import estimate, summarise
from palate.metrics import definitions
from palate.metrics.intervals import mean_with_interval
from palate.metrics.tabular import Tabular

METRICS = {
    "ndcg": definitions.ndcg,
    "hit-rate": definitions.hit_rate,
    "recall": definitions.recall,
    "mrr": definitions.reciprocal_rank,
}
SEGMENTS = {
    "new users": pl.col("case") == "new",
    "in-session users": pl.col("case") == "in-session",
    "returning users": pl.col("case") == "returning",
    "repeated items": pl.col("repeat"),
    "new items": ~pl.col("repeat"),
}
_PERIODS = 20


@dataclass(frozen=True, repr=False)
class Backtest(Tabular):
    """The result of `palate.backtest`. A figure's 95% interval over users is in `<name>_low` and `<name>_high`.

    `table` has a row for each policy, and `segments` one for each policy and kind of user or item. `differences` has
    one for each metric and two policies: `policy` less `baseline`, on the same visits. `curves` has the figures
    over time, `lists` each visit's list, and `setup` says what was measured.
    """

    segments: pl.DataFrame
    differences: pl.DataFrame
    curves: pl.DataFrame
    lists: pl.DataFrame
    setup: dict[str, Any]


def _by_visit(events: pl.DataFrame, lists: pl.DataFrame, k: int) -> pl.DataFrame:
    """Each metric, for the visits that have any of these events."""
    visits = events.group_by("visit", maintain_order=True).agg(pl.col("user", "time").first(), size=pl.len())
    hits, sizes = visits.with_row_index().join(events.join(lists, on=("visit", "item")), on="visit"), visits["size"]
    grades, ideal = np.zeros((len(visits), k)), (np.arange(k) < sizes.to_numpy()[:, None]).astype(float)
    grades[hits["index"].to_numpy(), hits["rank"].to_numpy() - 1] = 1
    graded = definitions.Graded(grades, ideal, sizes.to_numpy())
    return visits.with_columns(pl.Series(f"{name}@{k}", metric(graded)) for name, metric in METRICS.items())


def _shares(visits: pl.DataFrame, label: str) -> pl.DataFrame:
    return visits.select("user", total=label, weight=pl.lit(1.0))


def _figures(visits: pl.DataFrame, labels: list[str]) -> dict[str, Any]:
    row: dict[str, Any] = {"visits": len(visits)}
    for label in labels:
        value, influences = estimate(_shares(visits, label), parse_metric(label))
        row |= mean_with_interval(label, value + influences["influence"].to_numpy())
    return row


def summarise_lists(stream: Stream, made: dict[str, list[list[str]]], setup: dict[str, Any]) -> Backtest:
    k, events = setup["k"], stream.later.join(stream.visits.select("visit", "case"), on="visit", maintain_order="left")
    events = events.filter("wanted")
    labels, shares, facts, segments, curves, lists = [f"{name}@{k}" for name in METRICS], {}, {}, [], [], []
    for policy, items in made.items():
        own = stream.visits.select("visit", "user", "time", item=pl.Series(items, dtype=pl.List(pl.String)))
        own = own.filter(pl.col("item").list.len() > 0).explode("item")
        own = own.with_columns(rank=pl.int_range(1, pl.len() + 1).over("visit"))
        lists.append(own.select(pl.lit(policy).alias("policy"), pl.all()))
        visits = _by_visit(events, ranks := own.select("visit", "item", "rank"), k)
        shares[policy] = {label: _shares(visits, label) for label in labels}
        facts[policy] = {"visits": len(visits), "coverage": own["item"].n_unique() / stream.catalogue}
        for segment, belongs in SEGMENTS.items():
            if len(part := events.filter(belongs)):
                segments.append({"policy": policy, "segment": segment} | _figures(_by_visit(part, ranks, k), labels))
        for part in visits.iter_slices(-(-len(visits) // _PERIODS)):
            curves.append({"policy": policy, "time": part["time"][-1]} | _figures(part, labels))
    whole = summarise(facts, shares, list(map(parse_metric, labels)), setup)
    table, differences = (own.rename({"model": "policy"}) for own in (whole.table, whole.differences))
    by_segment, over_time = (pl.DataFrame(rows, infer_schema_length=None).fill_nan(None) for rows in (segments, curves))
    return Backtest(table, by_segment, differences, over_time, pl.concat(lists), setup | {"metrics": labels})
