import contextlib
import resource
import socket
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.servers import Server, eventually

HEAD = b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4000000\r\n\r\n"


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:

        def open_to(server, sent=b""):
            line = stack.enter_context(socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])), 40))
            with contextlib.suppress(ConnectionError):
                line.sendall(sent)
            return line

        yield open_to


@pytest.mark.slow
def test_half_sent_requests_hold_little_and_not_for_long(serve, connect):
    server = serve()
    process, kept_alive = psutil.Process(server.process.pid), connect(server, b"HEAD /healthz HTTP/1.1\r\n\r\n")
    assert kept_alive.recv(999).startswith(b"HTTP/1.1 200")
    before = process.memory_info().rss
    silent, half_head = connect(server), connect(server, HEAD[:30])
    bodies = [connect(server, HEAD + b" " * 3_900_000) for _ in range(100)]
    assert process.memory_info().rss - before < 100e6
    assert server.client.recommend().items == []
    assert connect(server, b"GET / HTTP/1.1\r\nX: " + b"x" * 2**20).recv(12) == b"HTTP/1.1 431"
    assert {line.recv(12) for line in bodies} == {b"HTTP/1.1 408", b"HTTP/1.1 429"}
    assert (silent.recv(12), half_head.recv(12)) == (b"", b"HTTP/1.1 408")
    kept_alive.sendall(b"GET /healthz/ HTTP/1.1\r\n\r\n")  # it has idled for ten seconds by now
    assert kept_alive.recv(12) == b"HTTP/1.1 200"
    assert server.call("POST", "/v1/events/", '{"events": []}' + " " * 3_900_000).status == 200


@pytest.mark.slow
def test_idle_connections_cannot_take_every_descriptor(tmp_path, connect):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, limits[1]))
    try:
        server = Server(["serve", tmp_path / "shop", "--create"], tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    try:
        server.wait()
        lines = [time.sleep(0.001) or connect(server) for _ in range(400)]
        assert server.call("GET", "/v1/export").status == 200
        assert lines[0].recv(1) == b""
        assert psutil.Process(server.process.pid).num_fds() < 150
    finally:
        server.kill()


@pytest.mark.slow
def test_metrics_answer_while_the_store_is_stuck_and_the_queue_is_full(shop, serve):
    server = serve("--max-queue", 2)
    with ThreadPoolExecutor(2) as pool, contextlib.closing(sqlite3.connect(shop / "log.sqlite")) as db:
        events = server.client.stats()["events"]
        db.execute("BEGIN IMMEDIATE")
        for _ in range(2):
            pool.submit(server.client.record, "ada", "mug")
        eventually(lambda: b"palate_queued 2.0" in server.call("GET", "/metrics").data, 30)
        assert f"palate_events {events}.0".encode() in server.call("GET", "/metrics").data
        db.rollback()


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_health_fails_on_a_full_disk_and_recovers_without_traffic(shop, serve):
    server, (_, most) = serve(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (50_000, most))
    assert server.call("POST", "/v1/events", {"events": [{"user": n, "item": n} for n in range(3000)]}).status == 503
    time.sleep(1.5)
    assert (server.call("HEAD", "/healthz").status, server.call("GET", "/healthz").json()["status"]) == (
        503,
        "unwritable",
    )
    assert b"palate_ready 0.0" in server.call("GET", "/metrics").data
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (most, most))
    server.wait()


@pytest.mark.slow
def test_settings_that_would_not_fit_are_refused_and_the_old_ones_serve(shop, serve):
    server = serve(PALATE_MEMORY_GB="0.5")
    refused = server.call("PUT", "/v1/settings", {"policy": "pts:particles=1000,factors=256"})
    assert (refused.status, "GB of memory" in refused.json()["error"]) == (422, True)
    assert (server.client.configure()["policy"], len(server.client.recommend().items)) == ("auto", 10)


@pytest.mark.slow
def test_an_idle_connection_is_kept_for_as_long_as_was_asked(serve, connect):
    line = connect(serve("--keep-alive", 1), b"HEAD /healthz HTTP/1.1\r\n\r\n")
    assert line.recv(999).startswith(b"HTTP/1.1 200")
    assert line.recv(1) == b""
