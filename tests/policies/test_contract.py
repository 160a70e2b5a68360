"""What every policy must do. A newly registered one is picked up here."""

import dataclasses
import time

import numpy as np
import polars as pl
import pytest

import palate
from palate.data.matrix import rating_matrix
from palate.kernels.arrays import learned_arrays
from palate.models.base import MODELS
from palate.policies.registry import POLICIES, as_policy
from tests.support import Driver, learned, random_ratings

QUICK = {
    "seals": "seals:alpha=100,period=50",
    "greedy": "greedy:period=50",
    "pts": "pts:factors=4,particles=5",
}
ALL = [QUICK.get(name, name) for name in POLICIES if name not in MODELS] + [
    "als:factors=4,alpha=100",
    "bayes-mf:objective=click",
    "bayes-mf:objective=rating",
]
LIVE = [spec for spec in ALL if not as_policy(spec).hindsight]
LEARNING = [spec for spec in LIVE if spec != "random"]
SINGLE = [spec for spec in LIVE if not as_policy(spec).hears_clicks or spec.endswith("rating")]  # made for ratings
ELSEWHERE = "model", "sequence", "features", "half_life"  # in test_auto_sequence, test_bandits and test_backtest


def regret(data, policy, **options):
    return palate.simulate(data, policy, **{"steps": 3000, "runs": 1} | options).table["regret"][0]


@pytest.mark.parametrize("spec", ALL)
def test_the_spec_round_trips(spec):
    assert as_policy(as_policy(spec).spec) == as_policy(spec)


@pytest.mark.slow
@pytest.mark.parametrize("spec", ALL)
def test_a_result_depends_on_the_seed_but_not_on_threads_or_row_order(spec, films):
    def runs(data, **options):
        return (
            palate.simulate(data, spec, protocol="no-replay", steps=1000, runs=2, **options)
            .runs["mean_reward"]
            .to_list()
        )

    first = runs(films, threads=1)
    assert runs(films.sample(fraction=1, shuffle=True, seed=1), threads=2) == first
    assert runs(films, seed=1) != first


@pytest.mark.slow
@pytest.mark.parametrize("spec", [spec for spec in LEARNING if spec in SINGLE])
def test_it_beats_random(spec, films):
    assert regret(films, spec, steps=30_000) < 0.8 * regret(films, "random", steps=30_000)


_DEAF = pytest.mark.xfail(reason="it hears no skips, so an item that is never clicked looks untried", strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("spec", [pytest.param(spec, marks=[_DEAF] * (spec == "ucb1")) for spec in LEARNING])
def test_its_lists_beat_random_ones(spec, films):
    own, chance = palate.simulate(films, [spec, "random"], protocol="lists", rounds=60, runs=1).table["ndcg@5"]
    assert own > 1.05 * chance


@pytest.mark.parametrize("spec", SINGLE)
def test_the_rating_scale_does_not_matter(spec, films):
    stretched = films.with_columns(pl.col("rating") * 64 - 192)
    assert regret(stretched, spec, steps=300) / 64 == pytest.approx(regret(films, spec, steps=300), rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "key"), [(spec, key) for spec in ALL for key in as_policy(spec).settings if key not in ELSEWHERE]
)
def test_each_setting_has_an_effect(spec, key, films):
    policy = as_policy(spec).aimed_at("rating")
    value, other = getattr(policy, key), "click" if getattr(policy, "objective", "") == "rating" else "rating"
    special = {
        "refresh": 1,
        "enough": 3,
        "period": 20,
        "factors": 1,
        "objective": other,
        "explore_at": "top",
        "bound": 1,
        "strategy": "ucb",
    }
    new = special.get(key) or (not value if isinstance(value, bool) else type(value)(value / 4) or 300)
    ways = [{"protocol": "lists", "rounds": 12}, {"steps": 3000}, {"protocol": "no-replay", "steps": 3000}]
    if key in ("fading", "bound"):
        ways = [{"protocol": "lists", "rounds": 60, "world": {"drift": 1}}]
    if key == "bound":  # under the rating objective, a pair always weighs one rating
        policy = as_policy("bayes-mf:objective=click")
    tables = (
        palate.simulate(films, [policy, dataclasses.replace(policy, **{key: new})], runs=1, **way).runs for way in ways
    )
    assert any(table[0, -1] != table[1, -1] for table in tables)


