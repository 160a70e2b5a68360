"""A query over the catalogue's text, and an ontology."""

import math

import polars as pl
import pytest

import palate
from benchmarks import search
from tests.support import discard_snapshot

TITLES = {
    "holder": "Red candle holder",
    "candles": "Box of white candles",
    "mug": "Red mug",
    "cafe": "Café crème cup",
    "sofa": "Green sofa",
    "tea": "緑茶のティーポット",
    "samovar": "Медный самовар",
    "book": "हिन्दी किताब",
}
ITEMS = [{"item": item, "title": title, "price": len(title), "supplier": "zebra"} for item, title in TITLES.items()]


@pytest.fixture
def engine():
    engine = palate.Engine()
    engine.put_items(ITEMS)
    return engine


def found(engine, query, user=None, **options):
    return engine.recommend(user, query=query, **options).items


def test_a_code_that_is_in_no_text_finds_the_item_with_that_id(engine):
    engine.put_items([{"item": "85123A", "title": "Lantern"}, {"item": 12, "title": "Set of 4"}])
    engine.put_items([{"item": 22423, "title": "Cake stand", "stock": 0}, {"item": 4, "title": "Bowl"}])
    assert found(engine, "85123A") == found(engine, " 85123a") == ["85123A"]
    assert (found(engine, "22423"), found(engine, "4")) == ([], ["12"])


@pytest.mark.parametrize(
    ("query", "items"),
    [
        ("red candle holder", {"holder"}),
        ("RED", {"holder", "mug"}),
        ("candle", {"holder", "candles"}),
        ("mugs", {"mug"}),
        ("hol", {"holder"}),
        ("cafe creme", {"cafe"}),
        ("sofá", {"sofa"}),
        ("red cnadle", {"holder"}),
        ("gren sofa", {"sofa"}),
        ("soofa", {"sofa"}),
        ("sofe", {"sofa"}),
        ("緑茶", {"tea"}),
        ("самавар", {"samovar"}),
        ("किताब", {"book"}),
        ("purple velvet sofa", {"sofa"}),
        ("submarine", set()),
        ("", set()),
        ('mug" OR "sofa', {"mug", "sofa"}),
        ("NOT mug* NEAR(title: ^ -", {"mug"}),
        ("'; DROP TABLE items; --\0", set()),
    ],
)
def test_what_a_query_finds(engine, query, items):
    assert set(found(engine, query)) == items


def test_it_follows_the_catalogue_at_once_and_takes_filters_pages_and_reasons(engine):
    assert found(engine, "teapot") == []
    engine.put_items([{"item": "mug", "title": "Red teapot"}, {"item": "lamp", "title": "Red lamp", "stock": 0}])
    assert (found(engine, "teapot"), found(engine, "mug"), found(engine, "lamp")) == (["mug"], [], [])
    assert found(engine, "red", where={"price": {"gt": 10}}) == ["holder"]
    assert found(engine, "red", candidates=["mug", "sofa"]) == ["mug"]
    first = engine.recommend("ada", 1, query="red", explain=True)
    assert first.reasons[0][0]["text"] == "Matches your search"
    assert {*first.items, *engine.recommend("ada", 5, after=first.id).items} == {"holder", "mug"}
    engine.configure(explore=1.0)
    engine.recommend("bob", 1, query="red")
    assert engine.slates().filter(user="bob").select("placement", "propensity").rows() == [("search", 0.5)]


@pytest.mark.parametrize("query", ["x" * 301, " ".join(f"w{n}" for n in range(33)), 5, ["mug"]])
def test_a_query_has_limits(engine, query):
    with pytest.raises(palate.DataError, match="query"):
        engine.recommend(query=query)


