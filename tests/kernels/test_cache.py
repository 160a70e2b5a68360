import ast
import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from palate.kernels.sources import PACKAGE, dependencies

COUNTING = """
import json, palate
from numba.core import event
with event.install_recorder("numba:run_pass") as passes:
    {}
print(json.dumps([bool(passes.buffer), result, palate.__file__]))
"""
PROBE = COUNTING.format("import palate.probe; result = palate.probe.size()")
SIMULATION = COUNTING.format(
    "import polars as pl; data = pl.DataFrame({'user': [1, 1, 2], 'item': [1, 2, 1], 'rating': [5, 1, 3]}); "
    "result = palate.simulate(data, 'popular', steps=300, runs=1).table['regret'][0] > 0"
)
PROBE_FILES = {
    "sizes.py": "SIZE = 3\n",
    "between.py": "from palate import (\n    sizes,  # by its package\n)\n\nSIZE = sizes.SIZE\n",
    "probe.py": "from palate.between import SIZE\nfrom palate.kernels.jit import kernel\n\n"
    "@kernel\ndef size():\n    return SIZE\n",
}


def install(folder):
    """A copy of the package, with one more kernel, whose constant comes from a file without kernels."""
    package = shutil.copytree(PACKAGE, folder / "palate")
    for name, text in PROBE_FILES.items():
        (package / name).write_text(text)
    return package


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def run(python, tmp_path):
    """Whether a script compiled anything under that install, and its result."""

    def run(package, script=PROBE, **variables):
        variables = {"PALATE_CACHE": str(tmp_path / "cache"), "PYTHONPATH": str(package.parent)} | variables
        done = python("-c", script, **variables)
        assert done.returncode == 0, done.stderr
        compiled, result, source = json.loads(done.stdout)
        assert source == str(package / "__init__.py")
        return compiled, result

    return run


def test_the_cache_follows_an_edited_constant_and_neither_path_nor_time(run, tmp_path):
    first, second = install(tmp_path / "first"), install(tmp_path / "second")
    os.utime(second / "probe.py", (1, 1))
    assert run(first) == (True, 3)
    assert run(second) == (False, 3)
    edit(second / "sizes.py", "3", "40")
    assert run(second) == (True, 40)


@pytest.mark.slow
def test_a_second_run_compiles_nothing_and_an_edited_kernel_never_runs_stale(run, tmp_path):
    package = install(tmp_path / "first")
    assert run(package, SIMULATION) == (True, False)
    assert run(package, SIMULATION) == (False, False)
    edit(package / "policies/popular.py", "= state.mean[item]", "= -state.mean[item]")
    assert run(package, SIMULATION) == (True, True)
    edit(package / "kernels/selection.py", "top(scores, word(rng), chosen)", "chosen[0] = 0")
    assert run(package, SIMULATION) == (True, False)


@pytest.mark.slow
def test_another_cpu_or_a_damaged_file_compiles_again(run, tmp_path):
    package = install(tmp_path / "first")
    run(package)
    (code,) = (tmp_path / "cache").rglob("*.code")
    code.write_bytes(code.read_bytes()[:-9] + bytes(9))
    assert [run(package), run(package)] == [(True, 3), (False, 3)]
    assert run(package, NUMBA_CPU_NAME="generic") == (True, 3)


@pytest.mark.slow
def test_processes_that_need_the_same_kernel_compile_it_once(run, tmp_path):
    package = install(tmp_path / "first")
    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(run, [package] * 3)) == [(False, 3), (False, 3), (True, 3)]


@pytest.mark.slow
def test_it_runs_with_nowhere_to_keep_a_cache(run, tmp_path):
    (tmp_path / "file").touch()  # no folder can be made under a file, not even by root
    package, nowhere = install(tmp_path / "first"), str(tmp_path / "file/home")
    assert run(package, HOME=nowhere, XDG_CACHE_HOME=nowhere, PALATE_CACHE="") == (True, 3)
    assert not list(tmp_path.rglob("*.code"))


def test_only_unused_folders_of_other_code_are_pruned(run, tmp_path):
    stale, recent, foreign = (tmp_path / "cache" / (digit * 16) for digit in "abc")
    for folder in stale / "callees", recent / "callees", foreign / "notes":
        folder.mkdir(parents=True)
    for folder in stale, foreign:
        os.utime(folder, (0, time.time() - 8 * 86_400))
    run(install(tmp_path / "first"))
    assert [folder.exists() for folder in (stale, recent, foreign)] == [False, True, True]


def test_every_import_that_pythons_parser_finds_is_followed():
    def file_of(*parts):
        path = PACKAGE.parent.joinpath(*parts)
        return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()), None)

    for source in PACKAGE.rglob("*.py"):
        imported = set()
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, source
                parts = node.module.split(".")
                imported |= {file_of(*parts, alias.name) or file_of(*parts) for alias in node.names}
            elif isinstance(node, ast.Import):
                imported |= {file_of(*alias.name.split(".")) for alias in node.names}
        assert imported - {None} <= dependencies(source), source
    assert PACKAGE / "policies/auto/state.py" in dependencies(PACKAGE / "policies/auto/learning.py")
