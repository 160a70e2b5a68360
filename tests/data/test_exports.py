"""The files of shops, analytics tools and other recommenders, as made-up samples."""

import json
import re
import shlex
import warnings
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import palate
from palate import cli
from palate.data.attribute_files import read_attributes
from palate.data.groups import read_groups
from palate.data.ids import as_id
from palate.data.write import write_events, write_table, write_users

NOON = "2024-03-05 12:00"
SECONDS = 1_709_640_000
pytestmark = pytest.mark.filterwarnings("ignore::palate.errors.PalateWarning")


def lines(*objects):
    return "".join(json.dumps(own) + "\n" for own in objects)


def ga4(name, user, *items, order="(not set)"):
    return {
        "event_date": "20240305",
        "event_timestamp": f"{SECONDS}000000",
        "event_name": name,
        "event_params": [{"key": "page_title", "value": {"string_value": "Shop"}}],
        "user_id": user,
        "user_pseudo_id": "77.1",
        "user_ltv": {"revenue": 99},
        "app_info": {"id": "web"},
        "ecommerce": {"transaction_id": order},
        "items": [{"item_id": item, "item_name": item.title(), "price": 3, "quantity": 2} for item in items],
    }


def segment(event, id, **properties):
    times = dict.fromkeys(("timestamp", "originalTimestamp", "receivedAt"), "2024-03-05T12:00:00.000Z")
    about = {
        "type": "track",
        "messageId": id,
        "anonymousId": "a-1",
        "userId": "kim" if "products" in properties else None,
    }
    return about | times | {"event": event, "context": {"app": {"name": "shop"}}, "properties": properties}


