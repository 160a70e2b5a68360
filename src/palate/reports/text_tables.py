"""Result tables as rows of text, for a page and a terminal alike."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any

import polars as pl

from palate.data.split import allows_repeats
from palate.evaluation.metric_names import ERRORS, LOWER_IS_BETTER, parse_metric
from palate.evaluation.result import Evaluation
from palate.reports.comparisons import LEGEND, TextTable, difference_rows, figure_text, mark_best, verdict
from palate.simulation.result import HIGHER_IS_BETTER, Simulation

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


def text_table(table: pl.DataFrame, headings: dict[str, str] = HEADINGS) -> TextTable:
    """The headings and the rows. A figure with an interval reads `mean ± half`."""
    label, *figures = (name for name in headings if name in table and (name != "unserved" or table[name].max()))
    digits = {name: _digits(table, name) for name in figures}
    rows = [
        [row[label], *(figure_text(row, name, digits[name]) for name in figures)] for row in table.iter_rows(named=True)
    ]
    return [headings[name] for name in (label, *figures)], rows


def _digits(table: pl.DataFrame, name: str) -> int:
    return 0 if (table[name].cast(float).abs().max() or 0) >= 1000 else 2 if name == "seconds" else 3  # type: ignore[operator]


def simulation_tables(result: Simulation) -> list[TextTable]:
    """The rewards, with the best marked; the best policy less each other one; and the exposure."""
    metrics = {name: (HEADINGS[name], higher) for name, higher in HIGHER_IS_BETTER.items() if name in result.table}
    first, (_, is_higher) = next(iter(metrics.items()))
    best = result.table.sort(first, descending=is_higher, nulls_last=True, maintain_order=True)["policy"][0]
    best_first = dataclasses.replace(result, runs=result.runs.sort(pl.col("policy") != best, maintain_order=True))
    gaps = difference_rows(
        best_first.differences.filter(baseline=best), {name: _digits(result.table, name) for name in metrics}
    )
    differences = ["Paired difference", *(heading for heading, _ in metrics.values())], gaps
    tables = mark_best(text_table(result.table), result.table, metrics), differences, text_table(result.table, EXPOSURE)
    return [table for table in tables if table[1]]


def simulation_notes(result: Simulation) -> list[str]:
    metric, table = next(name for name in HIGHER_IS_BETTER if name in result.table), result.table
    found = verdict(
        table, result.differences, metric, HEADINGS[metric].lower(), HIGHER_IS_BETTER[metric], _digits(table, metric)
    )
    return [*filter(None, [found]), f"{LEGEND} over runs."]


def describe(setup: dict[str, Any]) -> str:
    """What was simulated, in a line."""
    noise = f" with noise {setup['noise']:g}" if setup["noise"] else ""
    runs = "1 run" if setup["runs"] == 1 else f"{setup['runs']} runs"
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


def evaluation_tables(result: Evaluation) -> list[TextTable]:
    """The figures, with the best marked, and the difference between every two models on the same users."""
    digits = dict.fromkeys(metrics := result.setup["metrics"], 4) | {"fit_seconds": 2, "validation_seconds": 2}
    rows = [
        [row["model"], *(figure_text(row, *each) for each in digits.items())]
        for row in result.table.iter_rows(named=True)
    ]
    figures = mark_best(
        (["Model", *metrics, "Fit, s", "Validation, s"], rows),
        result.table,
        {name: (name, _is_higher(name)) for name in metrics},
    )
    gaps = difference_rows(result.differences, dict.fromkeys(metrics, 4))
    return [figures, (["Paired difference", *metrics], gaps)] if gaps else [figures]


def _is_higher(label: str) -> bool:
    return parse_metric(label).name not in LOWER_IS_BETTER


def evaluation_notes(result: Evaluation) -> list[str]:
    """The best model, why any cell is empty, and how to read the table."""
    metrics = result.setup["metrics"]
    notes = [verdict(result.table, result.differences, metrics[0], metrics[0], _is_higher(metrics[0]), 4)]
    for row in result.table.iter_rows(named=True):
        for name in (name for name in metrics if row[name] is None):
            cause = "it predicts no ratings" if parse_metric(name).name in ERRORS else "no test user has what it needs"
            notes.append(f"{row['model']} has no {name}: {cause}.")
    return [*filter(None, notes), f"{LEGEND} over users."]


def _what_is_ranked(setup: dict[str, Any]) -> str:
    if not any(parse_metric(label).ranks for label in setup["metrics"]):
        return "only the test's pairs are scored"
    items = "the test's items among themselves" if setup["held_out_items"] else "the whole catalogue"
    own = "with" if allows_repeats(setup["repeats"]) else "less"
    positives = "" if setup["relevant_from"] is None else f", and count ratings from {setup['relevant_from']:g}"
    return f"lists rank {items}, {own} each user's own items{positives}"


def describe_evaluation(result: Evaluation) -> str:
    """What was measured, in a line."""
    setup, (cold, repeated) = result.setup, result.table.select("cold_rows", "repeated_rows").max().row(0)
    split = f"{setup['split']} split" if setup["split"] else "given test set"
    parts = [
        f"{split.capitalize()}, seed {setup['seed']}: {setup['test_rows']:,} test rows"
        + f" in {setup['folds']} folds" * (setup["folds"] > 1),
        f"{cold:,} with a user or item that training lacks",
        f"{repeated:,} that repeat a training pair" * (repeated > 0),
        _what_is_ranked(setup),
        "weighted by propensity" * setup["weighted"],
    ]
    return "; ".join(filter(None, parts))


def tuning_table(heading: str, table: pl.DataFrame) -> TextTable:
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


def estimates_table(result: "Estimates") -> TextTable:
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
        + ", and share each list" * result.get("interleave", False)
        + ", and traffic moves to the better one" * result["bandit"]
        + (f". Only {result['placement']} takes part" if result.get("placement") else "")
        + ".\nFigures are by user. Brackets hold 95% intervals that stay valid however often you look."
    )


def _frozen(arm: dict[str, Any]) -> str:
    return f", frozen at list {arm['frozen']['lists']:,}" if arm.get("frozen") else ""


def experiment_table(result: dict[str, Any]) -> TextTable:
    form = ",.2f" if result["metric"] == "revenue" else ".1%"
    rows = [
        [arm["arm"], arm.get("label", arm["policy"]), "dropped" if arm["dropped"] else f"{arm['share']:.0%}"]
        + [f"{arm[name]:,}" for name in ("users", "lists")]
        + [_with_interval(arm, "value", form), _with_interval(arm, "difference", f"+{form}") + _frozen(arm)]
        for arm in result["arms"]
    ]
    metric = "Lists won" if result.get("interleave") else result["metric"].replace("_", " ").capitalize()
    return ["Arm", "Policy", "Share", "Users", "Lists", metric, "Less A"], rows


def describe_holdout(holdout: dict[str, Any]) -> str:
    return (
        "The holdout: since {since}, {held_out:,} of {users:,} users have had plain best sellers. Figures are by user."
    ).format(**holdout)


def holdout_table(holdout: dict[str, Any]) -> TextTable:
    rows = []
    for name, heading in ("clicks", "Click rate"), ("conversions", "Conversion"), ("revenue", "Revenue"):
        lift, form = holdout[name], ",.2f" if name == "revenue" else ".1%"
        means = ("-" if lift[group] is None else f"{lift[group]:{form}}" for group in ("served", "held_out"))
        rows.append(
            [heading, *means, _with_interval(lift, "difference", f"+{form}"), _with_interval(lift, "lift", "+.0%")]
        )
    return ["", "Palate", "Best sellers", "Difference", "Lift"], rows
