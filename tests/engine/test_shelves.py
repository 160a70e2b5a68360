"""Whole pages, variants, lists of values, richer filters, most read, and mailings."""

import datetime
import time

import numpy as np
import polars as pl
import pytest

import palate
from benchmarks import search
from palate.ranking import narrowing, readers, retrieval

BRANDS = "acme", "bolt", "crux", "dune"
ITEMS = [
    {"item": f"{n}-{size}", "parent": f"p{n}", "size": size, "brand": BRANDS[n % 4], "price": n, "stock": 5}
    for n in range(40)
    for size in "SML"
]


def fill(engine):
    """Each user keeps to one brand, and mostly buys its first products."""
    rng, users = np.random.default_rng(0), np.arange(400).repeat(4)
    products = users % 4 + 4 * np.minimum(rng.geometric(0.3, len(users)) - 1, 9)
    items = [f"{n}-{size}" for n, size in zip(products, rng.choice([*"SML"], len(users)), strict=True)]
    engine.put_items(ITEMS)
    engine.import_events(pl.DataFrame({"user": users, "item": items, "order": users}), event_kind="purchase")
    return engine


@pytest.fixture(params=["small", "large"])
def engine(request, monkeypatch):
    if request.param == "large":
        for module in narrowing, retrieval:
            monkeypatch.setattr(module, "LARGE", 10)
    return fill(palate.Engine(repeats="never"))


def products(items):
    return [int(item.partition("-")[0]) for item in items]


SHELVES = [{"k": 6}, {"placement": "similar", "k": 4}, {"placement": "together", "k": 4}]


def test_a_page_holds_no_item_twice_and_each_shelf_keeps_its_best(engine):
    context = {"item": "1-S"}
    alone = [engine.recommend(1, context=context, **shelf).items for shelf in SHELVES]
    slates = engine.page(1, SHELVES, context=context)
    listed = [item for slate in slates for item in slate.items]
    assert ([len(slate.items) for slate in slates], len(set(listed))) == ([6, 4, 4], 14)
    assert slates[1].items == alone[1]
    assert {items[0] for items in alone} <= set(listed)
    engine.feedback(slates[2].id, slates[2].items[:1])
    assert {own["name"]: own["totals"]["clicked"] for own in engine.placements()}["together"] == 1


def test_a_shelf_of_the_users_own_items_comes_first_and_a_pin_stands_once(engine):
    engine.record("ada", "0-S", kind="view")
    engine.put_placement("home", repeats="always", pins={1: "39-L"})
    engine.put_placement("trending", repeats="always", pins={2: "39-L"})
    home, trending, viewed = engine.page("ada", [{}, {"placement": "trending"}, {"placement": "viewed"}], k=30)
    assert (viewed.items, home.items[0], len({*home.items, *trending.items, "0-S"})) == (["0-S"], "39-L", 61)


def test_a_page_is_one_commit_and_a_refused_shelf_logs_nothing(tmp_path):
    with fill(palate.Engine(tmp_path)) as engine:
        statements = []
        engine._transactions.log._db.set_trace_callback(statements.append)
        engine.page(1, SHELVES)
        for shelves in [{}, {"placement": "none"}], [], [{}] * 21, [{"k": 600}] * 2, "home", [{"size": 3}]:
            with pytest.raises(palate.PalateError):
                engine.page(1, shelves)
        assert engine.slates()["slate"].n_unique() == 3
        assert statements[: statements.index("COMMIT")].count("BEGIN IMMEDIATE") == 1
        assert sum(own.startswith("INSERT INTO log") for own in statements[: statements.index("COMMIT")]) == 3


