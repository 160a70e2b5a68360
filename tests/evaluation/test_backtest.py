import html
import json
from collections import Counter

import numpy as np
import polars as pl
import pytest

import palate
from benchmarks import site, stream
from palate.reports.backtest_tables import answer_of
from tests.support import walks

LOG = walks()


def lists_of(result):
    return result.lists.group_by("visit", maintain_order=True).agg("item")["item"].to_list()


def test_its_lists_are_a_stores():
    found, cut = lists_of(palate.backtest(LOG, "auto", visits=150)), int(0.8 * len(LOG))
    engine, served = palate.Engine(policy="auto"), []
    engine.import_events(LOG[:cut])
    for user, item, time in LOG[cut : cut + 150].iter_rows():
        served.append(engine.recommend(user, time=time).items)
        engine.record(user, item, time=time)
    assert found == served


@pytest.mark.parametrize("policy", ["auto", "follows"])
def test_no_event_changes_its_own_list_or_an_earlier_one(policy):
    is_later = pl.int_range(pl.len()) >= int(0.8 * len(LOG)) + 50
    changed = LOG.with_columns(item=pl.when(is_later).then(pl.col("item") * 3 + 1).otherwise("item"))
    first, second = (lists_of(palate.backtest(log, policy, visits=90)) for log in (LOG, changed))
    assert first[:51] == second[:51]
    assert first[51:] != second[51:]


def test_the_figures_of_a_log_worked_by_hand():
    past = [(f"u{n}", item, n) for n, item in enumerate("aaaaaabbbc")]
    later = [("new", "b", 20), ("new", "z", 20), ("new", "z", 20), ("u0", "a", 30), ("u9", "a", 9000)]
    log = pl.DataFrame(past + later, ["user", "item", "time"], orient="row").with_columns(pl.col("time") + 10**9)
    result, second = palate.backtest(log, "best-sellers", k=2, history=0.72), 1 / np.log2(3)
    assert lists_of(result) == [["a", "b"], ["b", lists_of(result)[1][1]], ["a", "b"]]
    figures = result.table.select("ndcg@2", "hit-rate@2", "recall@2", "mrr@2").row(0)
    assert figures == pytest.approx(((second / (1 + second) + 1) / 3, 2 / 3, 0.5, 0.5))
    assert result.segments.select("segment", "visits", "hit-rate@2").rows() == [
        ("new users", 1, 1),
        ("in-session users", 1, 0),
        ("returning users", 1, 1),
        ("repeated items", 1, 0),
        ("new items", 2, 1),
    ]


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (LOG.drop("time").sort("user", "item"), "no times, and are sorted by id"),
        (LOG.with_columns(pl.col("time").first()), "too few different times"),
    ],
)
def test_a_log_without_order_is_refused(log, message):
    with pytest.raises(palate.DataError, match=message):
        palate.backtest(log, "trending")


def test_the_command_compares_auto_with_the_baselines(palate_cli, tmp_path):
    LOG.write_csv(tmp_path / "log.csv")
    run = palate_cli("backtest", "log.csv", "--json", "--report", "page.html")
    found = {row["policy"]: row for row in json.loads(run.stdout)}
    assert list(found) == ["best-sellers", "trending", "follows", "bayes-mf", "auto"]
    assert found["auto"]["visits"] == 600
    assert found["auto"]["ndcg@10_low"] > 2 * found["best-sellers"]["ndcg@10_high"]
    assert "auto less best-sellers" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("log", "policy", "reference"),
    [
        ("ML-100K", "best-sellers", 0.041),
        ("ML-100K", "trending:half_life=week", 0.047),
        ("Globo", "trending", 0.298),
        ("Online Retail", "buy-again", 0.274),
        ("Globo", "follows:half_life=ever", 0.219),
    ],
)
def test_the_baselines_agree_with_an_independent_version(log, policy, reference, real_data):
    assert stream.ndcg(log, policy) == pytest.approx(reference, abs=0.003)


@pytest.mark.parametrize(("log", "target"), [("ML-100K", 0.125), ("Online Retail", 0.29), ("Globo", 0.355)])
def test_auto_meets_its_target(log, target, real_data):
    assert stream.ndcg(log, "auto") >= target


class Counts:
    """A researcher's policy."""

    def __init__(self):
        self.counts = Counter()

    def recommend(self, user, candidates, k):
        return sorted(candidates, key=lambda item: (-self.counts[item], item))[:k]

    def learn(self, user, item, rating):
        self.counts[item] += 1


def test_a_policy_in_plain_python_runs_in_a_backtest_and_in_memory_but_not_in_a_store(tmp_path):
    cut, plain, expected = int(0.8 * len(LOG)), Counts(), []
    for n, (user, item, _) in enumerate(LOG[: cut + 40].cast({"user": pl.String, "item": pl.String}).rows()):
        if n >= cut:
            had = set(LOG[:n].filter(user=int(user))["item"].cast(pl.String))
            expected.append(plain.recommend(user, [other for other in plain.counts if other not in had], 10))
        plain.learn(user, item, 4)
    result = palate.backtest(LOG, Counts(), visits=40)
    assert (lists_of(result), result.table["policy"][0]) == (expected, "Counts")
    engine = palate.Engine(policy=Counts())
    engine.import_events(LOG[:cut])
    assert engine.recommend(LOG["user"][cut]).items == expected[0]
    assert palate.backtest(LOG, Counts(), protocol="site", visits=20).table["visits"][0] == 20
    with pytest.raises(palate.SettingError, match="an engine in memory"):
        palate.Engine(tmp_path / "store", policy=Counts())


