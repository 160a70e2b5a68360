"""`palate.report`: a result as one HTML file that needs no network."""

from typing import Any

import jinja2
import polars as pl
from plotly.offline import get_plotlyjs

from palate.evaluation.backtest.result import Backtest
from palate.evaluation.metric_names import LOWER_IS_BETTER, parse_metric
from palate.evaluation.result import Evaluation
from palate.files import PathLike, replacing
from palate.reports import charts
from palate.reports.backtest_tables import (
    CAVEAT,
    answer_of,
    backtest_tables,
    describe_backtest,
    heading_of,
    meanings_of,
)
from palate.reports.text_tables import (
    EXPOSURE,
    HEADINGS,
    describe,
    describe_evaluation,
    evaluation_notes,
    evaluation_tables,
    simulation_notes,
    simulation_tables,
)
from palate.simulation.environment import RISEN_AT
from palate.simulation.result import Simulation

Section = tuple[str, str, charts.Figure]  # a heading, a caption and a chart

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("palate.reports"), autoescape=True)

_BY_ROUND = {
    "click_rate": "The chance that a list gets a click. Higher is better, but read it beside ERR@5.",
    "err@5": "The expected reciprocal of the rank at which the user is satisfied. Higher is better.",
    "ndcg@5": "A list's gain, over that of the user's five best items. Higher is better.",
    "abandonment": "The chance that a list gets no click. Lower is better.",
}

_CONCENTRATION = (
    "Of the mean run. Coverage is the share of items that a run showed at all. Its Gini coefficient is 0 if all were "
    "shown alike, and near 1 if a few got everything."
)
_RISE = f" A new item has risen at its {RISEN_AT}th click. The best tenth of them are timed, until they rise or leave."

_PROTOCOLS = {
    "lists": "In each round every user is shown five of the items that they rated, reads from the top, and clicks and "
    "rates at most one. An item may be shown again.",
    "open": "In each round every user is shown five items of the whole catalogue, reads from the top, and clicks and "
    "rates at most one. What they clicked or skipped never returns, so rates fall as the best items are used up.",
    "replay": "At each step a random user is shown one of the items that they rated, and the policy learns that "
    "rating. An item may be shown again, so memory counts for more than learning.",
    "no-replay": "At each step a user is shown one of the items that they rated, and the policy learns that rating. "
    "Each item is shown once, so rewards fall as the best ones are used up.",
}


def report(result: Simulation | Evaluation | Backtest, path: PathLike, title: str | None = None) -> None:
    """Write the tables and the charts of a simulation, an evaluation or a backtest to the page `path`."""
    if isinstance(result, Backtest):
        content = _backtest(result)
    else:
        content = _simulation(result) if isinstance(result, Simulation) else _evaluation(result)
    page = _TEMPLATES.get_template("report.html").render(
        content, title=title or type(result).__name__, style=charts.style, plotly=get_plotlyjs()
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


def _backtest(result: Backtest) -> dict[str, Any]:
    curves = result.curves.with_columns(pl.col("time").dt.strftime("%Y-%m-%d %H:%M:%S"))
    sections = [
        (
            f"{heading_of(label)} over time",
            "Each point is of the visits since the one before. Higher is better.",
            charts.curves(curves, "time", label, "Time (UTC)", heading_of(label), digits=3, is_share=True),
        )
        for label in result.setup["metrics"]
        if curves["time"].n_unique() > 1
    ]
    method = "At each visit a policy makes a list, knowing the user and the time, and then learns the visit."
    tables, summary = backtest_tables(result), describe_backtest(result)
    return {"summary": summary, "method": f"{method} {CAVEAT}", "tables": tables, "sections": sections} | {
        "answer": answer_of(result),
        "meanings": meanings_of(result),
        "examples": result.examples,
        "policy": result.table["policy"][-1],
    }


def _evaluation(result: Evaluation) -> dict[str, Any]:
    sections = [
        (
            label,
            "Lower is better." if parse_metric(label).name in LOWER_IS_BETTER else "Higher is better.",
            charts.dots(result.table, label),
        )
        for label in result.setup["metrics"]
    ]
    settings = ["Model", "Settings used"], result.table.select("model", "settings").rows()
    return {
        "summary": describe_evaluation(result),
        "method": "Two models can differ surely even where their intervals overlap: the paired difference compares "
        "them on the same users.",
        "notes": evaluation_notes(result),
        "tables": [*evaluation_tables(result), settings],
        "sections": sections,
    }


def _list_charts(result: Simulation) -> list[Section]:
    return [
        (
            f"{HEADINGS[name]} by round",
            caption,
            charts.curves(result.curves, "round", name, "Round", HEADINGS[name], digits=3, is_share=True),
        )
        for name, caption in _BY_ROUND.items()
    ]


def _regret_charts(result: Simulation) -> list[Section]:
    return [
        (
            "Regret over time",
            "The rating lost so far, against always showing the user's best available item. Lower is better.",
            charts.curves(result.curves, "step", "regret", "Step", "Cumulative regret", digits=0),
        ),
        (
            "Mean reward over time",
            "The mean true rating of the items shown since the point before. Higher is better.",
            charts.curves(result.curves, "step", "mean_reward", "Step", "Mean reward", digits=3),
        ),
        (
            "Regret against running time",
            "What each policy's result costs, without loading or compiling. The lower left is best.",
            charts.cost(result.table, "regret", "Final regret"),
        ),
    ]


def _simulation(result: Simulation) -> dict[str, Any]:
    sections = _list_charts(result) if "rounds" in result.setup else _regret_charts(result)
    sections.append(("Concentration of exposure", _CONCENTRATION, charts.concentration(result.exposure)))
    if "target_share" in result.curves:
        x, heading = "round" if "rounds" in result.setup else "step", EXPOSURE["target_share"]
        chart = charts.curves(result.curves, x, "target_share", x.capitalize(), heading, digits=4, is_share=True)
        sections.append((heading, "The share of real users' lists that hold the item that the fakes rate.", chart))
    rules = _PROTOCOLS[result.setup["protocol"]] + " The world's options come on top." * bool(result.setup["world"])
    return {
        "summary": describe(result.setup),
        "method": f"{rules} {result.setup['bias'] or ''}{_RISE * ('rise' in result.table)}",
        "tables": simulation_tables(result),
        "notes": simulation_notes(result),
        "sections": sections,
    }
