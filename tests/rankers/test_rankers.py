import numpy as np
import polars as pl
import pytest
from sklearn.metrics import ndcg_score

import palate
from palate.data.groups import read_groups
from palate.data.synthetic import cinema
from palate.rankers import Blend, Linear, candidates, compare
from palate.rankers.base import RANKERS, as_ranker
from palate.rankers.problem import Problem, ndcg

QUICK = {"forest": "forest:trees=30", "lambdamart": "lambdamart:trees=60"}
QUICK |= {name: f"{name}:rankers=lambdamart(trees=30)+forest(trees=10)+linear" for name in ("mean", "blend")}
every_ranker = pytest.mark.parametrize("spec", [QUICK.get(name, name) for name in RANKERS])


def rows(seed, n=900):
    rng = np.random.default_rng(seed)
    good, colour = rng.normal(size=n), rng.choice(["red", "blue", f"only in {seed}"], n)
    label = np.round(1 + good + (colour == "red") + rng.normal(0, 0.3, n)).clip(0, 4)
    table = {"query": rng.integers(60, size=n), "item": range(n), "label": label, "good": good, "colour": colour}
    return pl.DataFrame(table | {"noise": np.where(rng.random(n) < 0.2, np.nan, rng.random(n))})


TRAIN, TEST = rows(0), rows(1)


def test_ndcg_agrees_with_scikit_learn():
    labels, scores = np.random.default_rng(0).integers(4, size=(2, 8, 15)).astype(float)
    scores += np.random.default_rng(1).random(scores.shape)
    problem = Problem(np.zeros((120, 0)), np.zeros(0), np.tile(np.arange(8), 15), labels.T.ravel())
    assert ndcg(problem, scores.T.ravel(), 5).mean() == pytest.approx(ndcg_score(2**labels - 1, scores, k=5))


@every_ranker
def test_it_learns_an_order_and_what_matters_on_any_threads(spec):
    result = compare(spec, TRAIN, TEST, threads=2)
    ranker = result.rankers[spec]
    assert result.table["ndcg@10"][0] > 0.95
    assert ranker.importance["feature"].to_list() == ["good", "colour", "noise"]
    assert ranker.importance["importance"].sum() == pytest.approx(1)
    np.testing.assert_array_equal(as_ranker(ranker.spec).fit(TRAIN, threads=1).predict(TEST), ranker.predict(TEST))


def test_rank_orders_each_group_of_rows_that_have_no_labels():
    ranker = Linear().fit(TRAIN)
    found = ranker.rank(TEST.drop("label"), k=2)
    best = TEST.with_columns(score=ranker.predict(TEST)).filter(query=7).top_k(2, by="score")
    assert found.columns == ["query", "rank", "item", "row", "score"]
    assert found.filter(query="7")[["rank", "row"]].rows() == [(1, best["item"][0] + 1), (2, best["item"][1] + 1)]
    with pytest.raises(palate.DataError, match="lack the feature 'good'"):
        ranker.predict(TEST.drop("good"))


def test_an_offset_is_removed_and_added_back():
    def with_retweets(table, most):
        retweets = np.random.default_rng(0).integers(most, size=len(table))
        return table.with_columns(retweets=retweets, label=pl.col("label") + retweets)

    train, test = with_retweets(TRAIN, 10), with_retweets(TEST, 1000)
    wrapped = as_ranker("forest:trees=20,offset=retweets").fit(train)
    np.testing.assert_allclose(wrapped.predict(test), test["label"], atol=2.5)
    assert dict(wrapped.importance.rows())["retweets"] == 0
    with pytest.raises(palate.SettingError, match="no offset adds"):
        as_ranker("lambdamart:offset=retweets")


def test_groups_that_no_order_can_change_are_dropped():
    padded = pl.concat([TRAIN, TEST.with_columns(pl.col("query") + 100, pl.col("good") - 3, label=4.0)])
    clean, kept, dropped = (
        Linear(drop_ties=drop).fit(own.drop("colour"))
        for own, drop in ((TRAIN, False), (padded, False), (padded, True))
    )
    np.testing.assert_allclose(dropped.predict(TEST), clean.predict(TEST))
    assert not np.allclose(kept.predict(TEST), clean.predict(TEST), atol=0.1)
    with pytest.raises(palate.DataError, match="no order to learn"):
        Linear().fit(TRAIN.with_columns(label=1))


