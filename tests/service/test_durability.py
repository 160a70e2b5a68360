import contextlib
import os
import random
import resource
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import polars as pl
import psutil
import pytest

import palate
from tests.servers import Server, eventually, is_at_work
from tests.support import learned

KILLS = int(os.environ.get("PALATE_KILLS", 4))
IMPORTER = """
import sys, itertools, palate, polars as pl
with palate.Engine(sys.argv[1]) as engine:
    for n in itertools.count():
        engine.import_events(pl.DataFrame({"user": f"file-{sys.argv[2]}-{n}", "item": [str(i) for i in range(200)]}))
        print(f"file-{sys.argv[2]}-{n}", flush=True)
"""


def write_until_refused(client, name):
    """Returns the users whose click and event were acknowledged, and the calls that were under way."""
    done = []
    while True:
        user, calls = f"{name}-{len(done)}", []
        try:
            slate = client.recommend(user, 3)
            calls.append(("feedback", (slate.id, slate.items[1:2]), {}))
            calls.append(("record", (user, "mug"), {"id": user, "kind": "purchase"}))
            for verb, arguments, options in calls:
                getattr(client, verb)(*arguments, **options)
        except palate.StoreError:
            return done + [user] * bool(calls), calls
        done.append(user)


@pytest.mark.slow
def test_kills_lose_nothing_and_double_nothing(shop, serve, tmp_path):
    rng, users, files, unsure = random.Random(0), [], [], []
    for life in range(KILLS + 1):
        server = serve("--snapshot-seconds", 0.05)
        for verb, arguments, options in unsure:  # as a client would retry
            getattr(server.client, verb)(*arguments, **options)
        if life == KILLS:
            break
        importer = subprocess.Popen(
            [sys.executable, "-c", IMPORTER, shop, str(life)], stdout=subprocess.PIPE, text=True
        )
        files.append(importer.stdout.readline().strip())
        with ThreadPoolExecutor(6) as pool:
            writers = [pool.submit(write_until_refused, server.client, f"web-{life}-{n}") for n in range(6)]
            time.sleep(rng.uniform(0, 0.3))
            for process in rng.sample([importer, server.process], 2):
                time.sleep(rng.uniform(0, 0.3))
                process.kill()
        files += importer.communicate()[0].split("\n")[:-1]
        users += [user for writer in writers for user in writer.result()[0]]
        unsure = [call for writer in writers for call in writer.result()[1]]
    (tmp_path / "replay").mkdir()
    with palate.Engine(shop) as engine:
        engine.backup(tmp_path / "replay/log.sqlite")
        with palate.Engine(tmp_path / "replay") as replay:
            assert learned(engine) == learned(replay)
            assert server.client.user(users[-1]) == replay.user(users[-1])
        counts = dict(engine.events().filter(~pl.col("user").str.starts_with("viewer"))["user"].value_counts().rows())
    assert {user: n for user, n in counts.items() if user.startswith("web")} == dict.fromkeys(users, 2)
    assert {n for user, n in counts.items() if user.startswith("file")} == {200}
    assert counts.keys() >= set(files)


@pytest.mark.slow
def test_sigterm_answers_what_it_accepted_and_leaves_a_snapshot(shop, serve):
    server = serve()
    (shop / "snapshot.bin").unlink()
    server.call("POST", "/v1/events", {"events": [{"user": n, "item": "cup"} for n in range(500)]})
    with ThreadPoolExecutor(1) as pool, contextlib.closing(sqlite3.connect(shop / "log.sqlite")) as db:
        db.execute("BEGIN IMMEDIATE")
        waiting = pool.submit(server.client.record, "ada", "mug")
        time.sleep(0.5)
        server.process.terminate()
        time.sleep(0.5)
        db.rollback()
        waiting.result()
    assert server.process.wait(60) == 0
    assert (shop / "snapshot.bin").exists()
    with palate.Engine(shop) as engine:
        assert engine.user("ada")["events"] == 1


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_gives_503_and_service_resumes(shop, serve, tmp_path):
    server, events = serve(), {"events": [{"id": n, "user": "ada", "item": n} for n in range(3000)]}
    before, (_, most) = server.client.stats(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (50_000, most))
    refused = server.call("POST", "/v1/events", events)
    assert (refused.status, refused.headers["retry-after"], server.client.stats()) == (503, "1", before)
    assert str(tmp_path) not in refused.json()["error"]
    with ThreadPoolExecutor(1) as pool:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (2000, most))
        retried = pool.submit(palate.Client(server.url).record, "bob", "mug")
        time.sleep(0.3)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (most, most))
        retried.result()
    assert server.call("POST", "/v1/events", events).json()["recorded"] == 3000
    assert server.client.stats()["events"] == before["events"] + 3001


@pytest.mark.slow
def test_work_beyond_the_queue_gets_429_while_the_rest_waits(shop, serve):
    server = serve("--max-queue", 4)
    with ThreadPoolExecutor(10) as pool, contextlib.closing(sqlite3.connect(shop / "log.sqlite")) as db:
        db.execute("BEGIN IMMEDIATE")
        event = {"events": [{"user": "ada", "item": "mug"}]}
        answers = as_completed([pool.submit(server.call, "POST", "/v1/events", event) for _ in range(10)], 30)
        assert [next(answers).result().status for _ in range(6)] == [429] * 6
        assert server.call("GET", "/healthz").status == 200
        db.rollback()
        assert [answer.result().status for answer in answers] == [200] * 4
    assert server.client.recommend().items


@pytest.mark.slow
def test_snapshots_and_expiry_happen_in_the_background(shop, serve):
    with palate.Engine(shop) as engine:
        slate = engine.recommend("ada")
    shutil.move(shop / "snapshot.bin", shop / "gone")
    server = serve("--keep-days", 0)
    eventually((shop / "snapshot.bin").exists)
    eventually(lambda: server.call("POST", "/v1/feedback", {"slate": slate.id}).status == 410)


def test_a_server_that_is_still_compiling_answers_at_once_and_its_helpers_end_with_it(shop, tmp_path):
    server = Server(["serve", shop], tmp_path, PALATE_CACHE=str(tmp_path / "empty"))
    try:
        answers = [server.call("POST", "/v1/recommend", {}), server.call("GET", "/", Accept="text/html")]
        helpers = eventually(psutil.Process(server.process.pid).children) if os.cpu_count() > 1 else []
    finally:
        server.kill()
    for answer in answers:
        assert (answer.status, answer.headers["retry-after"], b"still loading" in answer.data) == (503, "1", True)
    eventually(lambda: not any(map(is_at_work, helpers)), seconds=20)
