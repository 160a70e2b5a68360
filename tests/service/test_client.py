"""The client's retries, against a server that fails as told."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise

import pytest

import palate
from palate import client as client_module

ANSWER = {"changed": 1, "slate": "1-a", "items": [], "personalised": False}


@pytest.fixture
def flaky(monkeypatch):
    """Returns a client, the sizes of the bodies that reached the server, and the client's pauses."""
    sizes, pauses, script = [], [], []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sizes.append(len(self.rfile.read(int(self.headers["Content-Length"]))))
            status, retry_after = script.pop(0) if script else (200, None)
            if status:  # else the answer is lost
                self.send_response_only(status)
                if retry_after:
                    self.send_header("Retry-After", retry_after)
                self.end_headers()
                self.wfile.write(json.dumps(ANSWER).encode())

        do_PUT = do_POST

    def start(*failures):
        script.extend(failures)
        return palate.Client(f"http://127.0.0.1:{server.server_port}"), sizes, pauses

    monkeypatch.setattr(client_module.time, "sleep", pauses.append)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield start
        server.shutdown()


@pytest.mark.parametrize("failure", [(None, None), (502, None), (503, None), (504, None)])
def test_a_call_that_may_have_arrived_is_repeated_only_if_that_is_harmless(failure, flaky):
    client, sizes, _ = flaky(*[failure] * 3)
    for call in client.recommend, lambda: client.put_items([{"item": "mug", "stock": 1}]):
        with pytest.raises(palate.StoreError):
            call()
    assert len(sizes) == 2
    client.record("ada", "mug")
    assert len(sizes) == 4


@pytest.mark.parametrize("status", [429, 503])
def test_a_refused_call_is_repeated_after_growing_pauses(status, flaky):
    client, _, pauses = flaky(*[(status, "1")] * 6)
    assert client.recommend().id == "1-a"
    assert (len(pauses), pauses[0] > 1, pauses[-1] > 7) == (6, True, True)
    assert all(earlier < later for earlier, later in pairwise(pauses))


def test_long_texts_go_in_batches_under_the_limit(flaky):
    client, sizes, _ = flaky()
    client.put_items([{"item": n, "text": "é" * 20_000} for n in range(100)])
    assert max(sizes) < 2**20 < 100 * 120_000 < sum(sizes)
