"""The README's pictures. They need chromium."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import plotly.graph_objects as go
from playwright.sync_api import Page, sync_playwright

import palate
from benchmarks.common import dataset
from benchmarks.lists import LEADERS
from palate.reports.charts import curves
from tests.servers import Server


@contextmanager
def picture(name: str, caption: str, width: int, height: int) -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield (page := browser.new_page(viewport={"width": width, "height": height}))
        page.screenshot(path=Path(__file__).parents[1] / "docs" / name)
    print(f"![{caption}]({name})")


def clicks() -> None:
    result = palate.simulate(dataset("ML-1M"), LEADERS, protocol="open", runs=6)
    figure = go.Figure(curves(result.curves, "round", "click_rate", "Round", "Click rate", digits=3))
    figure.update_layout(template="plotly_white", height=340, margin={"l": 10, "r": 10, "t": 10, "b": 10})
    with picture("open.png", "Click rate by round on ML-1M", 820, 360) as page:
        page.set_content(figure.to_html(config={"staticPlot": True}))


def dashboard() -> None:
    with tempfile.TemporaryDirectory() as folder:
        server = Server(["demo", "--serve"], Path(folder), TMPDIR=folder).wait()
        try:
            with picture("dashboard.png", "The dashboard of the demo", 1200, 760) as page:
                page.goto(server.url)
                page.wait_for_timeout(150_000)  # for the demo's visitors to fill the charts
        finally:
            server.kill()
