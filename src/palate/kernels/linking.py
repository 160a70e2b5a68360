"""Compiling a tree of kernels in a time that grows with its size, and not also with its depth.

numba links a copy of every callee into its caller, and then optimises the whole and turns it into machine code. So a
kernel six calls deep goes through LLVM six times, which was two thirds of a first import. Here a large callee is
optimised once, and machine code is made only for the kernels that Python calls.
"""

import functools
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from palate.kernels.cache import KernelCache
from palate.kernels.sources import PACKAGE

_LARGE = 20_000  # bytes of bitcode, from which LLVM would not paste a function into its caller


@functools.cache
def _is_large(library: Any) -> bool:
    module = library._get_module_for_linking()
    is_pasted = any(b"alwaysinline" in words for own in module.functions for words in own.attributes)
    return not is_pasted and len(module.as_bitcode()) > _LARGE


class _Library(JITCodeLibrary):
    """Links its large callees after it has been optimised."""

    def __init__(self, codegen: Any) -> None:
        super().__init__(codegen, "palate")
        self.enable_object_caching()
        self._large_callees: list[Any] = []

    def add_linking_library(self, library: Any) -> None:
        if not _is_large(library):
            super().add_linking_library(library)
        elif library not in self._large_callees:
            self._large_callees.append(library)

    def _optimize_functions(self, module: Any) -> None:
        """Skip numba's passes over each function, which those over the whole module repeat."""
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        for library in self._large_callees:
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)


class _EntryLibrary(_Library):
    """Nothing links it, so the cache needs only its machine code and the names that this defines."""

    def serialize_using_object_code(self) -> Any:
        module = self._final_module
        names = [
            own.name for own in (*module.functions, *module.global_variables) if own.name and not own.is_declaration
        ]
        outline = llvmlite.binding.parse_assembly("\n".join(f'@"{name}" = global i8 0' for name in names))
        return self.name, "object", (self._get_compiled_object(), outline.as_bitcode())


class _CalleeLibrary(_Library):
    """Keeps its functions for its callers, and makes no machine code of them."""

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True
        whole, self._final_module = self._get_module_for_linking(), llvmlite.binding.parse_assembly("")
        self._final_module.link_in(whole, preserve=True)  # which takes its variables, and no function that is unused
        super()._finalize_final_module()


class _EntryCompiler(Compiler):
    library: type[_Library] = _EntryLibrary

    def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
        super().__init__(typing, target, self.library(target.codegen()), *rest)


class CalleeCompiler(_EntryCompiler):
    library = _CalleeLibrary


class _Dispatcher(CPUDispatcher):
    """Only the package's own kernels are cached, since the imports of other code are not followed."""

    def __init__(self, function: Any, is_callee: bool, **options: Any) -> None:
        options |= {"nopython": True, "no_cpython_wrapper": is_callee}
        compiler = CalleeCompiler if is_callee else _EntryCompiler
        super().__init__(function, targetoptions=options, pipeline_class=compiler)
        source = Path(function.__code__.co_filename)
        if source.is_relative_to(PACKAGE) and source.is_file():
            self._cache = KernelCache(function, is_callee)

    def compile(self, signature: Any) -> Any:
        if signature in self.overloads or not isinstance(self._cache, KernelCache):
            return super().compile(signature)
        with global_compiler_lock, self._cache.taking_turns(signature):  # in the order in which callees take them
            return super().compile(signature)

    def needs_compiling(self) -> bool:
        """Whether its first call will compile it, whatever the arguments."""
        return not self.overloads and (not isinstance(self._cache, KernelCache) or self._cache.is_empty())


class Kernel(_Dispatcher):
    """A function that is compiled one way for calls from Python, and as `callee` for calls from other kernels."""

    def __init__(self, function: Any, **options: Any) -> None:
        self._options = options
        super().__init__(function, False, **options)

    @functools.cached_property
    def callee(self) -> _Dispatcher:
        return _Dispatcher(self.py_func, True, **self._options)

    @property
    def _numba_type_(self) -> Any:
        return numba.typeof(self.callee)


class Slicer(CPUDispatcher):
    """Kernels paste it in before it is typed, and for Python it stays plain Python."""

    def __init__(self, function: Any) -> None:
        super().__init__(function, targetoptions={"nopython": True, "inline": "always"})

    def __call__(self, *arguments: Any) -> Any:
        return self.py_func(*arguments)
