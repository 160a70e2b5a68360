import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import palate
from benchmarks.generated import tailed
from palate.engine import spool
from palate.engine.changes import importing
from palate.engine.replica import replay
from palate.engine.state import events as live_events
from palate.engine.state import learning
from palate.store.places import copy_store
from tests.support import discard_snapshot, learned, log_of, sql


@pytest.fixture
def store(place, films):
    with palate.Engine(place("shop"), seed=4) as engine:
        engine.import_events(films)
    return place("shop")


def opened(store, **settings):
    with palate.Engine(store, **settings) as engine:
        return learned(engine)


def snapshot_of(store):
    with log_of(store) as log, log.open_snapshot() as file:
        file.seek(0)
        return file.read()


def put_snapshot(store, raw):
    with log_of(store) as log:
        log.save_snapshot([(0, raw)])


@pytest.mark.slow
def test_a_start_from_a_snapshot_applies_only_the_tail(store, monkeypatch):
    with palate.Engine(store) as engine:
        engine.record("ada", "new", 5)
        expected = learned(engine)
    applied, apply = [], learning.apply
    monkeypatch.setattr(learning, "apply", lambda state, entry: applied.append(entry) or apply(state, entry))
    assert opened(store) == expected
    assert [entry.record.user for entry in applied] == ["ada"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage",
    [
        lambda raw: raw[: len(raw) // 2],
        lambda raw: b"",
        lambda raw: raw[: len(raw) // 2] + b"\xff" * 900 + raw[len(raw) // 2 + 900 :],
    ],
)
def test_a_damaged_snapshot_is_rebuilt_from_the_log(store, damage):
    expected = opened(store)
    put_snapshot(store, damage(snapshot_of(store)))
    with pytest.warns(palate.PalateWarning, match="damaged"):
        assert opened(store) == expected
    assert opened(store) == expected


@pytest.mark.slow
def test_a_snapshot_of_another_log_is_ignored(store, place, films):
    with palate.Engine(place("other"), seed=4) as engine:
        engine.import_events(films.head(500))
        expected = learned(engine)
    put_snapshot(place("other"), snapshot_of(store))
    assert opened(place("other")) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "message"),
    [
        (["PRAGMA user_version = 999", "UPDATE palate_format SET version = 999"], "format 999.*Upgrade Palate"),
        (["PRAGMA application_id = 1", "DROP TABLE palate_format"], "not a Palate store"),
        (["INSERT INTO log (seq, time, kind, body, checksum) VALUES (99, 0, 'future', '{}', 0)"] * 2, "newer Palate"),
    ],
)
def test_a_store_that_cannot_be_understood_is_refused(store, statement, message):
    sql(store, statement[isinstance(store, str)])
    with pytest.raises(palate.StoreError, match=message):
        palate.Engine(store)


def test_a_file_is_not_a_store(tmp_path):
    (tmp_path / "log.sqlite").write_text("user,item\n" * 100)
    for path, message in (tmp_path, "not a database"), (tmp_path / "log.sqlite", "A store is a folder"):
        with pytest.raises(palate.StoreError, match=message):
            palate.Engine(path)


@pytest.mark.slow
def test_feedback_for_a_slate_from_before_a_restart_is_accepted(store):
    with palate.Engine(store) as engine:
        slate = engine.recommend("ada", 3)
    with palate.Engine(store) as engine:
        engine.feedback(slate.id, ratings={slate.items[0]: 5})
        assert engine.recommend("ada").personalised


def test_a_replay_needs_no_slates(store):
    with palate.Engine(store) as engine:
        slate = engine.recommend("ada", 3)
        engine.feedback(slate.id, ratings={slate.items[1]: 5})
        expected = learned(engine)
    sql(store, "DELETE FROM log WHERE kind = 'slate'")
    discard_snapshot(store)
    assert opened(store) == expected


@pytest.mark.slow
def test_two_engines_on_one_store_see_each_other(store):
    with palate.Engine(store) as first, palate.Engine(store) as second:
        slate = first.recommend("ada", 3)
        second.feedback(slate.id, ratings={slate.items[0]: 5})
        first.record("ada", slate.items[1], 1)
        assert not set(slate.items[:2]) & set(second.recommend("ada", 1000).items)
        assert learned(first) == learned(second)
        palate.Engine(store, policy="ucb1").close()
        assert first.stats()["policy"] == "ucb1"


