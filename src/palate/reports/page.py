"""`palate.report`: a result as one HTML file that needs no network."""

from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from palate.evaluation.catalogue import LOWER_IS_BETTER, parse_metric
from palate.evaluation.result import Evaluation
from palate.files import PathLike, replacing
from palate.reports import charts
from palate.reports.tables import describe, describe_evaluation, difference_table, evaluation_table, text_table
from palate.simulation.result import Simulation

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("palate.reports"), autoescape=True)

_PROTOCOLS = {
    "replay": "At each step a random user is shown one of the items that they rated, and the policy learns that "
    "rating. An item may be shown again, so memory counts for more than learning.",
    "no-replay": "At each step a user is shown one of the items that they rated, and the policy learns that rating. "
    "Each item is shown once, so rewards fall as the best ones are used up.",
}


def report(result: Simulation | Evaluation, path: PathLike, title: str | None = None) -> None:
    """Write the tables and the charts of a simulation or an evaluation to the page `path`."""
    content = _simulation(result) if isinstance(result, Simulation) else _evaluation(result)
    page = _TEMPLATES.get_template("report.html").render(
        content, title=title or type(result).__name__, style=charts.style, plotly=get_plotlyjs()
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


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
        "method": "Lists rank the whole catalogue, less each user's training items. Two models can differ surely even "
        "where their intervals overlap: the paired difference compares them on the same users.",
        "tables": [table for table in (evaluation_table(result), difference_table(result), settings) if table[1]],
        "sections": sections,
    }


def _simulation(result: Simulation) -> dict[str, Any]:
    sections = [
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
    return {
        "summary": describe(result.setup),
        "method": _PROTOCOLS[result.setup["protocol"]],
        "tables": [text_table(result.table)],
        "sections": sections,
    }
