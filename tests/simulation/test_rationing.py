"""A price on scarce items, in a simulation and in a store."""

import time

import pytest

import palate
from palate.metrics.intervals import mean_with_interval


def gain(stock):
    world = {"matrix": "synthetic:users=300,items=120", "stock": stock}
    without, rationed = (
        palate.simulate(None, "bayes-mf", steps=12_000, runs=5, world=world | {"ration": own, "repeats": 1}).runs
        for own in (False, True)
    )
    assert without["unserved"].max() == rationed["unserved"].max() == 0
    return mean_with_interval("gain", (rationed["mean_reward"] - without["mean_reward"]).to_numpy())


def test_rationing_earns_more_from_a_tight_stock():
    assert gain(120)["gain_low"] > 0


def test_it_costs_nothing_with_plenty():
    assert gain(10**6)["gain"] == pytest.approx(0, abs=0.005)


def test_a_store_keeps_its_last_units_for_those_without_a_substitute(tmp_path):
    with palate.Engine(tmp_path, policy="bayes-mf", objective="rating", repeats="always", ration=30) as engine:
        for user, ratings in {"picky": (5, 1, 1), "easy": (5, 4.6, 1)}.items():
            for item, rating in [*zip(("teapot", "kettle", "mug"), ratings, strict=True)] * 5:
                engine.record(user, item, rating)
        engine.put_items([{"item": "teapot", "stock": 40}, {"item": "kettle", "stock": 10**6}])
        assert [engine.recommend(user, 1).items for user in ("picky", "easy")] == [["teapot"]] * 2
        for item in "teapot", "kettle":
            engine.record("someone", item, kind="purchase", count=4)
    with palate.Engine(tmp_path) as engine:
        assert [engine.recommend(user, 1).items for user in ("picky", "easy")] == [["teapot"], ["kettle"]]
        assert engine.recommend("easy", 1, time=time.time() + 5 * 86_400).items == ["teapot"]
        engine.put_items([{"item": "teapot", "stock": 500}])
        assert engine.recommend("easy", 1).items == ["teapot"]


def test_rationing_needs_a_stock():
    with pytest.raises(palate.SettingError, match=r"ration does nothing alone\. Give --stock"):
        palate.World(ration=True)