def test_a_site_worked_by_hand():
    """Ada's click on b empties her second visit. Bob wants c, which is not listed, and b is too far ahead."""
    past = [(f"u{n}", item, n) for n, item in enumerate("aaaaaabbbc")]
    later = [("ada", "z", 20), ("ada", "b", 30), ("bob", "c", 40), ("ada", "a", 50), ("bob", "b", 40 * 86_400)]
    log = pl.DataFrame(past + later, ["user", "item", "time"], orient="row").with_columns(pl.col("time") + 10**9)
    options = {"protocol": "site", "k": 2, "history": 0.67}
    unread = palate.backtest(log, Counts(), attention=0, without_feedback=True, **options)
    assert unread.lists.filter("wanted", policy=unread.table["policy"][0])["visit", "item"].rows() == [
        (0, "a"),
        (0, "b"),
        (1, "a"),
        (1, "b"),
        (3, "a"),
        (4, "b"),
    ]
    read = palate.backtest(
        log.filter((pl.col("user") != "ada") | (pl.col("item") != "a")), Counts(), **options | {"history": 0.72}
    )
    assert read.lists.filter(rank=1)["visit"].to_list() == [0, 2, 3]
    assert read.table["hit-rate@2"][0] == pytest.approx(1 / 3)  # b still rests when Bob comes for it


def test_the_command_shows_a_site_with_and_without_feedback(palate_cli, tmp_path):
    LOG.write_csv(tmp_path / "log.csv")
    flags = "--protocol", "site", "--attention", 0.2, "--policy", "auto", "--without-feedback", "--report", "page.html"
    run = palate_cli("backtest", "log.csv", *flags)
    assert "20% of lists are read" in run.stdout
    assert "auto less auto without feedback" in (tmp_path / "page.html").read_text()
    assert "--protocol site" in palate_cli("backtest", "log.csv", "--attention", 0.2).stderr


def test_a_baseline_takes_its_half_life_from_the_imported_events():
    """Each item is everyone's for three hours."""
    seconds = np.arange(4000) * 60
    crazes = pl.DataFrame({"user": range(4000), "item": seconds // (3 * 3600), "time": 10**9 + seconds})
    result = palate.backtest(crazes, ["trending:half_life=week", "trending"], k=1)
    assert result.setup["specs"]["trending"] == "trending:half_life=hour"
    assert result.table["ndcg@1"][1] > 0.6 > 0.1 > result.table["ndcg@1"][0]


def test_a_backtest_takes_contexts_and_attributes(palate_cli, tmp_path):
    rng = np.random.default_rng(0)
    device = rng.integers(4, size=3000)
    log = {"user": range(3000), "item": 5 * device + rng.integers(5, size=3000), "time": 10**9 + 60 * np.arange(3000)}
    pl.DataFrame(log | {"device": device}).write_csv(tmp_path / "log.csv")
    pl.DataFrame({"item": range(20), "colour": "red"}).write_csv(tmp_path / "items.csv")
    flags = "--policy", "auto", "-k", 5, "--items", "items.csv", "--json"
    blind, told = (
        json.loads(palate_cli("backtest", "log.csv", *flags, *more).stdout)[0]["hit-rate@5"]
        for more in ((), ("--context-column", "device"))
    )
    assert (blind < 0.35, told > 0.95) == (True, True)


def test_feedback_costs_nothing_where_lists_are_read_and_a_score_is_a_chance(real_data):
    result = site.replayed("ML-100K", attention=1, without_feedback=True)
    assert result.table[site.FIGURE][1] >= 0.5
    assert site.gain(result)["difference_high"] >= 0
    assert site.calibration(result).is_between(0.8, 1.2).all()


def test_lists_stay_good_where_one_in_five_is_read(real_data):
    """The targets, which are higher, are in `benchmarks/test_targets.py`."""
    assert site.replayed("ML-100K", attention=0.2).table[site.FIGURE][0] >= 0.51


def test_a_new_sites_crowd_of_newcomers_counts_in_full(real_data):
    assert site.replayed("Globo", **site.NEW_SITE).table[site.FIGURE][0] >= 0.6


def test_a_report_starts_with_its_answer_has_even_periods_and_shows_titles(tmp_path):
    items = [{"item": item, "title": f"Book {item}"} for item in range(100)]
    result = palate.backtest(walks(), ["best-sellers", "auto"], items=items, visits=421)
    figures = result.table["ndcg@10"]
    palate.report(result, tmp_path / "page.html")
    first = (text := html.unescape((tmp_path / "page.html").read_text())).partition("</h1>")[2].partition("</p>")[0]
    assert f"auto beat the best simple rule, best-sellers, by {figures[1] / figures[0] - 1:.0%}" in first
    assert first.endswith("and that is beyond chance.")
    assert set(result.curves["visits"]) == {30, 31}
    assert f"<li>{result.examples[0]['before'][0]}</li>" in text
    assert all(title.startswith("Book ") for own in result.examples for title in own["listed"])
    assert "lost to" in answer_of(palate.backtest(walks(), ["follows", "top-clicked"], visits=200))
