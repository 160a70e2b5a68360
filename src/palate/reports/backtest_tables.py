"""A backtest as rows of text, for a page and a terminal alike."""

import re

import polars as pl

from palate.evaluation.backtest.result import Backtest
from palate.reports.comparisons import difference_rows
from palate.reports.text_tables import text_table

CAVEAT = (
    "A backtest rewards foreseeing what people did anyway, perhaps under the site's own recommender. "
    "Only an experiment shows what lists cause."
)
_NAMES = {"ndcg": "NDCG", "hit-rate": "Hit rate", "recall": "Recall", "mrr": "MRR"}

_RULES = "best-sellers", "trending", "follows", "buy-again"
_MEANINGS = {
    "ndcg": "1 if a list starts with what the user then chose, less if that is lower down, and 0 if it is missing.",
    "hit-rate": "The share of lists that held something that the user went on to choose.",
    "recall": "The share of what users went on to choose that was in their lists.",
    "mrr": "1 if the first such item was at the top, a half if it was second, and so on.",
}


def answer_of(result: Backtest) -> str:
    """Whether Palate beat the best simple rule. Empty unless both were tried."""
    label = result.setup["metrics"][0]
    figures = dict(result.table.sort(label, descending=True, maintain_order=True).select("policy", label).rows())
    rules = [name for name in figures if re.split("[: ]", name)[0] in _RULES]
    others = [name for name in figures if re.split("[: ]", name)[0] not in (*_RULES, "random")]
    if not (rules and others):
        return ""
    own, rule = "auto" if "auto" in others else others[0], rules[0]
    pair = pl.col("policy").is_in([own, rule]) & pl.col("baseline").is_in([own, rule])
    low, high = result.differences.filter(pair, metric=label).select("difference_low", "difference_high").row(0)
    gap, is_sure = figures[own] - figures[rule], low is not None and (low > 0 or high < 0)
    outcome = "tied with" if not gap else "beat" if gap > 0 else "lost to"
    by = f" by {abs(gap) / figures[rule]:.0%}" if gap and figures[rule] else ""
    return (
        f"Palate's {own} {outcome} the best simple rule, {rule},{by} ({heading_of(label)} of {figures[own]:.3f} "
        f"against {figures[rule]:.3f}), {'and that is beyond chance' if is_sure else 'but that may be chance'}."
    )


def meanings_of(result: Backtest) -> list[tuple[str, str]]:
    lines = [(heading_of(label), _MEANINGS[label.partition("@")[0]]) for label in result.setup["metrics"]]
    return [*lines, ("Coverage", "The share of the catalogue that was in any list.")]


def heading_of(label: str) -> str:
    name, _, k = label.partition("@")
    return f"{_NAMES[name]}@{k}"


def describe_backtest(result: Backtest) -> str:
    site = ", on a site where {attention:.0%} of lists are read and {organic:.0%} of visits happen anyway"
    return (
        "{imported:,} events imported, then {visits:,} visits from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}"
        + site * (result.setup["protocol"] == "site")
        + " (± is a 95% interval over users)"
    ).format(**result.setup)


def backtest_tables(result: Backtest) -> list[tuple[list[str], list[list[str]]]]:
    """The figures; the first of them by kind of user and item; and the last policy's lead over each other."""
    labels, policies = result.setup["metrics"], result.table["policy"].to_list()
    headings = {label: heading_of(label) for label in labels}
    segments = [
        [f"{rows['segment'][0].capitalize()} ({rows['visits'][0]:,})", *(f"{own:.3f}" for own in rows[labels[0]][::-1])]
        for rows in result.segments.partition_by("segment", maintain_order=True)
    ]
    leads = difference_rows(result.differences.filter(policy=policies[-1]), dict.fromkeys(labels, 3))
    tables = [
        text_table(result.table, {"policy": "Policy"} | headings | {"coverage": "Coverage"}),
        ([f"{headings[labels[0]]} (visits)", *policies[::-1]], segments),
        (["Paired difference", *headings.values()], leads),
    ]
    return [table for table in tables if table[1]]
