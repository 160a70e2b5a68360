"""The same events give the same store, however and however often they arrive."""

import datetime
import itertools
import time

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import palate
from benchmarks import arrival
from palate.engine import time_order
from palate.engine.time_order import TimeOrder
from tests.data.test_cases import CASES
from tests.support import discard_snapshot, learned, walks

START = 1_700_000_000
KINDS = "view", "add_to_cart", "click", "purchase", "purchase", "refund", "dislike"


def contents(engine):
    return sorted(engine.events().select("user", "item", "kind", "count", "time").rows(), key=str)


def frame(rows):
    return pl.DataFrame(rows, ["user", "item", "kind", "time"], orient="row")


@given(st.lists(st.lists(st.integers(0, 9) | st.none(), max_size=30), max_size=6), st.integers(1, 140))
def test_an_external_sort_agrees_with_one_in_memory(times, run):
    frames = [
        pl.DataFrame({"time": own}, {"time": pl.Int64}).with_row_index(offset=99 * n) for n, own in enumerate(times)
    ]
    with pytest.MonkeyPatch.context() as patch, TimeOrder() as order:
        patch.setattr(time_order, "SORTED_ROWS", run)
        found = [row for part in order.of(frames) for row in part.rows()]
    rows = [row for part in frames for row in part.rows()]
    assert found == sorted(rows, key=lambda row: 10 if row[1] is None else row[1])


@st.composite
def arrivals(draw):
    """A log with true repeats, and steps that cover it: files in any order with any overlap, and a tail sent live."""
    events = st.tuples(st.sampled_from("ab"), st.sampled_from("xyz"), st.sampled_from(KINDS), st.integers(0, 11))
    rows = [(*event, START + 600 * slot) for *event, slot in draw(st.lists(events, min_size=1, max_size=25))]
    tail = draw(st.integers(0, 12))
    cuts = sorted({0, tail, *draw(st.lists(st.integers(0, tail), max_size=3))})
    windows = [
        (first - draw(st.integers(0, 4)), last + draw(st.integers(0, 4))) for first, last in itertools.pairwise(cuts)
    ]
    steps = [("file", *window) for window in windows] + [("live", tail, 12)]
    return rows, draw(st.permutations(steps))


@given(arrivals())
def test_any_split_in_any_order_with_any_overlap_gives_the_same_events(drawn):
    (rows, steps), engine, whole = drawn, palate.Engine(policy="trending"), palate.Engine(policy="trending")
    whole.import_events(frame(rows))
    for how, first, last in steps:
        part = [row for row in rows if START + 600 * first <= row[3] < START + 600 * last]
        if how == "file" and part:
            engine.import_events(frame(part[::-1]))
        for user, item, kind, seconds in sorted(part, key=lambda row: row[3]) if how == "live" else ():
            engine.record(user, item, kind=kind, time=seconds)
    assert contents(engine) == contents(whole)


@pytest.mark.parametrize("order", ["newest first", "by user", "recent, then earlier", "in thirds"])
def test_what_is_learned_follows_the_events_times(order, monkeypatch, tmp_path):
    log = walks().with_columns(pl.col("time") + pl.duration(microseconds=pl.int_range(pl.len())))
    (ordered := palate.Engine()).import_events(log)
    monkeypatch.setattr(time_order, "SORTED_ROWS", 700)
    files = {
        "newest first": [log.reverse()],
        "by user": [log.sort("user")],
        "recent, then earlier": [log[700:], log[:900]],
        "in thirds": [log[2000:], log[:1000], log[1000:2000]],
    }
    with palate.Engine(tmp_path) as engine:
        for file in files[order]:
            engine.import_events(file)
        lists = [engine.recommend(user).items for user in (None, *range(30))]
        state = learned(engine)
    assert lists == [ordered.recommend(user).items for user in (None, *range(30))]
    discard_snapshot(tmp_path)
    with palate.Engine(tmp_path) as engine:
        assert learned(engine) == state


@pytest.mark.parametrize("is_before", [True, False])
def test_one_test_click_beside_an_old_file_leaves_a_strangers_list(is_before):
    (clean := palate.Engine()).import_events(walks())
    engine = palate.Engine()
    steps = [lambda: engine.record("tester", 50), lambda: engine.import_events(walks())]
    for step in steps if is_before else steps[::-1]:
        step()
    assert len(set(engine.recommend().items) & set(clean.recommend().items)) >= 9


def test_another_process_serves_on_and_then_has_the_backfill(place):
    log = walks()
    with palate.Engine(store := place("shop")) as engine, palate.Engine(store) as replica:
        engine.import_events(log[1500:])
        replica.recommend()
        engine.import_events(log[:1500])
        assert learned(engine) == learned(replica)
        assert replica.stats()["events"] == len(log)


@given(st.permutations(range(4)), st.lists(st.sampled_from(KINDS[2:]), min_size=2, max_size=2), st.booleans())
def test_whether_an_item_is_bought_or_hidden_follows_time_also_across_a_merge(order, kinds, is_merged):
    def store(steps, users):
        engine = palate.Engine(policy="trending", repeats="never")
        engine.record("bob", "kite", kind="purchase", time=START)
        for n in steps:
            engine.record(users[n % 2], "kite", kind=kinds[n], time=START + 86_400 * n)
        engine.merge("guest", "ann")
        return [engine.recommend("ann", placement=name).items for name in ("home", "buy-again")]

    steps = [n for n in order if n < 2]
    assert store(steps, ["guest" if is_merged else "ann", "ann"]) == store([0, 1], ["ann", "ann"])