SAMPLES = {
    "interactions.csv": f"USER_ID,ITEM_ID,EVENT_TYPE,EVENT_VALUE,TIMESTAMP\nkim,fork,Rate,4,{SECONDS}\n"
    f"lee,bowl,Purchase,9.5,{SECONDS}\n",
    "items.csv": "ITEM_ID,PRICE,CATEGORY_L1\nfork,2,Cutlery\nbowl,9.5,Crockery\n",
    "shop.inter": f"user_id:token\titem_id:token\tlabel:float\ttimestamp:float\nkim\tfork\t1\t{SECONDS}\n"
    f"lee\tbowl\t0\t{SECONDS}\n",
    "shop.item": "item_id:token\titem_name:token_seq\tclass:token_seq\nfork\tSmall fork\tSteel Kitchen\n"
    "bowl\tBowl\tClay\n",
    "feedback.jsonl": lines(
        {"FeedbackType": "star", "UserId": "kim", "ItemId": "fork", "Timestamp": "2024-03-05T12:00:00Z", "Comment": ""}
    ),
    "items.jsonl": lines(
        {"ItemId": "fork", "IsHidden": False, "Labels": ["steel"]},
        {"ItemId": "bowl", "IsHidden": True, "Labels": {"made": ["clay"]}},
    ),
    "ga4/events_20240305.json": lines(
        ga4("page_view", None), ga4("view_item", None, "fork"), ga4("purchase", "kim", "fork", "bowl", order="T1")
    ),
    "tracks.jsonl": lines(
        segment("Products Searched", "m0", query="fork"),
        segment("Product Viewed", "m1", product_id="fork", sku="F-1", price=3),
        segment(
            "Order Completed",
            "m2",
            order_id="T1",
            revenue=12,
            products=[{"product_id": item, "sku": item[0], "price": 3, "quantity": 2} for item in ("fork", "bowl")],
        ),
    ),
    "orders_export.csv": "Name,Email,Financial Status,Paid at,Total,Created at,Lineitem quantity,Lineitem name,"
    "Lineitem price,Lineitem sku,Id\n"
    "#1001,kim@example.com,paid,2024-03-05 07:01:00 -0500,12,2024-03-05 07:00:00 -0500,2,Fork,3,F-1,5\n"
    "#1001,,,,,,2,Bowl - Blue,3,B-2,\n",
    "products_export.csv": "Handle,Title,Vendor,Variant SKU,Variant Price,Image Src\nfork,Fork,Acme,F-1,3,\n"
    "bowl,Bowl,Acme,B-1,4,a.png\nbowl,,,B-2,3,\nbowl,,,,,b.png\n",
    "reviews_2018.json": lines(
        {
            "overall": 4.0,
            "vote": "7",
            "reviewerID": "kim",
            "asin": "0001",
            "reviewerName": "K",
            "style": {"Size:": "L"},
            "reviewTime": "03 5, 2024",
            "unixReviewTime": SECONDS,
        }
    ),
    "ratings_2018.csv": f"0001,kim,4.0,{SECONDS}\n",
    "reviews_2023.jsonl": lines(
        {
            "rating": 4.0,
            "title": "Good",
            "images": [],
            "asin": "0002",
            "parent_asin": "0001",
            "user_id": "kim",
            "timestamp": SECONDS * 1000,
            "helpful_vote": 0,
        }
    ),
    "meta_2023.jsonl": lines(
        {
            "title": "Fork",
            "details": {"Colour": "grey"},
            "images": [{"large": "https://x.example/a"}],
            "parent_asin": "0001",
        }
    ),
}
ORDER = [("kim", item, "purchase", None, 2, 6, "T1") for item in ("fork", "bowl")]
REVIEW = [("kim", "0001", "rating", 4, None, None, None)]
STORES = {  # each one's events, and what is known of some items
    "personalize": (
        [("kim", "fork", "rate", 4, None, None, None), ("lee", "bowl", "purchase", None, None, 9.5, None)],
        {"bowl": {"PRICE": 9.5}},
    ),
    "recbole": (
        [("kim", "fork", "click", *[None] * 4), ("lee", "bowl", "skip", *[None] * 4)],
        {"fork": {"class:token_seq": "Steel|Kitchen"}},
    ),
    "gorse": ([("kim", "fork", "star", *[None] * 4)], {"bowl": {"available": False, "Labels.made": ["clay"]}}),
    "analytics": ([("77.1", "fork", "view_item", None, 2, 6, None), *ORDER], {}),
    "segment": (
        [
            ("a-1", "fork", "product viewed", None, None, 3, None),
            *((*own[:2], "order completed", *own[3:]) for own in ORDER),
        ],
        {},
    ),
    "shopify": (
        [("kim@example.com", item, "purchase", None, 2, 6, "#1001") for item in ("F-1", "B-2")],
        {"B-2": {"Title": "Bowl", "Variant Price": 3}},
    ),
    "amazon-2018": (REVIEW, {}),
    "amazon-ratings": (REVIEW, {}),
    "amazon-2023": (REVIEW, {"0001": {"title": "Fork", "details.Colour": "grey"}}),
}
COMMANDS = {
    own[2]: own[1:]
    for own in map(
        shlex.split,
        re.findall("^palate import .*", (Path(__file__).parents[2] / "docs/moving.md").read_text(), re.MULTILINE),
    )
}


