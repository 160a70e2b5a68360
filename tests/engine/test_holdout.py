"""The holdout, and interleaved experiments."""

import json

import numpy as np
import pytest

import palate
from benchmarks import experiments
from palate.ranking.interleaving import draft
from palate.ranking.placements.settings import BUILT_IN
from tests.engine.test_placements import orders, stocked
from tests.support import discard_snapshot


def held_out(engine, users):
    return [user for user in users if engine.recommend(user, 1).arm == "holdout"]


def test_a_held_out_user_gets_best_sellers_in_every_placement_under_its_filter():
    engine = stocked(holdout=0.2, repeats="never")
    user, counts = (
        held_out(engine, [f"new-{n}" for n in range(50)])[0],
        dict(engine._transactions.replica.current().state.items._rows),
    )
    sales = engine._transactions.replica.current().state.signals.trending.counts[:, -1]
    best = sorted(counts, key=lambda item: -sales[counts[item]])
    assert set(best[:4]) == set(orders()["item"].value_counts(sort=True)["item"][:4].cast(str))
    for name in BUILT_IN:
        slate = engine.recommend(user, 4, placement=name, candidates=range(40), context={"item": 39}, explain=True)
        assert (slate.items, slate.personalised, slate.reasons[0][0]["kind"]) == (best[:4], False, "popular")
    engine.put_placement("home", where={"brand": "acme"}, boosts=[{"where": {"item": 39}, "by": 1000}])
    assert engine.recommend(user, 2).items == [item for item in best if int(item) % 5 == 4][:2]


def test_a_holdout_keeps_its_users_beside_an_experiment_and_when_it_grows():
    engine = stocked(holdout=0.1)
    first = held_out(engine, range(1000))
    assert len(first) == pytest.approx(100, abs=25)
    engine.start_experiment(["trending", "best-sellers"])
    assert held_out(engine, range(1000)) == first
    assert sum(arm["users"] for arm in engine.experiment()["arms"]) == 1000 - len(first)
    engine.configure(holdout=0.2)
    assert set(first) < set(held_out(engine, range(1000)))
    engine.configure(holdout=0)
    assert (held_out(engine, range(100)), "holdout" in engine.stats()) == ([], False)


def test_the_status_has_the_lift_and_survives_a_restart(tmp_path, palate_cli):
    rng, counts = np.random.default_rng(0), np.zeros((2, 2))
    with stocked(tmp_path / "shop", holdout=0.3) as engine:
        engine._transactions.log._all("PRAGMA synchronous = OFF")
        for user in range(1000, 2200):
            slate = engine.recommend(user, 3)
            buys = rng.random() < (0.2 if slate.arm else 0.4)
            counts[int(bool(slate.arm))] += 1, buys
            if buys:
                engine.record(user, slate.items[0], kind="purchase", value=10, slate=slate.id)
        status = engine.stats()["holdout"]
    served, held = counts[:, 1] / counts[:, 0]
    assert (status["users"], status["held_out"], status["revenue"]["served"]) == (
        1200,
        counts[1, 0],
        pytest.approx(10 * served),
    )
    for lift in status["clicks"], status["conversions"], status["revenue"]:
        assert 0 < lift["lift_low"] < 1 < lift["lift_high"]
        assert lift["lift"] == pytest.approx(served / held - 1)
    assert json.loads(palate_cli("experiment", "status", "shop", "--json").stdout) == {"holdout": status}
    discard_snapshot(tmp_path / "shop")
    assert f"{status['revenue']['lift']:+.0%}" in palate_cli("experiment", "status", "shop").stdout


def test_a_draft_is_fair_keeps_what_both_agree_on_and_obeys_a_cap():
    rng, lists = np.random.default_rng(0), [list("pabcd"), list("pbxad")]
    drafts = [draft(lists, rng, {}, {}) for _ in range(2000)]
    made = {"".join(lists[side][at] for side, at in picks) for picks, _ in drafts}
    assert made == {"pabcd", "pabxd", "pbacd", "pbaxd"}
    assert {(teams[0], teams[4], teams[1] + teams[2]) for _, teams in drafts} == {(None, None, 1)}
    assert np.mean([teams[1:4] for _, teams in drafts], axis=0) == pytest.approx([0.5] * 3, abs=0.04)
    picks, _ = draft(lists, rng, {"a": {"brand"}, "b": {"brand"}}, {"brand": 1})
    assert len({"a", "b"} & {lists[side][at] for side, at in picks}) == 1


def shop_for(engine, users):
    """Each user clicks the first of the four best sellers."""
    for user in users:
        slate = engine.recommend(f"new-{user}", 4)
        engine.feedback(slate.id, [item for item in slate.items if int(item) % 10 == 0][:1])


def test_interleaving_names_the_better_arm_and_survives_a_restart(tmp_path):
    with stocked(tmp_path / "shop") as engine:
        engine._transactions.log._all("PRAGMA synchronous = OFF")
        engine.start_experiment(["random", "best-sellers"], interleave=True)
        shop_for(engine, range(150))
        result = engine.experiment()
    assert (result["winner"], [arm["users"] for arm in result["arms"]]) == ("B", [150, 150])
    assert result["arms"][0]["value"] + result["arms"][1]["value"] == pytest.approx(1)
    for _ in range(2):
        with palate.Engine(tmp_path / "shop") as engine:
            assert engine.experiment() == result
        discard_snapshot(tmp_path / "shop")
    with palate.Engine(tmp_path / "shop") as engine:
        assert (engine.promote()["promoted"], engine.stats()["policy"]) == ("B", "best-sellers")
        with pytest.raises(palate.SettingError, match="judged by clicks"):
            engine.start_experiment(["auto", "random"], interleave=True, metric="revenue")


def test_a_duelling_bandit_drops_the_losers_and_then_serves_the_winner_alone():
    engine = stocked()
    engine.start_experiment(["random", "best-sellers", "epsilon-greedy:epsilon=1"], interleave=True, bandit=True)
    shop_for(engine, range(600))
    result = engine.experiment()
    assert ([arm["dropped"] for arm in result["arms"]], result["winner"]) == ([True, False, True], "B")
    assert engine.recommend("last").arm == "B"


@pytest.mark.slow
def test_neither_finds_a_difference_that_is_not_there_more_than_once_in_twenty():
    assert sum(bool(experiments.first_better_ranker(seed, 400, 0.3, True)[0]) for seed in range(100)) <= 5
    assert sum(experiments.holdout_errs(seed, 3000) for seed in range(100)) <= 5
