"""`fm` with attributes, context and time."""

import datetime

import numpy as np
import polars as pl
import pytest
import scipy.sparse

import palate
from palate.data.synthetic import cinema
from palate.models import FM
from palate.models.fm_design import Block, add_context, fill_factors
from palate.models.fm_solvers import Machine

RNG = np.random.default_rng(0)
VISITS = pl.DataFrame(
    {
        "user": RNG.integers(60, size=4000),
        "item": RNG.integers(40, size=4000),
        "place": RNG.choice(["home", "cinema"], 4000),
        "degrees": RNG.uniform(0, 30, 4000),
        "time": RNG.integers(10**9, 10**9 + 10**8, 4000),
    }
)
EVEN, NOISE = 1 - 2 * (pl.col("item") % 2), pl.Series(RNG.normal(3, 0.2, 4000))


def errors(specs, events, method="random", **options):
    return palate.evaluate(specs, [palate.split(events, method)], "rmse", **options).table["rmse"]


def test_vectors_in_context_give_the_machines_own_prediction():
    X = [RNG.normal(size=(6, width)) for width in (3, 4, 2)]
    machines, (P, Q) = [Machine(RNG.normal(size=1), RNG.normal(size=(9, 4))) for _ in range(2)], np.zeros((2, 6, 8))
    fill_factors(P, Q, [Block(scipy.sparse.csr_array(x), np.zeros(x.shape[1])) for x in X[:2]], machines, 3)
    add_context(P, scipy.sparse.csr_array(X[2]), np.array([machine.theta[7:] for machine in machines]), 3)
    plain = [
        [w0[0] + x @ theta[:, 0] + x @ np.triu(theta[:, 1:] @ theta[:, 1:].T, 1) @ x for x in np.hstack(X)]
        for w0, theta in machines
    ]
    np.testing.assert_allclose((P * Q).sum(axis=1), np.mean(plain, axis=0))


@pytest.mark.parametrize("solver", ["mcmc", "als", "sgd"])
def test_context_lowers_the_error(solver):
    events = VISITS.with_columns(rating=EVEN * (2 * (pl.col("place") == "home") - 1) + pl.col("degrees") / 15 + NOISE)
    specs = [f"fm:solver={solver},context={names}" for names in ("none", "place", "place+degrees")]
    none, some, both = errors(specs, palate.read(events, context=["place", "degrees"]))
    assert none > 1 > some > 0.55 > both


def test_a_saved_model_predicts_and_recommends_in_a_context(tmp_path):
    FM(context="place").fit(VISITS.with_columns(rating=EVEN * (2 * (pl.col("place") == "home") - 1) + NOISE)).save(
        tmp_path / "m"
    )
    model = palate.models.load(tmp_path / "m")
    assert model.predict(1, [2] * 4, {"place": ["home", "cinema", "moon", None]}) == pytest.approx(
        [4, 2, 3, 3], abs=0.45
    )
    for place, parity in ("home", 0), ("cinema", 1):
        assert {int(item) % 2 for item in model.recommend(1, context={"place": place}, repeats=True)["item"]} == {
            parity
        }
    with pytest.raises(palate.SettingError, match="Did you mean place"):
        model.predict(1, 2, {"plaice": "home"})
    with pytest.raises(palate.SettingError, match="fitted without context"):
        palate.models.Popularity().fit(VISITS).recommend(context={"place": "home"})


def test_drift_follows_items_that_rise_and_fall():
    events = VISITS.with_columns(rating=EVEN * (pl.col("time") - 1.05e9) / 4e7 + NOISE)
    still, drifting = errors(["fm", "fm:drift=3"], events.unique(["user", "item"], keep="first"), "time")
    assert drifting < 0.5 * still
    model = FM(drift=3).fit(events)
    early, late = model.predict(1, [2, 2], {"time": [datetime.date(1990, 1, 1), "2030-01-01"]})
    assert (early < 2.2, late > 3.8, model.predict(1, 2)) == (True, True, pytest.approx(late))
    with pytest.raises(palate.DataError, match="drift needs times"):
        FM(drift=3).fit(events.drop("time"))


@pytest.mark.parametrize(("side", "column"), [("item", "genre"), ("user", "favourite")])
def test_columns_by_name_predict_for_new_ids(side, column):
    world = cinema(users=200)
    none, named = errors(
        [f"fm:{side}_columns={name}" for name in ("none", column)], world.ratings, f"{side}s", **world.tables
    )
    assert named < none - 0.05
    with pytest.raises(palate.SettingError, match=f"Unknown {side} column 'size'"):
        FM(**{f"{side}_columns": [column, "size"]}).fit(world.ratings, **world.tables)


def test_context_helps_on_depaulmovie(real_data):
    visits = palate.read(real_data / "depaulmovie/ratings.txt", context=["Time", "Location", "Companion"])
    without, within = palate.evaluate(["fm:context=none", "fm"], palate.split(visits, "k-fold"), "rmse").table["rmse"]
    assert within < without - 0.02