def test_a_guests_purchase_that_the_account_refunded_leaves_buy_again():
    engine = palate.Engine()
    for user, day, kinds in ("guest-1", "01", ("purchase", "dislike")), ("ann", "08", ("refund", "purchase")):
        for item, kind in zip(("kite", "reel"), kinds, strict=True):
            engine.record(user, item, kind=kind, time=f"2024-05-{day}")
    engine.merge("guest-1", "ann")
    assert engine.recommend("ann", placement="buy-again").items == ["reel"]


def test_an_export_of_live_orders_adds_only_what_is_new(place):
    now, day = time.time(), datetime.datetime.now(datetime.UTC).date().isoformat()
    with palate.Engine(place("shop")) as engine:
        engine.record("ada", "mug", kind="purchase", id="from-the-client")
        engine.record("cookie", "pot", kind="Order Completed", time=now - 500)
        engine.merge("cookie", "bob")
        engine.record("cy", "tea", kind="purchase", order="o-3")
        rows = [("ada", "mug", now - 4), ("ada", "mug", now - 3), ("bob", "pot", now - 507), ("bob", "pot", now - 900)]
        export = pl.DataFrame(rows, ["user", "item", "time"], orient="row")
        assert [engine.import_events(export, event_kind="purchase") for _ in range(2)] == [2, 0]
        by_day = pl.DataFrame({"user": ["cy"], "item": "tea", "order": "o-3", "date": day})
        assert engine.import_events(by_day, event_kind="purchase") == 0
        assert engine.import_events(export, event_kind="purchase", skip_known=False) == 4


@pytest.mark.parametrize("has_ids", [False, True])
def test_the_same_file_with_its_kind_corrects_the_first_import(has_ids, place, tmp_path, palate_cli):
    orders = walks(users=30).with_columns(order=pl.col("user"))
    (orders.with_row_index("event_id") if has_ids else orders).write_csv(tmp_path / "orders.csv")
    store = place("shop")
    assert "--event-kind purchase" in palate_cli("import", store, "orders.csv").stdout
    assert "300 events, in place of" in palate_cli("import", store, "orders.csv", "--event-kind", "purchase").stdout
    assert "0 events (300 more were already there)" in palate_cli("import", store, "orders.csv").stdout
    (right := palate.Engine()).import_events(orders, event_kind="purchase")
    with palate.Engine(store) as engine:
        assert (contents(engine), engine.recommend(3).items) == (contents(right), right.recommend(3).items)
        engine.undo(engine.history()["change"][1])
        assert engine.events()["kind"].to_list() == ["click"] * 300


def test_views_and_purchases_of_one_day_are_not_each_others_corrections():
    engine, views = palate.Engine(), pl.DataFrame({"user": ["a", "b"], "item": "x", "date": "2024-05-01"})
    engine.import_events(views[:1], event_kind="purchase")
    assert (engine.import_events(views, event_kind="view"), engine.stats()["events"]) == (2, 3)


def test_one_event_id_with_several_items_is_one_order():
    engine = palate.Engine()
    assert [engine.import_events(CASES / "shared-event-id.csv") for _ in range(2)] == [4, 0]
    assert engine.events()["order"].to_list() == ["e1", "e1", "e1", None]
    for item in "kite", "yarn", "yarn":
        engine.record("ann", item, kind="purchase", id="e1")
    assert engine.stats()["events"] == 5


def test_what_is_not_understood_is_kept_and_counted_and_teaches_nothing(still_clock):
    odd = pl.DataFrame({"user": ["1", "eve"] * 40, "item": ["7", "spam"] * 40, "kind": ["unsubscribe", "report"] * 40})
    log = walks().with_columns(pl.col("user", "item").cast(str), kind=pl.lit("click"))
    (without := palate.Engine()).import_events(log)
    engine = palate.Engine()
    with pytest.warns(palate.PalateWarning, match="80 events are kept, but teach nothing"):
        engine.import_events(pl.concat([log, odd], how="diagonal"))
    with pytest.warns(palate.PalateWarning, match="'payment_failed' is not known"):
        engine.record(1, 8, kind="payment_failed")
    assert learned(engine) == learned(without)
    assert engine.stats()["unknown_kinds"] == {"unsubscribe": 40, "report": 40, "payment_failed": 1}
    assert len(engine.events()) == engine.stats()["events"] == 3081
    engine.configure(meanings={"report": "like", "unsubscribe": "ignore"})
    assert (engine.stats()["unknown_kinds"], engine.item("spam")["users"]) == ({"payment_failed": 1}, 1)


def test_a_file_with_no_known_kind_asks_for_one_and_makes_no_store(tmp_path, palate_cli):
    (tmp_path / "odd.csv").write_text("user,item,event\nada,mug,kauf\n")
    refused = palate_cli("import", "shop", "odd.csv")
    assert (refused.returncode, "--meaning" in refused.stderr, (tmp_path / "shop").exists()) == (2, True, False)
    assert "Imported 1 events" in palate_cli("import", "shop", "odd.csv", "--meaning", "kauf=purchase").stdout


@pytest.mark.parametrize(
    "way", ["Recent rows, then the earlier ones", "Ten overlapping files, shuffled, and a live tail"]
)
def test_any_arrival_of_a_real_log_is_within_a_percent_of_the_ordered_file(way, real_data):
    ordered, found = (arrival.ndcg("Globo", own, "auto:sequence=false") for own in ("In order", way))
    assert found == pytest.approx(ordered, rel=0.01)
