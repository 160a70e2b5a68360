"""Lists go on, whatever else the store is doing; and several workers are one server."""

import contextlib
import os
import random
import re
import resource
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

import palate
from benchmarks.generated import tailed
from palate.store.places import copy_store
from tests.servers import eventually, is_at_work
from tests.store.test_postgres import write
from tests.support import learned

KILLS = int(os.environ.get("PALATE_KILLS", 4))
KEYS = {"PALATE_SITE_KEY": "site-key", "PALATE_ADMIN_KEY": "admin-key"}
slow, linux = pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def samples(server, name):
    text = server.call("GET", "/metrics", Authorization="Bearer admin-key").data.decode()
    return [own for family in text_string_to_metric_families(text) for own in family.samples if own.name == name]


def total(server, name):
    return sum(sample.value for sample in samples(server, name))


def all_ready(server, workers=2):
    eventually(lambda: total(server, "palate_ready") == workers)
    return server


def worker_ids(server):
    """Of all that it has started."""
    return [int(pid) for pid in re.findall(r'"pid": (\d+)', server.log.read_text())]


def anew(server, path, body, key="admin-key"):
    """On a connection of its own, which any worker may get."""
    return server.call("POST", path, body, Authorization=f"Bearer {key}", Connection="close")


@linux
def test_two_workers_are_one_server(shop, serve):
    server = all_ready(serve("--workers", 2, **KEYS))
    for n in range(30):
        slate = anew(server, "/v1/recommend", {"user": n, "k": 3}).json()
        clicked = slate["items"][0]["item"]
        assert anew(server, "/v1/feedback", {"slate": slate["slate"], "clicked": [clicked]}).status == 200
        assert clicked not in [own["item"] for own in anew(server, "/v1/recommend", {"user": n}).json()["items"]]
    eventually(lambda: total(server, "palate_lists_total") == 60)
    assert {sample.labels["worker"] for sample in samples(server, "palate_lists_total")} == {"0", "1"}
    assert len(samples(server, "palate_events")) == 1

    def counted_by_console():
        figures = server.call("GET", "/v1/activity", Authorization="Bearer admin-key").json()
        return {row["route"]: row["requests"] for row in figures["latency"]}

    eventually(lambda: counted_by_console() == {"/v1/recommend": 60, "/v1/feedback": 30})
    for n in range(20):
        anew(server, "/v1/events", {"events": [{"user": f"visitor-{n:032x}", "item": clicked}]}, "site-key")
    eventually(lambda: total(server, "palate_browser_reports_total") == 20)
    heard = [own for own in samples(server, "palate_browser_reports_total") if own.labels["about"] == "everyone"]
    assert sum(sample.value for sample in heard) == 2  # an address has one allowance, not one a worker
    workers = list(map(psutil.Process, worker_ids(server)))
    server.process.terminate()
    assert server.process.wait(60) == 0
    assert not any(map(is_at_work, workers))


@slow
@linux
def test_workers_end_with_their_supervisor_and_a_second_server_cannot_share_their_port(shop, serve, palate_cli):
    server = all_ready(serve("--workers", 2))
    second = palate_cli("serve", shop, "--workers", 2, "--port", server.url.rpartition(":")[2])
    assert (second.returncode, "Cannot listen" in second.stderr) == (2, True)
    workers = list(map(psutil.Process, worker_ids(server)))
    server.process.kill()
    eventually(lambda: not any(map(is_at_work, workers)), seconds=30)


@slow
@linux
@pytest.mark.parametrize("kind", ["workers", "replicas"])
def test_kills_under_load_lose_nothing_and_double_nothing(kind, shop, serve, request, tmp_path):
    """`PALATE_KILLS` says how many."""
    rng, done, stop = random.Random(0), [], threading.Event()
    if kind == "workers":
        store, servers = shop, [all_ready(serve("--workers", 2, "--snapshot-seconds", 0.2))]
    else:
        copy_store(shop, store := request.getfixturevalue("url"))
        servers = [serve("--snapshot-seconds", 0.2, store=store) for _ in range(2)]
    clients = [server.client for server in servers]

    def kill_one():
        if kind == "replicas":
            servers[victim := rng.randrange(2)].kill()
            servers[victim] = serve("--snapshot-seconds", 0.2, store=store)
            clients[victim] = servers[victim].client
            return
        started = worker_ids(servers[0])
        alive = [pid for pid in started if psutil.pid_exists(pid)]
        os.kill(rng.choice(alive), signal.SIGKILL)
        eventually(lambda: servers[0].log.read_text().count('"ready"') > len(started))

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, n, clients, done, stop) for n in range(4)]
        try:
            for _ in range(KILLS):
                enough = len(done) + rng.randrange(1, 30)
                eventually(lambda enough=enough: len(done) > enough)
                kill_one()
        finally:
            stop.set()
    assert [writer.exception() for writer in writers] == [None] * 4
    copy_store(store, tmp_path / "replay")  # without the snapshot
    with palate.Engine(tmp_path / "replay") as replay, palate.Engine(store) as from_snapshot:
        counts = replay.events().filter(pl.col("user").str.starts_with("web"))["user"].value_counts()
        assert dict(counts.rows()) == dict.fromkeys(done, 2)
        assert learned(from_snapshot) == learned(replay)
        for user in rng.choices(done, k=40):
            answer = rng.choice(servers).call("GET", f"/v1/user?user={user}", Connection="close")
            assert answer.json() == replay.user(user)