@pytest.fixture
def saved(tmp_path, monkeypatch):
    def save(content, name="file.csv"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(content)
        return path

    monkeypatch.chdir(tmp_path)
    return save


@pytest.fixture
def run(capsys):
    def run(*arguments):
        assert not cli.app(list(map(str, arguments)), standalone_mode=False)
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in arguments else printed

    return run


@pytest.mark.parametrize("store", sorted({*STORES, *COMMANDS}))
def test_the_manuals_command_imports_each_format(store, saved, run):
    for name, content in SAMPLES.items():
        saved(content, name)
    run(*COMMANDS[store])
    expected, attributes = STORES[store]
    with palate.Engine(store) as engine:
        events = pl.concat([pl.DataFrame(schema={"value": float, "order": str}), engine.events()], how="diagonal")
        assert events["user", "item", "kind", "rating", "count", "value", "order"].rows() == expected
        assert set(events["time"].dt.to_string("%F %H:%M")) == {NOON}
        assert {
            item: {name: engine.item(item)["attributes"][name] for name in own} for item, own in attributes.items()
        } == attributes


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("user,item\n" + "kim,fork\n" * 500 + "kim,€5 off\n", {"item": "€5 off"}),
        (
            "feedback_type,user_id,item_id,time_stamp\nstar,kim,fork,2024-03-05 13:00:00 +0100 CET\n",
            {"kind": "star", "time": NOON},
        ),
        (
            f"event_timestamp,event_name,user_id,item_id\n{SECONDS}000000,refund,kim,fork\n",
            {"kind": "refund", "time": NOON},
        ),
        (
            "like,7,501,2024-03-05T11:00:00Z\nread,8,502,2024-03-05T12:00:00Z\n",
            {"user": "8", "item": "502", "kind": "read", "time": NOON, "rating": None},
        ),
        ("7,2024-03-05T12:00:00.000Z,214000009,0\n", {"user": "7", "item": "214000009", "time": NOON, "rating": None}),
        (f"kim,fork,{SECONDS}\n", {"time": NOON, "rating": None}),
        (f"7,fork,3,buy,{SECONDS}\n", {"rating": 3, "kind": "buy", "time": NOON}),
        (f"user,item,score\nkim,fork,{SECONDS}\n", {"rating": None}),
        ("User_ID\tGame_ID\tHours\n1\t2\t0.5\n", {"count": 0.5}),
        ("t_dat,customer_id,article_id\n2024-03-05,kim,0663\n", {"item": "0663", "time": "2024-03-05 00:00"}),
        (f"user_id,parent_asin,rating,timestamp\nkim,B01,5.0,{SECONDS}000\n", {"item": "B01", "time": NOON}),
        (f"user,item,date,timestamp\nkim,fork,2024-03-05,{SECONDS}\n", {"time": NOON}),
        ("USER_ID,ITEM_ID,EVENT_TYPE,EVENT_VALUE\nkim,fork,rating,2\n", {"rating": 2, "value": None}),
        ("app_id,user_id,product_name\nweb,kim,fork\nweb,lee,bowl\n", {"item": "bowl"}),
        ("app_id,user_id,title\n10,kim,Chess\n11,lee,Go\n", {"item": "11"}),
        ("user;item;rating;quantity\nlee;bowl;2,5;3\nkim;fork;4,5;1.200\n", {"count": 1200}),
        ('user,item,rating,quantity\nkim,fork,4.5,"1,200"\n', {"count": 1200}),
        (lines({"user": {"id": "kim", "plan": "free"}, "product": {"id": "fork"}}), {"user": "kim", "item": "fork"}),
        (lines({"userId": "kim", "event": "Product Viewed", "properties": {"product_id": "fork"}}), {"item": "fork"}),
        ("user,item,clicked\nkim,fork,true\nkim,bowl,false\n", {"kind": "skip"}),
        ("user,item,label\nkim,fork,Sony\n", {"kind": None}),
    ],
    ids=lambda own: own[:25] if isinstance(own, str) else "",
)
def test_a_column_is_judged_by_its_name_and_its_values(content, expected, saved):
    last = palate.read(saved(content)).with_columns(pl.col(pl.Datetime).dt.to_string("%F %H:%M")).row(-1, named=True)
    assert {role: last.get(role) for role in expected} == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user,item,time\nkim,a,25-03-2024 09:15\nkim,b,64\nkim,c,26-03-2024 09:15\n", "line 3: the time '64'"),
        ("user;item;quantity\nkim;fork;1.200\n", "point in '1.200' could mark decimals or thousands"),
        ("user,item,order_date,review_date\nkim,fork,2024-01-31,2024-03-05\n", "could each be the time"),
        ("user,item,event\nkim,fork,rating\n", "no rating(.|\n)*--rating-column"),
        ("user,item,event\nkim,fork,view\nkim,,purchase\n", "line 3: the item is empty"),
        ('{"user": 1, "item": 2, "a": ' + '{"a": ' * 17 + "1" + "}" * 18, "nested more than 16 deep"),
    ],
    ids=lambda own: own[:25],
)
def test_real_doubt_is_asked_about(content, message, saved):
    with pytest.raises(palate.DataError, match=message):
        palate.read(saved(content))


