"""The source files that a kernel's machine code can depend on: its own, and all that those import from the package.

numba compiles in the callees and the constants of other files, and does not notice when they change.
"""

import functools
import hashlib
import re
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
_FROM_IMPORT = re.compile(r"from (palate[\w.]*) import (\([^)]*\)|.*)")
_PLAIN_IMPORT = re.compile(r"import (palate[\w.]*)")


@functools.cache
def _text(source: Path) -> str:
    return source.read_text("utf-8")


@functools.cache
def _file_of(module: str) -> Path | None:
    path = PACKAGE.joinpath(*module.split(".")[1:])
    return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()), None)


@functools.cache
def _imports(source: Path) -> set[Path]:
    files = [_file_of(module) for module in _PLAIN_IMPORT.findall(_text(source))]
    for module, names in _FROM_IMPORT.findall(_text(source)):
        for name in re.findall(r"(\w+)(?: as \w+)?", re.sub("#.*", "", names)):
            submodule = _file_of(f"{module}.{name}") if name.islower() else None  # some file systems ignore case
            files.append(submodule or _file_of(module))
    return set(filter(None, files))


def dependencies(source: Path) -> set[Path]:
    """With the file itself."""
    found = {source}
    waiting = [source]
    while waiting:
        new = _imports(waiting.pop()) - found
        found |= new
        waiting += new
    return found


@functools.cache
def digest_of(source: Path) -> str:
    """It depends neither on where the package is installed, nor on when."""
    digest = hashlib.sha256(_text(source).encode())
    for dependency in sorted(dependencies(source)):
        digest.update(_text(dependency).encode())
    return digest.hexdigest()
