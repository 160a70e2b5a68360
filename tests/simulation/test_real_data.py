"""The thesis's chapters 3 and 4 and section 5.2, at full size."""

import functools

import pytest

import palate


def regrets(data, policies, **options):
    return palate.simulate(data, policies, **options).table["regret"].to_list()


def test_replay_on_movielens_1m(ml_1m):
    policies = [
        "seals:alpha=8000,period=1000",
        "popular",
        "ucb1",
        "greedy",
        "random",
        "bayes-mf",
        "repeat-best",
    ]
    seals, popular, ucb1, greedy, random, bayes_mf, repeat_best = regrets(ml_1m, policies, steps=10**6, runs=2)
    assert (random, popular) == pytest.approx((1_294_000, 516_000), rel=0.01)
    assert seals <= 210_000 < popular < ucb1 < greedy < random
    assert bayes_mf <= 1.03 * repeat_best


def test_no_replay_on_movielens_1m(ml_1m):
    random, popular, bayes_mf = regrets(
        ml_1m, ["random", "popular", "bayes-mf"], protocol="no-replay", steps=500_000, runs=2
    )
    assert (random, popular) == pytest.approx((708_000, 510_000), rel=0.01)
    assert bayes_mf <= 504_000


@pytest.mark.parametrize(
    ("file", "steps", "tuned"),
    [
        ("ml-100k/u.data", 50_000, "seals:alpha=500,period=250"),
        ("jester/ratings.csv.gz", 150_000, "seals:alpha=100,period=250"),
    ],
)
def test_the_same_defaults_keep_up_with_a_tuned_seals(real_data, file, steps, tuned):
    bayes_mf, seals = regrets(real_data / file, ["bayes-mf", tuned], protocol="no-replay", steps=steps, runs=6)
    assert bayes_mf <= 1.02 * seals


@pytest.mark.parametrize(
    ("protocol", "metric", "expected"), [("lists", "ndcg@5", [0.510, 0.759]), ("open", "click_rate", [0.093, 0.532])]
)
def test_the_list_protocols_on_movielens_1m(ml_1m, protocol, metric, expected):
    *fixed, bayes_mf = palate.simulate(ml_1m, ["random", "popular", "bayes-mf"], protocol=protocol, runs=1).table[
        metric
    ]
    assert fixed == pytest.approx(expected, abs=0.005)
    assert bayes_mf > fixed[1]


def test_a_store_serves_batch_quality_lists_after_an_import(ml_1m):
    assert palate.evaluate("bayes-mf", [palate.split(ml_1m)], "ndcg@10", relevant_from=4).table["ndcg@10"][0] >= 0.315


@pytest.fixture(scope="module")
def learning_and_frozen(ml_1m):
    @functools.cache
    def run(history):
        options = {"protocol": "open", "history": history, "runs": 1}
        return [palate.simulate(ml_1m, "bayes-mf", freeze=freeze, **options).table for freeze in (False, True)]

    return run


def test_learning_improves_on_a_small_import(learning_and_frozen):
    learning, frozen = learning_and_frozen(0.05)
    assert learning["click_rate"][0] > 1.15 * frozen["click_rate"][0]


@pytest.mark.parametrize("history", [0.05, 0.5])
def test_learning_after_an_import_puts_better_items_first_and_loses_few_clicks(learning_and_frozen, history):
    learning, frozen = learning_and_frozen(history)
    assert learning["err@5"][0] > frozen["err@5"][0]
    assert learning["click_rate"][0] > 0.98 * frozen["click_rate"][0]
