"""Result tables as rows of text, for a page and a terminal alike."""

from typing import Any

import polars as pl

from palate.evaluation.result import Evaluation

HEADINGS = {
    "policy": "Policy",
    "regret": "Regret",
    "mean_reward": "Mean reward",
    "click_rate": "Click rate",
    "abandonment": "Abandonment",
    "err@5": "ERR@5",
    "ndcg@5": "NDCG@5",
    "seconds": "Seconds a run",
}


def text_table(table: pl.DataFrame) -> tuple[list[str], list[list[str]]]:
    """The headings and the rows. A figure with an interval reads `mean ± half`."""
    label, *figures = (name for name in HEADINGS if name in table)
    largest = table.select(pl.col(figures).abs().max()).row(0, named=True)
    digits = {name: 0 if largest[name] >= 1000 else 2 if name == "seconds" else 3 for name in figures}
    rows = [
        [row[label], *(_figure(row, name, digits[name]) for name in figures)] for row in table.iter_rows(named=True)
    ]
    return [HEADINGS[name] for name in (label, *figures)], rows


def _figure(row: dict[str, Any], name: str, digits: int) -> str:
    if row[name] is None:
        return "-"
    high = row.get(f"{name}_high")
    return f"{row[name]:,.{digits}f}" + ("" if high is None else f" ± {high - row[name]:,.{digits}f}")


def describe(setup: dict[str, Any]) -> str:
    """What was simulated, in a line."""
    noise = f" with noise {setup['noise']:g}" if setup["noise"] else ""
    runs = "1 run" if setup["runs"] == 1 else f"{setup['runs']} runs (± is a 95% interval)"
    length = f"{setup['steps']:,} steps"
    if "rounds" in setup:
        history = f", {setup['history']:.0%} of history" * bool(setup["history"]) + ", frozen" * setup["freeze"]
        length = f"{setup['rounds']:,} rounds of {setup['click_model']} clicks{history}"
    return (
        f"{setup['protocol']}{noise} on {setup['ratings']:,} ratings by {setup['users']:,} users of "
        f"{setup['items']:,} items: {length}, {runs}, seed {setup['seed']}"
    ) + f", with the attributes of {' and '.join(setup['tables'])}" * bool(setup["tables"])


def evaluation_table(result: Evaluation) -> tuple[list[str], list[list[str]]]:
    metrics, seconds = result.setup["metrics"], ("fit_seconds", "validation_seconds")
    rows = [
        [row["model"], *(_figure(row, name, 4) for name in metrics), *(_figure(row, name, 2) for name in seconds)]
        for row in result.table.iter_rows(named=True)
    ]
    return ["Model", *metrics, "Fit, s", "Validation, s"], rows


def difference_table(result: Evaluation) -> tuple[list[str], list[list[str]]]:
    """Each model less the first that has the metric, with the interval of their difference on the same users."""
    metrics, rows = result.setup["metrics"], dict[tuple[str, str], dict[str, str]]()
    against_first = result.differences.filter(pl.col("baseline") == pl.col("baseline").first().over("metric"))
    for row in against_first.iter_rows(named=True):
        sign = "+" * (row["difference"] >= 0)
        rows.setdefault((row["model"], row["baseline"]), {})[row["metric"]] = sign + _figure(row, "difference", 4)
    return ["Paired difference", *metrics], [
        [f"{model} less {baseline}", *(cells.get(name, "-") for name in metrics)]
        for (model, baseline), cells in rows.items()
    ]


def describe_evaluation(result: Evaluation) -> str:
    """What was measured, in a line."""
    setup, (cold, repeated) = result.setup, result.table.select("cold_rows", "repeated_rows").max().row(0)
    parts = [
        f"{setup['test_rows']:,} test rows" + f" in {setup['folds']} folds" * (setup["folds"] > 1),
        f"{cold:,} with a user or item that training lacks",
        f"{repeated:,} that repeat a training pair, which ranking leaves out" * (repeated > 0),
        "" if setup["relevant_from"] is None else f"ranking counts ratings from {setup['relevant_from']:g}",
        "the test's items are ranked among themselves" * setup["held_out_items"],
        "weighted by propensity" * setup["weighted"],
    ]
    return "; ".join(filter(None, parts)) + " (± is a 95% interval over users)"
