"""Which is best, and by how much: what the tables of a simulation and of an evaluation share."""

from collections.abc import Mapping
from typing import Any

import polars as pl

TextTable = tuple[list[str], list[list[str]]]
LEGEND = "↑ higher is better, ↓ lower is better, and * marks the best. ± is a 95% interval"


def figure_text(row: dict[str, Any], name: str, digits: int) -> str:
    if row[name] is None:
        return "-"
    high = row.get(f"{name}_high")
    return f"{row[name]:z,.{digits}f}" + ("" if high is None else f" ± {high - row[name]:,.{digits}f}")


def mark_best(text: TextTable, table: pl.DataFrame, metrics: Mapping[str, tuple[str, bool]]) -> TextTable:
    """`metrics` has each one's heading, and whether higher is better."""
    headings, rows = list(text[0]), [list(row) for row in text[1]]
    for name, (heading, is_higher) in metrics.items():
        at, values = headings.index(heading), table[name]
        headings[at] += " ↑" if is_higher else " ↓"
        for row, value in zip(rows, values, strict=True):
            if value is not None and values.count() > 1 and value == (values.max() if is_higher else values.min()):
                row[at] = f"* {row[at]}"
    return headings, rows


def difference_rows(differences: pl.DataFrame, digits: Mapping[str, int]) -> list[list[str]]:
    """A row for each two that are compared, and a column for each metric in `digits`."""
    rows = dict[str, dict[str, str]]()
    for row in differences.iter_rows(named=True):
        name, text = row[differences.columns[1]], figure_text(row, "difference", digits[row["metric"]])
        rows.setdefault(f"{name} less {row['baseline']}", {})[row["metric"]] = "+" * text[0].isdigit() + text
    return [[pair, *(cells.get(metric, "-") for metric in digits)] for pair, cells in rows.items()]


def verdict(
    table: pl.DataFrame, differences: pl.DataFrame, metric: str, heading: str, is_higher: bool, digits: int
) -> str:
    """A sentence on the best by one metric, and its lead over the next. Empty if there are not two."""
    ranked = table.drop_nulls(metric).sort(metric, descending=is_higher, maintain_order=True).to_series().to_list()
    if len(ranked) < 2:
        return ""
    pair = differences.filter(
        pl.col("metric") == metric, pl.nth(1).is_in(ranked[:2]), pl.col("baseline").is_in(ranked[:2])
    )
    gap, low, high = pair.row(0)[3:]
    lead = f"{ranked[0]} is best by {heading}, {abs(gap):,.{digits}f} ahead of {ranked[1]}"
    if low is None:
        return f"{lead}. There is too little to tell whether that is chance."
    return f"{lead} (± {high - gap:,.{digits}f}). That " + (
        "may be chance." if low <= 0 <= high else "is beyond chance."
    )
