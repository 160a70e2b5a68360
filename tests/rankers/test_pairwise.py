"""The lecture's rankers, each against its definition."""

import itertools

import numpy as np
import polars as pl
import pytest
import scipy.optimize

import palate
from palate.rankers import FRank, RankBoost, RankSVM, compare, ranknet, svm_map
from palate.rankers.adarank import AdaRank
from palate.rankers.base import as_ranker
from palate.rankers.pairs import pairs_of
from palate.rankers.problem import Problem, ndcg
from palate.rankers.stumps import Stumps

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 3))
X = (X - X.mean(axis=0)) / X.std(axis=0)
PROBLEM = Problem(X, np.array([*"abc"]), rng.integers(5, size=60), np.round(X @ [1, 0.5, 0] + rng.normal(size=60)))
PAIRS = pairs_of(PROBLEM)
NEW = "ranksvm", "rankboost", "ranknet", "frank", "svm-map", "adarank"


def test_the_pairs_are_all_those_of_a_group_that_differ():
    group, labels = PROBLEM.group, PROBLEM.labels
    expected = [(a, b) for a, b in np.ndindex(60, 60) if group[a] == group[b] and labels[a] > labels[b]]
    assert sorted(zip(*PAIRS, strict=True)) == expected
    sample = list(zip(*pairs_of(PROBLEM, 20), strict=True))
    assert len(sample) == 20
    assert set(sample) <= set(expected)


def test_ranksvm_minimises_its_loss():
    def loss(w):
        return (np.maximum(0, 1 - PAIRS.margins(X @ w)) ** 2).mean() + 0.3 / 2 * w @ w

    expected = X @ scipy.optimize.minimize(loss, np.zeros(3)).x
    np.testing.assert_allclose(RankSVM(regularization=0.3).solve(PROBLEM).score(X), expected, atol=2e-3)


def test_ranknet_has_the_gradient_of_its_loss():
    theta = np.random.default_rng(1).normal(size=5 * 4)
    numeric = scipy.optimize.approx_fprime(theta, lambda own: ranknet.loss_and_gradient(own, X, PAIRS, 0.1)[0])
    np.testing.assert_allclose(ranknet.loss_and_gradient(theta, X, PAIRS, 0.1)[1], numeric, atol=1e-5)


def test_a_round_of_rankboost_takes_the_best_stump_and_the_papers_step():
    stumps = [X[:, feature] > at for feature, own in enumerate(Stumps(X).thresholds) for at in own]
    r = [PAIRS.margins(h.astype(float)).mean() for h in stumps]
    best = np.abs(r).argmax()
    expected = np.log((1 + r[best]) / (1 - r[best])) / 2 * stumps[best]
    np.testing.assert_allclose(RankBoost(rounds=1, learning_rate=1).solve(PROBLEM).score(X), expected, atol=1e-5)


def test_frank_weighs_a_pair_by_the_slope_of_its_fidelity_loss():
    group, margins = PROBLEM.group[PAIRS.better], PAIRS.margins(X[:, 0])

    def loss(m):
        return sum((1 - (1 + np.exp(-m[group == own])) ** -0.5).mean() for own in range(5))

    slopes = scipy.optimize.approx_fprime(margins, loss)
    np.testing.assert_allclose(FRank().pair_weights(margins, PROBLEM, PAIRS), -slopes, atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_svm_map_finds_the_most_violating_of_all_orders(seed):
    relevant, others = -np.sort(-np.random.default_rng(seed).normal(0, 0.3, (2, 3)))

    def violation(wrong):
        precision = np.mean(np.arange(1, 4) / (np.arange(1, 4) + np.sort(wrong.sum(axis=0))))
        return 1 - precision - 2 * (wrong * (relevant - others[:, None])).mean()

    every = (np.array(places[3:])[:, None] < places[:3] for places in itertools.permutations(range(6)))
    assert violation(svm_map.worst_order(relevant, others)) == pytest.approx(max(map(violation, every)))


def test_a_round_of_adarank_takes_the_best_feature_and_the_papers_step():
    merits = [ndcg(PROBLEM, X[:, feature]).mean() for feature in range(3)]
    alpha = np.log((1 + max(merits)) / (1 - max(merits))) / 2
    np.testing.assert_allclose(AdaRank(rounds=1).solve(PROBLEM).score(X), alpha * X[:, np.argmax(merits)])


@pytest.mark.parametrize("name", NEW)
def test_two_rows_are_enough(name):
    rows = pl.DataFrame({"query": [1, 1], "label": [0, 1], "size": [1.0, 2.0], "same": 3.0, "none": [np.nan] * 2})
    assert as_ranker(name).fit(rows).rank(rows)["row"].to_list() == [2, 1]


def test_they_reach_their_floors(real_data):
    found = compare([*NEW, "lambdamart"], real_data / "ltr/rank.train", real_data / "ltr/rank.test").table["ndcg@10"]
    assert found.min() >= 0.70
    assert found[:-1].max() > found[-1] - 0.03


def test_a_reranker_with_nothing_to_add_keeps_the_first_stages_order():
    def rows(seed):
        rng, rank = np.random.default_rng(seed), np.tile(np.arange(1, 31), 150)
        table = {"user": np.arange(4500) // 30, "model_rank": rank, "label": 1 * (rng.random(4500) < 0.6 / rank**0.5)}
        return pl.DataFrame(table | {f"noise{n}": rng.random(4500) for n in range(5)})

    overfitted = palate.rankers.Forest(trees=10, leaf_rows=1).fit(rows(0))
    assert overfitted.rank(rows(1))["row"].to_list() == list(range(1, 4501))
