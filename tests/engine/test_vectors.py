"""Items that are known by their vectors or their words."""

import json

import numpy as np
import polars as pl
import pytest

import palate
from benchmarks import search
from palate.ranking.content import vector_index

CLUSTERS = 8


def planted(items, width=64, seed=0):
    """Item n is of the cluster n mod 8. All share a mean, as real embeddings do."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(CLUSTERS, width)) + rng.normal(size=width)
    return (centres[np.arange(items) % CLUSTERS] + 0.5 * rng.normal(size=(items, width))).astype(np.float32)


def rows_of(vectors):
    return [{"item": item, "embedding": own} for item, own in enumerate(vectors)]


def events():
    """On the first 80 items, by users who each keep to one cluster."""
    users, draws = np.arange(400).repeat(5), np.random.default_rng(0).integers(10, size=2000)
    return pl.DataFrame({"user": users, "item": users % CLUSTERS + CLUSTERS * draws})


@pytest.fixture
def engine():
    engine = palate.Engine()
    engine.put_items(rows_of(planted(160)))
    engine.import_events(events())
    return engine


def clusters(items):
    return {int(item) % CLUSTERS for item in items}


def test_a_vector_places_an_item_without_events(engine):
    assert engine.features().filter(attribute="embedding")["kind"].item() == "vector"
    for new in range(150, 158):
        assert clusters(engine.similar(new, 10)["item"]) == clusters([new])
        assert clusters(engine.recommend(k=10, placement="similar", context={"item": new}).items) == clusters([new])
    own = [
        clusters(engine.recommend(user, 3, candidates=range(80, 160)).items) == clusters([user]) for user in range(40)
    ]
    assert np.mean(own) > 0.9
    assert "region" not in str(engine.recommend(1, explain=True).reasons)


@pytest.mark.parametrize(
    "arrival",
    ["imported", pytest.param("live", marks=pytest.mark.xfail(reason="its traits' prior holds", strict=True))],
)
def test_the_events_of_fifty_users_take_over_from_a_misleading_vector(arrival):
    engine, vectors = palate.Engine(), planted(160)
    vectors[:24] = np.roll(vectors[:24], 1, axis=0)  # as in real catalogues, some others mislead too
    engine.put_items(rows_of(vectors))
    own = pl.DataFrame({"user": range(3, 400, CLUSTERS), "item": 152}, events().schema)
    engine.import_events(pl.concat([events(), own]) if arrival == "imported" else events())
    for user in own["user"] if arrival == "live" else ():
        engine.record(user, 152)
    assert clusters(engine.similar(152, 5, exclude=range(80, 160))["item"]) == {3}


def test_the_sketches_of_a_large_catalogue_find_the_nearest(monkeypatch):
    monkeypatch.setattr(vector_index, "LARGE", 100)
    monkeypatch.setattr(vector_index, "_READ", 150)
    engine, vectors = palate.Engine(), planted(3000)
    engine.put_items(rows_of(vectors))
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    nearest = np.argsort(-units[:20] @ units.T)[:, 1:11].astype(str)
    assert np.mean([np.isin(engine.similar(item)["item"], own) for item, own in enumerate(nearest)]) > 0.95


@pytest.mark.parametrize(
    "spelled", [json.dumps, lambda own: " ".join(map(str, own)), lambda own: "|".join(map(str, own))]
)
def test_a_file_gives_the_same_vectors_and_so_does_an_export(spelled, tmp_path):
    vectors = planted(3, 4096).astype(float).round(5).tolist()
    pl.DataFrame({"item": range(3), "embedding": list(map(spelled, vectors))}).write_csv(tmp_path / "items.csv")
    pl.DataFrame({"item": range(3), "embedding": vectors}).write_parquet(tmp_path / "items.parquet")
    (engine := palate.Engine()).put_items(tmp_path / "items.csv")
    engine.items().write_csv(tmp_path / "export.csv")
    for name in "items.parquet", "export.csv":
        (other := palate.Engine()).put_items(tmp_path / name)
        assert other.item(2)["attributes"] == engine.item(2)["attributes"] == {"embedding": vectors[2]}
    assert engine.recommend(candidates=[2], fields=["embedding"]).fields == [{"embedding": vectors[2]}]


@pytest.mark.parametrize(
    "spelled",
    [
        str,
        repr,
        lambda vector: str(list(vector)),
        lambda vector: json.dumps([vector.tolist()]),
        lambda vector: " ".join(map(str, vector)).replace(".", ","),
        lambda vector: "|".join(map(str, vector)).replace(".", ",") + "|",
        lambda vector: " ".join(map(str, vector)).replace("-", "\N{MINUS SIGN}"),
    ],
    ids=["printed", "repr", "numpy's numbers", "a batch of one", "decimal commas", "a last bar", "minus signs"],
)
def test_a_vector_is_read_as_numpy_and_spreadsheets_write_it(spelled, tmp_path):
    vector = planted(1)[0].round(3)
    pl.DataFrame({"item": ["mug"], "embedding": [spelled(vector)]}).write_csv(tmp_path / "items.csv")
    (engine := palate.Engine()).put_items(tmp_path / "items.csv")
    assert engine.item("mug")["attributes"]["embedding"] == pytest.approx(vector)


def test_sizes_and_ids_stay_lists_and_a_short_vector_can_be_declared():
    engine = palate.Engine(kinds={"place": "vector"})
    lists = {"sizes": [36 + n / 2 for n in range(20)], "related": [7 * n % 101 for n in range(40)]}
    engine.put_items([{"item": n, "place": own} | lists for n, own in enumerate([[1, 0], [0, 1], [0.1, 0.9]])])
    assert dict(engine.features().select("attribute", "kind").rows()) == {
        "place": "vector",
        "sizes": "list",
        "related": "list",
    }
    assert engine.similar(1, 1)["item"][0] == "2"


@pytest.mark.parametrize(
    ("vector", "message"),
    [
        (planted(1, 4097)[0], "limit is 4,096"),
        (planted(1, 32)[0], "64 and 32 numbers"),
        ([float("nan")] * 64, "finite"),
        pytest.param(json.dumps([0.5] * 63 + [float("nan")]), "finite", id="NaN in a text"),
        pytest.param(json.dumps(planted(1)[0].tolist())[:-9], "cut short", id="unclosed"),
        pytest.param(str(planted(1, 1536)[0]), "cut short", id="elided"),
    ],
)
def test_a_bad_vector_is_refused(engine, vector, message):
    with pytest.raises(palate.DataError, match=message):
        engine.put_items([{"item": "odd", "embedding": vector}])


def test_all_vectors_may_change_their_length_at_once(engine):
    engine.similar(150)
    engine.put_items(rows_of(planted(160, 32, seed=1)))
    assert clusters(engine.similar(150)["item"]) == clusters([150])


@pytest.mark.slow
def test_an_encoder_gives_vectors_that_a_replica_does_not_need_it_for(tmp_path, monkeypatch):
    titles = {"sofa": "Leather sofa", "pan": "Frying pan", "boots": "Hiking boots"}
    with palate.Engine(tmp_path) as engine:
        engine.put_items([{"item": item, "title": title} for item, title in titles.items()])
        with pytest.raises(palate.SettingError, match="Cannot load"):
            engine.configure(encoder=tmp_path)
        engine.configure(encoder="all-MiniLM-L6-v2")
        engine.put_items([{"item": "new", "title": "Comfortable couch"}])
        assert engine.similar("new", 1)["item"][0] == "sofa"
        engine.put_items([{"item": "new", "title": "Iron skillet"}])
    monkeypatch.setattr("palate.models.sentences._load", None)
    with palate.Engine(tmp_path, encoder="all-MiniLM-L6-v2") as engine:
        engine.put_items([{"item": "new", "price": 3}])
        assert engine.similar("new", 1)["item"][0] == "pan"


def test_titles_place_new_items_no_worse_than_their_cosine_does(real_data):
    found, baseline = search.for_new_items()
    assert found >= baseline
