import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

# Kernels in this process check their bounds. Commands run by `palate_cli` are compiled as users get them.
os.environ["NUMBA_BOUNDSCHECK"] = "1"

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

import palate
from palate.data.synthetic import cinema
from tests import databases
from tests.servers import Server

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.register_profile("long", deadline=None, max_examples=3000, database=None)
settings.load_profile("seeded")


def pytest_make_parametrize_id(val, argname):
    """Keep bytes out of a test's id: a compressed file holds the time, and parallel workers must agree on ids."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("PALATE_DATA"):
        pytest.skip("set PALATE_DATA to the folder of real data sets")
    return Path(os.environ["PALATE_DATA"])


@pytest.fixture(scope="session")
def ml_1m(real_data):
    return palate.read(real_data / "ml-1m/ratings.tsv")


@pytest.fixture(scope="session")
def films():
    return cinema(users=150).ratings


@pytest.fixture
def still_clock(monkeypatch):
    """For comparing stores that were filled at different moments."""
    now = time.time_ns()
    monkeypatch.setattr(time, "time_ns", lambda: now)


@pytest.fixture
def python(tmp_path):
    """Run Python in a scratch folder, and return the finished process."""

    def run(*arguments, **variables):
        environment = os.environ | {"NUMBA_BOUNDSCHECK": "0"} | variables
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600)

    return run


@pytest.fixture
def palate_cli(python):
    return lambda *arguments, **variables: python("-m", "palate", *arguments, **variables)


@pytest.fixture
def serve(tmp_path):
    """Start `palate serve` on the store `shop` in the scratch folder."""
    servers = []

    def start(*flags, store=tmp_path / "shop", **variables):
        servers.append(Server(["serve", store, *flags], tmp_path, **variables))
        return servers[-1].wait()

    yield start
    for server in servers:
        server.kill()


@pytest.fixture
def shop(tmp_path, films):
    """A store of the films, with their genres."""
    with palate.Engine(tmp_path / "shop") as engine:
        engine.import_events(films)
        engine.put_items([{"item": film, "genre": genre} for film, genre in cinema(users=1).genres.items()])
    return tmp_path / "shop"


@pytest.fixture(scope="session")
def postgres():
    if not databases.programs():
        pytest.skip("install PostgreSQL's server to test stores on it")
    server = databases.Postgres()
    yield server
    server.close()


@pytest.fixture
def url(postgres):
    """Of a new store on PostgreSQL."""
    return f"{postgres.url}?schema=test_{secrets.token_hex(4)}"


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    """From a name to where a new store of that name is, on each backend in turn."""
    if request.param == "sqlite":
        return lambda name: tmp_path / name
    url = request.getfixturevalue("url")
    return lambda name: f"{url}_{name}"


@pytest.fixture
def page():
    """A browser's page that fails the test on an alert, a script's error, or a request to another host."""
    with sync_playwright() as playwright:
        browser, surprises, urls = playwright.chromium.launch(executable_path=shutil.which("chromium")), [], []
        page = browser.new_page(http_credentials={"username": "me", "password": "admin-key"})
        for event in "dialog", "pageerror":
            page.on(event, lambda what: surprises.append(what))
        page.on("request", lambda request: urls.append(request.url))
        yield page
        own = "http://127.0.0.1:", "file:"
        assert surprises + [url for url in urls if not url.startswith(own) or url.endswith("/x")] == []
