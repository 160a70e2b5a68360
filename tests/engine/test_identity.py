"""Merging a visitor into a user."""

import pytest

import palate
from palate.engine import operations
from palate.engine.state.identities import MAX_ALIASES
from tests.engine.test_placements import aisles, stocked
from tests.support import discard_snapshot, log_of


@pytest.mark.parametrize("policy", ["auto", "bayes-mf", "follows"])
@pytest.mark.parametrize("is_known", [False, True])
def test_a_user_gets_the_history_of_their_visit(policy, is_known):
    engine = stocked(policy=policy)
    if is_known:
        engine.record("ada", "gift", kind="view", time="2023-11-01")
    for item in 20, 21:
        engine.record("cookie", item, kind="purchase")
    engine.record("cookie", 22, kind="dislike")
    engine.put_users([{"user": "cookie", "country": "FR"}])
    before, fans = engine.stats(), engine.item(20)["users"]
    assert (engine.merge("cookie", "ada"), engine.merge("cookie", "ada"), engine.merge("ada", "cookie")) == (
        True,
        False,
        False,
    )
    for id in "ada", "cookie":
        slate = engine.recommend(id, 3)
        assert (aisles(slate), {"20", "21", "22"} & set(slate.items), slate.personalised) == ({2}, set(), True)
    assert sorted(engine.recommend("ada", placement="buy-again").items) == ["20", "21"]
    user, after = engine.user("ada"), engine.stats()
    assert (user["events"], user["ids"], user["attributes"]) == (3 + is_known, ["ada", "cookie"], {"country": "FR"})
    assert (after["events"], after["users"], engine.item(20)["users"]) == (
        before["events"],
        before["users"] - is_known,
        fans,
    )
    assert "cookie" not in {*engine.events()["user"], *engine.users()["user"], *engine.audience(29)["user"]}


def test_a_slate_that_was_open_goes_on_as_the_users():
    engine = stocked()
    engine.record("ada", 0)
    slate = engine.recommend("cookie", 3)
    engine.merge("cookie", "ada")
    engine.feedback(slate.id, slate.items[-1:])
    engine.record("ada", slate.items[-1], kind="purchase", value=5, slate=slate.id)
    assert (engine.user("ada")["events"], engine.placements()[0]["totals"]["revenue"]) == (3, 5)
    assert set(engine.recommend("ada", after=slate.id).items).isdisjoint(slate.items)


def test_a_new_user_keeps_the_arm_of_their_visit_and_a_known_one_their_own():
    engine = stocked()
    engine.start_experiment(["auto", "trending"])
    for n in range(20):
        arm, own = engine.recommend(f"cookie-{n}").arm, engine.recommend(n).arm
        engine.recommend(f"other-{n}")
        engine.merge(f"cookie-{n}", f"new-{n}")
        engine.merge(f"other-{n}", n)
        assert [engine.recommend(id).arm for id in (f"new-{n}", f"cookie-{n}", n, f"other-{n}")] == [arm, arm, own, own]
    assert sum(arm["users"] for arm in engine.experiment()["arms"]) == 60


@pytest.mark.slow
@pytest.mark.parametrize("erased", ["ada", "first-cookie"])
def test_chains_are_followed_through_a_restart_and_erased_whole(place, erased):
    ids = ["first-cookie", "second-cookie", "third-cookie", "ada"]
    with palate.Engine(store := place("shop")) as engine:
        for id in *ids, "bob":
            engine.record(id, f"item-{len(id)}")
            engine.recommend(id)
        for visitor, user in (0, 1), (1, 3), (2, 0):
            assert engine.merge(ids[visitor], ids[user])
    for _ in "with a snapshot", "without":
        with palate.Engine(store) as engine:
            assert [engine.user(id)["events"] for id in ids] == [4] * 4
        discard_snapshot(store)
    with palate.Engine(store) as engine:
        assert engine.erase([erased, "nobody"]) == 1
        assert ([engine.user(id)["known"] for id in ids], engine.stats()["events"]) == ([False] * 4, 1)
    with log_of(store) as log:
        bodies = b"".join(log.opened(row).body for row in log.rows(0, log.last()))
        assert (b"cookie" in bodies, b'"ada"' in bodies, b'"bob"' in bodies) == (False, False, True)


def test_a_shared_computer_does_not_join_two_users():
    engine = palate.Engine()
    first, second = engine._transactions.commit_all(
        [operations.merge_visitor("cookie", user) for user in ("ada", "bob")]
    )
    assert (first, type(second)) == (True, palate.DataError)
    with pytest.raises(palate.DataError, match="already part of another user"):
        engine.merge("cookie", "bob")


def test_a_user_has_a_limit_of_ids():
    engine = palate.Engine()
    for n in range(MAX_ALIASES):
        engine.merge(n, "ada")
    with pytest.raises(palate.DataError, match="1,000 merged ids"):
        engine.merge("one-more", "ada")
