"""A real server on a free loopback port."""

import contextlib
import json
import os
import re
import subprocess
import sys
import time

import psutil
import urllib3

import palate


def eventually(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def is_at_work(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def shell(command, folder=None):
    """What a command from a page prints. An answer of 400 or more fails it."""
    environment = os.environ | {"no_proxy": "*", "PALATE_ADMIN_KEY": "admin-key"}
    script = f'set -e; curl() {{ command curl -sS --fail-with-body "$@"; }}\n{command}'
    done = subprocess.run(["bash", "-c", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, (command, done.stdout, done.stderr)
    return done.stdout


class Server:
    def __init__(self, arguments, folder, **variables):
        defaults = {f"PALATE_{name}": "" for name in ("SITE_KEY", "SERVER_KEY", "ADMIN_KEY", "TOKEN_SECRET")}
        self.log = folder / f"server-{time.monotonic_ns()}.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "palate", *map(str, arguments), "--port", "0"],
                env=os.environ | defaults | variables,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        found = re.search(r"http://[\d.]+:\d+", self.process.stdout.readline())
        assert found, self.log.read_text()
        self.url, self.pool = found[0], urllib3.PoolManager(maxsize=64, retries=False, timeout=120)
        self.client = palate.Client(self.url, variables.get("PALATE_ADMIN_KEY"), retries=0)

    def wait(self):
        eventually(lambda: self.call("GET", "/healthz").status == 200)
        return self

    def call(self, method, path, body=None, **headers):
        raw = json.dumps(body) if isinstance(body, dict) else body
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.pool.request(method, self.url + path, body=raw, headers=named)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
