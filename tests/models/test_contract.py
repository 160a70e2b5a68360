"""What every model must do. A newly registered one is picked up here."""

import dataclasses
import functools
import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import palate
from palate.archive import read_archive, write_archive
from palate.data.synthetic import cinema
from palate.models.base import MODELS
from palate.settings import parse_spec

TRAIN, TEST = palate.split(cinema(users=600, pickiness=0.3).ratings)
SMALL = TRAIN.head(1500)  # too few rows for validation, so quick
RATED = [name for name, model in MODELS.items() if model.learns_from != "events"] + ["fm:solver=als", "fm:solver=sgd"]
CLICKED = [name for name, model in MODELS.items() if model.learns_from != "ratings"]
CASES = [(spec, True) for spec in RATED] + [(spec, False) for spec in CLICKED]
every_case = pytest.mark.parametrize(("spec", "rated"), CASES)


TABLES = cinema(users=600, pickiness=0.3).tables


def make(spec):
    """One that cannot do without a table is always given both."""
    model = parse_spec(spec, "model", MODELS)
    if model.needs_table("user") or model.needs_table("item"):
        vars(model)["fit"] = functools.partial(fit_with_tables, model)
    return model


def fit_with_tables(model, events, **options):
    """Rows for the events' ids alone. Ids that are not the cinema's get a made-up one."""
    events, tables = palate.read(events), {}
    for side, name in ("user", "favourite"), ("item", "genre"):
        known = {row[side]: row for row in TABLES[f"{side}s"]}
        tables[f"{side}s"] = [known.get(id, {side: id, name: "noir"}) for id in events[side].unique()]
    return type(model).fit(model, events, **tables | options)


def given(events, rated):
    return events if rated else events.filter(pl.col("rating") >= 4).drop("rating")


@functools.cache
def fitted(spec, rated):
    return make(spec).fit(given(TRAIN, rated), threads=2)


@pytest.mark.slow
@every_case
def test_it_beats_its_baseline(spec, rated):
    metric, baseline = ("spearman", "bias") if rated else ("ndcg@10", "popularity")
    own, usual = palate.evaluate([fitted(spec, rated), fitted(baseline, rated)], given(TEST, rated), metric).table[
        metric
    ]
    if spec == baseline or (spec, rated) in (("svd", True), ("xclimf", True)):  # these mostly learn what is popular
        assert own > 0.4 * usual > 0
    elif (spec, rated) == ("content", False):  # it knows nothing of what is popular; chance has a tenth of that
        assert own > 0.2 * usual
    else:
        assert own > usual


@pytest.mark.slow
@every_case
def test_lists_are_the_best_predictions_among_unseen_items(spec, rated):
    model, seen = fitted(spec, rated), given(TRAIN, rated).filter(user="viewer-7")["item"]
    unseen = sorted(set(given(TRAIN, rated)["item"]) - set(seen))
    lists = model.recommend(["viewer-8", "viewer-7"], 12)
    own = lists.filter(user="viewer-7")
    assert lists["rank"].to_list() == [*range(1, 13)] * 2
    assert set(own["item"]) <= set(unseen)
    assert own["score"].is_sorted(descending=True)
    best = np.sort(model.predict("viewer-7", unseen))[::-1][:12]
    np.testing.assert_allclose(model.predict("viewer-7", own["item"]), best, rtol=1e-4, atol=1e-5)


@pytest.mark.slow
@every_case
def test_filters_combine_and_a_short_pool_gives_a_short_list(spec, rated):
    model, used = fitted(spec, rated), given(TRAIN, rated).filter(user="viewer-7")["item"][0]
    a, b = model.recommend("viewer-7", 2)["item"]
    options = {"candidates": [used, a, b, "new", "newer"], "exclude": [b, "newer", "odd"]}
    assert sorted(model.recommend("viewer-7", **options)["item"]) == sorted([a, "new"])
    assert sorted(model.recommend("viewer-7", repeats=True, **options)["item"]) == sorted([a, "new", used])
    assert model.recommend("viewer-7", candidates=[]).is_empty()
    assert model.recommend([]).is_empty()


@pytest.mark.slow
@every_case
def test_unknown_ids_get_an_answer(spec, rated):
    model = fitted(spec, rated)
    assert np.isfinite(model.predict(["nobody", "viewer-1", "nobody"], ["new", "new", TRAIN["item"][0]])).all()
    lists = model.recommend("nobody", 10)
    assert (len(lists), lists["personalised"].any()) == (10, False)
    liked = TRAIN.group_by("item").agg(liked=(pl.col("rating") >= 4).sum(), mean=pl.col("rating").mean())
    chosen = liked.join(lists, on="item")
    assert chosen["liked"].mean() > 2 * liked["liked"].mean() or chosen["mean"].mean() > liked["mean"].mean() + 0.5
    assert len(model.similar("new", 5)) == 5


