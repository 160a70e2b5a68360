"""LinUCB, Bayes-UCB and interactive collaborative filtering."""

import numpy as np
import pytest
import scipy.stats

import palate
from palate.policies import ICF, BayesUCB, LinUCB
from palate.policies.bayes_ucb import upper_quantile
from tests.support import Driver, random_ratings


@pytest.mark.parametrize("tail", [0.5, 0.1, 1e-3, 1e-9])
def test_the_quantile_is_scipys(tail):
    assert upper_quantile(tail) == pytest.approx(scipy.stats.norm.isf(tail), abs=1e-6)


def test_bayes_ucb_scores_the_posteriors_quantile():
    driver = Driver(BayesUCB(deviation=0.8), 3, 3)
    for rating in (0, 0, 5), (1, 0, 4), (2, 0, 2), (0, 1, 1):
        driver.learn(*rating)
    expected = scipy.stats.norm.ppf(3 / 4, [14.5 / 4, 4.5 / 2, 3.5], 0.8 / np.sqrt([4, 2, 1]))
    np.testing.assert_allclose(driver.score(0, range(3)), expected)


def test_icf_is_linear_ucb_on_the_users_posterior():
    driver, ratings = Driver(ICF(strategy="ucb", factors=3, period=20), 10, 10), random_ratings(80, users=10, items=10)
    ratings = list({rating[:2]: rating for rating in ratings}.values())
    for rating in ratings:
        driver.learn(*rating)
    V, (users, items, stars) = driver.state.mf.V[:10, :3], np.array(ratings).T
    own, prior = V[items[users == 4].astype(int)], driver.state.typical + np.eye(3)[0]
    covariance = np.linalg.inv(own.T @ own + 5 * np.eye(3))
    variances = np.einsum("ia,ab,ib->i", V, covariance, V) + 1 / (np.bincount(items.astype(int)) + 1)
    expected = V @ covariance @ (own.T @ stars[users == 4] + 5 * prior) + ICF().deviation * np.sqrt(variances)
    np.testing.assert_allclose(driver.score(4, range(10)), expected, rtol=1e-3)


def test_linucb_is_a_ridge_regression_on_the_user_and_the_context():
    engine, rng, rows, rewards = (
        palate.Engine(policy=LinUCB(regularization=2), repeats="always"),
        np.random.default_rng(0),
        [],
        [],
    )
    engine.put_users([{"user": user, "country": "ab"[user % 2]} for user in range(40)])
    engine.put_items([{"item": "mug"}])
    for user in range(40):
        device, clicked = rng.integers(2), rng.random() < 0.5
        slate = engine.recommend(user, context={"device": "xy"[device]})
        engine.feedback(slate.id, seen=1)
        engine.feedback(slate.id, clicked=["mug"] * clicked)  # it corrects the skip
        rows.append([1, *np.eye(2)[user % 2], *np.eye(2)[device]])
        rewards.append(clicked)
    X, x = np.array(rows), np.array([1, 0, 1, 1, 0])
    inverse = np.linalg.inv(X.T @ X + 2 * np.eye(5))
    expected = x @ inverse @ X.T @ rewards + LinUCB().exploration * np.sqrt(x @ inverse @ x)
    engine.put_users([{"user": "new", "country": "b"}])
    slate = engine.recommend("new", context={"device": "x"})
    assert slate.scores == pytest.approx([expected])
    assert slate.personalised


def earned(policy):
    engine, rng, total = palate.Engine(policy=policy, scale=(1, 5)), np.random.default_rng(0), 0
    engine.put_items([{"item": item} for item in range(4)])
    for visitor in range(600):
        slate = engine.recommend(visitor, 1, context={"season": f"season {(season := rng.integers(4))}"})
        total += (is_right := int(slate.items[0]) == season)
        engine.feedback(slate.id, ratings={slate.items[0]: 1 + 4 * int(is_right)})
    return total / 600


def test_linucb_beats_ucb1_where_the_context_decides():
    assert earned("linucb") > 0.9 > 0.6 > earned("linucb:features=2")
    assert earned("ucb1") < 0.35


def test_linucb_places_a_new_item_by_its_attributes():
    engine = palate.Engine(policy="linucb", scale=(1, 5))
    engine.put_items([{"item": item, "colour": ["red", "blue"][item % 2]} for item in range(10)])
    for user, item in np.ndindex(5, 8):
        engine.record(user, item, 1 + 4 * (item % 2))
    slate = engine.recommend("ada", candidates=[8, 9])
    assert slate.items == ["9", "8"]
    assert slate.scores[0] - slate.scores[1] > 0.8


@pytest.mark.parametrize("spec", ["linucb", "bayes-ucb", "icf", "icf:strategy=ucb"])
def test_it_beats_random_without_replay(spec, films):
    found = palate.simulate(films, ["random", spec], protocol="no-replay", runs=3).differences
    assert found.filter(metric="regret")["difference_high"][0] < 0