def test_a_list_holds_one_variant_of_a_product_and_none_of_a_viewed_or_bought_one(engine):
    engine.configure(group="parent")
    engine.record("ada", "5-S", kind="purchase")
    for request in {}, {"diversity": 0.3}, {"placement": "trending"}, {"placement": "together"}, {"explain": True}:
        listed = products(engine.recommend("ada", 12, context={"item": "1-S"}, **request).items)
        assert (len(set(listed)), 1 in listed, 5 in listed and request.get("placement") != "together") == (
            12,
            False,
            False,
        )
    assert len(set(listed := products(engine.similar("1-S", 9)["item"]))) == 9
    assert 1 not in listed
    first = engine.recommend("ada", 30)
    assert sorted(products(first.items + engine.recommend("ada", after=first.id).items)) == sorted({*range(40)} - {5})
    on_page = products(item for slate in engine.page("bob", SHELVES, context={"item": "2-M"}) for item in slate.items)
    assert len(set(on_page)) == 14
    assert products(engine.recommend(candidates=["3-S", "3-M", "77-S", "88-S"]).items).count(3) == 1
    engine.configure(group="")
    assert len(engine.recommend("ada", 100).items) == 100


def test_a_variant_in_stock_gets_what_its_siblings_earned(engine):
    engine.configure(group="parent")
    best = products(engine.recommend(k=1).items)[0]
    engine.put_items([{"item": f"{best}-{size}", "stock": 0} for size in "SML"])
    assert best not in products(engine.recommend().items)
    engine.put_items([{"item": f"{best}-XL", "parent": f"p{best}", "size": "XL"}])
    assert engine.recommend(k=1).items == [f"{best}-XL"]
    assert {item[-2:] for item in engine.recommend(where={"size": "M"}).items} == {"-M"}


def test_a_random_list_is_drawn_among_products(engine):
    engine.configure(group="parent", explore=1.0)
    engine.recommend(k=1)
    assert engine.slates()["propensity"].to_list() == [pytest.approx(1 / 40)]


def test_the_values_of_an_attribute_are_ranked_and_learn_from_clicks(engine):
    assert [engine.recommend(user, 1, of="brand").items[0] for user in range(4)] == list(BRANDS)
    assert set(engine.recommend(0, of="brand", where={"price": {"lt": 2}}).items) == {"acme", "bolt"}
    before, first = engine.stats(), engine.recommend("ada", 3, of="brand")
    (last,) = engine.recommend("ada", after=first.id).items
    for _ in range(3):
        slate = engine.recommend("ada", of="brand")
        engine.feedback(slate.id, [last])
        engine.feedback(slate.id, [last])
    assert (slate.items[0], sorted(slate.scores, reverse=True), slate.scores[0] < 1) == (last, slate.scores, True)
    assert (engine.stats(), engine.slates()["click"].sum(), len(engine.events())) == (before, 3, before["events"])
    for request in {"of": "colour"}, {"of": "brand", "explain": True}:
        with pytest.raises(palate.PalateError, match=r"colour|values"):
            engine.recommend(**request)


def test_filters_take_or_and_values_of_the_viewed_item_and_the_user(engine):
    def listed(where, user=None, **options):
        return set(products(engine.recommend(user, 200, where=where, **options).items))

    assert listed({"size": "S", "$or": [{"price": {"lt": 2}}, {"brand": "crux", "price": {"gt": 30}}]}) == {
        0,
        1,
        34,
        38,
    }
    assert listed({"brand": "$item.brand", "price": {"lt": "$item.price"}}, context={"item": "9-S"}) == {1, 5}
    assert listed({"brand": {"ne": "$item.brand"}, "price": {"lt": 4}}, context={"item": "9-S"}) == {0, 2, 3}
    engine.put_users([{"user": "ada", "brands": ["acme", "dune"], "budget": 4}])
    assert listed({"brand": "$user.brands", "price": {"lte": "$user.budget"}}, "ada") == {0, 3, 4}
    assert (listed({"price": {"lte": "$user.budget"}}), len(listed({"brand": {"ne": "$user.brands"}}))) == (set(), 40)
    engine.put_placement("same", boosts=[{"where": {"$or": [{"brand": "$item.brand"}]}, "by": 0}])
    for viewed in 0, 1:
        assert viewed not in {
            n % 4 for n in products(engine.recommend(placement="same", context={"item": f"{viewed}-S"}).items)
        }
    deep = {"$or": [{"$or": [{"$or": [{"$or": [{"price": 1}]}]}]}]}
    for where, message in (deep, "nested"), ({"$or": []}, "1 to 32"), ({"brand": "$item.brnad"}, "brnad"):
        with pytest.raises(palate.DataError, match=message):
            listed(where)


