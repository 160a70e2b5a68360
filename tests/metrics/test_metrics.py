import itertools

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import palate
from palate import metrics


def test_the_thesis_examples():
    assert metrics.precision([1, 2, 3], [1, 3, 4, 6, 8]) == 2 / 3
    assert metrics.recall([1, 2, 3], [1, 3, 4, 6, 8]) == 2 / 5
    assert metrics.f1([1, 2, 3], [1, 3, 4, 6, 8]) == 1 / 2
    grades = dict(enumerate([3, 5, 2, 3, 1, 5, 4, 4]))
    assert metrics.dcg(range(5), grades, gain="exponential") == pytest.approx(31.46, abs=0.005)
    assert metrics.ndcg(range(5), grades, gain="exponential") == pytest.approx(0.468, abs=0.0005)
    assert np.mean([metrics.reciprocal_rank(range(5), hits) for hits in ([2, 3], [3], [0, 1, 3])]) == pytest.approx(
        0.5278, abs=5e-5
    )
    assert metrics.err(range(3), grades) == pytest.approx(0.598, abs=0.0005)
    assert metrics.abandonment(range(3), grades) == 25 * 1 * 29 / 32**3


def test_the_lecture_examples():
    assert metrics.ndcg([12, 8, 42, 1], {8: 2, 42: 3, 1: 3}) == pytest.approx(0.69, abs=0.005)
    assert metrics.average_precision([12, 8, 42, 1], [1, 42, 8, 9]) == pytest.approx(0.479, abs=0.0005)
    assert metrics.average_precision([1, 8, 42, 12], [1, 42, 8, 9]) == 0.75


def test_denominators():
    assert (metrics.precision([*"abcde"], ["a"]), metrics.recall([*"abcde"], ["a"])) == (0.2, 1)
    assert metrics.precision(["a"], ["a"], k=5) == 0.2
    assert metrics.average_precision([*"ab"], [*"abcd"], k=2) == 0.5
    assert metrics.ndcg([*"ba"], {"a": 3, "b": 1}) == pytest.approx(0.797, abs=0.0005)
    assert metrics.ndcg([], []) == metrics.recall(["a"], []) == 0


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3)), min_size=1, max_size=30), st.integers(1, 12))
def test_agreement_with_trec_eval_on_rankings_with_ties(rows, k):
    scores, grades = ({f"d{n:02}": row[side] for n, row in enumerate(rows)} for side in (0, 1))
    grades["unranked"] = 2
    ranking = sorted(scores, key=lambda item: (scores[item], item), reverse=True)  # trec_eval's order for ties
    ours = {
        "P": metrics.precision,
        "recall": metrics.recall,
        "map_cut": metrics.average_precision,
        "ndcg_cut": metrics.ndcg,
        "success": metrics.hit_rate,
    }
    judge = pytrec_eval.RelevanceEvaluator({"q": grades}, {f"{name}.{k}" for name in ours} | {"recip_rank"})
    theirs = judge.evaluate({"q": {item: float(score) for item, score in scores.items()}})["q"]
    expected = {f"{name}_{k}": metric(ranking, grades, k) for name, metric in ours.items()}
    assert theirs == pytest.approx(expected | {"recip_rank": metrics.reciprocal_rank(ranking, grades)})


def test_scores_with_ties_against_counting_pairs():
    ratings, scores = np.random.default_rng(0).integers(0, 4, (2, 40))
    pairs = list(itertools.combinations(range(40), 2))
    assert metrics.kendall(ratings, scores) == pytest.approx(
        np.mean([np.sign((ratings[i] - ratings[j]) * (scores[i] - scores[j])) for i, j in pairs])
    )
    assert metrics.spearman(ratings, scores) == pytest.approx(stats.spearmanr(ratings, scores).statistic)
    area = np.mean([(np.sign(hit - other) + 1) / 2 for hit in scores[ratings > 0] for other in scores[ratings == 0]])
    curve = metrics.roc_curve(ratings, scores)
    assert metrics.auc(ratings, scores) == pytest.approx(area)
    assert np.trapezoid(curve["true_positive_rate"], curve["false_positive_rate"]) == pytest.approx(area)


def test_errors():
    assert [error([1, 5], [2, 2]) for error in (metrics.mae, metrics.mse, metrics.rmse)] == [2, 5, 5**0.5]
    for predicted in [1], [1, np.nan], ["1", "2"]:
        with pytest.raises(palate.DataError):
            metrics.rmse([1, 2], predicted)
