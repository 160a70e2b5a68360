import collections
import datetime
import json
import threading

import numpy as np
import polars as pl
import pytest

import palate
from benchmarks.experiments import first_winner
from palate.engine.experiments.assignment import Assignment
from palate.engine.server_engine import ServerEngine
from palate.store.records import Experiment, Exposure
from tests.servers import eventually
from tests.support import discard_snapshot, learned, logged

ITEMS = [{"item": f"item-{n}"} for n in range(10)]
ARMS = ["random", "top-clicked"]


def opened(store=None, **settings):
    engine = palate.Engine(store, **{"policy": "random", "repeats": "always", "rest": 0} | settings)
    engine.put_items(ITEMS)
    return engine


def visit(engine, users, seed=0):
    """item-0 gets a click 8 times in 10, and any other once. Returns each user's arms and clicks."""
    rng, seen = np.random.default_rng(seed), collections.defaultdict(list)
    for user in users:
        slate = engine.recommend(f"user-{user}", 1)
        clicked = rng.random() < (0.8 if slate.items == ["item-0"] else 0.1)
        engine.feedback(slate.id, slate.items * clicked)
        seen[user].append((slate.arm, clicked))
    return seen


def test_results_are_means_over_users_and_the_better_arm_is_promoted():
    engine = opened()
    engine.start_experiment(ARMS, [3, 1])
    seen = visit(engine, [*range(1200), *[0, 1, 2, 3] * 200])
    assert all(len({arm for arm, _ in own}) == 1 for own in seen.values())
    result = engine.experiment()
    for arm in result["arms"]:
        rates = [np.mean([click for _, click in own]) for own in seen.values() if own[0][0] == arm["arm"]]
        assert (arm["users"], arm["value"]) == (len(rates), pytest.approx(np.mean(rates)))
    assert result["arms"][1]["users"] == pytest.approx(300, abs=45)
    assert (result["winner"], result["split_ok"]) == ("B", True)
    assert result["arms"][1]["difference_low"] < 0.8 - 0.17 < result["arms"][1]["difference_high"]
    final = engine.promote()
    assert (final["status"], final["promoted"], final["arms"]) == ("stopped", "B", result["arms"])
    slate = engine.recommend("user-0", 1)
    assert (engine.stats()["policy"], slate.items, slate.arm) == ("top-clicked", ["item-0"], None)


def test_assignment_depends_on_the_name_and_the_id_alone():
    def arms(name, users, **settings):
        engine = opened(**settings)
        engine.start_experiment(ARMS, name=name)
        return {user: engine.recommend(user).arm for user in users}

    first = arms("spring", range(200))
    assert arms("spring", reversed(range(200)), seed=5) == first
    assert 70 < sum(arm == first[user] for user, arm in arms("autumn", range(200)).items()) < 130


@pytest.mark.parametrize(("learning", "expected"), [("shared", "item-7"), ("separate", "item-3")])
def test_arms_learn_the_history_and_from_each_other_only_if_shared(learning, expected):
    engine = opened()
    engine.record("founder", "item-3")
    engine.start_experiment(["random", "top-clicked"], learning=learning)
    users = {engine.recommend(user).arm: user for user in range(20)}
    for _ in range(3):
        engine.feedback(engine.recommend(users["A"], candidates=["item-7"]).id, ["item-7"])
        engine.record(users["A"], "item-7")
    slate = engine.recommend(users["B"], 1)
    assert (slate.items, logged(engine, slate)[0].policy) == ([expected], "top-clicked")
    assert engine.user(users["B"])["items"][0]["item"] == expected


def test_a_bandit_moves_new_users_and_then_everyone_to_the_better_arm():
    engine = opened()
    engine.start_experiment([*ARMS, "random"], bandit=True)
    early = visit(engine, range(2000))
    result = engine.experiment()
    assert [arm["dropped"] for arm in result["arms"]] == [True, False, True]
    assert (result["winner"], result["split_ok"], result["arms"][1]["share"]) == ("B", True, 1)
    assert {own[0][0] for own in early.values()} == {"A", "B", "C"}
    assert {own[0][0] for own in visit(engine, range(300), 1).values()} == {"B"}
    assert engine.experiment()["arms"][0] | {"value_low": 0, "value_high": 0} == result["arms"][0] | {
        "value_low": 0,
        "value_high": 0,
    }


def test_moving_shares_do_not_confuse_an_arm_with_a_period():
    assignment, rng = (
        Assignment(Experiment("x", ARMS, [0.5, 0.5], "shared", False, "conversion")),
        np.random.default_rng(0),
    )
    for user in range(20_000):
        shares, rate = ([0.9, 0.1], 0.1) if user < 10_000 else ([0.1, 0.9], 0.5)
        assignment.note_list(Exposure(str(user), int(rng.random() < shares[1]), shares))
        if rng.random() < rate:
            assignment.note_purchase(str(user))
    result = assignment.result()
    assert [arm["value"] for arm in result["arms"]] == pytest.approx([0.3, 0.3], abs=0.03)
    assert (result["winner"], result["split_ok"]) == (None, True)


