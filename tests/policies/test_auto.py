import numpy as np
import polars as pl
import pytest

import palate
from benchmarks.worlds import exposure
from palate.kernels.jit import pin
from palate.kernels.lanes import vectors
from palate.policies.auto import blend
from palate.ranking import retrieval
from palate.signals.base import RETURNING
from palate.signals.trending import EVER
from tests.support import learned, walks


@pytest.fixture(scope="module")
def engine():
    engine = palate.Engine(policy="auto")
    engine.import_events(walks())
    return engine


def test_the_blend_and_its_gradient_agree_with_numpy():
    rng, model, X = np.random.default_rng(0), pin(blend.new_blend(np.ones(6), np.zeros(6), 32)), vectors(6, 32)
    logits, errors, rows, case = vectors(1, 32), vectors(1, 32), np.array([0, 1, 3, 5], np.uint32), RETURNING
    model.weights[1], X[:], errors[:] = rng.normal(size=(7, 48)), rng.random((6, 32)), rng.normal(size=32)
    W, given = model.weights[1].astype(float), X[rows, :19].T

    def plain(W):
        linear = W[rows, blend.LINEAR] + W[rows, blend.LINEAR + 1 + case]
        return np.maximum(given @ W[rows, : blend.UNITS], 0) @ W[-1, : blend.UNITS] + given @ linear

    blend.forward(model, model.weights, case, X, rows, 19, logits)
    np.testing.assert_allclose(logits[0, :19], plain(W), atol=1e-5)
    blend.step(model, case, X, rows, 19, errors)
    slopes = [errors[0, :19] @ (plain(W + 1e-6 * unit.reshape(W.shape)) - plain(W)) / 1e-6 for unit in np.eye(W.size)]
    gradient = model.work.gradient
    np.testing.assert_allclose(gradient.ravel(), slopes, atol=1e-4)
    assert (np.sign(W - model.weights[1]) == np.sign(gradient))[np.abs(gradient) > 0.01].all()


def test_it_learns_that_order_counts_and_says_so(engine):
    engine.record("ada", 17)
    slate = engine.recommend("ada", 3, explain=True)
    assert (slate.items[0], slate.reasons[0][0]["text"]) == ("18", "Often follows 17")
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
    for user in [*range(100), *[None] * 100] * 8:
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


def test_a_new_store_has_it_and_an_old_one_switches_by_one_command(palate_cli, tmp_path):
    with palate.Engine(tmp_path / "old", policy="bayes-mf") as engine:
        engine.import_events(walks())
    with palate.Engine(tmp_path / "old") as engine:
        assert (engine.stats()["policy"], palate.Engine().stats()["policy"]) == ("bayes-mf", "auto")
    assert "uses auto" in palate_cli("import", "old", "--policy", "auto").stdout
    with palate.Engine(tmp_path / "old") as engine:
        assert engine.recommend(k=1, context={"item": 17}).items == ["18"]


def test_a_new_store_takes_its_rule_of_repeats_from_its_log_and_says_which(palate_cli, tmp_path):
    again = walks()[:2000].with_columns(pl.col("time") + pl.duration(days=30))
    pl.concat([walks(), again]).write_csv(tmp_path / "again.csv")
    walks().write_csv(tmp_path / "once.csv")
    assert "(--repeats always)" in palate_cli("import", "one", "again.csv").stdout
    assert "(--repeats never)" in palate_cli("import", "two", "once.csv").stdout
    assert "--repeats" not in palate_cli("import", "three", "again.csv", "--repeats", "never").stdout
    for store, rule in ("one", "always"), ("two", "never"), ("three", "never"):
        with palate.Engine(tmp_path / store) as engine:
            item = walks().filter(user=7)["item"][0]
            assert (engine.stats()["repeats"], str(item) in engine.recommend(7, 100).items) == (rule, rule == "always")


def test_a_regular_purchase_and_a_craze_are_named():
    engine = palate.Engine(repeats="always")
    engine.record("early", "craze", time="2023-12-31")
    for day in range(1, 20):
        for user in range(20):
            engine.record(user, "milk" if user == 0 else f"item-{(user + day) % 9}", time=f"2024-01-{day:02}")
    for user in range(100, 160):
        engine.record(user, "craze", time=f"2024-01-19T12:{user - 100:02}")
    assert engine.recommend(0, 1, explain=True).reasons[0][0]["text"] == "You choose this regularly"
    assert "trending" in [own["kind"] for own in engine.recommend(candidates=["craze"], explain=True).reasons[0]]


def test_one_users_events_count_a_bounded_amount():
    engine = palate.Engine()
    engine.import_events(pl.DataFrame({"user": "x", "item": np.arange(5000) % 2500, "time": "2024-01-01"}))
    signals = engine._transactions.replica.current().state.learner.state.signals
    assert signals.trending.totals[EVER] < 201
    assert signals.follows.after.total.sum() + signals.follows.beside.total.sum() < 201 * 2 * 10


def test_fake_profiles_gain_no_more_than_under_bayes_mf(real_data):
    shares = [[exposure(real_data / "ml-100k/u.data", own, n, runs=4) for n in (0, 1)] for own in ("auto", "bayes-mf")]
    gains = np.diff(shares).ravel()
    assert gains[0] <= gains[1] + 0.002


def test_the_blend_takes_over_from_bayes_mf_where_clicks_in_lists_follow_an_order():
    def click_rate(policy):
        engine, rng, clicks = palate.Engine(policy=policy, repeats="always", rest=0), np.random.default_rng(0), []
        engine.put_items([{"item": n} for n in range(12)])
        wanted = rng.integers(12, size=50)
        for user in np.arange(4000) % 50:
            slate = engine.recommend(int(user), 3)
            clicks.append(str(wanted[user]) in slate.items)
            engine.feedback(slate.id, [str(wanted[user])] * clicks[-1])
            wanted[user] = (wanted[user] + clicks[-1]) % 12
        return np.mean(clicks[-1000:])

    assert click_rate("auto") > max(0.9, 2 * click_rate("bayes-mf"))
