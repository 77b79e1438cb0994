"""SIMD vectors for kernels.

`load_vector` reads consecutive array elements as one value. Arithmetic is lane-wise, and a scalar operand is broadcast.
A comparison returns an integer with one bit per lane, for use with `iter_set_bits`. LLVM legalizes the vectors for the
target processor, and the results are identical on all processors.
"""

# mypy: allow-untyped-decorators
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from classifier.jit.intrinsics import emit_element_pointer
from classifier.jit.numba_internals import HAS_AVX512, cgutils

FLOAT_LANES = 8 if HAS_AVX512 else 4  # float64 values per register; comparisons of wider vectors are slow
CACHE_LINE_BYTES = 64

type Vector = Any
type _BinaryEmitter = Callable[[Any, Any, Any], Any]  # takes an IR builder and two operands
_INT32 = ir.IntType(32)
_AVX512_PERMUTE = "llvm.x86.avx512.permvar.si.512"


def allocate_aligned(shape: int | tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Return zeros of `shape` and `dtype` that start on a cache line, padded to prevent false sharing."""
    buffer = np.zeros(int(np.prod(shape)) * np.dtype(dtype).itemsize + 4 * CACHE_LINE_BYTES, np.uint8)
    bytes_to_next_line = -buffer.ctypes.data % CACHE_LINE_BYTES
    return np.ndarray(shape, dtype, buffer, offset=CACHE_LINE_BYTES + bytes_to_next_line)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"vector({dtype} x {count})")


def _make_data_model(manager: Any, vector: _VectorType) -> Any:
    """Return the Numba data model that represents `vector` as an LLVM vector."""
    return models.PrimitiveModel(manager, vector, ir.VectorType(manager[vector.dtype].get_value_type(), vector.count))


register_model(_VectorType)(_make_data_model)


def _emit_vector_pointer(context: Any, builder: Any, signature: Any, args: Any, vector: _VectorType) -> Any:
    """Emit a pointer of type `vector` to the element of the array `args[0]` at the flat index `args[1]`."""
    pointer = emit_element_pointer(context, builder, signature, args)
    return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())


def _emit_lane_mask(builder: Any, bits: Any, count: int) -> Any:
    """Convert the lowest `count` bits of the integer `bits` to a vector of booleans."""
    return builder.bitcast(builder.trunc(bits, ir.IntType(count)), ir.VectorType(ir.IntType(1), count))


def _emit_call(builder: Any, name: str, return_type: Any, operands: Any) -> Any:
    function_type = ir.FunctionType(return_type, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), operands)


@intrinsic(prefer_literal=True)
def load_vector(_typing_context: Any, array: Any, start: Any, count: Any) -> Any:
    """Return a vector of a constant `count` of elements of the C-contiguous `array`, from the flat index `start`."""
    if not isinstance(count, types.IntegerLiteral) or array.layout != "C":
        return None
    vector = _VectorType(array.dtype, count.literal_value)

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _emit_vector_pointer(context, builder, signature, args, vector)
        return builder.load(pointer, align=1, typ=context.get_value_type(vector))

    return vector(array, types.intp, count), emit_code


@intrinsic
def store_vector(_typing_context: Any, array: Any, start: Any, vector: Any) -> Any:
    """Write `vector` to `array` at the flat index `start`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _array, _start, lanes = args
        builder.store(lanes, _emit_vector_pointer(context, builder, signature, args, vector), align=1)

    return types.none(array, types.intp, vector), emit_code


@intrinsic
def masked_store(_typing_context: Any, array: Any, start: Any, vector: Any, count: Any) -> Any:
    """Write the first `count` lanes of `vector` to `array` at the flat index `start`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _array, _start, lanes, lane_count = args
        one = lane_count.type(1)
        low_bits = builder.sub(builder.shl(one, lane_count), one)  # (1 << lane_count) - 1
        mask = _emit_lane_mask(builder, low_bits, vector.count)
        pointer = _emit_vector_pointer(context, builder, signature, args, vector)
        name = f"llvm.masked.store.v{vector.count}{lanes.type.element.intrinsic_name}.p0"
        _emit_call(builder, name, ir.VoidType(), [lanes, pointer, _INT32(1), mask])  # the alignment is 1

    return types.none(array, types.intp, vector, types.intp), emit_code


@intrinsic
def extract_lane(_typing_context: Any, vector: Any, index: Any) -> Any:
    """Return the lane of `vector` at `index`."""
    return vector.dtype(vector, types.intp), lambda _context, builder, _signature, args: builder.extract_element(*args)


@intrinsic
def masked_min(_typing_context: Any, vector: Any, mask: Any) -> Any:
    """Return the minimum of the lanes of the float `vector` whose bits are set in `mask`, or inf."""

    def emit_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        lanes, mask_bits = args
        stride = vector.count
        values = builder.select(_emit_lane_mask(builder, mask_bits, stride), lanes, lanes.type([math.inf] * stride))
        # A butterfly reduction: each lane takes the minimum of itself and the lane `stride` away.
        while stride := stride // 2:
            swap = ir.VectorType(_INT32, vector.count)([index ^ stride for index in range(vector.count)])
            values = _make_selector("<")(builder, values, builder.shuffle_vector(values, values, swap))
        return builder.extract_element(values, _INT32(0))

    return vector.dtype(vector, types.int64), emit_code


@intrinsic
def permute_lanes(_typing_context: Any, table: Any, indices: Any) -> Any:
    """Return the vector whose lane i is `table[indices[i]]`."""

    def emit_code(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        table_lanes, index_lanes = args
        result = context.get_value_type(table)(ir.Undefined)
        if result.type == ir.VectorType(_INT32, 16) and HAS_AVX512:  # LLVM does not always select this instruction
            return _emit_call(builder, _AVX512_PERMUTE, result.type, args)
        for index in map(_INT32, range(table.count)):
            value = builder.extract_element(table_lanes, builder.extract_element(index_lanes, index))
            result = builder.insert_element(result, value, index)
        return result

    return table(table, indices), emit_code


@intrinsic
def zero_extend(_typing_context: Any, vector: Any) -> Any:
    """Return the uint32 `vector` with uint64 lanes."""
    wide = _VectorType(types.uint64, vector.count)
    return wide(vector), lambda context, builder, _signature, args: builder.zext(args[0], context.get_value_type(wide))


@intrinsic
def find_lowest_bits(_typing_context: Any, vector: Any) -> Any:
    """Return the index of the lowest set bit in each lane of the uint32 `vector`; all ones (-1) for a lane of 0."""

    def emit_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        (words,) = args
        lowest = builder.and_(words, builder.sub(words.type(None), words))  # words & -words
        leading_zeros = _emit_call(builder, f"llvm.ctlz.v{vector.count}i32", words.type, [lowest, cgutils.false_bit])
        return builder.sub(words.type([31] * vector.count), leading_zeros)

    return vector(vector), emit_code


def _emit_broadcast(context: Any, builder: Any, value: Any, value_type: Any, vector: _VectorType) -> Any:
    """Return `value`, a vector or a scalar of `value_type`, as the type `vector`."""
    if value_type == vector:
        return value
    undefined = context.get_value_type(vector)(ir.Undefined)
    first_lane = builder.insert_element(undefined, context.cast(builder, value, value_type, vector.dtype), _INT32(0))
    # A shuffle mask of zeros copies lane 0 to every lane.
    return builder.shuffle_vector(first_lane, undefined, ir.VectorType(_INT32, vector.count)(None))


def _define_operator(
    function: Any, emit_float: _BinaryEmitter | None, emit_integer: _BinaryEmitter | None, returns_mask: bool = False
) -> None:
    """Overload the binary `function` for vectors. If `returns_mask`, its boolean lanes are packed into an int64."""

    def find_vector_type(*operands: Any) -> Any:
        return next((operand for operand in operands if isinstance(operand, _VectorType)), None)

    def infer_type(left: Any, right: Any) -> Any:
        vector = find_vector_type(left, right)
        return types.int64 if vector and returns_mask else vector

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = find_vector_type(*signature.args)
        operands = [_emit_broadcast(context, builder, *pair, vector) for pair in zip(args, signature.args, strict=True)]
        emit: Any = emit_float if isinstance(vector.dtype, types.Float) else emit_integer
        lanes = emit(builder, *operands)
        return builder.zext(builder.bitcast(lanes, ir.IntType(vector.count)), ir.IntType(64)) if returns_mask else lanes

    type_callable(function)(lambda _context: infer_type)
    for operand_types in (_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType):
        lower_builtin(function, *operand_types)(emit_code)


def _define_comparison(function: Any, symbol: str) -> None:
    _define_operator(
        function,
        lambda builder, left, right: builder.fcmp_ordered(symbol, left, right),
        lambda builder, left, right: builder.icmp_unsigned(symbol, left, right),
        returns_mask=True,
    )


def _make_selector(symbol: str) -> _BinaryEmitter:
    """Return an emitter of the lane-wise float minimum if `symbol` is "<", or maximum if it is ">"."""
    return lambda builder, left, right: builder.select(builder.fcmp_ordered(symbol, left, right), left, right)


_define_operator(operator.add, ir.IRBuilder.fadd, ir.IRBuilder.add)
_define_operator(operator.sub, ir.IRBuilder.fsub, ir.IRBuilder.sub)
_define_operator(operator.mul, ir.IRBuilder.fmul, ir.IRBuilder.mul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv, None)
_define_operator(operator.and_, None, ir.IRBuilder.and_)
_define_operator(operator.or_, None, ir.IRBuilder.or_)
_define_operator(operator.rshift, None, ir.IRBuilder.lshr)
_define_operator(min, _make_selector("<"), lambda builder, *xy: builder.select(builder.icmp_unsigned("<", *xy), *xy))
_define_operator(max, _make_selector(">"), None)
for _name, _symbol in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _define_comparison(getattr(operator, _name), _symbol)