def test_nested_fields_have_dotted_names_in_json_and_in_frames(saved):
    rows = [{"who": {"id": "kim"}, "cart": {"lines": [{"ref": "fork", "n": 2}, {"ref": "bowl"}]}, "event_id": "e"}]
    for source in saved(lines(*rows)), pl.DataFrame(rows):
        events = palate.read(source, user="who", item="cart.lines.ref", count="cart.lines.n")
        assert events.rows() == [("kim", "fork", 2, "e"), ("kim", "bowl", None, "e/2")]


@pytest.mark.parametrize("policy", ["auto", "bayes-mf", "top-clicked"])
def test_the_zeros_of_a_label_are_skips(policy, saved):
    path = saved("user_id:token\titem_id:token\tlabel:float\nkim\tliked\t1\nlee\tpassed\t0\nmax\tpassed\t0\n")
    (engine := palate.Engine(policy=policy)).import_events(path)
    engine.record("ned", "passed", kind="skip")
    assert (engine.recommend("new").items, engine.item("passed")["skips"], engine.item("passed")["users"]) == (
        ["liked", "passed"],
        3,
        0,
    )
    assert engine.recommend("lee", 1).items == ["liked"]
    with pytest.warns(palate.PalateWarning, match="Left out 2 events that are no choices"):
        assert palate.models.Popularity().fit(path).recommend(["new"])["item"].to_list() == ["liked"]


@pytest.mark.parametrize("command", [["inspect"], ["import", "shop"]])
def test_the_reading_is_shown(command, saved, run):
    rows = "".join(f"u{n},b{n},{n % 2 * 5},Book {n},2024-03-05,phone\n" for n in range(8))
    path = saved("user_id,book_id,rating,Book Title,Finished On,device\n" + rows)
    found = run(*command, path, "--json")
    assert found["columns"] == {"user": "user_id", "item": "book_id", "rating": "rating"}
    assert found["rows"][1] == {"user": "u1", "item": "b1", "rating": 5}
    assert [(own["kind"], own["count"]) for own in found["kinds"]] == [("rating", 8)]
    flags = {"Book Title": "--items", "Finished On": "--time-column", "device": "--context-column"}
    assert {own["column"]: own["flag"] for own in found["left_out"]} == flags
    assert "50% of the ratings are 0" in found["hints"][0]
    printed = run(*command, path, "--unrated", 0)
    assert re.search(r"item +book_id.*u1 +b1.*click +click.*--time-column 'Finished On'", printed, re.DOTALL)
    assert "are 0" not in printed


def test_a_catalogues_key_is_the_column_that_matches_the_events(saved):
    path = saved("Title,ean,shelf\nFork,A77,1\nBowl,A78,2\n")
    assert [*read_attributes(path, "item", known=["A78"])] == ["A77", "A78"]
    with pytest.warns(palate.PalateWarning, match="none of its ids, such as 'Fork', is one of the events'"):
        read_attributes(path, "item", known=["other"])
    assert [*read_attributes(saved("item,shelf\n10,1\n20,2\n"), "item", known=["1", "2"])] == ["10", "20"]
    assert [*read_attributes(saved("article_id,product_code\n0101,01\n0102,01\n"), "item")] == ["0101", "0102"]


def test_a_catalogue_takes_thousands_marks_and_may_skip_bad_rows(saved):
    assert read_attributes(saved("item;price;stock\nfork;2,5;1.500\n"), "item") == {
        "fork": {"price": 2.5, "stock": 1500}
    }
    ragged = saved("Book_ID\tTitle\n1\tOne\n2\tTwo\tsurplus\n")
    with pytest.raises(palate.DataError, match=r"line 3.*--skip-bad-rows"):
        read_attributes(ragged, "item")
    with pytest.warns(palate.PalateWarning, match="1 bad row of 2.\n  line 3"):
        assert read_attributes(ragged, "item", skip_bad_rows=True) == {"1": {"Title": "One"}}


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("sku,colour,product_name\n1,grey,Small Fork\n", []),
        (
            "1|grey|Small Fork for Cake (1995)|01-Jan-1995|http://x.example/a\n"
            "2|red|A Bowl for Soup (1996)|01-Jan-1996|\n",
            [],
        ),
        ("sku,name,shown as\n1,F1,Small Fork\n", ["--title-column", "shown as"]),
        ("1,steel cutlery for the table,Small Fork\n", ["--title-column", 3]),
    ],
)
def test_an_items_title_is_recognised_or_chosen(content, flags, saved, run):
    run("import", "shop", saved("user,item\nkim,1\n", "events.csv"), "--items", saved(content), *flags)
    assert "Small Fork" in run("recommend", "shop", "--user", "lee")
    assert "Small Fork" in run("onboard", "shop")


