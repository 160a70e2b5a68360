"""The Dockerfile's steps, outside a container: its variables, its warm cache, its command and its health check."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from palate.kernels.sources import PACKAGE
from tests.servers import Server, eventually
from tests.support import second_order

DOCKERFILE = (Path(__file__).parents[2] / "Dockerfile").read_text()
# Without this capability, root too is bound by a folder's mode.
BOUND_BY_MODES = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
DEFAULT_USE = """
import os, palate, polars as pl
from numba.core import event
from palate.warming import warm_requests

assert not os.access(os.environ["PALATE_CACHE"], os.W_OK) and palate.__file__.startswith(os.getcwd())
with event.install_recorder("numba:compile") as compiles:
    with palate.Engine("store") as engine:
        engine.import_events("log.parquet")
        assert "sequence" in engine.stats()["signals"]
        engine.put_items([{"item": n, "brand": f"b{n % 3}", "price": n + 1, "stock": 9} for n in range(40)])
        engine.put_placement("sale", like="trending", boosts=[{"where": {"brand": "b1"}, "by": 2}], value="price")
        for placement in [own["name"] for own in engine.placements()]:
            given = {"placement": placement, "candidates": range(30) if placement == "search" else None}
            engine.recommend(7, **given)
            slate = engine.recommend("guest", context={"item": [1, 5]}, cap={"brand": 2}, explain=True, **given)
            engine.feedback(slate.id, slate.items[1:2])
        for kind in "view", "purchase", "refund", "dislike":
            engine.record(7, 3, kind=kind)
        engine.merge("guest", 7)
        engine.recommend_all(2), engine.similar(3), engine.user(7), engine.item(3), engine.onboard(7)
        engine.erase(8)
        engine.refit()
    with palate.Engine() as large:
        large.import_events(pl.DataFrame({"user": [n % 50 for n in range(17_000)], "item": range(17_000)}))
        large.recommend(1), large.recommend(1, context={"item": 5}, diversity=0.3)
    palate.backtest("log.parquet", visits=50)
    warm_requests("auto", "click")
print(sorted({own.data["dispatcher"].py_func.__qualname__ for _, own in compiles.buffer}))
"""


def instruction(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)[-1]


def health(port):
    command = json.loads(instruction("HEALTHCHECK").partition("CMD ")[2].replace("8000", port))
    return subprocess.run([sys.executable, *command[1:]], capture_output=True).returncode


@pytest.mark.slow
def test_after_the_images_steps_another_install_compiles_nothing_from_a_read_only_cache(python, tmp_path):
    cpu = instruction("ARG").partition("=")[2] if os.uname().machine == "x86_64" else "generic"
    variables = dict(pair.split("=") for pair in shlex.split(instruction("ENV").replace("$CPU", cpu)))
    variables |= {"PALATE_CACHE": str(tmp_path / "cache"), "NUMBA_BOUNDSCHECK": "0"}
    warmed = python("-m", *instruction("RUN").split(), "--json", **variables)
    assert json.loads(warmed.stdout)["cache"] == str(tmp_path / "cache")

    subprocess.run(["chmod", "-R", "a-w", tmp_path / "cache"], check=True)
    shutil.copytree(PACKAGE, tmp_path / "palate", copy_function=shutil.copy)
    second_order().write_parquet(tmp_path / "log.parquet")
    command = [*BOUND_BY_MODES, sys.executable, "-c", DEFAULT_USE]
    used = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True)
    assert used.stdout == "[]\n", used.stdout + used.stderr

    server = Server([json.loads(instruction("CMD"))[0], tmp_path / "store"], tmp_path, **variables)
    port = server.url.rpartition(":")[2]
    try:
        eventually(lambda: health(port) == 0, seconds=60)
    finally:
        server.kill()
    assert health(port) == 1
