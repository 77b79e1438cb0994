"""Batches of a struct, which is a nested named tuple of arrays and records, stored at a fixed stride in one buffer.

A kernel receives the first copy, and reaches another by adding a byte offset to all of its pointers.
Fields whose names are in `shared_fields` are not copied: every copy refers to the original's.
"""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from classifier.jit.numba_internals import cgutils
from classifier.jit.simd import CACHE_LINE_BYTES, allocate_aligned

type BatchBuffer = NDArray[Any]  # (copy_count, struct_size) uint8


def _map_arrays(struct: Any, shared_fields: Collection[str], convert: Callable[[Any], Any]) -> Any:
    """Return `struct` with `convert` applied to each array and record outside `shared_fields`."""
    if isinstance(struct, tuple):
        fields = struct._asdict().items()  # type: ignore[attr-defined]
        values = (item if name in shared_fields else _map_arrays(item, shared_fields, convert) for name, item in fields)
        return type(struct)(*values)
    return convert(struct) if isinstance(struct, np.ndarray | np.void) else struct


def _get_padded_size(array: Any) -> int:
    """Return the size of `array` in bytes, rounded up to whole cache lines."""
    return int(array.nbytes + -array.nbytes % CACHE_LINE_BYTES)


def get_struct_size(struct: Any, shared_fields: Collection[str]) -> int:
    """Return the size in bytes of one copy of `struct`, excluding `shared_fields`."""
    sizes: list[int] = []
    _map_arrays(struct, shared_fields, lambda array: sizes.append(_get_padded_size(array)))
    return sum(sizes)


def make_struct_batch(struct: Any, shared_fields: Collection[str], count: int) -> tuple[Any, BatchBuffer]:
    """Make `count` copies of `struct`, except for `shared_fields`. Returns the first copy and the buffer of all."""
    buffer = allocate_aligned((count, get_struct_size(struct, shared_fields)), np.uint8)
    offset = 0

    def copy_to_buffer(array: Any) -> Any:
        nonlocal offset
        view: NDArray[Any] = np.ndarray(array.shape, array.dtype, buffer[0, offset:])
        view[...] = array
        offset += _get_padded_size(array)
        return view[()]  # a record if `view` has no dimensions, and otherwise an array

    first_copy = _map_arrays(struct, shared_fields, copy_to_buffer)
    buffer[1:] = buffer[0]
    return first_copy, buffer


def get_batch_view(array: NDArray[Any], buffer: BatchBuffer) -> NDArray[Any]:
    """Return a (copy_count, *array.shape) view of `array`, a field of the first copy, in every copy in `buffer`."""
    offset = array.ctypes.data - buffer.ctypes.data
    return np.ndarray((len(buffer), *array.shape), array.dtype, buffer, offset, (buffer.strides[0], *array.strides))


def make_batch_accessor(shared_fields: Collection[str]) -> Any:
    """Return an intrinsic `get_copy(first_copy, byte_offset)` for batches that were made with `shared_fields`."""

    def emit_offset(context: Any, builder: Any, value_type: Any, value: Any, offset: Any) -> Any:
        """Emit code that adds `offset` bytes to every unshared pointer in `value`."""
        if isinstance(value_type, types.Record):
            return cgutils.pointer_add(builder, value, offset)
        if isinstance(value_type, types.Array):
            index = context.data_model_manager[value_type].get_field_position("data")
            data = cgutils.pointer_add(builder, builder.extract_value(value, index), offset)
            return builder.insert_value(value, data, index)
        for index, name in enumerate(value_type.fields if isinstance(value_type, types.BaseNamedTuple) else ()):
            if name not in shared_fields:
                field = emit_offset(context, builder, value_type[index], builder.extract_value(value, index), offset)
                value = builder.insert_value(value, field, index)
        return value

    def get_copy(_typing_context: Any, struct: Any, _byte_offset: Any) -> Any:
        signature = struct(struct, types.intp)
        return signature, lambda context, builder, _, args: emit_offset(context, builder, struct, *args)

    return intrinsic(get_copy)
