"""Sixteen numbers as one value inside a kernel.

The hot loops of the search are too short for the automatic vectoriser, so they use LLVM's
portable vector type directly. It becomes AVX-512, AVX2 or NEON code, whichever the machine has.
Lanes take the usual operators, with other lanes or with a scalar; a comparison gives a bit mask.
With ``NUMBA_BOUNDSCHECK=1``, lanes that reach outside their array raise an `IndexError`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    lower_builtin,
    models,
    register_model,
    type_callable,
)
from numpy.typing import DTypeLike, NDArray

from sklearn_noisy._bits._compile import intrinsic

LANES = 16
Words = NDArray[np.int64]

_CACHE_LINE = 64  # bytes
_END_OF_PADDING = 0x5AFE_5AFE_5AFE_5AFE  # By this mark the bounds check knows a padded array.


def whole_lanes(count: int) -> int:
    """Round up to a multiple of the number of lanes."""
    return -(-count // LANES) * LANES


def padded(shape: int | tuple[int, ...]) -> Words:
    """Return zeros with room behind them, so that lanes can be read from any position."""
    size = math.prod(shape) if isinstance(shape, tuple) else shape
    words = np.zeros(size + LANES + 1, np.int64)
    words[-1] = _END_OF_PADDING
    return words[:size].reshape(shape)


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
    """Return an empty array that starts on a cache line, so that no lanes straddle two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    octets = np.empty(n_bytes + _CACHE_LINE, np.uint8)
    start = -octets.ctypes.data % _CACHE_LINE
    return octets[start : start + n_bytes].view(dtype).reshape(shape)


class _Lanes(types.Type):
    def __init__(self, dtype: types.Number) -> None:
        self.dtype, self.is_real = dtype, isinstance(dtype, types.Float)
        super().__init__(f"lanes({dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


_words = _Lanes(types.int64)


def has_feature(context: Any, name: str) -> bool:
    """Tell whether the processor that code is emitted for has a feature, as LLVM names it."""
    return f"+{name}" in context.codegen().magic_tuple()[2].split(",")


def broadcast(builder: Any, value: Any, count: int = LANES) -> Any:
    """Emit a vector that holds `value` in every lane."""
    first = builder.insert_element(
        ir.VectorType(value.type, count)(None), value, cgutils.int32_t(0)
    )
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, count)(None))


def call_llvm(builder: Any, name: str, *values: Any, result: Any = None) -> Any:
    """Emit a call of an LLVM intrinsic on integers, or on vectors of them."""
    given = values[0].type
    suffix = f"v{given.count}{given.element}" if isinstance(given, ir.VectorType) else given
    signature = ir.FunctionType(result or given, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, values)


def address(
    context: Any, builder: Any, array_type: Any, array: Any, offset: Any, count: int
) -> Any:
    """Emit a pointer to `count` items at a flat offset of a C-ordered array."""
    fields = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        _check_bounds(context, builder, fields, offset, count)
    vector = ir.VectorType(context.get_data_type(array_type.dtype), count)
    return builder.bitcast(builder.gep(fields.data, [offset]), vector.as_pointer())


def _check_bounds(context: Any, builder: Any, array: Any, offset: Any, count: int) -> None:
    def refuse_if(condition: Any) -> None:
        with cgutils.if_unlikely(builder, condition):
            context.call_conv.return_user_exc(builder, IndexError, ("lanes are out of bounds",))

    word = offset.type
    refuse_if(builder.icmp_unsigned(">", offset, array.nitems))  # Negative offsets are huge.
    with builder.if_then(builder.icmp_signed(">", builder.add(offset, word(count)), array.nitems)):
        mark = builder.gep(array.data, [builder.add(array.nitems, word(LANES))])
        mark = builder.load(builder.bitcast(mark, word.as_pointer()), align=1)
        refuse_if(builder.icmp_unsigned("!=", mark, word(_END_OF_PADDING)))


def _define(symbol: Callable[..., Any], on_integers: str, on_reals: str | None = None) -> None:
    """Give an operator its LLVM instruction, or its comparison sign, for each kind of lanes."""
    compares = symbol in (operator.lt, operator.gt)

    def lanes_of(operands: Any) -> Any:
        return next((operand for operand in operands if isinstance(operand, _Lanes)), None)

    def result_type(left, right):  # type: ignore[no-untyped-def]
        lanes = lanes_of([left, right])
        return types.int64 if lanes and compares else lanes

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = lanes_of(signature.args)
        left, right = (
            value
            if given == lanes
            else broadcast(builder, context.cast(builder, value, given, lanes.dtype))
            for value, given in zip(values, signature.args, strict=True)
        )
        name = on_reals if lanes.is_real else on_integers
        if not compares:
            flags = ["contract"] if lanes.dtype == types.float32 else []  # fused multiply-add
            return getattr(builder, str(name))(left, right, flags=flags)
        compare = builder.fcmp_ordered if lanes.is_real else builder.icmp_signed
        mask = builder.bitcast(compare(name, left, right), ir.IntType(LANES))
        return builder.zext(mask, ir.IntType(64))

    type_callable(symbol)(lambda _: result_type)
    for operands in (_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes):
        lower_builtin(symbol, *operands)(lower)


_define(operator.xor, "xor")
_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.lshift, "shl")
_define(operator.rshift, "lshr")
_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.lt, "<", "<")
_define(operator.gt, ">", ">")


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """Read lanes at a flat offset of a C-ordered array, which must reach that far."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address(context, builder, array, values[0], values[1], LANES), align=4)

    return _Lanes(array.dtype)(array, types.int64), lower


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Write lanes at a flat offset of a C-ordered array, which must reach that far."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target = address(context, builder, array, values[0], values[1], LANES)
        builder.store(values[2], target, align=4)

    return types.void(array, types.int64, _Lanes(array.dtype)), lower


@intrinsic
def zeros(_: Any) -> Any:
    """Return 64-bit lanes that are all 0."""
    return _words(), lambda context, *_: context.get_value_type(_words)(None)


@intrinsic
def popcount(_: Any, words: Any) -> Any:
    """Count the set bits of a word, or of each lane."""
    result = words if isinstance(words, _Lanes) else types.int64
    return result(result), lambda _, builder, __, values: call_llvm(builder, "ctpop", *values)


@intrinsic
def max_magnitude(_: Any, so_far: Any, lanes: Any, mask: Any) -> Any:
    """Raise the integer lanes `so_far` to ``abs(lanes)`` where the bit of `mask` is set."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        old, new, bits = values
        raised = call_llvm(builder, "smax", old, call_llvm(builder, "abs", new, cgutils.false_bit))
        bits = builder.trunc(bits, ir.IntType(LANES))
        flags = builder.bitcast(bits, ir.VectorType(cgutils.bool_t, LANES))
        return builder.select(flags, raised, old)

    return lanes(lanes, lanes, types.int64), lower


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    """Return the position of the lowest set bit."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(
        values[0], cgutils.false_bit
    )


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """Add 64-bit lanes up."""
    return types.int64(_words), lambda _, builder, __, values: call_llvm(
        builder, "vector.reduce.add", *values, result=ir.IntType(64)
    )


@intrinsic
def to_single(_: Any, lanes: Any) -> Any:
    """Convert integer lanes to single precision."""
    result = _Lanes(types.float32)
    return result(lanes), lambda context, builder, _, values: builder.sitofp(
        values[0], context.get_value_type(result)
    )
