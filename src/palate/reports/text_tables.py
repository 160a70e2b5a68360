"""Result tables as rows of text, for a page and a terminal alike."""

import math
from typing import TYPE_CHECKING, Any

import polars as pl

from palate.evaluation.result import Evaluation

if TYPE_CHECKING:
    from palate.evaluation.off_policy.estimate import Estimates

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
EXPOSURE = {
    "policy": "Policy",
    "coverage": "Coverage",
    "gini": "Gini",
    "rise": "Visits to rise",
    "risen": "Risen",
    "sold_out": "Sold out",
    "unserved": "Unserved",
    "target_share": "Lists with the target",
}
_ESTIMATORS = {"ips": "IPS", "snips": "Self-normalised", "dr": "Doubly robust", "dm": "Direct", "replay": "Replay"}


def text_table(table: pl.DataFrame, headings: dict[str, str] = HEADINGS) -> tuple[list[str], list[list[str]]]:
    """The headings and the rows. A figure with an interval reads `mean ± half`."""
    label, *figures = (name for name in headings if name in table and (name != "unserved" or table[name].max()))
    largest = table.select(pl.col(figures).abs().max().fill_null(0)).row(0, named=True)
    digits = {name: 0 if largest[name] >= 1000 else 2 if name == "seconds" else 3 for name in figures}
    rows = [
        [row[label], *(figure_text(row, name, digits[name]) for name in figures)] for row in table.iter_rows(named=True)
    ]
    return [headings[name] for name in (label, *figures)], rows


def figure_text(row: dict[str, Any], name: str, digits: int) -> str:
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
    world = f", in a world of {', '.join(setup['world'])}" + " at the file's times" * setup["real_times"]
    return (
        (
            f"{setup['protocol']}{noise} on {setup['ratings']:,} ratings by {setup['users']:,} users of "
            f"{setup['items']:,} items: {length}, {runs}, seed {setup['seed']}"
        )
        + f", with the attributes of {' and '.join(setup['tables'])}" * bool(setup["tables"])
        + world * bool(setup["world"])
    )


def evaluation_table(result: Evaluation) -> tuple[list[str], list[list[str]]]:
    metrics, seconds = result.setup["metrics"], ("fit_seconds", "validation_seconds")
    rows = [
        [
            row["model"],
            *(figure_text(row, name, 4) for name in metrics),
            *(figure_text(row, name, 2) for name in seconds),
        ]
        for row in result.table.iter_rows(named=True)
    ]
    return ["Model", *metrics, "Fit, s", "Validation, s"], rows


def difference_table(result: Evaluation) -> tuple[list[str], list[list[str]]]:
    """Each model less the first that has the metric, with the interval of their difference on the same users."""
    metrics, rows = result.setup["metrics"], dict[tuple[str, str], dict[str, str]]()
    against_first = result.differences.filter(pl.col("baseline") == pl.col("baseline").first().over("metric"))
    for row in against_first.iter_rows(named=True):
        sign = "+" * (row["difference"] >= 0)
        rows.setdefault((row["model"], row["baseline"]), {})[row["metric"]] = sign + figure_text(row, "difference", 4)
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


def tuning_table(heading: str, table: pl.DataFrame) -> tuple[list[str], list[list[str]]]:
    metric = table.columns[1]
    digits = 0 if abs(table[metric][0]) >= 1000 else 4
    return [heading, metric], [[row["spec"], figure_text(row, metric, digits)] for row in table.iter_rows(named=True)]


def _with_interval(row: dict[str, Any], name: str, form: str) -> str:
    value, low, high = (row[name + end] for end in ("", "_low", "_high"))
    return "-" if value is None else f"{value:{form}}" + ("" if low is None else f" ({low:{form}} to {high:{form}})")


def _places(result: "Estimates") -> str:
    """Enough for three digits of the logged reward."""
    return f".{max(2, 2 - math.floor(math.log10(abs(result.table['logged'][0]) or 0.01)))}f"


def describe_estimates(result: "Estimates") -> str:
    setup, logged = result.setup, _with_interval(result.table.row(0, named=True), "logged", _places(result))
    unit = "an impression" if setup["unit"] == "impression" else "a list"
    unit += f"'s first {setup['positions']}" if setup["positions"] and setup["unit"] == "list" else ""
    return (
        f"{setup['lists']:,} {setup['unit']}s of {setup['items']:,} items earned {logged} "
        f"{'clicks' if setup['reward'] == 'click' else 'points of rating'} {unit}. Brackets hold 95% intervals.\n"
        "It is assumed that an item's reward depends on its position, and not on the rest of its list."
    )


def estimates_table(result: "Estimates") -> tuple[list[str], list[list[str]]]:
    """A column for each policy."""
    policies, form = result.table.to_dicts(), _places(result)
    rows = [[label, *(_with_interval(row, name, form) for row in policies)] for name, label in _ESTIMATORS.items()]
    rows += [
        [label, *(f"{row[name]:,.0f}" for row in policies)]
        for name, label in (("replayed", "Rows replayed"), ("ess", "Effective sample size"))
    ]
    rows.append(["Overlap", *("poor" if row["poor_overlap"] else "enough" for row in policies)])
    return ["", *result.table["policy"]], rows


def describe_experiment(result: dict[str, Any]) -> str:
    learning = "Arms learn from all users" if result["learning"] == "shared" else "Each arm learns from its own users"
    return (
        f"{result['name']}: {result['status']}, started {result['started']}. {learning}"
        + ", and traffic moves to the better one" * result["bandit"]
        + (f". Only {result['placement']} takes part" if result.get("placement") else "")
        + ".\nFigures are by user. Brackets hold 95% intervals that stay valid however often you look."
    )


def experiment_table(result: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    form = ",.2f" if result["metric"] == "revenue" else ".1%"
    rows = [
        [arm["arm"], arm.get("label", arm["policy"]), "dropped" if arm["dropped"] else f"{arm['share']:.0%}"]
        + [f"{arm[name]:,}" for name in ("users", "lists")]
        + [_with_interval(arm, "value", form), _with_interval(arm, "difference", f"+{form}")]
        for arm in result["arms"]
    ]
    return ["Arm", "Policy", "Share", "Users", "Lists", result["metric"].replace("_", " ").capitalize(), "Less A"], rows
