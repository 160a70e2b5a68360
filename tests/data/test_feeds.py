"""Product feeds, and the dates and categories in them."""

import datetime

import polars as pl
import pytest

import palate
from tests.data.test_cases import CASES


def put(source, tmp_path=None, **options):
    if tmp_path:
        (tmp_path / "feed").write_text(source)
    (engine := palate.Engine()).put_items(tmp_path / "feed" if tmp_path else source, **options)
    return engine


def offered(engine, **request):
    """The items in lists, with their prices."""
    slate = engine.recommend(k=99, fields=["price"], **request)
    return {item: fields.get("price") for item, fields in zip(slate.items, slate.fields, strict=True)}


def listed(engine, where=None, **request):
    return sorted(engine.recommend(k=99, where=where, **request).items)


def test_google_merchant_feeds():
    assert offered(put(CASES / "merchant-feed.tsv")) == {"kite": 19, "drill": 55}
    engine = put(CASES / "merchant-feed.xml")
    assert (offered(engine), engine.items()["title"].to_list()) == ({"kite": 19}, ["Red box kite", "Wooden line reel"])


@pytest.mark.parametrize("price", ["price", "Price"])
def test_a_google_sale_price_is_the_price_while_it_holds(tmp_path, price):
    feed = f"""id\tavailability\t{price}\tsale_price\tsale_price_effective_date
plain\tin_stock\t19.00 EUR\t\t
zero\tin_stock\t19.00 EUR\t0.00 EUR\t
undated\tin_stock\t19.00 EUR\t15.00 EUR\t
now\tin_stock\t19.00 EUR\t14.00 EUR\t2020-01-01T08:00-0500 / 2099-01-01T08:00-0500
over\tin_stock\t19.00 EUR\t13.00 EUR\t2020-01-01T08:00Z/2020-02-01T08:00Z
later\tin_stock\t19.00 EUR\t12.00 EUR\t2099-01-01/2099-02-01
"""
    engine = put(feed, tmp_path)
    assert offered(engine) == {"plain": 19, "zero": 19, "undated": 15, "now": 14, "over": 19, "later": 19}
    assert engine.items()["regular_price"].to_list() == [19] * 6


def test_an_atom_feed_with_repeated_and_nested_fields(tmp_path):
    feed = """<feed xmlns="http://www.w3.org/2005/Atom" xmlns:g="http://base.google.com/ns/1.0"><title>Shop</title>
    <entry><g:id>007</g:id><id>tag:1</id><title><![CDATA[Salt & <pepper>]]></title><link href="https://s.example/1"/>
    <g:price>1,299.00 USD</g:price><g:availability>in stock</g:availability>
    <g:expiration_date>2099-01-31T18:00-0800</g:expiration_date>
    <g:product_type>Gifts &gt; Bag</g:product_type><g:product_type>Home</g:product_type>
    <g:shipping><g:price>5.00 USD</g:price></g:shipping></entry></feed>"""
    engine = put(feed, tmp_path)
    row = engine.item("007")["attributes"]
    assert (row["title"], row["link"], row["price"], row["shipping.price"]) == (
        "Salt & <pepper>",
        "https://s.example/1",
        1299,
        5,
    )
    assert [listed(engine, {"product_type": name}) for name in ("Gifts", "Home", "Bag")] == [["007"], ["007"], []]
    assert listed(engine, time="2099-02-02") == []


BOMB = '<!DOCTYPE rss [<!ENTITY a0 "ha">' + "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 10}">' for n in range(12)) + "]>"
HOSTILE = {
    "DOCTYPE": f'<?xml version="1.0"?>{BOMB}<rss><item><id>&a12;</id></item></rss>',
    "has a DOCTYPE": '<!DOCTYPE rss [<!ENTITY x SYSTEM "file:secret">]><rss><item><id>&x;</id></item></rss>',
    "nested more than 16": "<rss><item>" + "<a>" * 10**6,
    "1,000 different fields": "<rss><item>" + "".join(f"<f{n}>1</f{n}>" for n in range(10**5)) + "</item></rss>",
    "cut short": "<rss><item><id>kite</id></item><item><id>re",
    "no <item>": "<html><body>Please sign in</body></html>",
}
UNDER_A_CAP = """
import resource, sys
from palate.data.xml_feeds import xml_table
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**27, used + 2**27))
for name in sys.argv[1:]:
    try:
        xml_table(open(name).read())
    except ValueError as error:
        print(error)
"""


def test_hostile_xml_is_refused_under_a_cap_on_memory(tmp_path, python):
    for n, text in enumerate(HOSTILE.values()):
        (tmp_path / f"{n}.xml").write_text(text)
    messages = python("-c", UNDER_A_CAP, *(f"{n}.xml" for n in range(len(HOSTILE)))).stdout.splitlines()
    assert [cause in message for cause, message in zip(HOSTILE, messages, strict=True)] == [True] * len(HOSTILE)


def test_todays_shopify_products():
    engine = put(CASES / "shopify-products-new.csv")
    assert offered(engine) == {"KITE-R": 19, "KITE-B": 19}
    assert engine.items()["Title", "Vendor"].rows()[:2] == [("Box kite", "Acme")] * 2


def test_woocommerce_products(tmp_path):
    feed = """ID,Type,SKU,Name,Published,Visibility in catalog,In stock?,Stock,Backorders allowed?,\
Sale price,Regular price,Categories,Parent
1,simple,kite,Kite,1,visible,1,3,0,15,19,"Toys > Kites, Sale",
2,simple,,Reel,1,visible,backorder,-2,notify,,8.5,Toys,
3,variable,draft,Draft,-1,visible,1,,0,,,,
4,variation,child,Child,1,visible,1,,0,,4,,id:3
5,simple,hidden,Hidden,1,hidden,1,,0,,4,,
6,simple,gone,Gone,1,visible,0,,0,,4,,
"""
    assert offered(engine := put(feed, tmp_path)) == {"kite": 15, "2": 8.5}
    assert [listed(engine, {"Categories": name}) for name in ("Toys", "Sale")] == [["2", "kite"], ["kite"]]


