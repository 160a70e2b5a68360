"""A backtest as rows of text, for a page and a terminal alike."""

import polars as pl

from palate.evaluation.backtest.result import Backtest
from palate.reports.comparisons import figure_text
from palate.reports.text_tables import text_table

CAVEAT = (
    "A backtest rewards foreseeing what people did anyway, perhaps under the site's own recommender. "
    "Only an experiment shows what lists cause."
)
_NAMES = {"ndcg": "NDCG", "hit-rate": "Hit rate", "recall": "Recall", "mrr": "MRR"}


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
        [f"{rows['segment'][0].capitalize()} ({rows['visits'][0]:,})", *(f"{own:.3f}" for own in rows[labels[0]])]
        for rows in result.segments.partition_by("segment", maintain_order=True)
    ]
    leads = [
        [f"{policies[-1]} less {rows['baseline'][0]}"]
        + ["+" * (row["difference"] >= 0) + figure_text(row, "difference", 3) for row in rows.to_dicts()]
        for rows in result.differences.filter(pl.col("policy") == policies[-1]).partition_by("baseline")
    ]
    tables = [
        text_table(result.table, {"policy": "Policy"} | headings | {"coverage": "Coverage"}),
        ([f"{headings[labels[0]]} (visits)", *policies], segments),
        (["Paired difference", *headings.values()], leads),
    ]
    return [table for table in tables if table[1]]
