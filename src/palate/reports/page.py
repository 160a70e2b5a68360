"""`palate.report`: a result as one HTML file that needs no network."""

import jinja2
from plotly.offline import get_plotlyjs

from palate.files import PathLike, replacing
from palate.reports import charts
from palate.reports.tables import describe, text_table
from palate.simulation.result import Simulation

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("palate.reports"), autoescape=True)

_PROTOCOLS = {
    "replay": "At each step a random user is shown one of the items that they rated, and the policy learns that "
    "rating. An item may be shown again, so memory counts for more than learning.",
    "no-replay": "At each step a user is shown one of the items that they rated, and the policy learns that rating. "
    "Each item is shown once, so rewards fall as the best ones are used up.",
}


def report(result: Simulation, path: PathLike, title: str = "Simulation") -> None:
    """Write the table and the charts of a simulation to the page `path`."""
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
    headings, rows = text_table(result.table)
    page = _TEMPLATES.get_template("report.html").render(
        title=title,
        summary=describe(result.setup),
        method=_PROTOCOLS[result.setup["protocol"]],
        headings=headings,
        rows=[(charts.style(n)["color"], row) for n, row in enumerate(rows)],
        sections=sections,
        plotly=get_plotlyjs(),
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))
