import itertools

import numpy as np
import polars as pl
import pytest
from scipy import stats

import palate
from palate import metrics, models


@pytest.fixture(scope="module")
def parts(films):
    return palate.split(films)


def test_every_metric_is_the_mean_of_its_definition_over_users(parts):
    train, test = parts
    model, popular = models.ItemKNN().fit(train), models.Popularity().fit(train)
    audience = {item: set(users) for item, users in train.group_by("item").agg("user").rows()}
    values, shown = [], set()
    for (user,), rows in test.group_by("user"):
        ranked, grades = model.recommend(user, 1000), dict(rows.select("item", "rating").rows())
        top, scores = (
            ranked["item"][:5].to_list(),
            model.recommend(user, 1000, candidates=rows["item"]).join(rows, on="item"),
        )
        cosines = [
            len(audience[a] & audience[b]) / np.sqrt(len(audience[a]) * len(audience[b]))
            for a, b in itertools.combinations(top, 2)
        ]
        cold = len(grades.keys() - audience.keys())
        shown |= set(top)
        values.append(
            {
                "precision@5": metrics.precision(top, grades),
                "recall@3": metrics.recall(top, grades, 3),
                "map@5": metrics.average_precision(top, grades),
                "ndcg@5": metrics.ndcg(top, grades),
                "ndcg-exp@5": metrics.ndcg(top, grades, gain="exponential"),
                "err@5": metrics.err(top, grades),
                "auc": metrics.auc(
                    [*(item in grades for item in ranked["item"]), *[1] * cold], [*ranked["score"], *[-9] * cold]
                ),
                "spearman": metrics.spearman(scores["rating"], scores["score"]),
                "novelty@5": np.mean([-np.log2(len(audience[item]) / 150) for item in top]),
                "diversity@5": 1 - np.mean(cosines),
                "serendipity@5": len(set(top) & grades.keys() - set(popular.recommend(user, 5)["item"])) / 5,
            }
        )
    expected = pl.DataFrame(values).fill_nan(None)
    table = palate.evaluate(model, test, [*expected.columns, "coverage@5", "mae"]).table
    assert table.select(expected.columns).row(0) == pytest.approx(expected.mean().row(0), abs=2e-3)
    assert table.select("ndcg@5_low", "ndcg@5_high").row(0) == pytest.approx(
        stats.ttest_1samp(expected["ndcg@5"], 0).confidence_interval()
    )
    assert table["coverage@5"][0] == len(shown) / len(audience)
    assert table["mae"][0] == pytest.approx(metrics.mae(test["rating"], model.predict(test["user"], test["item"])))


def test_intervals_of_errors_and_their_differences_agree_with_a_bootstrap_over_users(parts):
    train, test = parts
    fitted = [models.Bias().fit(train), models.ALS().fit(train)]
    result = palate.evaluate(fitted, test, "rmse")
    squares = {
        str(n): (model.predict(test["user"], test["item"]) - test["rating"].to_numpy()) ** 2
        for n, model in enumerate(fitted)
    }
    sums = (
        pl.DataFrame(squares | {"user": test["user"], "n": 1})
        .group_by("user")
        .sum()
        .sort("user")
        .drop("user")
        .to_numpy()
    )
    draws = sums[np.random.default_rng(0).integers(len(sums), size=(4000, len(sums)))].sum(axis=1)
    bias, als = np.sqrt(draws[:, :2] / draws[:, 2:]).T
    assert result.table.select("rmse_low", "rmse_high").row(1) == pytest.approx(
        np.percentile(als, [2.5, 97.5]), abs=0.003
    )
    assert result.differences.row(0)[:3] == ("rmse", "als", "bias")
    assert result.differences.row(0)[4:] == pytest.approx(np.percentile(als - bias, [2.5, 97.5]), abs=0.002)


def test_cold_rows_are_scored_and_counted():
    train = pl.DataFrame({"user": [1, 1, 2], "item": [*"abc"], "rating": [5, 3, 1]})
    test = pl.DataFrame({"user": [1, 2, 9], "item": [*"caa"], "rating": [2, 4, 5]})
    row = palate.evaluate("als", test, ["rmse", "ndcg@10"], train=train).table.row(0, named=True)
    assert (np.isfinite([row["rmse"], row["ndcg@10"]]).all(), row["cold_rows"]) == (True, 1)


@pytest.mark.parametrize("relevant", [0, 99])
def test_equal_scores_do_no_better_than_chance(relevant):
    train = pl.DataFrame({"user": "founder", "item": range(100, 200)})
    test = pl.DataFrame({"user": range(3000), "item": 100 + relevant})
    assert palate.evaluate("popularity", test, ["hit-rate@10", "auc"], train=train).table.select(
        "hit-rate@10", "auc"
    ).row(0) == pytest.approx((0.1, 0.5), abs=0.02)


def test_relevant_from_acts_on_ranking_alone_and_on_both_parts(parts):
    both = palate.evaluate("item-knn", [parts], ["rmse", "ndcg@10"], relevant_from=4).table
    positives = tuple(part.filter(pl.col("rating") >= 4).drop("rating") for part in parts)
    assert both["rmse"][0] == palate.evaluate("item-knn", [parts], "rmse").table["rmse"][0]
    assert both["ndcg@10"][0] == palate.evaluate("item-knn", [positives], "ndcg@10").table["ndcg@10"][0]


def test_a_weighted_error_is_self_normalised():
    train = pl.DataFrame({"user": [1, 2], "item": "a", "rating": 3})
    test = pl.DataFrame({"user": [1, 2], "item": "b", "rating": [3, 1], "propensity": [0.9, 0.1]})
    errors = [
        palate.evaluate("bias", test, "mae", train=train, weighted=flag).table["mae"][0] for flag in (False, True)
    ]
    assert errors == pytest.approx([1, 1.8])
    with pytest.raises(palate.DataError, match=r"row 2: the propensity 0\.0 is not above 0"):
        palate.read(test.with_columns(propensity=pl.Series([1.0, 0.0])))


def test_movielens_1m_meets_its_targets(ml_1m):
    split = [palate.split(ml_1m)]
    assert palate.evaluate("als", split, "rmse").table["rmse"][0] <= 0.850
    popularity, ease = palate.evaluate(["popularity", "ease"], split, "ndcg@10", relevant_from=4).table["ndcg@10"]
    assert popularity == pytest.approx(0.1551, abs=1e-4)
    assert ease >= 0.330


def test_the_defaults_beat_the_baselines_on_movielens_100k(real_data):
    split = [palate.split(real_data / "ml-100k/u.data")]
    bias, *others = palate.evaluate(
        ["bias", "als", "bpmf", "sgd", "svdpp", "nmf", "item-knn", "user-knn"], split, "rmse"
    ).table["rmse"]
    assert max(others) < bias
    popularity, *others = palate.evaluate(
        ["popularity", "ials", "ease", "bpr"], split, "ndcg@10", relevant_from=4
    ).table["ndcg@10"]
    assert min(others) > 1.5 * popularity
