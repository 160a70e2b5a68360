"""Exports that are easy to misread, and files that must be read one way, whole or in parts."""

import json
from pathlib import Path

import polars as pl
import pytest

import palate
from palate.data import parts
from palate.data.meanings import Meanings
from palate.data.parts import read_parts

CASES = Path(__file__).parent / "cases"


def written(tmp_path, *records):
    (path := tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, records)))
    return path


@pytest.mark.parametrize("missing", ["NA", "NULL", "\\N", "undefined", ""])
def test_a_user_who_is_spelled_as_missing_is_their_session_or_a_bad_row(missing, tmp_path):
    (path := tmp_path / "log.csv").write_text((CASES / "null-user.csv").read_text().replace("NA", missing))
    assert palate.read(path)["user"].to_list() == ["s1", "s1", "s2", "s2", "77", "s4", "s5"]
    path.write_text(f"session,user,item\n7,{missing},NA\n8,7,NA\n")
    assert palate.read(path).rows() == [("session-7", "NA"), ("7", "NA")]
    path.write_text(f"user,item\nada,NA\nbob,a\n{missing},b\n")
    with pytest.raises(palate.DataError, match="line 4: the user is empty"):
        palate.read(path)


def test_snowplows_names():
    events = palate.read(CASES / "snowplow-names.csv")
    assert (events["user"].n_unique(), events["time"].count(), events["order"].count()) == (3, 4, 1)
    assert [Meanings().of(kind).name for kind in events["kind"]] == ["view", "cart", "removal", "purchase"]
    assert events["value"][-1] == 8


def test_in_ga4_neither_an_advertiser_nor_a_visitor_without_consent_is_a_user(tmp_path):
    assert palate.read(CASES / "ga4-ads.jsonl")["user"].n_unique() == 3
    records = [json.loads(line) for line in (CASES / "ga4-ads.jsonl").read_text().splitlines()]
    with pytest.warns(palate.PalateWarning, match="1 events of visitors who gave no consent"):
        assert len(palate.read(written(tmp_path, records[0] | {"user_pseudo_id": None}, *records))) == len(records)


def test_a_column_of_ids_is_no_rating():
    with pytest.warns(palate.PalateWarning, match="were left out"):
        assert palate.read(CASES / "category-as-rating.csv").columns == ["user", "item", "time", "kind"]


def test_one_missing_or_bad_price_leaves_the_others(tmp_path):
    assert palate.read(CASES / "price-na.csv")["value"].to_list() == [20, None, 55, 4]
    (path := tmp_path / "log.csv").write_text((CASES / "price-na.csv").read_text().replace("n/a", "free"))
    with pytest.warns(palate.PalateWarning, match="value of 1 rows empty"):
        assert palate.read(path)["value"].to_list() == [20, None, 55, 4]


def test_a_funnel_is_backtested_without_a_warning():
    assert palate.backtest(CASES / "funnel.csv", "trending").setup["visits"] > 0


def test_a_filtered_list_in_segment_leaves_the_purchases_their_values(tmp_path):
    products = [{"product_id": "kite", "sku": "K", "price": 20, "quantity": 2}]
    filtered = {"filters": [{"type": "price", "value": "under-25"}], "products": products}
    path = written(
        tmp_path,
        {"userId": "ada", "event": "Product List Filtered", "properties": filtered},
        {"userId": "ada", "event": "Order Completed", "properties": {"revenue": 45, "products": products}},
    )
    assert palate.read(path)["item", "value"].row(1) == ("kite", 40)


def test_gorses_read_is_a_skip_and_its_value_an_amount(tmp_path):
    rows = [("read", 0), ("star", 0), ("watch", 35)]
    path = written(tmp_path, *({"FeedbackType": kind, "UserId": "a", "ItemId": kind, "Value": n} for kind, n in rows))
    assert palate.read(path)["kind", "count"].rows() == [("skip", None), ("star", None), ("watch", 35)]


