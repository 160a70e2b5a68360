import numpy as np
import polars as pl
import pytest

import palate
from palate.kernels.contract import Scale
from palate.policies import UCB1, EpsilonGreedy, RepeatBest, Thompson
from tests.support import Driver, dense, random_ratings

RATINGS = random_ratings(150)
MEANS, COUNTS = dense(RATINGS)
TOTAL, PULLS = (MEANS * COUNTS).sum(0), COUNTS.sum(0)


def taught(policy, ratings=RATINGS, **options):
    driver = Driver(policy, **options)
    for rating in ratings:
        driver.learn(*rating)
    return driver


def test_ucb1_is_equation_3_4():
    np.testing.assert_allclose(taught(UCB1()).score(0, range(12)), TOTAL / PULLS + np.sqrt(2 * np.log(150) / PULLS))


def test_ucb1_keeps_no_stale_bonus():
    scores = taught(UCB1(), [(0, 0, 3), (0, 1, 2)] + [(0, 0, 3)] * 50).score(0, [0, 1])
    np.testing.assert_allclose(scores, np.array([3, 2]) + np.sqrt(2 * np.log(52) / np.array([51, 1])))


@pytest.mark.parametrize("spec", ["ucb1", "epsilon-greedy", "thompson", "bayes-mf", "seals", "pts"])
def test_untried_arms_get_tried(spec):
    engine = palate.Engine(policy=spec, scale=(1, 5))
    engine.record("first", "a", 3)
    shown = set()
    for user in range(200):
        slate = engine.recommend(user, 1, candidates=["a", "b", "c"])
        engine.feedback(slate.id, ratings={slate.items[0]: 3 if slate.items == ["a"] else 5})
        shown |= set(slate.items)
    assert shown >= {"b", "c"}


def test_epsilon_greedy_scores_means_and_fades_as_alpha_over_t():
    driver = taught(EpsilonGreedy(epsilon=0.05, alpha=30))
    np.testing.assert_allclose(driver.score(0, range(12)), TOTAL / PULLS)
    assert driver.epsilon == pytest.approx(0.05 + 30 / 151)


def test_thompson_draws_from_the_posterior():
    driver = taught(Thompson(deviation=2))
    draws = np.array([driver.score(0, range(12), seed) for seed in range(4000)])
    np.testing.assert_allclose(draws.mean(0), (TOTAL + 3.5) / (PULLS + 1), atol=0.04)
    np.testing.assert_allclose(draws.std(0), 2 / np.sqrt(PULLS + 1), rtol=0.05)


def test_repeat_best_ranks_favourites_then_untried_then_the_rest():
    driver = taught(RepeatBest())
    for user in range(12):
        tier = np.where(COUNTS[user] == 0, 1, np.where(MEANS[user] >= 4.5, 2, 0))
        value = np.where(tier == 1, (TOTAL + 3.5) / (PULLS + 1), MEANS[user])
        order = np.argsort(driver.score(user, range(12)))
        assert (np.diff((10 * tier + value)[order]) > -1e-6).all()


def test_a_revised_rating_replaces_the_old_one():
    driver = taught(EpsilonGreedy(), [(0, 0, -10), (1, 0, 2)], scale=Scale(-10.0, 10.0))
    driver.learn(0, 0, 6, replaced=-10)
    assert driver.score(0, [0]) == [4]


def test_ucb1_overtakes_popular_in_appendix_a():
    matrix = pl.DataFrame({"user": [1, 1, 2, 2, 3, 3], "item": [1, 3, 1, 3, 2, 3], "rating": [1, 2, 5, 5, 5, 1]})
    popular, ucb1 = palate.simulate(matrix, ["popular", "ucb1"], steps=300, runs=50).table.to_dicts()
    assert popular["regret_low"] < 100 < popular["regret_high"], "1 for each visit of the first user"
    assert ucb1["regret_high"] < popular["regret_low"]
