import contextlib
import random
import sqlite3
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import palate
from palate.engine import operations
from palate.engine.replica import replay
from palate.engine.server_engine import ServerEngine
from palate.ranking.request import check_request
from palate.store import erasure, sqlite
from tests.servers import eventually
from tests.support import learned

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


@pytest.mark.parametrize("large", [False, True])
def test_no_copy_stays_where_sqlite_moved_a_row(large, tmp_path, monkeypatch, palate_cli):
    monkeypatch.setattr(sqlite, "QUICK_REWRITE_BYTES", 0 if large else 2**26)
    rng = random.Random(0)
    with palate.Engine(store := tmp_path / "shop", policy="random") as engine:
        steps = [operations.recommend(rng.choice(USERS), check_request(1)) for _ in range(5000)]
        steps += [
            operations.record([operations.check_event(rng.choice(USERS), "x" * rng.randint(1, 250))]) for _ in steps
        ]
        rng.shuffle(steps)
        for at in range(0, len(steps), 4):  # a commit puts its lists together
            engine._transactions.commit_all(steps[at : at + 4])
        engine.expire(0)
        engine.erase(USERS[::2])
        if large:
            assert left_in(store, USERS[::2])
            palate_cli("compact", store)
        assert not left_in(store, USERS[::2])


def test_the_removal_ends_once_a_reader_lets_go(tmp_path):
    with palate.Engine(tmp_path) as engine, contextlib.closing(sqlite3.connect(tmp_path / "log.sqlite")) as reader:
        fill(engine, USERS[:3])
        reader.executescript("BEGIN; SELECT count(*) FROM log")
        assert engine.erase(USERS[0])
        assert left_in(tmp_path, USERS[:1])
        reader.rollback()
        eventually(lambda: not left_in(tmp_path, USERS[:1]), 30)


CRASH = """
import os, sys, palate
from palate.engine.replica.scrubbing import Scrubber
from palate.store.sql import SQLLog
engine, replace, left = palate.Engine(sys.argv[1]), SQLLog.replace, iter(range(int(sys.argv[2])))
SQLLog.replace = lambda *given: os._exit(9) if next(left, None) is None else replace(*given)
Scrubber.scrub = lambda *_, **__: os._exit(9)
engine.erase(sys.argv[3])
"""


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
        assert (len(jobs), left_in(tmp_path, USERS[:20])) == (1, [])
        with palate.Engine(tmp_path) as fresh:
            assert learned(server) == learned(fresh)


def test_erasures_over_http_leave_no_id_in_any_file(serve, tmp_path):
    with palate.Engine(tmp_path / "shop") as engine:
        fill(engine, USERS[:9])
    client = serve().client
    for user in USERS[:9]:
        client.feedback(client.recommend(user).id)
    assert [client.erase(USERS[0]), client.erase(USERS[1]), client.erase(USERS[:5])] == [True, True, 3]
    eventually(lambda: left_in(tmp_path / "shop", USERS[:9]) == USERS[5:9], 30)
