"""What each kind of event does."""

import polars as pl
import pytest

import palate
from palate.data.meanings import Meanings
from tests.support import learned

SPELLINGS = {
    "view": ["view", "Page View", "view_item", "Product Viewed", "pv", "detail-page-view"],
    "cart": ["add_to_cart", "addtocart", "Product Added", "AddToCart", "cart"],
    "wish": ["add_to_wishlist", "Product Added to Wishlist", "bookmark"],
    "like": ["like", "Favourite", "thumbs_up"],
    "purchase": ["purchase", "transaction", "order", "Order Completed", "buy"],
    "dislike": ["dislike", "not_interested", "Not Interested", "thumbs-down", "hide"],
    "removal": ["remove_from_cart", "Product Removed"],
    "refund": ["refund", "Order Refunded", "return"],
}
ITEMS = [{"item": item, "price": 5} for item in ("mug", "pot", "tea")]


def shop(**settings):
    engine = palate.Engine(**settings)
    engine.put_items(ITEMS)
    return engine


def offers(engine, item="mug", **request):
    return item in engine.recommend("ada", **request).items


@pytest.mark.parametrize(("meaning", "kind"), [(name, kind) for name, own in SPELLINGS.items() for kind in own])
def test_a_common_name_means_what_it_says(meaning, kind):
    assert Meanings().of(kind).name == meaning


@pytest.mark.parametrize(
    ("kinds", "offered"),
    [
        (["view"], True),
        (["view", "add_to_cart", "wishlist"], True),
        (["click"], False),
        (["transaction"], False),
        (["dislike"], False),
        (["dislike", "view"], False),
        (["purchase", "view"], False),
        (["purchase", "refund"], True),
        (["purchase", "purchase", "refund"], False),
        (["refund", "purchase"], False),
        (["purchase", "add_to_cart", "remove_from_cart"], False),
    ],
)
@pytest.mark.parametrize("imported", [False, True])
def test_only_some_kinds_use_an_item_up(kinds, offered, imported):
    engine, events = (
        shop(),
        [{"user": "ada", "item": "mug", "kind": kind, "time": 1e9 + n} for n, kind in enumerate(kinds)],
    )
    if imported:
        engine.import_events(pl.DataFrame(events))
    for event in () if imported else events:
        engine.record(**event)
    assert offers(engine) == offered


def test_a_dislike_hides_an_item_under_any_repeat_rule_until_it_is_chosen():
    engine = shop(repeats="always")
    engine.record("ada", "mug", kind="not_interested")
    assert not offers(engine)
    engine.record("ada", "mug", kind="purchase")
    assert offers(engine)


@pytest.mark.parametrize("policy", ["auto", "bayes-mf", "trending", "top-clicked"])
@pytest.mark.parametrize("against", [["dislike"], ["purchase", "refund"], ["add_to_cart", "remove_from_cart"]])
def test_what_people_turned_down_is_not_popular(policy, against):
    rows = [(user, "hated", kind) for user in range(40) for kind in against] + [
        (user, "liked", "like") for user in range(9)
    ]
    engine = palate.Engine(policy=policy)
    engine.import_events(pl.DataFrame(rows, ["user", "item", "kind"], orient="row"))
    assert engine.recommend("stranger").items == ["liked", "hated"]
    assert engine.recommend("stranger", placement="trending").items == ["liked", "hated"]
    assert engine.item("hated")["users"] == 0


def two_tastes():
    rows = [(user, f"{'ab'[user % 2]}{n}") for user in range(60) for n in range(12) if (user + n) % 5 < 3]
    engine = palate.Engine()
    engine.import_events(pl.DataFrame(rows, ["user", "item"], orient="row"))
    return engine


def test_a_dislike_counts_against_the_items_like_it_and_is_never_a_reason():
    engine = two_tastes()
    engine.record("ada", "a0")
    for item in "a0", "a1", "a2":
        engine.record("ada", item, kind="dislike")
    slate = engine.recommend("ada", 5, explain=True)
    assert {item[0] for item in slate.items} == {"b"}
    assert not any("items" in reason for reasons in slate.reasons for reason in reasons)


