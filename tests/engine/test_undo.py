"""After an undo, a store is one that never had the change."""

import json
import signal
import time

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import palate
from tests.engine.test_arrival import START, contents, frame
from tests.support import learned, second_order, walks

FEED = [{"item": n, "price": n + 1} for n in range(100)]


def whole(engine):
    placements = [own | {"version": 0, "blend": None} for own in engine.placements()]
    items = sorted(
        map(str, ({name: own for name, own in row.items() if own is not None} for row in engine.items().to_dicts()))
    )
    return contents(engine), items, engine.configure(), placements, engine.stats()["available"]


def last_change(engine):
    return engine.history()["change"][0]


CHANGES = {
    "import": lambda engine: engine.import_events(walks(200).with_columns(pl.col("user") + 500)),
    "backfill": lambda engine: engine.import_events(walks().with_columns(pl.col("time") - pl.duration(days=40))),
    "small import": lambda engine: engine.import_events(frame([("eve", "spam", "click", START)])),
    "items": lambda engine: engine.put_items([{"item": 3, "price": 900, "available": False}, {"item": "spam"}]),
    "feed": lambda engine: engine.put_items(FEED[:5], replace=True, confirm=True),
    "settings": lambda engine: engine.configure(policy="trending", explore=0.5),
    "placement": lambda engine: engine.put_placement("home", pins={1: 9}),
    "promotion": lambda engine: (engine.start_experiment(["auto", "follows"]), engine.promote("B")),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_can_be_undone_and_brought_back_and_later_ones_stay(name, place):
    def run(engine, change):
        engine.put_items(FEED)
        engine.import_events(walks())
        change(engine)
        number = last_change(engine)
        engine.record("ada", 4, kind="purchase", time=START + 5)
        engine.configure(ration=9)
        engine.put_items([{"item": 4, "price": 1}])
        return number

    run(never := palate.Engine(), lambda engine: None)
    with palate.Engine(store := place("shop")) as engine, palate.Engine(store) as replica:
        number = run(engine, CHANGES[name])
        changed = whole(replica)
        undoing = engine.undo(number)
        assert whole(replica) == whole(engine) == whole(never) != changed
        assert [engine.recommend(user).items for user in range(20)] == [
            never.recommend(user).items for user in range(20)
        ]
        assert engine.history().filter("undone")["change"].to_list() == [number]
        with pytest.raises(palate.ConflictError, match=f"undo {undoing}"):
            engine.undo(number)
        replica.undo(undoing)
        assert whole(engine) == changed
        assert learned(engine) == learned(replica)
    assert palate.check(store)["ok"]


@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(1, 6), st.booleans()), min_size=2, max_size=4),
    st.lists(st.integers(0, 3), min_size=1, max_size=4),
    st.booleans(),
)
def test_overlapping_imports_can_be_undone_and_brought_back_in_any_order(windows, toggles, has_ids):
    log = frame([("ab"[n % 2], "xyz"[n % 3], "purchase", START + 600 * (n // 2)) for n in [*range(32), 6, 7]])
    log = (log.with_row_index("event_id") if has_ids else log).with_columns(slot=(pl.col("time") - START) // 600)
    files = [
        log.filter(pl.col("slot").is_between(first, first + length)).with_columns(value=pl.lit(1.0 + is_dear))
        for first, length, is_dear in windows
    ]
    engine, numbers, stands = palate.Engine(policy="trending"), [], [True] * len(files)
    for file in files:
        engine.import_events(file)
        numbers.append(last_change(engine))
    for n in (toggle % len(files) for toggle in toggles):
        numbers[n], stands[n] = engine.undo(numbers[n]), not stands[n]
        expected = palate.Engine(policy="trending")
        for file in (file for file, own in zip(files, stands, strict=True) if own):
            expected.import_events(file)
        assert (contents(engine), engine.stats()["events"]) == (contents(expected), expected.stats()["events"])


def test_a_live_event_that_an_import_had_counts_once_that_is_undone():
    engine = palate.Engine()
    engine.import_events(frame([("ada", "mug", "purchase", START), ("bob", "pot", "purchase", START)]))
    engine.record("ada", "mug", kind="purchase", time=START)
    assert engine.stats()["events"] == 2
    engine.undo(last_change(engine))
    assert engine.events()["user"].to_list() == ["ada"]


def test_a_whole_export_each_night_is_not_stored_again(tmp_path):
    log, sizes = walks(users=3000), []
    with palate.Engine(tmp_path, policy="trending") as engine:
        for night in range(4):
            engine.import_events(log[: 29_000 + 100 * night])
            sizes.append(engine._transactions.log._all("SELECT sum(length(events)) FROM log")[0][0])
        engine.undo(engine.history()["change"][-1])
        assert len(engine.events()) == 29_300
    assert sizes[-1] < 1.2 * sizes[0]


def test_an_erased_user_does_not_come_back_with_an_undone_import(place):
    with palate.Engine(place("shop")) as engine:
        engine.import_events(walks(users=20))
        undoing = engine.undo(last_change(engine))
        assert len(engine.export_user(3)["records"]) == 10
        assert engine.erase(3)
        engine.undo(undoing)
        assert (engine.stats()["events"], engine.export_user(3)["records"]) == (190, [])


@pytest.mark.slow
def test_an_undo_leaves_a_sequence_model_that_never_saw_the_import():
    log = second_order()
    (never := palate.Engine()).import_events(log)
    engine = palate.Engine()
    engine.import_events(log.with_columns(pl.col("item").shuffle(0), pl.col("user") + 10**6))
    number = last_change(engine)
    engine.import_events(log)
    engine.undo(number)
    same = [engine.recommend(user, 1).items == never.recommend(user, 1).items for user in range(200)]
    assert ("sequence" in engine.stats()["signals"], sum(same) >= 190) == (True, True)


def test_a_feed_takes_away_what_it_lacks_and_gives_it_back():
    def listed():
        return sorted(map(int, engine.recommend(k=999).items))

    engine = palate.Engine()
    engine.record("ada", 99)
    engine.put_items([*FEED[:20], {"item": 1, "available": False}])
    engine.put_items(FEED[3:20], replace=True)
    engine.record("bob", 1000)
    assert listed() == [*range(3, 20)]
    with pytest.raises(palate.ConflictError, match="lacks 14 of the 17"):
        engine.put_items(FEED[:6], replace=True)
    engine.put_items(FEED[:20], replace=True)
    assert listed() == [0, *range(2, 20)]
    assert engine.history()["summary"][1] == "0 added, 0 changed, 3 removed"


def test_a_dry_run_says_what_would_change_and_changes_nothing(tmp_path, palate_cli):
    walks()[:2000].write_csv(tmp_path / "old.csv")
    walks()[1500:].write_csv(tmp_path / "new.csv")
    pl.DataFrame(FEED[:50]).write_csv(tmp_path / "feed.csv")
    assert "would import 2,000 events" in palate_cli("import", "shop", "old.csv", "--dry-run").stdout
    assert not (tmp_path / "shop").exists()
    palate_cli("import", "shop", "old.csv")
    night = "import", "shop", "new.csv", "--items", "feed.csv", "--replace", "--explore", "0.1"
    found = json.loads(palate_cli(*night, "--dry-run", "--json").stdout)
    assert (found["new"], found["known"], found["settings"]) == (1000, 500, {"explore": 0.1})
    assert found["items"] == {"added": 50, "changed": 0, "removed": 50, "offered": 100, "needs_confirming": True}
    assert "--confirm" in palate_cli(*night).stderr
    assert len(json.loads(palate_cli("history", "shop", "--json").stdout)) == 1
    palate_cli(*night, "--confirm")
    changes = json.loads(palate_cli("history", "shop", "--json").stdout)
    assert [own["kind"] for own in changes] == ["import", "feed", "settings", "import"]
    assert "To bring it back" in palate_cli("undo", "shop", changes[0]["change"]).stdout
    assert "new.csv: 1,000 events, and 500 known (undone)" in palate_cli("history", "shop").stdout


KILLED = """
import os, signal, sys
import palate
from palate.store.sql import SQLLog

engine, append, appended = palate.Engine(sys.argv[1]), SQLLog.insert, []

def append_or_die(log, entry):
    append(log, entry)
    appended.append(log.last())
    if len(appended) == int(sys.argv[3]):
        os.kill(os.getpid(), signal.SIGKILL)

SQLLog.insert = append_or_die
if sys.argv[2] == "undo":
    engine.undo(engine.history()["change"][-1])
else:
    engine.put_items([{"item": 1}], replace=True, confirm=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.slow
@pytest.mark.parametrize(("step", "records"), [("undo", 5), ("replace", 3)])
def test_a_kill_leaves_the_old_store_or_the_new_one(step, records, place, python):
    with palate.Engine(store := place("shop"), policy="trending") as engine:
        for rows in walks()[:2000], walks()[1000:]:
            engine.import_events(rows)
        before = whole(engine)
    for last in 1, records, 99:
        assert python("-c", KILLED, store, step, last).returncode == -signal.SIGKILL
        with palate.Engine(store) as engine:
            assert (whole(engine) == before) == (last < 99)
            stats = engine.stats()
    assert (stats["events"], stats["available"]) == ((2000, 100) if step == "undo" else (3000, 1))
    assert palate.check(store)["ok"]


def test_a_server_undoes_an_import_while_it_serves(shop, serve):
    with palate.Engine(shop) as engine:
        events = engine.stats()["events"]
        engine.import_events(walks())
    client = serve().client
    client.record("ada", "The Last Orbit")
    client.undo(client.history()["change"][0])
    deadline = time.monotonic() + 60
    while client.stats()["events"] != events + 1 and time.monotonic() < deadline:
        assert len(client.recommend("ada").items) == 10
    assert client.stats()["events"] == events + 1
    assert client.history()["kind"].to_list()[:2] == ["undo", "import"]
