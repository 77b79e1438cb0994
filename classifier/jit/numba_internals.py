"""Every use of Numba's private API: a compiler pipeline for helpers, and a cache that recovers from corruption.

Numba optimizes and generates machine code for each function together with all its callees. A helper six calls deep is
thus compiled six times, which would dominate the first start. The pipeline defers all optimization to the kernels.
"""

import pickle
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from llvmlite.binding import parse_assembly
from numba.core import caching, cgutils, config, event
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.imputils import RefType, iternext_impl
from numba.core.registry import cpu_target
from numba.core.serialize import dumps

__all__ = [
    "HAS_AVX512",
    "NO_REFERENCE_COUNTS",
    "CompactCompiler",
    "HelperCompiler",
    "InlineCompiler",
    "RefType",
    "attach_cache",
    "cgutils",
    "event",
    "iternext_impl",
]

#: Kernels never allocate, so they need no reference counts, which would cost a quarter of their time.
NO_REFERENCE_COUNTS = {"_nrt": False}
#: Whether Numba's target, which is part of its cache key and can be set to another processor, has AVX-512.
HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]


class _UnoptimizedLibrary(JITCodeLibrary):  # type: ignore[misc]
    _final_module: Any

    def _optimize_functions(self, module: Any) -> None:
        """Run the function passes on `module`, skipping declarations, for which Numba would also build passes."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        """Skip optimization: keep the IR for callers to link, and leave almost no code to generate here."""
        self._finalized = True
        self._get_module_for_linking()  # stores a copy for callers to link
        # The helper's environment is the only symbol that Numba looks up in its machine code.
        environments = [str(symbol) for symbol in self._final_module.global_variables if "NumbaEnv" in symbol.name]
        self._final_module = parse_assembly("\n".join(environments))


class HelperCompiler(Compiler):  # type: ignore[misc]
    """Subclasses differ only in LLVM attributes, because Numba recompiles a helper for each distinct set of flags."""

    attributes: tuple[str, ...] = ()

    def compile_extra(self, function: Any) -> Any:
        """Compile `function` into an `_UnoptimizedLibrary`, and return Numba's compile result."""
        self.state.library = _UnoptimizedLibrary(self.state.targetctx.codegen(), function.__qualname__)
        result = super().compile_extra(function)
        for attribute in self.attributes:
            result.library._shared_module.get_function(result.fndesc.mangled_name).add_function_attribute(attribute)
        return result


class InlineCompiler(HelperCompiler):
    attributes = ("alwaysinline",)


class CompactCompiler(HelperCompiler):
    """For cold helpers, where loop unrolling would add seconds of compile time for no gain."""

    attributes = ("optsize", "minsize", "noinline")


class _ChecksummedCacheFile(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Treats a corrupt file as missing, so that the next compilation replaces it."""

    def _load_index(self) -> Any:
        with suppress(Exception):  # a corrupt pickle can raise anything
            return super()._load_index()
        return {}

    def save(self, key: Any, data: Any) -> None:
        content = dumps((key, data))
        super().save(key, (zlib.crc32(content), content))

    def load(self, key: Any) -> Any:
        """Return the data saved under `key`, or None if it is missing or corrupt."""
        with suppress(Exception):
            checksum, content = super().load(key)
            if checksum == zlib.crc32(content):  # corrupt machine code would load, and then crash
                saved_key, data = pickle.loads(content)
                return data if saved_key == key else None  # concurrent processes may choose the same file
        return None


class _Locator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    @classmethod
    def get_suitable_cache_subpath(cls, source_path: str) -> str:
        """Ignore `source_path`: the parent directory is keyed by the source, so all installations of it share."""
        return "compiled"

    @classmethod
    def from_function(cls, function: Any, file: str) -> Any:
        return cls(function, file)  # even if it is read-only: Numba's fallback, __pycache__, would become stale


class _CacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _CacheImpl

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _ChecksummedCacheFile(self.cache_path, self._impl.filename_base, source_stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load without refreshing `context`, which would import SciPy and other modules that only compiling needs."""
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # a read-only or full disk costs only time
            super().save_overload(signature, result)


def attach_cache(directory: Path, dispatcher: Any, function: Any) -> None:
    """Cache `dispatcher`, which compiles `function`, in `directory`, with no fallback if that is not writable."""
    previous_directory = config.CACHE_DIR
    config.CACHE_DIR = str(directory)
    try:
        dispatcher._cache = _Cache(function)
    finally:
        config.CACHE_DIR = previous_directory
