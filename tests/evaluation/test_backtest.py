import json

import numpy as np
import polars as pl
import pytest

import palate
from benchmarks import stream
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
        ("ML-100K", "trending", 0.047),
        ("Online Retail", "buy-again", 0.274),
        ("Globo", "follows", 0.219),
    ],
)
def test_the_baselines_agree_with_an_independent_version(log, policy, reference, real_data):
    assert stream.ndcg(log, policy) == pytest.approx(reference, abs=0.003)


@pytest.mark.parametrize(("log", "target"), [("ML-100K", 0.125), ("Online Retail", 0.29), ("Globo", 0.355)])
def test_auto_meets_its_target(log, target, real_data):
    assert stream.ndcg(log, "auto") >= target
