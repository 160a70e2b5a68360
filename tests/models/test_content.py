"""The models that learn from tables: `content`, `demographic` and `hybrid`."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

import palate
from palate.data.synthetic import cinema
from palate.models import ALS, Content, Demographic, Hybrid
from palate.models.blending import best_blend
from palate.models.sentences import embed

WORLD = cinema(users=400, pickiness=1.5)
GOODS = [
    {"item": "mug", "description": "blue china mug for tea", "price": 4, "shelf": "Home > Kitchen"},
    {"item": "pot", "description": "china tea pot", "price": 19, "shelf": "Home > Kitchen"},
    {"item": "lamp", "description": "blue desk lamp", "price": 25, "shelf": "Home > Office"},
    {"item": "bike", "description": "red racing bicycle", "price": 300, "shelf": "Sport"},
    {"item": "bowl", "description": "抹茶の茶碗", "price": None},
    {"item": "blank", "description": ""},
]
EVENTS = pl.DataFrame({"user": ["u", "u", "v"], "item": ["mug", "lamp", "undescribed"], "rating": [5, 1, 4]})


def test_a_score_is_the_cosine_with_rocchios_profile():
    goods = [{key: row[key] for key in ("item", "description")} for row in GOODS[:4]]
    model = Content(dislike=0.5).fit(EVENTS.head(2), items=goods)
    V = TfidfVectorizer(binary=True).fit_transform([row["description"] for row in goods] + [""]).toarray()
    profile = V[0] - 0.5 * V[2]
    np.testing.assert_allclose(
        model.predict("u", ["pot", "bike"]), (V @ profile / np.linalg.norm(profile))[[1, 3]], atol=1e-6
    )
    assert model.explain("u", "pot").rows() == [("mug", pytest.approx(model.predict("u", "pot"), abs=1e-6))]


@pytest.mark.parametrize("vectors", ["tfidf", "topics"])
def test_lists_come_from_a_query_recent_items_or_conditions(vectors, tmp_path):
    Content(vectors=vectors).fit(EVENTS, items=GOODS).save(tmp_path / "model")
    model = palate.models.load(tmp_path / "model")
    assert model.search("Red BICYCLE!", 1)["item"][0] == "bike"
    assert model.search("茶碗", 1)["item"][0] == "bowl"
    assert model.search("office", 1)["item"][0] == "lamp"
    assert (
        model.search(recent=["pot", "unknown"], k=1)["item"][0]
        == model.search("tea", 1, where={"price": {"lt": 9}})["item"][0]
        == "mug"
    )
    assert model.search("no such words")["score"].to_list() == [0] * 7
    assert model.recommend("u", where={"price": {"gt": 100}})["item"].to_list() == ["bike"]
    graph = model.neighbours(2)
    assert graph.filter(item="mug").row(0)[2:] == pytest.approx(model.similar("mug", 1).row(0))
    assert not {"blank", "undescribed"} & set(graph["item"])


@pytest.mark.slow
def test_embeddings_match_by_meaning_and_load_from_a_folder(tmp_path):
    import onnxruntime
    from huggingface_hub import hf_hub_download

    try:
        for file in "tokenizer.json", "onnx/model.onnx":
            hf_hub_download("Xenova/all-MiniLM-L6-v2", file, local_dir=tmp_path / "MiniLM")
    except OSError as error:
        pytest.skip(f"Hugging Face cannot be reached: {error}")
    by_name, by_folder = (
        Content(vectors="embeddings", **own).fit(EVENTS, items=GOODS) for own in ({}, {"encoder": tmp_path / "MiniLM"})
    )
    assert [by_name.search(query, 1)["item"][0] for query in ("cycling", "reading light")] == ["bike", "lamp"]
    assert by_folder.search("cycling").equals(by_name.search("cycling"))
    for at, config in enumerate([{"pooling_mode": "cls"}, {"pooling_mode_cls_token": True, "include_prompt": True}]):
        folder = shutil.copytree(tmp_path / "MiniLM", tmp_path / f"cls-{at}")
        (folder / "1_Pooling").mkdir()
        (folder / "1_Pooling/config.json").write_text(json.dumps(config))
        session = onnxruntime.InferenceSession(folder / "onnx/model.onnx")
        ids = np.array([[101, 9670, 102]])  # [CLS] cycling [SEP]
        states = session.run(None, {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0})[0]
        np.testing.assert_allclose(embed(["cycling", "a longer text"], str(folder))[0], states[0, 0], atol=1e-4)
    with pytest.raises(palate.SettingError, match=r"(?s)Cannot load the encoder.*tokenizer.json"):
        Content(vectors="embeddings", encoder=tmp_path).fit(EVENTS, items=GOODS)


def test_a_table_is_asked_for_and_one_of_other_ids_is_noticed():
    with pytest.raises(palate.DataError, match=r"content needs attributes of the items.*--items"):
        Hybrid(models="als+content").fit(EVENTS)
    with pytest.warns(palate.PalateWarning, match="No item of the events is in the table"):
        Content().fit(EVENTS, items=GOODS[3:])


@pytest.mark.slow
@pytest.mark.parametrize("spec", ["content", "hybrid", "bayes-mf"])
def test_items_held_out_whole_are_ranked_among_themselves(spec):
    parts = [palate.split(WORLD.ratings, "items", test=0.15)]
    own, chance = palate.evaluate([spec, "ials"], parts, "ndcg@10", relevant_from=4, **WORLD.tables).table["ndcg@10"]
    assert own > 2 * chance > 0.05


@pytest.mark.parametrize("spec", ["demographic", "hybrid", "bayes-mf"])
def test_users_held_out_whole_get_better_than_the_popular_list(spec):
    parts = [palate.split(WORLD.ratings, "users")]
    own, usual = palate.evaluate([spec, "popularity"], parts, "ndcg@10", relevant_from=4, **WORLD.tables).table[
        "ndcg@10"
    ]
    assert own > 1.3 * usual


@pytest.mark.parametrize("spec", ["content", "demographic", "fm"])
def test_extra_missing_and_reordered_rows_shift_nothing(spec):
    model, events = palate.models.base.MODELS[spec], WORLD.ratings.head(1500)
    tables = {side: rows[::2] for side, rows in WORLD.tables.items()}
    more = {"items": [*tables["items"][::-1], {"item": "!"}], "users": [*tables["users"][::-1], {"user": "!"}]}
    first, second = (model().fit(events, **own).predict(events["user"], events["item"]) for own in (tables, more))
    assert np.corrcoef(first, second)[0, 1] > 0.98


def test_demographic_is_a_ridge_regression_for_each_item(monkeypatch):
    monkeypatch.setattr(palate.models.algorithms.demographic, "MEAN_RIDGE", 0.0)
    clicks, film = WORLD.ratings.drop("rating"), WORLD.ratings["item"].mode().min()
    users, X = list(WORLD.favourites), pl.Series(list(WORLD.favourites.values())).to_dummies().to_numpy()
    y = np.isin(users, clicks.filter(item=film)["user"])
    model = Demographic(regularization=7).fit(clicks, users=WORLD.tables["users"])
    np.testing.assert_allclose(model.predict(users, film), Ridge(7).fit(X, y).predict(X), atol=1e-4)


def test_a_hybrid_weighs_its_members_by_validation_and_new_items_apart():
    rated = Hybrid(models=[ALS(factors=8, regularization=0.1, ridge=5), "bias:user=false,item=false"]).fit(
        WORLD.ratings
    )
    assert rated.spec == "hybrid:models=als(factors=8 regularization=0.1 ridge=5)+bias(user=false item=false)"
    assert next(iter(rated.weights["known"].values())) >= 0.9
    ranked = Hybrid(models="ials+content").fit(WORLD.ratings.drop("rating"), items=WORLD.tables["items"]).weights
    assert ranked["known"]["content"] < 0.5
    assert ranked["new items"]["content"] == 0.5  # ials scores them all alike, so there is nothing to weigh
    three = Hybrid(models="ials+content+content(vectors=topics)")
    idle, *others = three.fit(WORLD.ratings.drop("rating"), items=WORLD.tables["items"]).weights["new items"].values()
    assert (idle, sum(others)) == pytest.approx((1 / 3, 2 / 3))
    with pytest.raises(palate.SettingError, match="two models or more"):
        Hybrid(models="als")


def test_the_blend_search_finds_a_known_best():
    assert best_blend(3, lambda weights: np.abs(weights - [0.7, 0, 0.3]).sum()) == pytest.approx(
        [0.7, 0, 0.3], abs=0.03
    )


@pytest.mark.parametrize(("spec", "rated"), [("ease", False), ("item-knn", False), ("item-knn", True)])
def test_the_named_items_terms_make_up_the_score(spec, rated):
    model = palate.models.base.MODELS[spec]().fit(WORLD.ratings if rated else WORLD.ratings.drop("rating"))
    item, score = model.recommend("viewer-1", 1).row(0)[2:4]
    fitted, rows = model._fitted, model._pairs("viewer-1", item)
    terms = fitted.algorithm.contributions(fitted.parameters, rows[0][0], rows[1][0])[1]
    biases = fitted.parameters["user_bias"][rows[0]] + fitted.parameters["item_bias"][rows[1]] if rated else 0
    assert fitted.in_units(np.array([terms.sum()]) + biases)[0] == pytest.approx(score, abs=1e-4)
    assert set(model.explain("viewer-1", item)["item"]) < set(WORLD.ratings.filter(user="viewer-1")["item"])
