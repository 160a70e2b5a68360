"""A change does what it says, and no more."""

import pytest

import palate
from tests.engine.test_placements import stocked

NOT_ACME = {"brand": {"ne": "acme"}}


def settings_of(engine, name="home"):
    found = next(own for own in engine.placements() if own["name"] == name)
    return {key: found[key] for key in ("where", "boosts", "pins", "value") if found[key]}


def test_what_is_saved_during_an_experiment_reaches_every_arm_and_outlives_a_promotion():
    engine, boost = stocked(), {"where": {"price": {"lt": 9}}, "by": 2.0}
    engine.start_experiment([{}, {"value": "price", "where": {"price": {"gt": 5}}, "boosts": [boost]}])
    engine.put_placement("home", where=NOT_ACME, pins={1: 38})
    engine.configure(policy="bayes-mf")
    slates = [engine.recommend(user, 30, fields=["brand", "price"]) for user in range(20)]
    assert {slate.arm for slate in slates} == {"A", "B"}
    assert "acme" not in {own["brand"] for slate in slates for own in slate.fields}
    assert min(own["price"] for slate in slates if slate.arm == "B" for own in slate.fields) > 5
    saved = settings_of(engine)
    engine.promote("B")
    changed = {"where": NOT_ACME | {"price": {"gt": 5}}, "boosts": [boost], "value": "price"}
    assert (settings_of(engine), engine.stats()["policy"]) == (saved | changed, "bayes-mf")
    engine.promote("A")
    assert (settings_of(engine), engine.stats()["policy"]) == (saved, "bayes-mf")


def test_a_policy_that_was_tested_in_one_placement_is_not_promoted_to_all():
    engine = stocked()
    engine.start_experiment([{}, "bayes-mf"], placement="similar")
    with pytest.raises(palate.SettingError, match="tested only in 'similar'"):
        engine.promote("B")
    assert (engine.experiment()["status"], engine.stats()["policy"]) == ("running", "auto")
    assert engine.promote("A")["promoted"] == "A"


def test_the_stores_own_policy_comes_back_when_its_arm_is_promoted_after_another():
    engine = stocked()
    engine.start_experiment([{}, "bayes-mf"])
    assert [engine.promote(arm) and engine.stats()["policy"] for arm in "BA"] == ["bayes-mf", "auto"]


def test_a_stale_stop_or_promotion_leaves_the_next_experiment_alone():
    engine = stocked()
    engine.start_experiment([{}, {"value": "price"}], name="first")
    engine.stop_experiment("first")
    engine.start_experiment([{}, {"value": "price"}], name="second")
    for stale in lambda: engine.stop_experiment("first"), lambda: engine.promote("B", name="first"):
        with pytest.raises(palate.ConflictError, match="'second' came after it"):
            stale()
    assert (engine.experiment()["status"], settings_of(engine)) == ("running", {})


def test_two_editors_do_not_overwrite_each_other(tmp_path):
    with stocked(tmp_path) as first, palate.Engine(tmp_path) as second:
        read = first.put_placement("sale", version=0)["version"]
        first.put_placement("sale", where=NOT_ACME, version=read)
        for version, problem in (read, "changed by someone else"), (0, "exists already"):
            with pytest.raises(palate.ConflictError, match=problem):
                second.put_placement("sale", value="price", version=version)
        assert settings_of(second, "sale") == {"where": NOT_ACME}
        first.delete_placement("sale")
        first.put_placement("sale")
        with pytest.raises(palate.ConflictError):
            second.delete_placement("sale", version=read)
