"""JSON and arrays in one npz file: no pickle, replaced atomically, checked when read."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from palate.errors import DataError
from palate.files import PathLike, replacing


def packed(facts: Any) -> NDArray[np.uint8]:
    """JSON as an array, which can stand among others."""
    return np.frombuffer(json.dumps(facts).encode(), np.uint8)


def unpacked(array: NDArray[Any]) -> Any:
    return json.loads(array.tobytes())


def write_archive(path: PathLike, facts: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, facts=packed(facts), **arrays)


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    if member.compress_type != zipfile.ZIP_STORED:  # Palate compresses nothing, so no file of its own can expand
        raise zipfile.BadZipFile
    with archive.open(member) as file:
        array: NDArray[Any] = np.lib.format.read_array(file)
        if file.read(1):  # zipfile compares the checksum only on reaching a member's end
            raise zipfile.BadZipFile
        return array


def read_archive(path: PathLike) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as archive:
            arrays = {member.filename.removesuffix(".npy"): _array(archive, member) for member in archive.infolist()}
            return dict(unpacked(arrays.pop("facts"))), arrays
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # damage can surface as nearly any error, and the cure is always the same
        raise DataError(f"Cannot read {path}: it is damaged, or Palate did not write it. Save it again.") from error