@pytest.mark.parametrize("spec", ALL)
def test_scoring_is_finite_and_changes_nothing(spec):
    ratings = random_ratings(150, users=10, items=10)
    truth = rating_matrix(palate.read(pl.DataFrame(ratings, ["user", "item", "rating"], orient="row")))
    policy = as_policy(spec)
    size = 10 if policy.hindsight else 12  # a live policy also meets rows that it has never observed
    driver = Driver(policy, size, size, truth=truth)
    for rating in ratings:
        driver.learn(*rating)
    before = {path: array.copy() for path, array in learned_arrays(driver.state).items()}
    for user in range(size):
        items = truth.columns[truth.starts[user] : truth.starts[user + 1]] if policy.hindsight else range(size)
        assert np.isfinite(driver.score(user, items)).all()
        assert np.isnan(driver.epsilon) or 0 <= driver.epsilon <= 1
    np.testing.assert_equal(learned_arrays(driver.state), before)


@pytest.mark.parametrize("spec", LIVE)
def test_memory_follows_rows_and_pairs_not_their_product(spec):
    def size(n):
        return sum(array.nbytes for array in learned_arrays(Driver(as_policy(spec), n, n, 20 * n).state).values())

    assert size(10_000) <= 10 * size(1000)


@pytest.mark.parametrize("spec", LIVE)
def test_lists_hold_only_eligible_items(spec):
    engine = palate.Engine(policy=spec)
    assert engine.recommend("ada").items == []
    for item in "abcde":
        engine.record("bob", item, 5)
    for item in "abcd":
        engine.record("ada", item, 5)
    for _ in range(30):
        assert engine.recommend("ada", 3).items == ["e"]
        assert sorted(engine.recommend("cy", 9, candidates=[*"abc", "new"], exclude=["b", "odd"]).items) == [
            "a",
            "c",
            "new",
        ]


@pytest.mark.parametrize("spec", LEARNING)
@pytest.mark.parametrize("imported", [True, False])
def test_an_unknown_user_gets_a_good_list(spec, imported):
    rng = np.random.default_rng(0)
    rows = [
        (user, item, rng.integers(4, 6) if item < 3 else rng.integers(1, 3))
        for user in range(100)
        for item in range(12)
    ]
    engine = palate.Engine(policy=spec, scale=(1, 5))
    if imported:
        engine.import_events(pl.DataFrame(rows, ["user", "item", "rating"], orient="row"))
    else:
        for row in rows:
            engine.record(*row)
    slates = [engine.recommend("stranger", 3) for _ in range(50)]
    assert np.mean([int(item) < 3 for slate in slates for item in slate.items]) > 0.8
    assert not slates[0].personalised


@pytest.mark.slow
@pytest.mark.parametrize("spec", LIVE)
@pytest.mark.parametrize("keep_snapshot", [True, False])
def test_a_restart_changes_nothing(spec, keep_snapshot, tmp_path, monkeypatch):
    def serve(engine, visits):
        lists = []
        for visit in visits:
            monkeypatch.setattr(
                time, "time_ns", lambda at=visit: (4 * 10**9 + 60 * at) * 10**9
            )  # the same for both stores
            slate = engine.recommend(visit % 70, 2, candidates=range(visit // 3, visit // 3 + 9))
            engine.feedback(slate.id, ratings={slate.items[0]: 1 + int(slate.items[0]) % 5})
            lists.append((slate.items, slate.scores))
        monkeypatch.undo()
        return lists

    steady = palate.Engine(policy=spec)
    expected = serve(steady, range(200))
    with palate.Engine(tmp_path, policy=spec) as engine:
        lists = serve(engine, range(100))
    if not keep_snapshot:
        (tmp_path / "snapshot.bin").unlink()
    with palate.Engine(tmp_path) as engine:
        assert lists + serve(engine, range(100, 200)) == expected
        assert learned(engine) == learned(steady)
