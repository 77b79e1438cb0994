"""The decorators that compile kernels, which Python calls, and helpers, which only compiled code calls."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numba

from classifier.jit.cache import enable_cache
from classifier.jit.numba_internals import NO_REFERENCE_COUNTS, CompactCompiler, HelperCompiler, InlineCompiler

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **NO_REFERENCE_COUNTS}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile and cache `function` for calls from Python. It releases the GIL, cannot allocate and checks no bounds."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    enable_cache(dispatcher, function)
    return cast(Function, dispatcher)


def _compile_helper[Function: Callable[..., Any]](function: Function, pipeline: type) -> Function:
    return cast(Function, numba.extending.register_jitable(pipeline_class=pipeline, **_OPTIONS)(function))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` as a helper that is always inlined into its callers."""
    return _compile_helper(function, InlineCompiler)


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` as a helper that is too large to force inline into each of its callers."""
    return _compile_helper(function, HelperCompiler)


def cold[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` as a rarely run helper: never inlined, and optimized for size and compile time."""
    return _compile_helper(function, CompactCompiler)


def bind_arguments(dispatcher: Any, *arguments: Any, examples: tuple[Any, ...] = ()) -> Callable[..., Any]:
    """Return the kernel `dispatcher` with leading `arguments` bound. Calls skip type dispatch, most of a short call.

    `examples` has a value for each remaining argument. Every call must pass the same types.
    """
    return partial(dispatcher.compile(tuple(map(numba.typeof, (*arguments, *examples)))), *arguments)