def test_results_suit_the_user_and_follow_what_others_chose_until_they_are_erased(tmp_path):
    with palate.Engine(tmp_path) as engine:
        engine.put_items([{"item": n, "title": f"Blue vase v{n:02}"} for n in range(30)])
        engine.import_events(pl.DataFrame({"user": range(300), "item": [*range(30)] * 10}), event_kind="purchase")
        engine.record("ada", 17, kind="purchase")
        assert found(engine, "vase", "ada")[0] == "17"
        for user in range(10):
            slate = engine.recommend(f"buyer-{user}", 30, query="Vase  BLUE")
            engine.feedback(slate.id, ["4"])
        slate = engine.recommend(query="blue vase", explain=True)
        assert (slate.items[0], "chosen" in [own["kind"] for own in slate.reasons[0]]) == ("4", True)
        assert "Vase  BLUE" in str(engine.export_user("buyer-1"))
        engine.erase([f"buyer-{user}" for user in range(10)])
        assert not engine._transactions.replica.current().state.queries


def test_a_replica_and_a_restart_agree_whatever_their_indexes_went_through(tmp_path, still_clock):
    def ranked(engine):
        slates = [engine.recommend("ada", query=query) for query in ("red", "can", "cupp")]
        return [dict(zip(slate.items, slate.scores, strict=True)) for slate in slates]

    with palate.Engine(tmp_path) as engine, palate.Engine(tmp_path) as replica:
        engine.put_items(ITEMS)
        engine.feedback(engine.recommend("bob", query="red").id, ["mug"])
        engine.put_items([{"item": "candles", "title": "Red can"}, {"item": "cafe", "title": None}])
        assert (expected := ranked(engine)) == ranked(replica)
    for _ in "snapshot", "log":
        with palate.Engine(tmp_path) as engine:
            assert ranked(engine) == expected
        discard_snapshot(tmp_path)


def test_the_site_key_searches_only_public_attributes(serve):
    server = serve(PALATE_SITE_KEY="site-key", PALATE_ADMIN_KEY="admin-key")
    server.client.put_items([*ITEMS, {"item": "jug", "title": "Zebre jug"}])
    browser = palate.Client(server.url, "site-key")
    assert found(browser, "mug") == []
    server.client.configure(public=["title"])
    assert (found(browser, "mug"), len(found(server.client, "zebra"))) == (["mug"], len(ITEMS))
    assert found(browser, "zebra") == ["jug"]  # as if no item had that word
    back_ends = server.client.recommend(k=1, query="zebra")
    assert browser.recommend(k=9, after=back_ends.id).items == ["jug"]
    for request in {"of": "supplier"}, {"where": {"$or": [{"price": 7}]}}, {"where": {"title": "$item.supplier"}}:
        with pytest.raises(palate.SettingError, match="site key may not"):
            browser.recommend(**request)


TERMS = [{"term": "mug", "is_a": "drinkware"}, {"term": "cup", "is_a": "drinkware"}]
TERMS += [{"term": "drinkware", "is_a": "kitchen things"}, {"term": "sofa", "same_as": "couch"}]


def test_an_ontology_reaches_searches_filters_and_traits_and_can_be_undone(engine):
    engine.put_items(
        [{"item": "mug", "type": "Mugs"}, {"item": "cafe", "type": "cup"}, {"item": "sofa", "type": "Couch"}]
    )
    assert engine.put_ontology(TERMS) == 4
    assert set(found(engine, "drinkware")) == set(found(engine, "kitchen")) == {"mug", "cafe"}
    assert (found(engine, "mug"), found(engine, "couch")) == (["mug"], ["sofa"])
    assert set(engine.recommend(where={"type": "kitchen things"}).items) == {"mug", "cafe"}
    assert engine.recommend(where={"type": "sofa"}).items == ["sofa"]
    assert engine.similar("cafe", 1)["item"][0] == "mug"
    engine.undo(engine.history()["change"][0])
    assert found(engine, "drinkware") == []


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ([*TERMS, {"term": "Kitchen things", "is_a": "mug"}], "cycle: .*'mug'"),
        ([*TERMS, {"term": "mug", "same_as": "drinkware"}], "cycle"),
        ([{"term": "mug"}], "is_a or same_as"),
        ([{"term": "?", "is_a": "sign"}], "letter or a digit"),
        ([{"term": f"t{n}", "is_a": f"t{n + 1}"} for n in range(5000)], "implies over 100"),
        ([{"term": f"t{n}", "is_a": "thing"} for n in range(20_001)], "20,000 relations"),
    ],
)
def test_a_bad_ontology_is_refused(engine, terms, message):
    with pytest.raises(palate.DataError, match=message):
        engine.put_ontology(terms)


