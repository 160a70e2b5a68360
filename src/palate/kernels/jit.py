"""Compiling, and handing state to compiled code by address.

A state is a NamedTuple of arrays, numbers and further NamedTuples. `Pinned` writes where its arrays are into
one table of words, and a kernel receives the table's address and reads `state.field` from it. Every state is
thus one pointer wide: a call from Python converts no arrays, and a loop compiled once can drive any policy.
"""

import contextlib
import gc
import hashlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import event, imputils
from numba.core.typing.templates import AttributeTemplate
from numba.core.typing.templates import signature as signature_of
from numba.extending import NativeValue, infer_getattr, intrinsic, models, register_model, unbox
from numba.np.arrayobj import populate_array

from palate.kernels.linking import CalleeCompiler, Kernel, Slicer
from palate.progress import progress_bar

F = TypeVar("F", bound=Callable[..., Any])
S = TypeVar("S")
WORD = ir.IntType(64)
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}, "_nrt": False}


class _Announcer(event.Listener):
    """Shows a bar while a kernel compiles. numba compiles one at a time, and its callees within it."""

    def __init__(self) -> None:
        self._open: list[contextlib.ExitStack] = []

    def on_start(self, compiling: Any) -> None:
        ours = not self._open and str(compiling.data["dispatcher"].py_func.__module__).startswith("palate.")
        self._open.append(stack := contextlib.ExitStack())
        stack.enter_context(progress_bar("Compiling (first use only)", None, ours))
        if ours and gc.isenabled():  # the collector would search numba's heap again and again, for a tenth of the time
            gc.disable()
            stack.callback(gc.enable)

    def on_end(self, compiling: Any) -> None:
        self._open.pop().close()


event.register("numba:compile", _Announcer())


def kernel(function: F, inline: bool = False) -> F:
    """Compile on first use. A kernel holds no GIL, allocates nothing and counts no references."""
    compiled: Any = Kernel(function, forceinline=inline, no_cfunc_wrapper=True, **_OPTIONS)
    return compiled


def inline(function: F) -> F:
    """A small kernel that is pasted into its callers."""
    return kernel(function, inline=True)


def slicer(function: F) -> F:
    """A small kernel that returns parts of arrays, which numba allows only if it is pasted in before it is typed."""
    return cast(F, Slicer(function))


def shared(function: F) -> F:
    """A function that kernels paste in, and that stays plain Python when Python calls it."""
    return numba.extending.register_jitable(forceinline=True, _nrt=False, pipeline_class=CalleeCompiler)(function)


def by_state(**kernels: Any) -> Any:
    """A function for kernels, which pastes in the one of `kernels` that is named after its first argument's class."""

    def call(*arguments: Any) -> Any:
        raise NotImplementedError

    options = _OPTIONS | {"forceinline": True, "pipeline_class": CalleeCompiler}
    choose = numba.extending.overload(call, jit_options=options, strict=False)
    choose(lambda *arguments: kernels[arguments[0].label].py_func)
    return call


def in_turn(steps: Sequence[F]) -> F:
    """A function for kernels, which calls each of `steps` with its arguments."""
    first, *rest = steps
    if not rest:
        return first
    others = in_turn(rest)

    def both(*arguments: Any) -> None:
        first(*arguments)
        others(*arguments)

    return cast(F, shared(both))


def direct(function: F) -> F:
    """A kernel whose arguments always have the same types. A call skips numba's check of them, which is slow."""
    entry: Any = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        entry = entry or compile_for(function, *arguments).entry_point
        return entry(*arguments)

    return call  # type: ignore[return-value]


def is_kernel(function: Any) -> bool:
    return numba.extending.is_jitted(function)


class _Table(types.Type):
    """numba's type for a pinned state: for each field, its type and its first word in the table."""

    def __init__(self, label: str, fields: tuple[tuple[str, Any, int], ...]) -> None:
        self.label, self.fields = label, {name: (kind, offset) for name, kind, offset in fields}
        super().__init__(f"{label}_{hashlib.sha256(str(fields).encode()).hexdigest()[:12]}")


