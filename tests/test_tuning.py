import json

import polars as pl
import pytest

import palate
from palate import tuning
from palate.models.base import MODELS
from palate.policies.registry import POLICIES, as_policy


@pytest.mark.parametrize("name", POLICIES)
def test_every_search_range_is_valid(name):
    for key, span in as_policy(name).spans().items():
        assert [as_policy(f"{name}:{key}={end}").spec != "" for end in span[1:]] == [True, True]
        assert span.low < span.high
    assert name not in MODELS or name in ("popularity", "hybrid") or MODELS[name]().spans()


def test_a_policy_that_explores_throughout_is_cured_on_seeds_that_the_search_never_saw(films):
    options = {"protocol": "replay", "steps": 4000}
    found = palate.tune(films, policy="seals:period=200,factors=4", trials=12, **options)
    before, after = palate.simulate(films, ["seals:period=200,factors=4", found.spec], **options).table["regret"]
    assert after < 0.8 * before
    assert found.trials["spec"].str.starts_with("seals:period=200,factors=4").all()
    assert found.trials["regret"].is_sorted()


def test_a_search_repeats_and_passes_over_settings_that_diverge(films, monkeypatch):
    spans = {"learning_rate": tuning.Span(False, 0.001, 1000)}
    monkeypatch.setattr(palate.models.SGD, "spans", lambda _: spans)
    spec = "sgd:epochs=3,regularization=0.05"
    first, second = (palate.tune(films, model=spec, trials=8, threads=threads) for threads in (1, 2))
    assert first.trials.equals(second.trials)
    assert 0 < first.trials["rmse"].null_count() < 8
    assert first.table.filter(spec=first.spec)["rmse"][0] == first.table["rmse"].min()


def test_the_command_never_sees_the_rows_that_evaluate_tests_on(palate_cli, films, tmp_path):
    test = palate.split(films, seed=3)[1].select("user", "item", held=True)
    marked = films.join(test, on=["user", "item"], how="left", maintain_order="left")
    spoiled = marked.with_columns(rating=pl.when("held").then(6 - pl.col("rating")).otherwise("rating")).drop("held")
    found = []
    for events in films, spoiled:
        events.write_csv(tmp_path / "ratings.csv")
        found.append(palate_cli("tune", "ratings.csv", "--model", "bias", "--trials", 4, "--seed", 3, "--json").stdout)
    assert found[0] == found[1]
    assert len(json.loads(found[0])["trials"]) > 2


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "Give one thing"),
        ({"model": "als", "policy": "seals"}, "Give one thing"),
        ({"model": "popularity"}, "no setting left"),
        ({"model": "bias:regularization=3"}, "no setting left"),
        ({"model": "als", "rounds": 3}, "option for tuning a model"),
        ({"policy": "seals", "step": 3}, "Did you mean steps"),
        ({"policy": "seals", "metric": "click_rate"}, "metric of replay"),
        ({"policy": "seals", "trials": 0}, "whole number"),
    ],
)
def test_a_bad_request_names_its_cure(films, given, message):
    with pytest.raises(palate.SettingError, match=message):
        palate.tune(films, **given)