def test_an_arm_that_loses_users_fails_the_split_and_cannot_win():
    assignment = Assignment(Experiment("x", ARMS, [0.5, 0.5], "shared", False, "conversion"))
    for user in map(str, range(10_000)):
        if (arm := assignment.own_arm(user)) == 0 or int(user) % 5:
            assignment.note_list(Exposure(user, arm, [0.5, 0.5]))
            if arm:
                assignment.note_purchase(user)
    result = assignment.result()
    assert result["arms"][1]["difference_low"] > 0.5
    assert (result["split_ok"], result["winner"]) == (False, None)


@pytest.mark.slow
def test_continual_looks_seldom_name_a_false_winner_and_find_a_real_one():
    assert sum(first_winner(seed, users=1500, lift=0)[0] is not None for seed in range(40)) <= 2
    assert {first_winner(seed, users=30_000, lift=0.1, rate=0.3)[0] for seed in range(3)} == {"B"}


@pytest.mark.slow
@pytest.mark.parametrize("learning", ["shared", "separate"])
@pytest.mark.parametrize("snapshot", [True, False])
def test_a_restart_and_expiry_change_nothing(learning, snapshot, tmp_path, still_clock):
    def run(engine, stop):
        engine.start_experiment(["bayes-mf", "top-clicked"], learning=learning, bandit=True)
        visit(engine, range(250))
        engine = stop(engine)
        seen = visit(engine, range(200, 350), 1)
        arms = [learned_of.arrays()["history.tallies"][:10].tolist() for learned_of in states(engine)]
        return seen, engine.experiment() | {"started": None}, learned(engine), arms

    def states(engine):
        return engine._transactions.replica.current().states()

    def restart(engine):
        engine.close()
        if not snapshot:
            (tmp_path / "snapshot.bin").unlink()
        return palate.Engine(tmp_path)

    engine = opened(tmp_path)
    assert run(engine, restart) == run(opened(), lambda engine: engine)
    with palate.Engine(tmp_path) as engine:
        before = engine.experiment()
        assert engine.expire(0) == 400
    with palate.Engine(tmp_path) as engine:
        assert engine.experiment() == before


def test_only_what_followed_a_counted_list_counts_and_once():
    engine = opened()
    early = engine.recommend("ada", 2)
    engine.record("ada", "item-1", kind="purchase")
    engine.start_experiment(["random", "random"], metric="conversion")
    slate, visitor = engine.recommend("ada", 2), engine.recommend(None, 2)
    for shown, clicks in (early, 1), (visitor, 1), (slate, 0), (slate, 1), (slate, 2):
        engine.feedback(shown.id, shown.items[:clicks])

    def own():
        arm = engine.experiment()["arms"]["AB".index(slate.arm)]
        return arm["users"], arm["lists"], arm["answered"], arm["value"]

    assert (visitor.arm, own()) == (None, (1, 1, 1, 0))
    engine.record("ada", "item-1", kind="purchase")
    assert own() == (1, 1, 1, 1)
    engine.erase("ada")
    assert own() == (0, 0, 0, None)


def test_one_runs_at_a_time_and_past_ones_are_kept():
    engine = opened()
    with pytest.raises(palate.SettingError, match="no experiment"):
        engine.stop_experiment()
    assert engine.start_experiment(ARMS, name="experiment-2") == engine.start_experiment(ARMS)
    visit(engine, range(10))
    with pytest.raises(palate.SettingError, match="is running"):
        engine.start_experiment(ARMS[::-1])
    with pytest.raises(palate.SettingError, match=r"too few users.*name it"):
        engine.promote()
    stopped = engine.stop_experiment()
    assert (engine.stop_experiment(), engine.stats()["policy"]) == (stopped, "random")
    assert engine.promote("top-clicked") == stopped | {"promoted": "B"}
    with pytest.raises(palate.SettingError, match="Choose another name"):
        engine.start_experiment(ARMS, name="experiment-2")
    assert sum(arm["users"] for arm in engine.start_experiment(ARMS)["arms"]) == 0
    assert [result["name"] for result in engine.experiments()] == ["experiment-3", "experiment-2"]
    assert engine.experiment("experiment-2")["arms"] == stopped["arms"]


@pytest.mark.parametrize(
    "plan",
    [
        {"policies": "random"},
        {"policies": ["random"] * 9},
        {"policies": ["random", "oracle"]},
        {"policies": ARMS, "shares": [1]},
        {"policies": ARMS, "shares": [1, 0]},
        {"policies": ARMS, "shares": [1, float("nan")]},
        {"policies": ARMS, "learning": "apart"},
        {"policies": ARMS, "metric": "profit"},
    ],
)
def test_a_bad_plan_starts_nothing(plan):
    engine = opened()
    with pytest.raises(palate.SettingError):
        engine.start_experiment(**plan)
    assert engine.experiments() == []


