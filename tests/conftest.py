import contextlib
import io
import os
import secrets
import shutil
import subprocess
import sys
import time
import warnings
from pathlib import Path
from unittest import mock

# Kernels check their bounds, in every process that a test starts too: so all share one cache.
os.environ["NUMBA_BOUNDSCHECK"] = "1"

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

import palate
from palate import cli
from palate.data.synthetic import cinema
from tests import databases
from tests.browser import launch
from tests.servers import Server

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.register_profile("long", deadline=None, max_examples=3000, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"real_data", "page"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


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


@pytest.fixture(autouse=True, scope="session")
def usual_priority():
    """Commands run within this process, and some would lower its priority for good."""
    with mock.patch("os.nice", return_value=0, create=True):
        yield


@pytest.fixture
def still_clock(monkeypatch):
    """For comparing stores that were filled at different moments."""
    now = time.time_ns()
    monkeypatch.setattr(time, "time_ns", lambda: now)


@pytest.fixture
def python(tmp_path):
    """Run Python in a scratch folder, and return the finished process."""

    def run(*arguments, **variables):
        environment = os.environ | variables
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600)

    return run


@pytest.fixture
def palate_cli(tmp_path):
    """Run a command in the scratch folder, within this process. The result is like that of `python`."""

    def run(*arguments, **variables):
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        with (
            contextlib.chdir(tmp_path),
            mock.patch.dict(os.environ, variables),
            mock.patch.multiple(sys, argv=["palate", *map(str, arguments)], stdout=out, stderr=err),
            mock.patch("gc.freeze"),
            warnings.catch_warnings(action="default", category=palate.PalateWarning),
            pytest.raises(SystemExit) as ended,
        ):
            cli.main()
        printed = (stream.buffer.getvalue().decode() for stream in (out, err))
        return subprocess.CompletedProcess(arguments, ended.value.code or 0, *printed)

    return run


@pytest.fixture
def serve(tmp_path):
    """Start `palate serve` on the store `shop` in the scratch folder."""
    servers = []

    def start(*flags, store=tmp_path / "shop", **variables):
        servers.append(Server(["serve", store, "--create", *flags], tmp_path, **variables))
        return servers[-1].wait()

    yield start
    for server in servers:
        server.kill()


@pytest.fixture(scope="session")
def first_shop(tmp_path_factory, films):
    with palate.Engine(store := tmp_path_factory.mktemp("first") / "shop") as engine:
        engine.import_events(films)
        engine.put_items([{"item": film, "genre": genre} for film, genre in cinema(users=1).genres.items()])
    return store


@pytest.fixture
def shop(tmp_path, first_shop):
    """A store of the films, with their genres."""
    return shutil.copytree(first_shop, tmp_path / "shop")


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


@pytest.fixture(scope="module")
def browser(request):
    """Not for the whole session, because no other event loop can run beside Playwright's."""
    name = getattr(request, "param", "chromium")
    with sync_playwright() as playwright, contextlib.closing(launch(playwright, name)) as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A browser's page that fails the test on an alert, a script's error, or a request to another host."""
    surprises, urls = [], []
    credentials = {"username": "me", "password": "admin-key"}
    with browser.new_context(http_credentials=credentials, ignore_https_errors=True) as context:
        context.on("dialog", lambda dialog: surprises.append(dialog))
        context.on("weberror", lambda failure: surprises.append(failure.error))
        context.on("request", lambda request: urls.append(request.url))
        yield context.new_page()
    own = "http://127.0.0.1:", "https://127.0.0.1:", "https://localhost:", "file:", "data:"
    assert surprises + [url for url in urls if not url.startswith(own) or url.endswith("/x")] == []