def test_a_shop_defines_its_own_kinds():
    engine = shop(meanings={"Share": "view", "report": {"sign": -1}, "view": {"uses_up": True}})
    for item, kind in ("mug", "share"), ("pot", "REPORT"), ("tea", "view"):
        engine.record("ada", item, kind=kind)
    assert engine.recommend("ada", time="2100-01-01").items == ["mug"]
    engine.configure(meanings={})
    assert sorted(engine.recommend("ada", time="2100-01-01").items) == ["mug", "pot", "tea"]
    with pytest.raises(palate.SettingError, match="Did you mean purchase"):
        engine.configure(meanings={"sold": "purchaze"})


def test_a_weight_follows_the_meaning_and_one_that_fits_nothing_is_warned_of(still_clock):
    def filled(kind, **settings):
        engine = palate.Engine(**settings)
        engine.import_events(pl.DataFrame({"user": [1, 1, 2], "item": [*"aba"]}), event_kind=kind)
        return learned(engine)

    assert (
        filled("transaction", weights={"purchase": 3})
        == filled("purchase", weights={"purchase": 3})
        != filled("purchase")
    )
    with pytest.warns(palate.PalateWarning, match="weight of 'purchase' applies to none"):
        filled("view", weights={"purchase": 3})


def test_values_and_orders_are_read_kept_and_exported(tmp_path, palate_cli):
    (tmp_path / "lines.csv").write_text(
        "OrderID,Customer,SKU,Quantity,Unit Price\no-1,ada,mug,2,4.5\no-1,ada,tea,1,3\n"
    )
    assert "uses the item up" in palate_cli("import", "shop", "lines.csv", "--event-kind", "Purchase").stdout
    with palate.Engine(tmp_path / "shop") as engine:
        engine.record("bob", "mug", kind="add_to_cart", value=12.5, order=17)
        events = engine.events()
    expected = [("purchase", 9.0, "o-1"), ("purchase", 3.0, "o-1"), ("add_to_cart", 12.5, "17")]
    assert events["kind", "value", "order"].rows() == expected
    palate_cli("export", "shop", "--out", "out.csv")
    assert palate.read(tmp_path / "out.csv")["kind", "value", "order"].rows() == expected


def test_a_guessed_value_never_stops_a_file_and_a_named_one_does():
    table = pl.DataFrame({"user": [1, 2], "item": [1, 2], "price": ["4", "on request"]})
    with pytest.warns(palate.PalateWarning, match="'on request'"):
        assert palate.read(table)["value"].to_list() == [4, None]
    with pytest.raises(palate.DataError, match="'on request' is not a number"):
        palate.read(table, value="price")


@pytest.mark.parametrize("timed", [True, False])
def test_an_export_that_overlaps_counts_each_row_once_unless_told_not_to(timed):
    log = pl.DataFrame({"user": [1, 1, 1, 2, 3], "item": [*"aabcd"], "time": [1e9, 1e9, 1e9 + 1, 1e9 + 2, 1e9 + 3]})
    log, twice, once = log if timed else log.drop("time"), palate.Engine(), palate.Engine()
    for engine in twice, once:
        engine.import_events(log[1:4])
    assert twice.import_events(log, skip_known=False) == 5
    assert once.import_events(log) == 2
    assert sorted(once.events()["item"]) == [*"aabcd"]
    assert once.import_events(log, skip_known=True) == 0


def test_a_backtest_does_not_reward_foreseeing_a_dislike():
    rows = [
        (user, item, "like" if item == "good" else "dislike", 1e9 + user)
        for user in range(50)
        for item in ("good", "bad")
    ]
    log = pl.DataFrame(rows, ["user", "item", "kind", "time"], orient="row")
    assert palate.backtest(log, "trending", k=1).table["recall@1"][0] == 1
