import json
import shutil
from pathlib import Path

import numpy as np

import palate
from palate.kernels.jit import kernel
from palate.kernels.selection import top

COUNT_COMPILES = """
import json, palate, polars as pl
from numba.core import event
data = pl.DataFrame({"user": [1, 1, 2], "item": [1, 2, 1], "rating": [5, 1, 3]})
with event.install_recorder("numba:run_pass") as compiles:
    result = palate.simulate(data, "popular", steps=300, runs=1)
print(json.dumps([len(compiles.buffer), result.table["regret"][0], palate.__file__]))
"""


def test_a_second_run_compiles_nothing_and_an_edited_kernel_never_runs_stale(python, tmp_path):
    package = shutil.copytree(Path(palate.__file__).parent, tmp_path / "palate")

    def run():
        compiles, regret, source = json.loads(python("-c", COUNT_COMPILES, PALATE_CACHE=str(tmp_path / "cache")).stdout)
        assert Path(source).resolve().parent == package
        return compiles > 0, regret > 0

    def edit(name, old, new):
        (package / name).write_text((package / name).read_text().replace(old, new))

    assert run() == (True, False)
    assert run() == (False, False)
    edit("policies/popular.py", "= state.mean[item]", "= -state.mean[item]")
    assert run() == (True, True)
    edit("kernels/selection.py", "top(scores, word(rng), chosen)", "chosen[0] = 0")
    assert run() == (True, False)


def test_it_runs_with_nowhere_to_keep_a_cache(python, tmp_path):
    (tmp_path / "file").touch()  # no folder can be made under a file, not even by root
    nowhere = str(tmp_path / "file/home")
    done = python("-c", COUNT_COMPILES, HOME=nowhere, XDG_CACHE_HOME=nowhere, PALATE_CACHE="")
    assert json.loads(done.stdout)[1] == 0
    assert not list(Path(palate.__file__).parent.rglob("*.nbi"))


def test_it_runs_if_numba_drops_the_private_attribute_that_it_uses(python):
    renamed = "import numba.core.caching as c; import numba.core.dispatcher as d\n"
    renamed += "d.Dispatcher.enable_caching = lambda self: setattr(self, '_cache', c.NullCache())\n"
    assert python("-c", renamed + "import palate.kernels.selection").returncode == 0


def test_a_callee_has_machine_code_only_in_its_caller():
    def outer(scores, best):
        top(scores, np.uint64(0), best)

    scores, best = np.random.default_rng(0).random(100), np.zeros(5, np.int64)
    kernel(outer)(scores, best)
    assert best.tolist() == np.argsort(-scores)[:5].tolist()
    assert top.callee.overloads
    for compiled in top.callee.overloads.values():
        assert not list(compiled.library.get_defined_functions())
