"""LLVM intrinsics for kernels: bit operations, atomic counters and stack allocation."""

# mypy: allow-untyped-decorators
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model

from classifier.jit.numba_internals import RefType, cgutils, iternext_impl

_WORD = ir.IntType(64)


def _emit_lowest_bit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    """Emit a count of the trailing zeros of the word `args[0]`. The false flag defines the result for 0."""
    return builder.cttz(args[0], cgutils.false_bit)


def _emit_bit_count(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    return builder.ctpop(args[0])


def _emit_bit_iterator(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    """Emit the state of a bit iterator: a stack slot that holds the remaining bits of the word `args[0]`."""
    return cgutils.alloca_once_value(builder, args[0])


def _emit_next_bit(_context: Any, builder: Any, _signature: Any, args: Any, result: Any) -> None:
    """Emit code that yields the index of the lowest set bit of the iterator's word, and clears that bit."""
    word = builder.load(args[0])
    result.set_valid(builder.icmp_unsigned("!=", word, _WORD(0)))
    result.yield_(builder.cttz(word, cgutils.false_bit))
    builder.store(builder.and_(word, builder.sub(word, _WORD(1))), args[0])


_BitIterator: Any = type("_BitIterator", (types.SimpleIteratorType,), {})
_BIT_ITERATOR = _BitIterator("bits", types.int64)
register_model(_BitIterator)(lambda manager, iterator: models.PrimitiveModel(manager, iterator, _WORD.as_pointer()))
lower_builtin("iternext", _BitIterator)(iternext_impl(RefType.UNTRACKED)(_emit_next_bit))

#: Return the index of the lowest set bit of `word`, or 64 if it is 0.
find_lowest_bit = intrinsic(lambda _, word: (types.int64(types.uint64), _emit_lowest_bit))
#: Return the number of set bits in `word`.
count_bits = intrinsic(lambda _, word: (types.int64(types.uint64), _emit_bit_count))
#: Iterate over the indices of the set bits of `word`, lowest first.
iter_set_bits = intrinsic(lambda _, word: (_BIT_ITERATOR(types.uint64), _emit_bit_iterator))


def emit_element_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return a pointer to the element of the array `args[0]` at the flat index `args[1]`, for use in an intrinsic."""
    return builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])


def _emit_fetch_add(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Emit an atomic `counters[index] += amount` that yields the old value. `args` is those three operands."""
    return builder.atomic_rmw("add", emit_element_pointer(context, builder, signature, args), args[2], "seq_cst")


def _emit_atomic_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Emit an atomic load of the 8-byte `counters[index]`. `args` is those two operands."""
    return builder.load_atomic(emit_element_pointer(context, builder, signature, args), "acquire", 8)


#: Atomically add `amount` to the int64 `counters[index]`, and return its previous value.
atomic_fetch_add = intrinsic(
    lambda _, counters, index, amount: (types.int64(counters, types.intp, types.int64), _emit_fetch_add)
)
#: Return `counters[index]` with acquire ordering: all writes that preceded the last addition to it are visible.
atomic_load = intrinsic(lambda _, counters, index: (types.int64(counters, types.intp), _emit_atomic_load))


@intrinsic(prefer_literal=True)
def stack_alloc(_typing_context: Any, example: Any, count: Any) -> Any:
    """Return a pointer to stack memory for a constant `count` of values of the type of `example`."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    element_type = types.unliteral(example)

    def emit_code(context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_value_type(element_type), size=count.literal_value)

    return types.CPointer(element_type)(element_type, count), emit_code
