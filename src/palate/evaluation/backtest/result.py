"""What a backtest measured."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from palate.evaluation.backtest.stream import Made, Stream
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
_EXAMPLES, _EARLIER = 4, 5  # users; and items of each one's past
_PERIODS, _FEWEST_VISITS = 20, 30  # of a curve, at most; and in each


@dataclass(frozen=True, repr=False)
class Backtest(Tabular):
    """The result of `palate.backtest`. A figure's 95% interval over users is in `<name>_low` and `<name>_high`.

    `table` has a row for each policy, and `segments` one for each policy and kind of user or item. `differences` has
    one for each metric and two policies: `policy` less `baseline`, on the same visits. `curves` has the figures
    over time, `lists` each list's items with their scores and whether they were `wanted`,
    and `setup` says what was measured. `examples` has a few of the last policy's lists, with the items' titles.
    """

    segments: pl.DataFrame
    differences: pl.DataFrame
    curves: pl.DataFrame
    lists: pl.DataFrame
    setup: dict[str, Any]
    examples: list[dict[str, Any]] = field(default_factory=list)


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


def _ranked(stream: Stream, made: Made) -> pl.DataFrame:
    """A row for each item of each list."""
    lists = stream.visits.select("visit", "user", "time").join(made.lists, on="visit", maintain_order="left")
    rows = lists.filter(pl.col("item").list.len() > 0).explode("item", "score")
    rows = rows.with_columns(rank=pl.int_range(1, pl.len() + 1).over("visit"))
    wanted = made.wanted.select("visit", "item", wanted=True)
    return rows.join(wanted, on=("visit", "item"), how="left", maintain_order="left").fill_null(False)


def _examples(stream: Stream, made: Made, ranked: pl.DataFrame, title: Callable[[str], str]) -> list[dict[str, Any]]:
    """Evenly spaced among the first visits of users who have a past, and not chosen by how they went."""
    firsts = ranked.filter(pl.col("user").is_in(stream.imported["user"].implode())).unique(
        "user", keep="first", maintain_order=True
    )
    found = []
    for visit, user in firsts.gather_every(len(firsts) // _EXAMPLES + 1).select("visit", "user").rows():
        parts = {
            "before": stream.imported.filter(user=user)["item"].tail(_EARLIER).to_list(),
            "listed": ranked.filter(visit=visit)["item"].to_list(),
            "chosen": made.wanted.filter(visit=visit)["item"].to_list(),
        }
        hits = [item in parts["chosen"] for item in parts["listed"]]
        found.append({"user": user, "hits": hits} | {name: list(map(title, items)) for name, items in parts.items()})
    return found


def summarise_lists(
    stream: Stream, made: dict[str, Made], setup: dict[str, Any], title: Callable[[str], str] = str
) -> Backtest:
    """On a site, the main figure is the share of lists that held a wanted item."""
    k, names = setup["k"], list(METRICS) if setup["protocol"] == "stream" else ["hit-rate", "mrr"]
    labels, shares, facts, segments, curves, lists = [f"{name}@{k}" for name in names], {}, {}, [], [], []
    for policy, replayed in made.items():
        events = replayed.wanted.join(stream.visits, on="visit", maintain_order="left")
        ranked = _ranked(stream, replayed)
        lists.append(ranked.select(pl.lit(policy).alias("policy"), pl.all()))
        visits = _by_visit(events, ranks := ranked.select("visit", "item", "rank"), k)
        shares[policy] = {label: _shares(visits, label) for label in labels}
        facts[policy] = {"visits": len(visits), "coverage": ranked["item"].n_unique() / stream.catalogue}
        for segment, belongs in SEGMENTS.items():
            if len(part := events.filter(belongs)):
                segments.append({"policy": policy, "segment": segment} | _figures(_by_visit(part, ranks, k), labels))
        periods = min(max(len(visits) // _FEWEST_VISITS, 1), _PERIODS)
        for part in visits.with_columns(period=pl.int_range(pl.len()) * periods // pl.len()).partition_by("period"):
            curves.append({"policy": policy, "time": part["time"][-1]} | _figures(part, labels))
    whole = summarise(facts, shares, list(map(parse_metric, labels)), setup)
    table, differences = (own.rename({"model": "policy"}) for own in (whole.table, whole.differences))
    by_segment, over_time = (pl.DataFrame(rows, infer_schema_length=None).fill_nan(None) for rows in (segments, curves))
    return Backtest(
        table,
        by_segment,
        differences,
        over_time,
        pl.concat(lists),
        setup | {"metrics": labels},
        _examples(stream, replayed, ranked, title),
    )
