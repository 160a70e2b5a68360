"""Writing a file whole or not at all, and for its owner alone: what Palate writes names people."""

import contextlib
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from palate.errors import DataError

PathLike = str | os.PathLike[str]
PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700


def create_file(path: Path, like: Path) -> None:
    """An empty file with the permissions and the owner of `like`, or if there is no such file, a private one."""
    path.touch(PRIVATE_FILE, exist_ok=False)
    with contextlib.suppress(OSError, AttributeError):  # only root can give a file away, and Windows has no owners
        model = like.stat()
        path.chmod(stat.S_IMODE(model.st_mode))
        os.chown(path, model.st_uid if os.geteuid() == 0 else -1, model.st_gid)


@contextmanager
def drafting(path: PathLike, like: Path | None = None) -> Iterator[Path]:
    """The path of a draft, which takes the place of `path` once it is complete and on disk.

    It has the permissions of the file that it replaces, or if there is none, those of `like`.
    """
    path = Path(path).expanduser().resolve()
    draft = path.parent / f".{path.name}.{secrets.token_hex(4)}.draft"
    try:
        create_file(draft, like if like and not path.exists() else path)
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
def replacing(path: PathLike, like: Path | None = None) -> Iterator[BinaryIO]:
    """Open a draft of `path`."""
    with drafting(path, like) as draft, draft.open("wb") as file:
        yield file