def test_a_window_gives_the_true_top_by_different_users(monkeypatch, still_clock):
    monkeypatch.setattr(readers, "_LINES_A_COUNT", 20)
    rng, now, engine = np.random.default_rng(0), time.time_ns() // 10**9, palate.Engine()
    hours = rng.integers(0, 72, 3000) + 0.5
    log = pl.DataFrame(
        {"user": rng.integers(200, size=3000), "item": rng.geometric(0.1, 3000), "time": now - 3600 * hours}
    )
    engine.import_events(log.head(2900))
    for n, row in enumerate(log.tail(100).rows(named=True), 2901):
        engine.record(**row, kind="view")
        counts = log.head(n).filter(pl.col("time") > now - 86_400).group_by("item").agg(pl.col("user").n_unique())
        slate = engine.recommend(row["user"], 5, window="24h")
        assert slate.counts == sorted(counts["user"], reverse=True)[:5]
        assert slate.counts == [dict(counts.rows())[int(item)] for item in slate.items]
    for _ in range(50):
        engine.record("fan", "odd")
    assert engine.recommend(window=datetime.timedelta(minutes=10)).entries()[0]["count"] == 1
    engine.record("fan", "odd", kind="dislike")
    assert engine.recommend(window="10m").items == []
    for request in {"window": "soon"}, {"window": "1h", "placement": "new"}:
        with pytest.raises(palate.DataError, match="window"):
            engine.recommend(**request)


def test_a_mailing_takes_its_users_and_leaves_out_what_they_were_shown(engine):
    on_site = engine.recommend("guest", 3).items
    engine.merge("guest", 1)
    first, second = (engine.recommend_all(6, users=[1, 2, "stranger"], not_shown_for="28d") for _ in "12")
    assert first["user"].unique(maintain_order=True).to_list() == ["1", "2", "stranger"]
    assert (len(second), len(first.join(second, on=["user", "item"]))) == (18, 0)
    assert not first.filter(user="1")["item"].is_in(on_site).any()
    time.sleep(1.1)
    again = engine.recommend_all(6, users=[2], not_shown_for="1s")
    assert again["item"][0] in first.filter(user="2")["item"]


def test_each_job_is_the_same_over_http(serve, tmp_path):
    fill(palate.Engine(tmp_path / "shop", group="parent")).close()
    with fill(palate.Engine(tmp_path / "twin", group="parent")) as twin:
        answers = []
        for caller in serve().client, twin:
            caller.put_ontology([{"term": "acme", "is_a": "maker"}])
            slates = caller.page(1, [*SHELVES, {"of": "brand"}, {"query": "maker", "k": 2}], context={"item": "1-S"})
            caller.feedback(slates[3].id, slates[3].items[:1])
            slates.append(caller.recommend(1, window=datetime.timedelta(days=1), where={"$or": [{"size": "S"}]}))
            mailing = caller.recommend_all(3, users=[1, 2], not_shown_for="1d").select("user", "rank", "item")
            answers.append(([(slate.items, slate.counts) for slate in slates], mailing.rows()))
    assert answers[0] == answers[1]
    assert all(items for items, _ in answers[0][0])


def test_a_page_finds_as_much_as_three_calls_do(real_data):
    in_one, in_three = search.for_pages()[0]
    assert in_one >= in_three