class Pinned:
    """A state that kernels reach by address. It keeps the arrays alive, and reads like the state.

    In its table, an array takes its address and shape, a number its bits, and a nested state its own words.
    """

    def __init__(self, state: Any) -> None:
        fields, words = [], list[int]()
        vars(self).update(state._asdict())
        for name, value in zip(state._fields, state, strict=True):
            if isinstance(value, tuple):
                part = vars(self)[name] = Pinned(value)
                kind, own = part._numba_type_, part._words.tolist()
            elif isinstance(value, np.ndarray):
                assert value.flags.c_contiguous, name
                kind = types.Array(numba.from_dtype(value.dtype), value.ndim, "C")
                own = [value.ctypes.data, *value.shape]
            elif isinstance(value, float):
                kind, own = types.float64, [int(np.float64(value).view(np.int64))]
            elif isinstance(value, int):
                kind, own = types.int64, [value]
            else:
                continue  # an object that only Python uses
            fields.append((name, kind, len(words)))
            words += own
        self._numba_type_: _Table = _Table(type(state).__name__, tuple(fields))
        self._words: Any = np.array(words, np.int64)
        self.address: int = self._words.ctypes.data


def pin(state: S) -> S:
    """`state` in the form that is cheapest to pass to a kernel, as are the states nested in it."""
    return cast(S, Pinned(state))


def address_of_state(pinned: Any) -> int:
    return cast(Pinned, pinned).address


@register_model(_Table)
class _TableModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Table) -> None:
        super().__init__(manager, kind, WORD)


@unbox(_Table)
def _unbox_table(kind: _Table, pinned: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(pinned, "address")
    value = c.pyapi.long_as_longlong(address)
    c.pyapi.decref(address)
    return NativeValue(value)


@infer_getattr
class _TableFields(AttributeTemplate):
    key = _Table

    def generic_resolve(self, table: _Table, name: str) -> Any:
        return table.fields[name][0] if name in table.fields else None


@imputils.lower_getattr_generic(_Table)
def _read_field(context: Any, builder: Any, table: _Table, address: Any, name: str) -> Any:
    kind, offset = table.fields[name]
    start = builder.add(address, WORD(8 * offset))
    if isinstance(kind, _Table):
        return start

    def word(index: int, as_type: Any = WORD) -> Any:
        value = builder.load(builder.inttoptr(builder.add(start, WORD(8 * index)), as_type.as_pointer()))
        # A table never changes, so the compiler may hoist these loads out of loops that write to arrays.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if not isinstance(kind, types.Array):
        return word(0, context.get_value_type(kind))
    element = context.get_data_type(kind.dtype)
    shape = [word(1 + axis) for axis in range(kind.ndim)]
    strides = [WORD(context.get_abi_sizeof(element))]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    populate_array(array, word(0, element.as_pointer()), shape, strides, strides[-1], meminfo=None)
    return array._getvalue()


def field_reader(name: str) -> Any:
    """A function for kernels, which gives that field of a pinned state."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _read_field(context, builder, signature.args[0], args[0], name)

    return intrinsic(
        lambda _, table: (signature_of(table.fields[name][0], table), generate) if isinstance(table, _Table) else None
    )


def compile_for(function: Any, *examples: Any) -> Any:
    """Compile a kernel, or load it from the cache, for arguments like `examples`."""
    signature = tuple(numba.typeof(example) for example in examples)
    function.compile(signature)
    return function.overloads[signature]


def address_of(function: Any, state: Any, example: Any) -> int:
    """Where the machine code of `function(state, example)` starts, for a `caller` to jump to."""
    compiled = compile_for(function, state, example)
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def caller(returns: type | None, example: Any) -> Any:
    """A function `call(code, state, argument)` for kernels: run what `address_of` gave, on a state's address.

    In plain Python, `code` is any function and `state` any object.
    """
    result = types.none if returns is None else numba.typeof(returns())
    passed = (types.int64, numba.typeof(example))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convention = context.call_conv
        code = builder.inttoptr(args[0], convention.get_function_type(result, passed).as_pointer())
        status, value = convention.call_function(builder, code, result, passed, args[1:])
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return value

    jump = intrinsic(lambda _, code, state, argument: (result(types.int64, *passed), generate))

    def call(code: Any, state: Any, argument: Any) -> Any:
        return code(state, argument)

    @numba.extending.overload(call, inline="always", strict=False)
    def _(code: Any, state: Any, argument: Any) -> Any:
        return lambda code, state, argument: jump(code, state, argument)

    return call