@pytest.mark.slow
@every_case
def test_similar_items_share_a_genre(spec, rated):
    genres, model = cinema(users=1).genres, fitted(spec, rated)
    famous, shares = TRAIN["item"].value_counts().sort("count", "item").tail(20)["item"], []
    for item in famous:
        similar = model.similar(item, 5)["item"]
        assert item not in similar
        shares.append(np.mean([genres[other] == genres[item] for other in similar]))
    views_tastes = spec not in ("bias", "popularity", "xclimf") and (spec, rated) not in [
        ("user-knn", True),
        ("svd", True),
    ]
    assert np.mean(shares) > (0.4 if views_tastes else 0.05)


@pytest.mark.slow
@every_case
def test_threads_and_row_order_change_nothing(spec, rated):
    other = make(spec).fit(given(TRAIN, rated)[:: 1 if make(spec).reads_order else -1], threads=1)
    assert_frame_equal(other.recommend(threads=1), fitted(spec, rated).recommend(threads=2), check_exact=True)


@every_case
def test_ids_are_the_callers(spec, rated):
    rows = [(user, item, 5 - 4 * ((user + n) % 2)) for user in (2, 0, 1) for n, item in enumerate(["007", "7", "1e3"])]
    model = make(spec).fit(given(pl.DataFrame(rows, ["user", "item", "rating"], orient="row"), rated))
    assert model.predict(2, 7) == model.predict("2", "7") == model.predict(np.array([2]), pl.Series([7]))[0]
    assert sorted(model.recommend(0, repeats=True)["item"]) == ["007", "1e3", "7"]


@every_case
def test_one_event_is_enough(spec, rated):
    model = make(spec).fit(given(pl.DataFrame({"user": ["u"], "item": ["a"], "rating": [5]}), rated))
    assert model.recommend(["u", "v"]).select("user", "item").rows() == [("v", "a")]
    assert np.isfinite(model.predict("u", "a"))


@pytest.mark.slow
@pytest.mark.parametrize("spec", RATED)
def test_the_rating_scale_does_not_matter(spec):
    model, stretched = make(spec).fit(SMALL), make(spec).fit(SMALL.with_columns(pl.col("rating") * 4 - 12))
    expected = model.predict(SMALL["user"], SMALL["item"])
    np.testing.assert_allclose(
        stretched.predict(SMALL["user"], SMALL["item"]), expected * 4 - 12 if model.predicts else expected, atol=1e-3
    )


CHANGES = {
    "similarity": "jaccard",
    "solver": "als",
    "memory": 1e-6,
    "neighbours": 2,
    "samples": 2,
    "sample": 3,
    "traits": 2,
}
CHANGES |= {"vectors": "topics", "models": "bias+sgd", "loss": "ndcg", "sparseness": 0.6, "hashes": 3, "negatives": 2}
WITH_THEIR_INPUTS = (
    "user_columns",
    "item_columns",
    "context",
    "drift",
    "encoder",
    "reviews",
    "aspects",
)  # in test_fm.py and test_content.py


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "key"),
    [
        (name, key)
        for name in MODELS
        for key in make(name).settings
        if key not in WITH_THEIR_INPUTS and (name, key) != ("tensor", "ridge")
    ],
)
def test_each_setting_has_an_effect(name, key):
    special = {
        "fm learning_rate": ":solver=sgd",
        "fm regularization": ":solver=sgd",
        "content topics": ":vectors=topics",
    }
    model = make(name + special.get(f"{name} {key}", "")).fit(SMALL)
    value = getattr(make(model.summary["spec"]), key)
    changed = dataclasses.replace(
        model, **{key: CHANGES.get(key) or (not value if isinstance(value, bool) else type(value)(value / 3))}
    )
    if key == "memory":
        with pytest.raises(palate.DataError, match=r"needs .* GB.*Use ials"):
            changed.fit(SMALL)
    else:
        pairs = SMALL["user"], SMALL["item"]
        assert not np.allclose(make(changed.spec).fit(SMALL).predict(*pairs), model.predict(*pairs), rtol=1e-6, atol=0)


WEIGHTED = [spec for spec in RATED if make(spec).takes_weights]


def plain_and_weighted(spec, ratings):
    events = ratings.with_columns(propensity=pl.when(pl.col("rating") <= 2).then(0.1).otherwise(1.0))
    return (make(spec).fit(events, weighted=flag) for flag in (False, True))


