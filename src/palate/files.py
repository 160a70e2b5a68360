"""Writing a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from palate.errors import DataError

PathLike = str | os.PathLike[str]


@contextmanager
def drafting(path: PathLike) -> Iterator[Path]:
    """The path of a draft, which takes the place of `path` once it is complete and on disk."""
    path = Path(path).expanduser().resolve()
    draft = path.parent / f".{path.name}.{secrets.token_hex(4)}.draft"
    try:
        draft.touch()
        try:
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a draft of `path`."""
    with drafting(path) as draft, draft.open("wb") as file:
        yield file