def test_magento_products(tmp_path):
    feed = """sku,store_view_code,product_type,categories,name,product_online,visibility,price,qty,is_in_stock
kite,,configurable,"Default Category/Toys,Default Category/Sale",Kite,1,"Catalog, Search",19.000000,0.0000,1
kite,de,configurable,,Drachen,,,,,
kite-red,,simple,,Red kite,1,Not Visible Individually,19.000000,4.0000,1
off,,simple,,Off,2,"Catalog, Search",5.000000,4.0000,1
gone,,simple,,Gone,1,"Catalog, Search",5.000000,0.0000,0
"""
    engine = put(feed, tmp_path)
    assert (offered(engine, where={"categories": "Default Category > Sale"}), listed(engine)) == (
        {"kite": 19},
        ["kite"],
    )
    assert engine.item("kite")["label"] == "Kite"


def test_dates_compare_as_times_with_their_offsets():
    assert listed(put(CASES / "dates-day-first.csv"), {"published": {"gte": "2026-01-01"}}) == ["fresh"]
    engine = put([{"item": "east", "at": "2026-01-01T01:00+02:00"}, {"item": "west", "at": "2025-12-31T23:00-02:00"}])
    assert listed(engine, {"at": {"gte": "2026-01-01"}}) == listed(engine, {"at": "2026-01-01T01:00Z"}) == ["west"]
    assert engine.features()["kind"].to_list() == ["date"]


def test_dates_that_could_be_read_two_ways_say_so(tmp_path):
    with pytest.warns(palate.PalateWarning, match="could be day-first or month-first"):
        engine = put("item,published\na,01/02/2024\n", tmp_path)
    with pytest.raises(palate.DataError, match="ISO 8601 dates"):
        listed(engine, {"published": {"gte": "2024-01-01"}})
    assert (
        put("item,published\na,01/02/2024\n", tmp_path, time_format="day-first").items()["published"][0] == "2024-02-01"
    )


def test_a_relative_time_follows_the_request_in_filters_and_boosts():
    now = datetime.datetime.now(datetime.UTC)
    engine = put([{"item": days, "published": now - datetime.timedelta(days=days)} for days in (1, 3, 5)])
    assert listed(engine, {"published": {"gte": "now-2d"}}) == ["1"]
    assert listed(engine, {"published": {"lt": "now-2d"}}, time=now + datetime.timedelta(days=2)) == ["1", "3", "5"]
    engine.put_placement("home", boosts=[{"where": {"published": {"gte": "now-4d", "lt": "now-2d"}}, "by": 99}])
    assert [engine.recommend(k=1, time=now + datetime.timedelta(days=n)).items for n in (0, 2)] == [["3"], ["1"]]


def test_an_item_expires_at_the_end_of_its_last_day():
    engine = put(
        [
            {"item": "gig", "available_until": "2040-05-01"},
            {"item": "mug"},
            {"item": "old", "available_until": "2020-01-01"},
        ]
    )
    assert [listed(engine, time=time) for time in ("2040-05-01T23:00", "2040-05-02T01:00")] == [["gig", "mug"], ["mug"]]
    assert (engine.stats()["available"], engine.similar("mug")["item"].to_list()) == (2, ["gig"])
    with pytest.raises(palate.DataError, match="available_until must be a date"):
        engine.put_items([{"item": "gig", "available_until": "soon"}])


def test_new_goes_by_the_items_own_date():
    assert put(CASES / "new-by-date.csv").recommend(k=3, placement="new").items == ["y2026", "y2025", "y2024"]


@pytest.mark.filterwarnings("ignore::palate.errors.PalateWarning")
def test_from_invoices_an_item_takes_its_usual_title_and_price():
    lines = {"InvoiceNo": range(5), "StockCode": "mug", "Description": [*["Mug"] * 3, None, "damaged"]}
    assert put(pl.DataFrame(lines | {"UnitPrice": [2, 4, 4, 4, 0]})).item("mug")["attributes"] == {
        "Description": "Mug",
        "UnitPrice": 4,
    }


def merchant_feed(price, availability="in_stock"):
    return f"ID\tPrice\tAvailability\nkite\t19.00 EUR\tin_stock\nreel\t{price}\t{availability}\n"


@pytest.mark.parametrize(
    ("price", "read"), [("3.50 EUR", 3.5), ("3.50\xa0EUR", 3.5), ("3.50  EUR", 3.5), ("3.50", 3.5), ("N/A", None)]
)
def test_one_price_that_is_typed_otherwise_leaves_a_feeds_prices_numbers(price, read, tmp_path):
    assert offered(put(merchant_feed(price), tmp_path)) == {"kite": 19, "reel": read}


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        (merchant_feed("3.50 USD"), "read as text, not as numbers, because it has EUR and USD"),
        (merchant_feed("on request"), "read as text, not as numbers, because of 'on request'"),
        (merchant_feed("3.50 EUR", "out of stok"), "the availability 'out of stok' is not known"),
    ],
)
def test_what_a_feed_leaves_unclear_is_named_at_the_callers_line(feed, message, tmp_path):
    with pytest.warns(palate.PalateWarning, match=message) as caught:
        put(feed, tmp_path)
    assert {warning.filename for warning in caught} == {__file__}


def test_an_availability_may_be_a_term_of_schema_org(tmp_path):
    assert offered(put(merchant_feed("3.50 EUR", "https://schema.org/OutOfStock"), tmp_path)) == {"kite": 19}