def test_changing_the_policy_relearns_the_whole_log(still_clock, store, films):
    fresh = palate.Engine(policy="seals", seed=4)
    fresh.import_events(films)
    assert opened(store, policy="seals") == opened(store) == learned(fresh)


@pytest.mark.slow
@pytest.mark.parametrize("step", [(importing, "bulk_records"), (learning, "_fit")], ids=["storing", "fitting"])
@pytest.mark.parametrize("in_memory", [False, True])
def test_an_interrupted_import_leaves_the_store_as_it_was(step, in_memory, store, films, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    events = films.with_row_index("id")
    with palate.Engine(None if in_memory else store) as engine:
        before = learned(engine), len(engine.events())
        with monkeypatch.context() as patch:
            patch.setattr(spool, "_MOST_BLOCK_ROWS", 1000)
            patch.setattr(*step, interrupt)
            with pytest.raises(KeyboardInterrupt):
                engine.import_events(events, id="id", skip_known=False)
        assert (learned(engine), len(engine.events())) == before
        assert [engine.import_events(events, id="id", skip_known=False) for _ in range(2)] == [len(films), 0]


@pytest.mark.slow
def test_an_import_to_a_full_disk_leaves_nothing(shop, films, monkeypatch):
    monkeypatch.setattr(spool, "_MOST_BLOCK_ROWS", 1000)
    with palate.Engine(shop) as engine:
        before, pages = learned(engine), sql(shop, "PRAGMA page_count")[0][0]
        engine._transactions.log._db.execute(f"PRAGMA max_page_count = {pages + 5}")
        with pytest.raises(palate.StoreError, match="full"):
            engine.import_events(films, skip_known=False)
        assert (learned(engine), len(engine.events())) == (before, len(films))
        engine._transactions.log._db.execute("PRAGMA max_page_count = 100000")
        assert engine.import_events(films, skip_known=False) == len(films)


@pytest.mark.slow
def test_an_interrupt_while_learning_leaves_no_half_state(store, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with palate.Engine(store) as engine:
        with monkeypatch.context() as patch:
            patch.setattr(live_events, "_note", interrupt)
            with pytest.raises(KeyboardInterrupt):
                engine.record("ada", "new", 5)
        assert learned(engine) == opened(store)
        assert engine.recommend("ada").personalised


@pytest.mark.slow
def test_a_small_import_is_learned_like_single_events(store, place):
    rows = [("ada", "x", 5, "2024-01-01"), ("ada", "y", 1, "2024-01-02"), ("viewer-1", "x", 4, "2024-01-03")]
    copy_store(store, place("copy"))
    with palate.Engine(store) as imported, palate.Engine(place("copy")) as recorded:
        imported.import_events(pl.DataFrame(rows, ["user", "item", "rating", "time"], orient="row"))
        for *row, time in rows:
            recorded.record(*row, time=time)
        assert learned(imported) == learned(recorded)


WRITER = """
import os, sys, palate
engine = palate.Engine(sys.argv[1], policy="ucb1")
for n in range(100):
    engine.record(sys.argv[2], n, 3)
os._exit(0)  # no close, no snapshot
"""


@pytest.mark.slow
def test_processes_create_and_write_one_store_at_once_and_need_not_close_it(place):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, place("new"), name]) for name in "abc"]
    assert [writer.wait(300) for writer in writers] == [0, 0, 0]
    with palate.Engine(place("new")) as engine:
        assert engine.stats()["events"] == 300


@pytest.mark.slow
def test_a_large_state_is_mapped_grows_and_is_saved_by_a_twin(place, monkeypatch, still_clock):
    monkeypatch.setattr(replay, "LARGE", 1000)
    store, events = place("large"), tailed(users=9000, items=500, events=100_000)
    with palate.Engine(store) as engine, palate.Engine() as never_saved:
        for own in engine, never_saved:
            own.import_events(events[:60_000])
        with palate.Engine(store) as mapped:
            assert isinstance(
                mapped._transactions.replica.current().state.learner.state.mf.users.posterior.mean.base, np.memmap
            )
            for own in mapped, never_saved:
                own.import_events(events[60_000:])
                for user, item in events[:1100].select("user", "item").rows():
                    own.record(user, f"new-{item}")
            before = snapshot_of(store)
            mapped._transactions.save_in_background()
            assert snapshot_of(store) != before
            assert learned(mapped) == learned(engine) == opened(store) == learned(never_saved)