def test_the_commands_take_an_ontology_and_a_query(palate_cli, tmp_path):
    pl.DataFrame(ITEMS).write_csv(tmp_path / "items.csv")
    (tmp_path / "terms.csv").write_text("\ufeffTerm;Is a;Same as\r\nmug;drinkware;\r\nsofa;;couch|settee\r\n;;\r\n")
    imported = palate_cli("import", "shop", "--items", "items.csv", "--ontology", "terms.csv")
    assert imported.returncode == 0
    assert imported.stdout.startswith("Imported the attributes of 8 items, and the ontology.")
    assert "Green sofa" in palate_cli("recommend", "shop", "--user", "ada", "--query", "settee").stdout
    found = palate_cli("recommend", "shop", "--query", "drinkware")
    assert ("Red mug" in found.stdout, found.stderr) == (True, "")
    assert "matches the query" in palate_cli("recommend", "shop", "--query", "bicycle").stderr


@pytest.mark.parametrize(
    "text",
    [
        "term,is_a,same_as\nmug,drinkware|china,NA\nsofa,NA,couch\npot,NULL,-\n",
        "term,is_a,is_a,same_as\nmug,drinkware,china,\nsofa,,,couch\n",
        "term,is_a,same_as\nmug,drinkware | china|,\nsofa,,couch\n",
    ],
    ids=["missing values", "a relation in two columns", "a last bar"],
)
def test_an_ontology_is_read_as_people_write_it(text, engine, tmp_path):
    (tmp_path / "terms.csv").write_text(text)
    assert engine.put_ontology(tmp_path / "terms.csv") == 3
    assert [found(engine, query) for query in ("drinkware", "china", "couch")] == [["mug"], ["mug"], ["sofa"]]


def test_what_is_wrong_in_a_file_of_terms_is_named(engine, tmp_path):
    (file := tmp_path / "terms.csv").write_text("term,is_a,synonyms\nmug,drinkware,beaker\n")
    with pytest.warns(palate.PalateWarning, match="left out 'synonyms'"):
        assert engine.put_ontology(file) == 1
    for text, message in ("term,is_a\nmug,china\n,china\n", "line 3: "), ("word,is_a\nmug,china\n", "columns term"):
        file.write_text(text)
        with pytest.raises(palate.DataError, match=message):
            engine.put_ontology(file)


def test_relevance_is_the_logarithm_of_bm25_over_the_best(engine):
    """Each word is indexed twice: stemmed, and as it is."""
    engine.put_items([{"item": item, "supplier": None} for item in TITLES])
    state = engine._transactions.replica.current().state
    lengths = dict(
        zip(TITLES, (len(own := search.words(title)) + len(set(own)) for title in TITLES.values()), strict=True)
    )
    usual = sum(lengths.values()) / len(lengths)
    holder, mug = (3 / (3 + 1.2 * (0.25 + 0.75 * lengths[item] / usual)) for item in ("holder", "mug"))
    assert state.indexes.text().search(["red"]).relevance.tolist() == pytest.approx([4 * math.log(holder / mug), 0])


def test_search_beats_bm25_on_online_retail_and_bears_a_typo(real_data):
    """The target, which is higher, is in `benchmarks/test_targets.py`."""
    searches = search.Searches()
    clean, baseline = searches.ours(searches.asked), searches.baseline()
    assert clean >= 1.03 * baseline
    assert searches.ours(searches.asked, as_strangers=True) >= baseline
    assert searches.ours(search.mistyped(searches.asked)) >= 0.85 * clean
