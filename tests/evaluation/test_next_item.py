"""The protocols of the last item, session and basket."""

import json

import polars as pl
import pytest

import palate
from benchmarks import next_item
from tests.support import walks

ROWS = [("a", "x", 3), ("a", "y", 1), ("a", "z", 3), ("a", "x", 2), ("b", "y", 5), ("c", "x", 1), ("c", "y", 1)]
LOG = pl.DataFrame(ROWS, ["user", "item", "time"], orient="row").with_columns(pl.col("time") + 10**9)


@pytest.mark.parametrize(
    ("method", "held"), [("last-item", [("a", "z"), ("c", "y")]), ("last-basket", [("a", "x"), ("a", "z")])]
)
def test_the_last_events_are_held_out_with_their_repeats(method, held):
    train, test = palate.split(LOG, method)
    assert (test.select("user", "item").rows(), len(train)) == (held, 5)


def test_a_split_by_time_keeps_repeats_when_asked():
    log = pl.DataFrame({"user": "a", "item": [*"abcdefghia"], "time": range(10**9, 10**9 + 10)})
    assert palate.split(log, "time", repeats="always")[1]["item"].to_list() == ["i", "a"]
    with pytest.warns(palate.PalateWarning, match="--repeats always"):
        assert palate.split(log, "time")[1]["item"].to_list() == ["i"]


def test_a_repeat_is_found_only_where_repeats_are_allowed():
    train, test = LOG.filter(pl.col("item") != "z"), pl.DataFrame({"user": ["a"], "item": ["x"]})
    assert palate.evaluate("buy-again", test, "mrr@3", train=train, repeats="always").table["mrr@3"][0] == 1
    with pytest.raises(palate.DataError, match="nothing to find"):
        palate.evaluate("buy-again", test, "mrr@3", train=train)


def test_a_session_is_a_strangers_and_its_last_item_is_to_be_found():
    test = pl.DataFrame({"user": [0, 0, 0, 1, 1], "item": [50, 17, 18, 30, 99]})
    table = palate.evaluate(["follows", "auto"], test, "hit-rate@1", train=walks(), sessions=True).table
    assert table["hit-rate@1"].to_list() == [0.5, 0.5]


def test_the_command_can_keep_the_last_training_item_as_input(palate_cli, tmp_path):
    walks().write_csv(tmp_path / "log.csv")
    options = "--split", "last-item", "--recent", 1, "--model", "follows", "--metric", "hit-rate@1", "--json"
    assert json.loads(palate_cli("evaluate", "log.csv", *options).stdout)[0]["hit-rate@1"] == pytest.approx(
        0.8, abs=0.06
    )


@pytest.mark.parametrize(
    ("name", "target"), [("ML-1M", 0.16), ("Beauty", 0.06), ("Ta-Feng", 0.138), ("Diginetica", 0.51)]
)
def test_the_signals_alone_meet_their_targets(name, target, real_data):
    assert next_item.figures(name, "auto:sequence=false")[0] >= target
