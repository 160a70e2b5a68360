"""JSON and arrays in one npz file: no pickle, replaced atomically, checked when read."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from palate.errors import DataError
from palate.files import PathLike, replacing


def write_archive(path: PathLike, facts: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, facts=np.frombuffer(json.dumps(facts).encode(), np.uint8), **arrays)


def read_archive(path: PathLike) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    try:
        with Path(path).expanduser().open("rb") as file:
            packed = zipfile.ZipFile(file)
            # Palate stores its members uncompressed, so no file of its own can expand.
            if any(member.compress_type != zipfile.ZIP_STORED for member in packed.infolist()) or packed.testzip():
                raise zipfile.BadZipFile
            file.seek(0)
            arrays = dict(np.load(file))
            return dict(json.loads(arrays.pop("facts").tobytes())), arrays
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # damage can surface as nearly any error, and the cure is always the same
        raise DataError(f"Cannot read {path}: it is damaged, or Palate did not write it. Save it again.") from error
