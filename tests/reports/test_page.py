import json
import re

import pytest

import palate
from tests.support import walks


class Hostile:
    name = '</script><img src=x onerror=alert(1)><a href="x">{{7*7}}</a>'

    def recommend(self, user, candidates, k):
        return candidates[:k]

    def learn(self, user, item, rating):
        pass


@pytest.mark.parametrize("runs", [1, 2])
def test_the_report_draws_offline_and_keeps_names_as_text(runs, films, page, tmp_path):
    policies = ["seals:period=50", "seals:period=500", Hostile()]
    palate.report(palate.simulate(films, policies, steps=1000, runs=runs), tmp_path / "r.html", title=Hostile.name)
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto((tmp_path / "r.html").as_uri())
    page.locator(".chart").nth(3).locator(".legendtext").first.wait_for()
    assert page.locator(".legendtext").all_text_contents() == [*policies[:2], Hostile.name] * 4
    assert page.locator("h1").text_content() == page.locator("td:first-child").last.text_content() == Hostile.name
    assert page.locator(".chart").first.locator(".scatterlayer .trace").count() == 3 * runs, "a line, and a band"
    assert requested == [page.url]


def test_an_evaluation_has_a_chart_for_each_metric(films, page, tmp_path):
    result = palate.evaluate(["bias", "als"], [palate.split(films)], ["rmse", "coverage@5"])
    palate.report(result, tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    page.locator(".chart").nth(1).locator(".point").first.wait_for()
    assert sorted(page.locator(".ytick").all_text_contents()) == ["als", "als", "bias", "bias"]
    assert f"{result.table['rmse'][1]:.4f} ±" in page.locator("table").first.text_content()
    assert "als less bias" in page.locator("table").nth(1).text_content()


def charts_of(result, path):
    palate.report(result, path)
    return [json.loads(text) for text in re.findall('"application/json">(.*?)</script>', path.read_text())]


def test_the_band_of_a_rate_stays_between_0_and_1(films, tmp_path):
    result = palate.simulate(films, ["bayes-mf"], protocol="open", rounds=8, runs=2)
    band = charts_of(result, tmp_path / "r.html")[0]["data"][0]["y"]
    assert result.curves["click_rate_high"].max() > 1 == max(band)
    assert min(band) >= 0


def test_a_backtest_of_one_period_has_no_chart_over_time(tmp_path):
    short, longer = (palate.backtest(walks(), "trending", visits=visits) for visits in (25, 60))
    assert [len(charts_of(result, tmp_path / "r.html")) for result in (short, longer)] == [0, 4]
