import json
import random
import shutil
import sqlite3
import subprocess
import sys

import polars as pl
import psycopg
import pytest

import palate
from palate.store.records import Feedback
from palate.store.sqlite import LOCK
from tests.release.formats import FOLDER, as_stored, contents, expected_of
from tests.servers import eventually
from tests.support import discard_snapshot, log_of, sql


def fill(store, films):
    with palate.Engine(store, policy="top-clicked") as engine:
        engine.import_events(films.head(2000))
        for n in range(100):
            slate = engine.recommend(f"user-{n}", 3)
            engine.feedback(slate.id, ratings={slate.items[1]: 4})
            engine.record(f"user-{n}", "mug", 5, id=n)
        events = engine.events()
    discard_snapshot(store)
    return events


def damage(store, offset):
    sql(store, f"UPDATE log SET body = substr(body, 2) WHERE seq = {offset}")


@pytest.mark.slow
def test_no_flipped_bit_changes_an_event_silently(films, tmp_path):
    events, rng, noticed = fill(tmp_path / "whole", films), random.Random(0), 0
    whole = (tmp_path / "whole/log.sqlite").read_bytes()
    filled = [at for at, byte in enumerate(whole) if byte]
    headers = [page + at for page in range(0, len(whole), 4096) for at in range(12)]
    for n, at in enumerate(rng.sample(filled, 150) + rng.sample(headers, 100) + rng.sample(range(100), 30)):
        (store := tmp_path / str(n)).mkdir()
        (store / "log.sqlite").write_bytes(whole[:at] + bytes([whole[at] ^ 1 << rng.randrange(8)]) + whole[at + 1 :])
        try:
            with palate.Engine(store) as engine:
                assert engine.events().equals(events)
        except palate.StoreError:
            noticed += 1
            try:
                assert not palate.check(store, tmp_path / f"{n}-saved")["ok"]
            except palate.StoreError:  # nothing can be read
                continue
            with palate.Engine(tmp_path / f"{n}-saved") as saved:
                assert saved.events().join(events, on=events.columns, how="anti", nulls_equal=True).is_empty()
    assert noticed > 100


@pytest.mark.slow
@pytest.mark.parametrize("length", [0, 50, 4096, -4096, None])
def test_a_log_that_was_cut_or_lost_is_no_new_store(length, shop):
    if length is None:
        (shop / "log.sqlite").unlink()
    else:
        (shop / "log.sqlite").write_bytes((shop / "log.sqlite").read_bytes()[:length])
        (shop / LOCK).unlink()
        (shop / "snapshot.bin").unlink()
    with pytest.raises(palate.StoreError, match="damaged"):
        palate.Engine(shop)


def test_check_names_the_damaged_records_and_saves_the_rest(place, films, palate_cli, tmp_path):
    events = fill(store := place("shop"), films)
    assert json.loads(palate_cli("check", store, "--json").stdout)["ok"]
    damage(store, 8)
    sql(store, "UPDATE log SET time = 7 WHERE kind = 'settings'")
    with pytest.raises(palate.StoreError, match=r"Record 1 .* damaged.*palate check"):
        palate.Engine(store)
    found = palate_cli("check", store)
    assert (found.returncode, "record 1: settings\n  record 8: event" in found.stdout) == (2, True)
    assert "--salvage NEW" in found.stdout
    assert "damaged" in palate_cli("backup", store, "--out", "backup.palate").stderr
    assert not (tmp_path / "backup.palate").exists()
    assert palate_cli("check", store, "--salvage", place("new")).returncode == 0
    with palate.Engine(place("new")) as saved:
        assert saved.events().equals(events.filter(pl.col("id").ne_missing("0")))


@pytest.mark.parametrize("outcomes", [[9], [1, 1]])
def test_a_value_out_of_range_is_damage_even_with_its_checksum(outcomes, tmp_path):
    with palate.Engine(tmp_path) as engine, engine._transactions.appending() as append:
        append(Feedback("ada", 1, "", "", ["mug"], outcomes, [None], None, None, 0))
    assert palate.check(tmp_path)["damaged"] == [{"offset": 2, "kind": "feedback"}]


MIGRATE = """
import os, sys, palate
from palate.store import migration, rows
digest, left = migration.digest, iter(range(int(sys.argv[2])))
migration.PAGE = rows.PAGE = 2
migration.digest = lambda id: os._exit(9) if next(left, None) is None else digest(id)
palate.Engine(sys.argv[1])
"""


def old_store(version, store, request):
    """Returns what it holds."""
    folder = FOLDER / f"store_{version}"
    if isinstance(store, str):
        with psycopg.connect(request.getfixturevalue("postgres").url) as database:
            database.execute((folder / "postgres.sql").read_text().replace(folder.name, store.rpartition("=")[2]))
    else:
        store.mkdir()
        shutil.copy(folder / "store.palate", store / "log.sqlite")
    return expected_of(version)["contents"]


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_a_migration_that_is_killed_leaves_the_old_format_whole(version, place, request):
    stored = old_store(version, store := place("old"), request)
    for ids in 0, 4:
        assert subprocess.run([sys.executable, "-c", MIGRATE, store, str(ids)]).returncode == 9
        assert palate.check(store).items() >= {"ok": True, "format": version}.items()
    with palate.Engine(store) as engine:
        assert as_stored(contents(engine), stored) == stored
    assert palate.check(store).items() >= {"ok": True, "format": 3}.items()


def test_a_migration_keeps_a_damaged_record_as_damage_and_the_others_whole(place, request):
    old_store(2, store := place("old"), request)
    ((offset,),) = sql(store, "SELECT min(seq) FROM log WHERE kind = 'event'")
    damage(store, offset)
    before = palate.check(store)
    with log_of(store) as log:
        log.migrate()
    assert palate.check(store) == before | {"format": 3}
    assert before["damaged"] == [{"offset": offset, "kind": "event"}]


@pytest.mark.parametrize("place", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)], indirect=True)
def test_a_server_reports_damage_behind_its_snapshot_and_outlives_an_erasure_and_a_restart(place, films, serve):
    events = len(fill(store := place("shop"), films))
    palate.Engine(store).close()  # which leaves a snapshot
    damage(store, 8)
    server = serve(store=store)
    eventually(lambda: b"palate_damaged 1.0" in server.call("GET", "/metrics").data, 30)
    eventually(lambda: '"records": [8]' in server.log.read_text(), 30)
    assert server.call("GET", "/v1/activity").json()["damaged"] == 1
    assert server.client.erase("user-50")
    eventually(lambda: server.client.stats()["events"] == events - 3, 60)
    server.kill()
    discard_snapshot(store)
    again = serve(store=store).client
    assert (again.stats()["events"], len(again.recommend("user-1").items)) == (events - 3, 10)
    assert palate.check(store)["damaged"] == [{"offset": 8, "kind": "event"}]


def test_a_checkpoint_never_meets_a_commit(shop):
    """Both hold the lock file, for SQLite's own locks let the two meet, which corrupts a log before 3.51.3."""
    with log_of(shop) as log:
        other, free = sqlite3.connect(shop / LOCK, 0, isolation_level=None), {}

        def note(statement):
            try:
                other.executescript("BEGIN IMMEDIATE; ROLLBACK")
                free[statement] = True
            except sqlite3.OperationalError:
                free[statement] = False

        assert log._all("SELECT * FROM pragma_fullfsync") == [(1,)]
        log._db.set_trace_callback(note)
        log.probe()
        log.scrub()
        log.compact()
        log.last()
        other.close()
    assert [free[own] for own in ("COMMIT", "VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)")] == [False] * 3
    assert list(free.values())[-1]
