import contextlib
import datetime
import json
import random
import secrets
import sqlite3
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import palate
from palate.engine import operations, recording
from palate.engine.replica import replay
from palate.engine.server_engine import ServerEngine
from palate.ranking.request_checks import check_request
from palate.store import erasure
from tests.servers import eventually
from tests.support import learned, log_of, sql

USERS = [f"zq-{n:03}-secret" for n in range(300)]


def left_in(folder, users):
    """Read by another process: closing a database's file here would drop this one's locks on it."""
    files = subprocess.run(["cat", *folder.iterdir()], capture_output=True).stdout
    return [user for user in users if user.encode() in files]


def fill(engine, users):
    engine.import_events(pl.DataFrame({"user": users * 2, "item": [str(n % 7) for n in range(2 * len(users))]}))
    engine.put_users([{"user": user, "age": 30} for user in users])
    for user in users:
        engine.record(user, "mug", id=f"{user}-order")


@pytest.mark.parametrize("on_disk", [False, True])
def test_many_users_go_in_one_call(on_disk, place):
    with palate.Engine(place("shop") if on_disk else None) as engine:
        fill(engine, USERS[:6])
        engine.recommend("only-shown")
        assert engine.user("only-shown")["known"]
        assert engine.erase([*USERS[:4], "only-shown", "stranger"]) == 5
        assert set(engine.events()["user"]) == set(engine.users()["user"]) == set(USERS[4:6])
        assert not engine.user("only-shown")["known"]
        engine.record("ada", "mug", id=f"{USERS[0]}-order")
        assert engine.stats()["events"] == 7


def readable_in(files, stored):
    """Those of the sealed bodies that the master keys among some bytes would still open."""
    found = {master_key for master_key in dict(stored) if master_key in files}
    return [body for master_key, body in stored if master_key in found]


def secrets_of(store, users):
    """Of each record that names any of the users: its master key, and its sealed body."""
    with log_of(store) as log:
        offsets = [entry.offset for entry in log.about(users)]
        return [(row.master_key, row.body) for row in map(log.row, offsets)]


def files_of(store, request):
    """All the bytes of a store's files. For PostgreSQL, with its statistics and without its write-ahead log."""
    if not isinstance(store, str):
        return subprocess.run(["cat", *store.iterdir()], capture_output=True).stdout
    for statement in "VACUUM", "ANALYZE", "CHECKPOINT":
        sql(store, statement)
    folder = request.getfixturevalue("postgres").folder / "data/base"
    samples = sql(store, "SELECT concat(most_common_vals::text, histogram_bounds::text) FROM pg_stats")
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file()) + repr(samples).encode()


@pytest.mark.parametrize("place", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)], indirect=True)
def test_nothing_of_erased_users_can_be_read_from_the_files_after_rows_have_moved(place, request):
    rng, users = random.Random(0), [f"zq-{n:03}-{secrets.token_hex(4)}" for n in range(300)]
    with palate.Engine(store := place("shop"), policy="random") as engine:
        fill(engine, users)
        steps = [operations.recommend(rng.choice(users), check_request(1)) for _ in range(2000)]
        steps += [
            recording.record([recording.check_event(rng.choice(users), "x" * rng.randint(1, 250))]) for _ in steps
        ]
        rng.shuffle(steps)
        for at in range(0, len(steps), 8):  # a commit puts its lists together
            engine._transactions.commit_all(steps[at : at + 8])
        engine._transactions.save()
        stored, before = secrets_of(store, users[::2]), files_of(store, request)
        assert readable_in(before, stored) == [body for _, body in stored] != []
        assert users[0].encode() in before
        engine.expire(0)
        engine.erase(users[::2])
        files = files_of(store, request)
        assert ([user for user in users[::2] if user.encode() in files], readable_in(files, stored)) == ([], [])
        assert set(engine.events()["user"]) == set(users[1::2])


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_later_import_brings_back_nothing_from_before_an_erasure(on_disk, place, tmp_path):
    past, later = (datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=n) for n in (-60, 60))
    nightly = pl.DataFrame({"user": ["ada", "bob", "cy", "ada"], "item": [*"abcd"], "time": [past, past, past, later]})
    (tmp_path / "users.csv").write_text("user,town\nada,Lyon\nbob,Oslo\ncy,Graz\n")
    with palate.Engine(place("shop") if on_disk else None) as engine:
        engine.record("ada", "a", time=past)
        assert (engine.erase("ada"), engine.erase("bob")) == (True, False)
        with pytest.warns(palate.PalateWarning, match="Left out 2 events"):
            assert engine.import_events(nightly) == 2
        with pytest.warns(palate.PalateWarning, match="Left out 1 events"):
            assert engine.import_events(pl.DataFrame({"user": ["bob"], "item": "untimed"})) == 0
        with pytest.warns(palate.PalateWarning, match="attributes of 1 users"):
            engine.put_users(tmp_path / "users.csv")
        assert engine.events().select("user", "item").rows() == [("cy", "c"), ("ada", "d")]
        assert set(engine.users()["user"]) == {"ada", "cy"}


