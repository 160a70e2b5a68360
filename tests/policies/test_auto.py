import numpy as np
import polars as pl
import pytest

import palate
from palate.kernels.jit import pin
from palate.kernels.lanes import vectors
from palate.policies.auto import blend
from palate.ranking import retrieval
from tests.support import learned, walks


@pytest.fixture(scope="module")
def engine():
    engine = palate.Engine(policy="auto")
    engine.import_events(walks())
    return engine


def test_the_blend_and_its_gradient_agree_with_numpy():
    rng, own, X, hidden = np.random.default_rng(0), pin(blend.new_blend(np.ones(6))), vectors(9, 32), vectors(9, 32)
    own.weights[1, blend.OUTPUT :], X[:, :6] = rng.normal(size=(5, 32)), rng.random((9, 6))
    W, scores, errors, case = own.weights[1].astype(float), np.zeros(9), rng.normal(size=9), blend.RETURNING

    def plain(W):
        return np.maximum(X @ W[:32], 0) @ W[blend.OUTPUT] + X @ (W[blend.LINEAR] + W[blend.LINEAR + 1 + case])

    blend.forward(own, own.weights, case, X, hidden, scores)
    np.testing.assert_allclose(scores, plain(W), atol=1e-5)
    blend.step(own, case, X, hidden, errors, 1.0)
    slopes = [errors @ (plain(W + 1e-6 * unit.reshape(W.shape)) - plain(W)) / 1e-6 for unit in np.eye(W.size)]
    np.testing.assert_allclose(own.work.ravel(), slopes, atol=1e-4)
    assert (np.sign(W - own.weights[1]) == np.sign(own.work))[np.abs(own.work) > 0.01].all()


def test_it_learns_that_order_counts_and_says_so(engine):
    engine.record("ada", 17)
    slate = engine.recommend("ada", 3, explain=True)
    assert (slate.items[0], slate.reasons[0][0]["text"]) == ("18", "Often goes with 17")
    shares = engine.stats()["signals"]
    assert max(shares, key=shares.get) == "follows"


def test_a_visitors_items_count_as_recent_with_the_last_as_the_newest(engine):
    lists = [engine.recommend(k=1, context={"item": viewed}).items for viewed in ([10, 40], [40, 10])]
    assert lists == [["41"], ["11"]]


def test_a_file_without_times_has_the_order_of_its_rows():
    engine = palate.Engine(policy="auto")
    engine.import_events(walks().drop("time").with_columns(pl.col("item") * 37 % 101))
    assert engine.recommend(k=1, context={"item": 37}).items == ["74"]


def test_an_old_import_serves_as_on_its_last_day_and_a_time_far_ahead_spoils_nothing():
    engine = palate.Engine(policy="trending")
    engine.import_events(walks())
    then = engine.recommend(k=3, time=walks()["time"].max())
    engine.record("ada", "stray", time="2999-01-01")
    now = engine.recommend(k=3)
    assert (now.items, now.scores) == (then.items, pytest.approx([own * 0.5 ** (1 / 7) for own in then.scores]))


@pytest.mark.parametrize(("tastes", "size"), [(2, 2), (20, 5)])
def test_one_event_in_a_minority_taste_gets_that_taste(tastes, size):
    rng, rows = np.random.default_rng(0), [("me", "A0")]
    for group, users in ("A", 5 * tastes), ("B", 50 * tastes):
        rows += [(f"{group}u{n}", f"{group}{item}") for n in range(users) for item in rng.permutation(tastes)[:size]]
    engine = palate.Engine(policy="auto")
    engine.import_events(pl.DataFrame(rows, ["user", "item"], orient="row"))
    slate = engine.recommend("me", 2 * tastes, explain=True)
    assert {item[0] for item in slate.items[: min(5, tastes - 1)]} == {"A"}
    of_others = [
        own for item, reasons in zip(slate.items, slate.reasons, strict=True) if "B" in item for own in reasons
    ]
    assert [own["text"] for own in of_others if "items" in own] == []


def test_items_without_events_get_one_place_in_25():
    engine = palate.Engine(policy="auto")
    engine.import_events(walks())
    engine.put_items([{"item": f"new-{n}"} for n in range(200)])
    shown = []
    for user in [*range(100), *[None] * 100]:
        engine.feedback((slate := engine.recommend(user, 5)).id, [own for own in slate.items[:1] if "new" not in own])
        shown += slate.items
    assert np.mean(["new" in item for item in shown]) == pytest.approx(1 / 25, abs=0.005)


def test_retrieval_gives_the_list_of_all_scores(monkeypatch):
    engine = palate.Engine(policy="auto")
    engine.import_events(walks(items=2000, users=1500))
    requests = [(user, {"context": {"item": 5}} if user % 2 else {"exclude": range(500)}) for user in range(40)]
    whole = [engine.recommend(user, **request).items for user, request in requests]
    monkeypatch.setattr(retrieval, "LARGE", 1)
    assert [engine.recommend(user, **request).items for user, request in requests] == whole


def test_erasure_and_a_replay_leave_the_state_of_a_store_that_never_had_the_user(tmp_path):
    with palate.Engine(tmp_path, policy="auto") as engine:
        engine.import_events(walks())
        engine.record("ada", "rare", time="2011-03-01")
        engine.record("ada", 5, time="2011-03-02")
        engine.erase("ada")
    (tmp_path / "snapshot.bin").unlink(missing_ok=True)
    without = palate.Engine(policy="auto")
    without.import_events(walks())
    with palate.Engine(tmp_path) as engine:
        assert learned(engine) == learned(without)


def test_under_the_rating_objective_it_is_bayes_mf(films):
    table = palate.simulate(films, ["auto", "bayes-mf"], steps=2000, runs=1).table
    assert table["regret"][0] == table["regret"][1]
