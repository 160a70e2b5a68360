"""A snapshot: learned state as arrays and JSON. It is only a cache, so one that fails any check is discarded.

Its file has each array at full capacity, and then a JSON index with checksums. Spare capacity is a hole, which takes no
disk. Large arrays are mapped rather than read: processes share their pages until one writes to them.
"""

import json
import math
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np

from palate.kernels.arrays import CHUNK, Array, bytes_of

Piece = tuple[int, Any]
"""A position in the file, and the bytes there."""

_END = struct.Struct("<QI")  # the index's length and checksum
_VOID = int.from_bytes(b"void")


def pieces_of(saved: dict[str, Any], arrays: dict[str, Array]) -> Iterator[Piece]:
    """They are views of the arrays."""
    places, sums, position = {}, [], 0
    for path, array in arrays.items():
        places[path], raw = (array.dtype.str, array.shape, position), bytes_of(array)
        for at in range(0, len(raw), CHUNK):
            sums.append((position + at, len(piece := raw[at : at + CHUNK]), zlib.crc32(piece.data)))
            if len(piece) == len(raw) or piece.any():
                yield position + at, piece.data
        position += -(-len(raw) // 64) * 64  # so that rows still start on cache lines
    index = json.dumps([saved, places, sums]).encode()
    for at in range(0, len(index), CHUNK):  # it holds every id, and a database bounds the size of one value
        yield position + at, index[at : at + CHUNK]
    yield position + len(index), _END.pack(len(index), zlib.crc32(index))


def write(file: BinaryIO, pieces: Iterable[Piece]) -> None:
    for position, piece in pieces:
        file.seek(position)
        file.write(piece)


def _checked(file: BinaryIO, length: int, checksum: int) -> bytes:
    if zlib.crc32(raw := file.read(length)) != checksum:
        raise ValueError("a checksum differs")
    return raw


def _seek_index(file: BinaryIO) -> tuple[int, int]:
    end = file.seek(-_END.size, os.SEEK_END)
    length, checksum = _END.unpack(file.read())
    file.seek(end - length)
    return length, checksum


def void(file: BinaryIO) -> None:
    """Overwrite the index, which holds every id and attribute, and leave the arrays to whoever has them mapped."""
    file.write(bytes(_seek_index(file)[0]) + _END.pack(0, _VOID))


def read(file: BinaryIO) -> tuple[dict[str, Any], dict[str, Array]]:
    """Raises ValueError or OSError for a damaged one. One that was voided holds nothing."""
    length, checksum = _seek_index(file)
    if (length, checksum) == (0, _VOID):
        return {}, {}
    saved, places, sums = json.loads(_checked(file, length, checksum))
    for position, *check in sums:
        file.seek(position)
        _checked(file, *check)
    return saved, {path: _array(file, np.dtype(kind), tuple(shape), at) for path, (kind, shape, at) in places.items()}


def _array(file: BinaryIO, kind: np.dtype[Any], shape: tuple[int, ...], position: int) -> Array:
    if (size := kind.itemsize * math.prod(shape)) > CHUNK:
        return np.asarray(np.memmap(file, kind, "c", position, shape))
    file.seek(position)
    return np.frombuffer(file.read(size), kind).reshape(shape)