@pytest.mark.parametrize("spec", WEIGHTED)
def test_a_rating_that_was_unlikely_to_be_seen_weighs_more(spec):
    plain, weighted = plain_and_weighted(spec, SMALL)
    shift = 0.1 if spec == "fm" else 0.3  # its sampler takes a weight for a precision, and fits such rows one by one
    assert weighted.predict("nobody", "new") < plain.predict("nobody", "new") - shift


_SHRINKS = pytest.mark.xfail(reason="its sampler finds more noise in weighted rows, and shrinks them all", strict=True)


@pytest.mark.parametrize("spec", [pytest.param(spec, marks=[_SHRINKS] * (spec == "fm")) for spec in WEIGHTED])
def test_such_a_rating_is_fitted_more_closely(spec):
    ratings = palate.split(cinema(users=600).ratings)[0].head(1500)
    plain, weighted = plain_and_weighted(spec, ratings)
    rare = ratings.filter(pl.col("rating") <= 2).select("user", "item").get_columns()
    assert weighted.predict(*rare).mean() < plain.predict(*rare).mean() - 0.3


@pytest.mark.slow
def test_saved_models_load_in_a_new_process(python, tmp_path):
    for n, case in enumerate(CASES):
        fitted(*case).save(tmp_path / f"{n}.model")
    ask = "[m.recommend(['viewer-3', 'nobody'], 5).rows(), m.similar('The Last Orbit', 3).rows(), m.summary, m.spec]"
    loaded = f"(palate.models.load(f'{{n}}.model') for n in range({len(CASES)}))"
    done = python("-c", f"import json, palate; print(json.dumps([{ask} for m in {loaded}]))")
    assert json.loads(done.stdout) == json.loads(json.dumps([eval(ask, {"m": fitted(*case)}) for case in CASES]))


def test_a_damaged_or_newer_file_is_refused(tmp_path):
    fitted("bias", True).save(path := tmp_path / "model")
    with pytest.raises(palate.DataError, match="holds a bias model, not als"):
        palate.models.ALS.load(path)
    facts, arrays = read_archive(path)
    write_archive(path, facts | {"format": 999}, arrays)
    with pytest.raises(palate.DataError, match=r"format 999.*Upgrade"):
        palate.models.load(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(palate.DataError, match="damaged"):
        palate.models.load(path)


@pytest.mark.parametrize("spec", ["sgd:", "svdpp:", "bpr:", "xclimf:", "cofirank:", "learned-knn:", "fm:solver=sgd,"])
def test_divergence_names_the_epoch_and_the_setting(spec):
    with pytest.raises(palate.SettingError, match=r"diverged in epoch \d+. Lower learning_rate, which is 1000"):
        make(f"{spec}learning_rate=1000").fit(SMALL)


def test_early_stopping_keeps_the_best_epoch():
    rest, validation = palate.split(TRAIN, seed=1)
    full, stopped = (make("sgd:regularization=0,epochs=100").fit(rest, validation=held) for held in (None, validation))
    assert stopped.summary["epochs"] < 30 < full.summary["epochs"]
    errors = palate.evaluate([stopped, full], TEST, "rmse").table["rmse"]
    assert errors[0] < errors[1] - 0.02


def test_validation_finds_a_better_setting_than_its_first_guess():
    errors = palate.evaluate(["als", "als:regularization=0.04,ridge=6"], [(TRAIN, TEST)], "rmse").table
    assert errors["settings"][0] != errors["settings"][1]
    assert errors["rmse"][0] < errors["rmse"][1]


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_any_model_is_a_policy(name):
    engine = palate.Engine(policy=name)
    engine.import_events(SMALL)
    engine.put_items(TABLES["items"])
    engine.put_users(TABLES["users"])
    slate = engine.recommend("viewer-1", 5)
    assert len(set(slate.items) - set(SMALL.filter(user="viewer-1")["item"])) == 5
    assert slate.scores[0] > slate.scores[-1]


def test_misuse_is_named():
    with pytest.raises(palate.SettingError, match="not fitted"):
        palate.models.ALS().recommend("u")
    with pytest.raises(palate.DataError, match="als needs ratings"):
        palate.models.ALS().fit(SMALL.drop("rating"))
    with pytest.raises(palate.DataError, match="3 users for 2 items"):
        fitted("bias", True).predict([1, 2, 3], [1, 2])
    with pytest.raises(palate.SettingError, match="Weighting needs"):
        palate.models.ALS().fit(SMALL, weighted=True)