def test_a_column_of_sales_is_offered_as_a_value(tmp_path, palate_cli):
    (tmp_path / "log.csv").write_text("user,item,Sales,Discount\nada,mug,261.96,0\nbob,pot,14.62,20.5\n")
    printed = palate_cli("inspect", "log.csv").stdout
    assert ("--value-column Sales" in printed, "--rating-column" in printed) == (True, False)


OWNERS_NAMES = {
    "view": "view_item, view_cart, Product Viewed, Cart Viewed, product_viewed, product_view, viewedObjectIDs, "
    "detail-page-view, shopping-cart-page-view, ViewContent",
    "click": "select_item, Product Clicked, list_click, clickedObjectIDsAfterSearch",
    "cart": "add_to_cart, begin_checkout, Product Added, Wishlist Product Added to Cart, product_added_to_cart, "
    "checkout_started, addedToCartObjectIDs, add-to-cart, checkout-start, AddToCart, InitiateCheckout",
    "wish": "add_to_wishlist, Product Added to Wishlist, add-to-list, AddToWishlist",
    "purchase": "in_app_purchase, Order Completed, checkout_completed, transaction, purchasedObjectIDs, "
    "purchase-complete, Purchase",
    "removal": "remove_from_cart, Product Removed from Wishlist, product_removed_from_cart, remove-from-list",
    "refund": "refund, app_store_refund, Order Refunded, Order Cancelled",
    "ignore": "view_item_list, Products Searched, Product List Filtered, Coupon Removed, collection_viewed, list_view, "
    "trns_error, category-page-view, home-page-view, Search",
    "unknown": "unsubscribe, report, payment_failed, Lead",
}


@pytest.mark.parametrize("meaning", OWNERS_NAMES)
def test_the_names_of_other_systems(meaning):
    assert [kind for kind in OWNERS_NAMES[meaning].split(", ") if Meanings().of(kind).name != meaning] == []


@pytest.fixture
def in_parts(monkeypatch, tmp_path):
    """From a header and rows to their file, which an import reads in about a dozen parts."""
    monkeypatch.setattr(parts, "PART_BYTES", 2000)
    monkeypatch.setattr(parts, "_HEAD_BYTES", 100)

    def write(header, rows):
        lines = (f"u{n}\ti{n}\t{row}" for n, row in enumerate(rows))
        (path := tmp_path / "log.tsv").write_text("\n".join([f"user\titem\t{header}", *lines, ""]))
        return path

    return write


@pytest.mark.parametrize("place", [0, 700, 1499])
@pytest.mark.parametrize(
    ("header", "usual", "telling"),
    [
        ("count", "1.250", "2,5"),
        ("count", "1,250", "2.5"),
        ("count\tdiscount", "1.250\t1", "1.250\t0,5"),
        ("date", "03/04/2024", "25/04/2024"),
        ("date", "03/04/2024 10:00", "04/25/2024 10:00"),
        ("time", "20240131", "1700000000"),
    ],
)
def test_one_cell_anywhere_settles_how_all_the_parts_are_read(header, usual, telling, place, in_parts):
    path = in_parts(header, [telling if n == place else usual for n in range(1500)])
    found = list(read_parts(path, False))
    assert (len(found) > 5, pl.concat(found).equals(palate.read(path))) == (True, True)


def test_parts_that_contradict_each_other_are_refused_as_a_whole_file_is(in_parts):
    path = in_parts("date", ["25/04/2024"] * 750 + ["04/25/2024"] * 750)
    with pytest.raises(palate.DataError, match="is day-first and"):
        palate.Engine().import_events(path)


def test_bad_rows_are_counted_over_all_the_parts(in_parts):
    path = in_parts("count", ["many" if n % 100 == 50 else 1 for n in range(1500)])
    with pytest.raises(palate.DataError, match="15 bad rows of 1,500"):
        palate.Engine().import_events(path)