def test_the_command_line_runs_an_experiment_that_another_process_serves(palate_cli, tmp_path):
    with opened(tmp_path / "shop") as engine:
        started = palate_cli("experiment", "start", "shop", "--policy", "random", "--policy", "top-clicked")
        assert "too few users" in started.stdout
        visit(engine, range(400))
        assert json.loads(palate_cli("experiment", "status", "shop", "--json").stdout) == engine.experiment()
        assert "B, top-clicked, is the best. B was promoted." in palate_cli("experiment", "promote", "shop").stdout
        assert (engine.recommend("user-1").arm, engine.stats()["policy"]) == (None, "top-clicked")


@pytest.mark.filterwarnings("ignore:.*already in the store")
def test_a_conversion_is_a_real_purchase_after_the_first_list_however_it_arrives():
    engine = opened()
    engine.start_experiment(["random", "random"], metric="conversion")
    for user in range(7):
        engine.recommend(user)

    def converted():
        return round(sum(arm["users"] * arm["value"] for arm in engine.experiment()["arms"]))

    def imported(user, **columns):
        engine.import_events(pl.DataFrame({"user": [user], "item": "item-1", "kind": "purchase"} | columns))

    for user, doubtful in enumerate([{"time": "2019-05-01T10:00:00"}, {"count": -1}, {"count": 0}]):
        engine.record(user, "item-1", kind="purchase", **doubtful)
        imported(user, **doubtful)
    imported(3, kind="view")
    imported("never-shown")
    assert converted() == 0
    now = datetime.datetime.now(datetime.UTC)
    for user, time in (4, now), (5, now.replace(microsecond=0)), (6, now.date()):
        imported(user, time=time)
    assert converted() == 3


def test_an_erasure_leaves_a_bandits_decisions_and_the_other_arms_as_they_were():
    engine = opened()
    engine.start_experiment([*ARMS, "random"], bandit=True)
    seen, before = visit(engine, range(1500)), engine.experiment()
    engine.erase([f"user-{user}" for user, own in seen.items() if own == [("A", True)]])
    after = engine.experiment()
    for key in "dropped", "share":
        assert [arm[key] for arm in after["arms"]] == [arm[key] for arm in before["arms"]]
    for key in "users", "lists", "answered", "value":
        assert [arm[key] for arm in after["arms"][1:]] == [arm[key] for arm in before["arms"][1:]]


def test_a_list_made_for_everyone_counts_only_once_it_was_seen():
    engine = opened()
    for user in range(20):
        engine.record(user, "item-0")
    engine.start_experiment(ARMS)
    slate = engine.recommend_all(1).row(0, named=True)

    def totals():
        return [sum(arm[key] or 0 for arm in engine.experiment()["arms"]) for key in ("users", "lists", "value")]

    assert totals() == [0, 0, 0]
    engine.feedback(slate["slate"])
    engine.feedback(slate["slate"], [slate["item"]])
    assert totals() == [1, 1, 1]


def test_separate_arms_learn_an_import_from_their_own_users_alone():
    engine = opened()
    engine.record("founder", "item-3")
    engine.start_experiment(["top-clicked", "top-clicked"], learning="separate")
    users = {engine.recommend(user).arm: user for user in range(20)}
    engine.import_events(pl.DataFrame({"user": [users["A"]] * 3, "item": "item-7"}))
    assert [engine.recommend(users[arm], 1).items for arm in "AB"] == [["item-7"], ["item-3"]]


@pytest.mark.parametrize("learning", ["shared", "separate"])
def test_a_server_serves_the_winner_from_the_moment_of_its_promotion(learning, tmp_path):
    with opened(tmp_path) as engine:
        engine.start_experiment(ARMS, learning=learning)
        visit(engine, range(50))
    released = threading.Event()
    with ServerEngine(tmp_path, lambda *_: released.wait()) as server:
        server.promote("B")
        assert logged(server, server.recommend("user-1"))[0].policy == "top-clicked"
        released.set()
        eventually(lambda: server.stats() and not server.transactions.replica.relearning)
        discard_snapshot(tmp_path)
        with palate.Engine(tmp_path) as replayed:
            assert learned(server) == learned(replayed)


def test_a_second_promotion_keeps_the_first_on_record():
    engine = opened()
    engine.start_experiment(ARMS)
    first = engine.promote("B")
    assert engine.promote("B") == first
    second = engine.promote("A")
    assert [later["arm"] for later in second.pop("later_promotions")] == ["A"]
    assert (second, engine.stats()["policy"]) == (first, "random")
