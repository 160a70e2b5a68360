"""Sixteen float32 values as one value in a kernel.

LLVM will not vectorise a loop as short as a row of factors, and it will not keep a tile of a matrix in
registers unless told to. These operations say so outright. They compile to whatever the CPU has (one
AVX-512 register, two AVX2, four NEON), and they add in a fixed order.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from palate.kernels.arrays import Floats

LANES = 16
AHEAD = 24  # turns of a loop by which a `prefetch` should lead
_INDEX = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def padded(factors: int) -> int:
    """The width of a row that holds `factors` values: whole lanes, with zeros at the end."""
    return -(-factors // LANES) * LANES


def vectors(*shape: int) -> Floats:
    """Zeroed float32 rows of `shape[-1]` values, padded, each starting on a cache line."""
    shape = (*shape[:-1], padded(shape[-1]))
    spare = np.zeros(math.prod(shape) + LANES, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + math.prod(shape)].reshape(shape)


class _Lanes(types.Type):
    pass


_lanes = _Lanes("Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _VECTOR)


def _pointer(context: Any, builder: Any, signature: Any, args: Any, element: Any = types.float32) -> Any:
    kind = signature.args[0]
    assert kind == element[:, ::1], kind
    matrix = context.make_array(kind)(context, builder, args[0])
    first = cgutils.get_item_pointer(context, builder, kind, matrix, args[1:3], boundscheck=context.enable_boundscheck)
    return builder.bitcast(first, ir.VectorType(context.get_data_type(element), LANES).as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INDEX, len(order)), order))


def _spread(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _lanes:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    return _shuffle(builder, builder.insert_element(_VECTOR(ir.Undefined), scalar, _INDEX(0)), [0] * LANES)


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column : column + LANES]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args), align=4)

    return _lanes(matrix, types.intp, types.intp), generate


@intrinsic
def load_bytes(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The same, from a matrix of int8."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _pointer(context, builder, signature, args, types.int8)
        return builder.sitofp(builder.load(pointer, align=1), _VECTOR)

    return _lanes(matrix, types.intp, types.intp), generate


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """`matrix[row, column : column + LANES] = value`, for lanes or one number."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target = _pointer(context, builder, signature, args)
        builder.store(_spread(context, builder, value, args[3]), target, align=4)

    return types.none(matrix, types.intp, types.intp, value), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring `array[index]` into the cache, for which a loop would else wait. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(first, [args[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [address, _INDEX(0), _INDEX(3), _INDEX(1)])  # to read, to keep, and as data

    return types.none(array, types.intp), generate


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0]
        while half := vector.type.count // 2:
            halves = (_shuffle(builder, vector, list(range(at, at + half))) for at in (0, half))
            vector = builder.fadd(*halves)
        return builder.extract_element(vector, _INDEX(0))

    return types.float32(_lanes), generate


def _define(operations: tuple[Any, ...], instruction: str) -> None:
    """Arithmetic between lanes, and between lanes and a number."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = (_spread(context, builder, *pair) for pair in zip(signature.args, args, strict=True))
        return getattr(builder, instruction)(left, right, flags=("contract",))

    for operation in operations:
        type_callable(operation)(lambda _: lambda left, right: _lanes if _lanes in (left, right) else None)
        for pair in (_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes):
            lower_builtin(operation, *pair)(generate)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv,), "fdiv")