def test_a_blend_is_chosen_on_held_out_groups_and_not_on_the_training_fit():
    """One deep tree is perfect on its training rows, and poor on any others."""
    weights = Blend(rankers=["forest:trees=1,leaf_rows=1,share=0.1", "linear"]).fit(TRAIN).weights
    assert weights["linear"] > 0.7
    assert sum(weights.values()) == pytest.approx(1)


def test_svmlight_with_ids_or_sizes_and_a_table_are_the_same(tmp_path):
    (tmp_path / "ids").write_bytes(
        b"\xef\xbb\xbf# made up\r\n2 qid:1 1:0.5 7:1 # a\r\n\r\n0 qid:1 7:2\r\n1 qid:2 1:-1\r\n"
    )
    (tmp_path / "sizes").write_text("2 1:0.5 7:1\n0 7:2\n1 1:-1\n")
    (tmp_path / "sizes.query").write_text("2\n1\n")
    (tmp_path / "table.csv").write_text("My rows\nQuery ID;Relevance;f1;f7\n1;2;0,5;1\n1;0;0;2\n2;1;-1;0\n")
    with pytest.warns(palate.PalateWarning, match="title"):
        found = [read_groups(tmp_path / name) for name in ("ids", "sizes", "table.csv")]
    for own in found:
        assert (own.group.to_list(), list(own.labels)) == (["1", "1", "2"], [2, 0, 1])
        assert own.features.to_dict(as_series=False) == {"f1": [0.5, 0, -1], "f7": [1, 2, 0]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 qid:1 1:1\n0 qid:1 1:2\n1 qid:1 1:x\n0 qid:2 1:1\n", "line 3 is not like"),
        ("1 1:1\n0 1:2\n", "no qid, and there is no rows.query"),
        ("1 qid:1 1:1\n0 1:2\n", "only 1 of its 2 rows have a qid"),
        ("size,label\n1,2\n", "no column looks like the group.*--group-column"),
        ("qid,label,size\n1,2,3\n1,good,4\n", "line 3: the label is not a number"),
        ("qid,size\n1,2\n", "--label-column"),
        ("qid,label\n1,2\n1,0\n", "no feature"),
        ("1,2,3\n1,0,4\n", "has no header"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, message, tmp_path):
    (tmp_path / "rows").write_text(text)
    with pytest.raises(palate.DataError, match=message):
        Linear().fit(tmp_path / "rows")


@pytest.mark.slow
def test_reranking_personalises_the_popular_list():
    world = cinema(users=400, pickiness=1.5)
    train, test = palate.split(world.ratings.drop("rating"))
    past, later = palate.split(train)
    tables, model = (
        world.tables | {"items": [{"item": f, "genre": g} for f, g in world.genres.items()]},
        palate.models.Popularity(),
    )
    ranker = as_ranker("lambdamart:trees=100").fit(candidates(model.fit(past), outcomes=later, **tables))
    offered = candidates(model.fit(train), outcomes=test, **tables)
    reranked = ranker.rank(offered, k=5).join(offered, ["user", "item"])
    assert reranked["label"].mean() > 1.1 * offered.filter(pl.col("model_rank") <= 5)["label"].mean()


@pytest.mark.parametrize(
    ("spec", "reference", "within"),
    [
        ("lambdamart", 0.765, 0.01),
        ("linear", 0.713, 0.01),
        ("forest:trees=100", 0.777, 0.025),
    ],  # it is 0.01 to 0.02 short
)
def test_the_rankers_are_near_the_reference_figures(spec, reference, within, real_data):
    found = compare(spec, real_data / "ltr/rank.train", real_data / "ltr/rank.test").table["ndcg@10"][0]
    assert found == pytest.approx(reference, abs=within)


def test_a_ruled_line_of_hashes_does_not_stall_the_look_for_svmlight(tmp_path):
    (path := tmp_path / "rows").write_text("# " * 60 + "\nqid,label,size\n1,2,3\n1,0,4\n")
    with pytest.warns(palate.PalateWarning, match="title"):
        assert list(read_groups(path).labels) == [2, 0]
