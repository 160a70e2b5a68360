"""Real logs, replayed with lists on the page that get feedback."""

import warnings
from typing import Any

import polars as pl

import palate
from benchmarks.common import print_table
from benchmarks.stream import LOGS, events

FIGURE = "hit-rate@5"
RULES = {"ML-100K": "follows", "Online Retail": "buy-again", "Globo": "follows"}  # the best on each in `stream`
NEW_SITE = {"history": 0.001, "visits": 15_000}
CELLS: dict[str, tuple[dict[str, Any], tuple[str, ...]]] = {
    "Attention 1": ({"attention": 1}, LOGS),
    "Attention 0.2": ({"attention": 0.2}, LOGS),
    "Attention 0.05": ({"attention": 0.05}, LOGS),
    "Attention 0.5, organic 0.1": ({"attention": 0.5, "organic": 0.1}, ("ML-100K",)),
    "A new site": (NEW_SITE, ("ML-100K", "Globo")),
    "Attention 0.2, 60,000 lists": ({"attention": 0.2, "visits": 60_000}, ("Globo",)),
}


def replayed(log: str, policy: str = "auto", **options: Any) -> palate.Backtest:
    repeats = "always" if log == "Online Retail" else "never"
    with warnings.catch_warnings(action="ignore", category=palate.PalateWarning):
        return palate.backtest(events(log), policy, protocol="site", repeats=repeats, progress=False, **options)


def gain(result: palate.Backtest) -> dict[str, float]:
    """Of the store with feedback, over the same without."""
    return result.differences.filter(metric=FIGURE).row(0, named=True)


def calibration(result: palate.Backtest) -> pl.Series:
    """At attention 1: in each tenth of the scores of the items that were looked at, the clicks over those predicted."""
    lists = result.lists.filter(policy=result.table["policy"][-1])
    looked_at = lists.filter(pl.col("wanted").cum_sum().over("visit") - pl.col("wanted") == 0)
    tenths = looked_at.group_by(tenth=(pl.col("score").rank("ordinal") - 1) * 10 // pl.len())
    return tenths.agg(ratio=pl.sum("wanted") / pl.sum("score")).sort("tenth")["ratio"]


def cells() -> None:
    def row(name: str, log: str) -> list[str]:
        options = CELLS[name][0]
        result = replayed(log, without_feedback=True, **options)
        rule = replayed(log, RULES[log], **options).table[FIGURE][0]
        figures = (f"{figure:.3f}" for figure in (rule, *result.table[FIGURE]))
        paired = "{difference:+.3f} ({difference_low:+.3f} to {difference_high:+.3f})".format(**gain(result))
        ratios = calibration(result) if options.get("attention", 1) == 1 else None
        return [name, log, *figures, paired, "" if ratios is None else f"{ratios.min():.2f} to {ratios.max():.2f}"]

    headings = [
        "Site",
        "Log",
        "Counting rule",
        "`auto`, events only",
        "`auto`",
        "Gain of feedback",
        "Clicks over scores",
    ]
    rows = (row(name, log) for name, (_, logs) in CELLS.items() for log in logs)
    print_table("`site`: the share of lists with a wanted item", headings, rows)