def test_an_export_has_all_of_one_person_and_nothing_of_others(place, palate_cli):
    with palate.Engine(store := place("shop")) as engine:
        fill(engine, USERS[:3])
        slate = engine.recommend("cookie", 2, context={"device": "phone"})
        engine.feedback(slate.id, slate.items[:1])
        engine.merge("cookie", USERS[0])
        engine.record(USERS[0], slate.items[0], kind="purchase", value=3)
    printed = palate_cli("export", store, "--user", "cookie").stdout
    held = json.loads(printed)
    assert (held["ids"], held["attributes"], USERS[1] in printed) == ([USERS[0], "cookie"], {"age": 30}, False)
    kinds = ["event", "event", "attributes", "event", "slate", "feedback", "merge", "credit", "event"]
    assert [record["record"] for record in held["records"]] == kinds
    assert held["records"][4]["request"]["context"] == {"device": "phone"}


def test_the_removal_ends_once_a_reader_lets_go(tmp_path):
    with palate.Engine(tmp_path) as engine, contextlib.closing(sqlite3.connect(tmp_path / "log.sqlite")) as reader:
        fill(engine, USERS[:3])
        reader.executescript("BEGIN; SELECT count(*) FROM log")
        stored = secrets_of(tmp_path, USERS[:1])
        assert engine.erase(USERS[0])
        assert readable_in(files_of(tmp_path, None), stored)
        reader.rollback()
        eventually(lambda: not readable_in(files_of(tmp_path, None), stored), 30)


CRASH = """
import os, sys, palate
from palate.engine.replica.scrubbing import Scrubber
from palate.store.sql import SQLLog
engine, replace, left = palate.Engine(sys.argv[1]), SQLLog.replace, iter(range(int(sys.argv[2])))
SQLLog.replace = lambda *given: os._exit(9) if next(left, None) is None else replace(*given)
Scrubber.scrub = lambda *_, **__: os._exit(9)
engine.erase(sys.argv[3])
"""


@pytest.mark.slow
@pytest.mark.parametrize("rows", [0, 2, 99])
def test_the_next_opening_finishes_an_erasure_after_a_crash(rows, place, tmp_path):
    with palate.Engine(place("shop")) as engine:
        fill(engine, USERS[:3])
    assert subprocess.run([sys.executable, "-c", CRASH, place("shop"), str(rows), USERS[0]]).returncode == 9
    with palate.Engine(place("shop")) as engine:
        assert set(engine.events()["user"]) == set(engine.users()["user"]) == set(USERS[1:3])
        assert not any(left_in(folder, USERS[:1]) for folder in tmp_path.glob("shop"))


def test_two_erasures_of_one_block_at_once_both_hold(place, monkeypatch):
    with palate.Engine(place("shop")) as first, palate.Engine(place("shop")) as second:
        fill(first, USERS[:3])
        changes = erasure._changes

        def overtaken(*given):
            found = changes(*given)
            monkeypatch.setattr(erasure, "_changes", changes)
            second.erase(USERS[1])
            second.record(USERS[0], "late")
            return found

        monkeypatch.setattr(erasure, "_changes", overtaken)
        first.erase(USERS[0])
        assert set(first.events()["user"]) == {USERS[2]}
        assert learned(first) == learned(second)


def test_a_snapshot_that_cannot_be_deleted_loses_the_id_at_once_and_goes_later(tmp_path, monkeypatch):
    def refuse(path, missing_ok=False):
        if path.name == "snapshot.bin":
            raise PermissionError
        unlink(path, missing_ok)

    unlink = Path.unlink
    with palate.Engine(tmp_path) as engine:
        fill(engine, USERS[:3])
        assert (tmp_path / "snapshot.bin").exists()
        with monkeypatch.context() as patch:
            patch.setattr(Path, "unlink", refuse)
            engine.erase(USERS[0])
            assert not left_in(tmp_path, USERS[:1])
        eventually(lambda: not (tmp_path / "snapshot.bin").exists(), 30)


def test_a_server_drops_users_at_once_and_their_erasures_share_one_relearning(tmp_path, monkeypatch):
    with palate.Engine(tmp_path) as engine:
        fill(engine, USERS[:30])
    jobs, learn = [], replay.learn
    monkeypatch.setattr(replay, "learn", lambda *given, **more: jobs.append(1) or learn(*given, **more))
    monkeypatch.setattr("palate.engine.replica.replica.LULL_SECONDS", 3)
    with ServerEngine(tmp_path, lambda *_: None) as server:
        jobs.clear()
        for user in USERS[:20]:
            assert server.erase(user)
            assert not server.user(user)["known"]
        eventually(lambda: server.stats() and not server.transactions.replica.relearning)
        assert len(jobs) == 1
        eventually(lambda: not left_in(tmp_path, USERS[:20]), 30)
        with palate.Engine(tmp_path) as fresh:
            assert learned(server) == learned(fresh)


@pytest.mark.slow
def test_erasures_over_http_leave_no_id_in_any_file(serve, tmp_path):
    with palate.Engine(tmp_path / "shop") as engine:
        fill(engine, USERS[:9])
    client = serve().client
    for user in USERS[:9]:
        client.feedback(client.recommend(user).id)
    stored = secrets_of(tmp_path / "shop", USERS[:5])
    assert [client.erase(USERS[0]), client.erase(USERS[1]), client.erase(USERS[:5])] == [True, True, 3]
    eventually(lambda: not readable_in(files_of(tmp_path / "shop", None), stored), 30)
    assert not left_in(tmp_path / "shop", USERS[:5])
    assert [client.user(user)["known"] for user in USERS[:9]] == [False] * 5 + [True] * 4
