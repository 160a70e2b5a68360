"""SciPy's matrix product, for kernels. numba's own `np.dot` counts references, which a kernel does not."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

_SYMBOL, _INT = "palate_sgemm", ir.IntType(32)
binding.add_symbol(_SYMBOL, get_cython_function_address("scipy.linalg.cython_blas", "sgemm"))


@intrinsic
def multiply(_: Any, left: Any, right: Any, out: Any) -> Any:
    """`out[:] = left @ right`, in float32. Each factor is a contiguous matrix or the transpose of one."""
    assert out == types.float32[:, ::1]
    assert all(own.dtype == types.float32 and own.ndim == 2 and own.layout in "CF" for own in (left, right))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def pointer(value: Any) -> Any:
            return builder.bitcast(cgutils.alloca_once_value(builder, value), cgutils.voidptr_t)

        def described(kind: Any, value: Any) -> tuple[Any, list[Any], list[Any]]:
            """Whether BLAS is to transpose it, its shape, and its data and stride."""
            array, is_transposed = context.make_array(kind)(context, builder, value), kind.layout == "F"
            shape = [pointer(builder.trunc(own, _INT)) for own in cgutils.unpack_tuple(builder, array.shape)]
            data = [builder.bitcast(array.data, cgutils.voidptr_t), shape[not is_transposed]]
            return pointer(cgutils.int8_t(ord("NT"[is_transposed]))), shape, data

        (of_a, (rows, inner), a), (of_b, (_, columns), b), (_, _, c) = map(described, signature.args, args)
        one, zero = (pointer(ir.FloatType()(value)) for value in (1, 0))
        passed = [of_b, of_a, columns, rows, inner, one, *b, *a, zero, *c]  # BLAS reads by column: outᵀ = rightᵀ leftᵀ
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(passed))
        builder.call(cgutils.get_or_insert_function(builder.module, kind, _SYMBOL), passed)

    return types.none(left, right, out), generate
