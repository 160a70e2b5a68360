import shutil

import pytest
from playwright.sync_api import sync_playwright

import palate


class Hostile:
    name = '</script><img src=x onerror=alert(1)><a href="x">{{7*7}}</a>'

    def recommend(self, user, candidates, k):
        return candidates[:k]

    def learn(self, user, item, rating):
        pass


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="install chromium to test the report in a browser")
@pytest.mark.parametrize("runs", [1, 2])
def test_the_report_draws_offline_and_keeps_names_as_text(runs, films, tmp_path):
    policies = ["seals:period=50", "seals:period=500", Hostile()]
    palate.report(palate.simulate(films, policies, steps=1000, runs=runs), tmp_path / "r.html", title=Hostile.name)
    with sync_playwright() as playwright:
        page, surprises = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        for event in "request", "dialog", "pageerror":
            page.on(event, lambda what: surprises.append(what))
        page.goto((tmp_path / "r.html").as_uri())
        page.locator(".chart").nth(3).locator(".legendtext").first.wait_for()
        assert page.locator(".legendtext").all_text_contents() == [*policies[:2], Hostile.name] * 4
        assert page.locator("h1").text_content() == page.locator("td:first-child").last.text_content() == Hostile.name
        assert page.locator(".chart").first.locator(".scatterlayer .trace").count() == 3 * runs, "a line, and a band"
        assert [request.url for request in surprises] == [page.url]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="install chromium to test the report in a browser")
def test_an_evaluation_has_a_chart_for_each_metric(films, tmp_path):
    result = palate.evaluate(["bias", "als"], [palate.split(films)], ["rmse", "coverage@5"])
    palate.report(result, tmp_path / "r.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto((tmp_path / "r.html").as_uri())
        page.locator(".chart").nth(1).locator(".point").first.wait_for()
        assert sorted(page.locator(".ytick").all_text_contents()) == ["als", "als", "bias", "bias"]
        assert f"{result.table['rmse'][1]:.4f} ±" in page.locator("table").first.text_content()
        assert "als less bias" in page.locator("table").nth(1).text_content()