def test_while_another_process_holds_the_lock_lists_go_on_and_events_wait(shop, serve):
    server = serve()
    with ThreadPoolExecutor(1) as pool, contextlib.closing(sqlite3.connect(shop / "log.sqlite")) as db:
        db.execute("BEGIN IMMEDIATE")
        waiting = pool.submit(server.client.record, "ada", "mug")
        slates = [server.client.recommend("bob", 3) for _ in range(5)]
        assert [(slate.id, len(slate.items)) for slate in slates] == [(None, 3)] * 5
        assert not waiting.done()
        db.rollback()
        waiting.result()
    assert server.client.user("ada")["events"] == 1
    assert server.client.recommend("bob").id
    assert total(server, "palate_lists_without_slate_total") == 5
    with pytest.raises(palate.PalateError, match="as an event instead"):
        server.client.feedback(slates[0].id)


@slow
@linux
def test_on_a_full_disk_lists_go_on_and_events_are_refused(shop, serve):
    server, (_, most) = serve(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (2000, most))
    slate = server.client.recommend("ada", 3)
    assert (slate.id, len(slate.items)) == (None, 3)
    assert server.call("POST", "/v1/events", {"events": [{"user": "ada", "item": "mug"}]}).status == 503
    assert [server.call("GET", path).status for path in ("/healthz", "/healthz/lists")] == [503, 200]
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (most, most))
    server.wait()
    assert server.client.recommend("ada").id


@slow
def test_without_the_database_lists_go_on_and_events_are_refused(shop, url, postgres, serve):
    copy_store(shop, url)
    server = serve(store=url)
    before = server.client.recommend("viewer-1", 3)
    postgres.crash()
    try:
        slate = server.client.recommend("viewer-1", 3)
        assert (slate.id, len(slate.items), slate.personalised) == (None, 3, before.personalised)
        assert server.call("POST", "/v1/events", {"events": [{"user": "ada", "item": "mug"}]}).status == 503
        assert [server.call("GET", path).status for path in ("/healthz", "/healthz/lists")] == [503, 200]
        eventually(lambda: total(server, "palate_lag_seconds") > 2)
    finally:
        postgres.start()
    server.wait().client.feedback(before.id, before.items[:1])
    assert total(server, "palate_lag_seconds") < 2


@slow
def test_lists_and_events_go_on_during_an_import_and_its_undoing(place, serve, films, tmp_path):
    with palate.Engine(store := place("live"), policy="auto:sequence=false") as engine:
        engine.import_events(films)
    tailed(6000, 5000, 300_000).with_columns(pl.col("time") + 10**8).write_csv(tmp_path / "large.csv")
    server, served = serve(store=store), []

    def serve_during(*arguments):
        with subprocess.Popen([sys.executable, "-m", "palate", *map(str, arguments)]) as command:
            while command.poll() is None:
                slate = server.client.recommend(user := f"web-{len(served)}", 3)
                server.client.record(user, slate.items[0])
                assert slate.items[0] not in server.client.recommend(user, 3).items
                served.append(user)
                time.sleep(0.02)
        assert command.returncode == 0

    serve_during("import", store, tmp_path / "large.csv")
    eventually(lambda: server.client.stats()["events"] == len(films) + 300_000 + len(served))
    serve_during("undo", store, server.client.history()["change"][0])
    eventually(lambda: server.client.stats()["events"] == len(films) + len(served))
    assert len(served) > 20
    server.client.record("ada", "mug")  # a list that is looked up is for the time of the last record, a slate too
    with palate.Engine(store) as engine:
        assert server.client.user(served[-1]) == engine.user(served[-1])


def test_short_and_empty_lists_and_the_age_of_the_last_event_are_measured(shop, serve):
    server = serve()
    server.client.record("ada", "mug", time=time.time() - 3600)
    for candidates in ["mug"], ["mug"], None:
        server.client.recommend("bob", 2, candidates=candidates)
    server.client.recommend("bob", 2, where={"genre": "none"})
    assert [total(server, f"palate_{name}lists_total") for name in ("", "short_", "empty_")] == [4, 3, 1]
    assert total(server, "palate_last_event_age_seconds") < 3700
