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
from tests.release.formats import FOLDER, as_stored, contents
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
    sql(store, "UPDATE log SET body = replace(body, '5.0', '1.0') WHERE seq = 6")
    sql(store, "UPDATE log SET time = 7 WHERE kind = 'settings'")
    with pytest.raises(palate.StoreError, match=r"Record 1 .* damaged.*palate check"):
        palate.Engine(store)
    found = palate_cli("check", store)
    assert (found.returncode, "record 1: settings\n  record 6: event" in found.stdout) == (2, True)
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
from palate.store import sql
checksum, left = sql.checksum, iter(range(int(sys.argv[2])))
sql.PAGE = 2
sql.checksum = lambda *row: os._exit(9) if next(left, None) is None else checksum(*row)
palate.Engine(sys.argv[1])
"""


def test_a_migration_that_is_killed_leaves_format_1_whole(place, request):
    store, folder = place("old"), FOLDER / "store_1"
    if isinstance(store, str):
        with psycopg.connect(request.getfixturevalue("postgres").url) as database:
            database.execute((folder / "postgres.sql").read_text().replace("store_1", store.rpartition("=")[2]))
    else:
        store.mkdir()
        shutil.copy(folder / "store.palate", store / "log.sqlite")
    for rows in 0, 9:
        assert subprocess.run([sys.executable, "-c", MIGRATE, store, str(rows)]).returncode == 9
        assert palate.check(store).items() >= {"ok": True, "format": 1}.items()
    with palate.Engine(store) as engine:
        stored = json.loads((folder / "expected.json").read_text())["contents"]
        assert as_stored(contents(engine), stored) == stored
    assert palate.check(store).items() >= {"ok": True, "format": 2}.items()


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
        log.scrub(thorough=True)
        log.last()
        other.close()
    assert [free[own] for own in ("COMMIT", "VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)")] == [False] * 3
    assert list(free.values())[-1]