@pytest.mark.parametrize(
    "content",
    [
        "bread,milk\nbread,jam\nbread,milk\n",
        "bread,milk,jam\nTrue,True,False\nTrue,False,True\nTrue,True,False\n",
        "TID;bread;milk;jam\n7;1;1;\n8;1;0;1\n9;1;1;0\n",
        "Baskets of March\n\nbread,milk\n# the second till\nbread,jam\nbread,milk\n",
    ],
)
def test_baskets_may_be_one_hot_or_have_remarks(content, saved):
    found = palate.rules(palate.read(saved(content), baskets=True)).filter(pl.col("if").list.join("") == "bread")
    assert dict(found["then", "confidence"].rows()) == pytest.approx({"milk": 2 / 3, "jam": 1 / 3})


def test_an_svmlight_label_may_have_an_exponent(saved):
    assert read_groups(saved("1e+00 qid:1 1:0.5\n0e+00 qid:1 1:0.1\n")).labels.tolist() == [1, 0]


def test_a_small_random_split_has_both_parts():
    events = pl.DataFrame({"user": "kim", "item": [*"aaaaaaab"]})
    assert all(min(map(len, palate.split(events, test=0.5, seed=seed))) for seed in range(100))


def is_id(text):
    try:
        return as_id("id", text) == text
    except palate.DataError:
        return False


IDS = st.one_of(
    st.text(min_size=1, max_size=6),
    st.sampled_from(["=1+1", "'=x", "007", 'a,"b"', "e\u0301", "é", "€5", "user", "#1"]),
).filter(is_id)
NUMBERS = st.none() | st.floats(-1e6, 1e6)
EVENTS = st.fixed_dictionaries(
    {
        "user": IDS,
        "item": IDS,
        "rating": NUMBERS,
        "count": NUMBERS,
        "value": NUMBERS,
        "order": st.none() | IDS,
        "id": st.none() | IDS,
    }
    | {"kind": st.sampled_from([None, "view", "purchase", "dislike", "купить"]), "time": st.datetimes()}
)


@pytest.mark.slow
@given(st.lists(EVENTS, min_size=1, max_size=4), IDS, NUMBERS, st.sampled_from(["csv", "csv.gz", "jsonl", "parquet"]))
def test_an_export_reads_back_equal(tmp_path_factory, events, word, price, ending):
    engine, path = palate.Engine(policy="random"), tmp_path_factory.getbasetemp() / f"export.{ending}"
    for event in events:
        engine.record(**event)
    write_events(exported := engine.events(), path)
    with warnings.catch_warnings(action="error"):
        found = palate.read(path)
    assert found.equals(exported.select(found.columns))
    assert not any(exported[name].count() for name in exported.columns if name not in found)
    for side, write in ("item", write_table), ("user", write_users):
        getattr(engine, f"put_{side}s")([{side: events[0][side], "note": f"a{word}", "price": price}])
        write(table := getattr(engine, f"{side}s")(), path)
        assert read_attributes(path, side) == read_attributes(table, side, key=side)


def test_coded_contexts_are_not_offered_as_ratings_or_counts(tmp_path, capsys):
    rows = [f"u{n % 7},i{n},{n // 2},{n % 3},{n}" for n in range(40)]
    (path := tmp_path / "clicks.csv").write_text("\n".join(["user,item,session,device,region", *rows]))
    cli.app(["inspect", str(path), "--json"], standalone_mode=False)
    flags = [own["flag"] for own in json.loads(capsys.readouterr().out)["left_out"]]
    assert flags == ["--order-column", "--context-column", "--context-column"]
