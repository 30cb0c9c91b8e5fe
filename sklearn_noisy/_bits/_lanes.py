"""Sixteen 64-bit numbers as one value inside a kernel.

The hot loops of the search are too short for the automatic vectoriser, so they use LLVM's
portable vector type directly. It becomes AVX-512, AVX2 or NEON code, whichever the machine has.
Lanes take the usual operators, with other lanes or with a scalar; a comparison gives a bit mask.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import (
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)
from numpy.typing import NDArray

from sklearn_noisy._jit import kernel

LANES = 16
Words = NDArray[np.int64]

# The search's kernels allocate nothing, so they can do without reference counting.
entry_point = kernel(_nrt=False)
subroutine = register_jitable(_nrt=False, error_model="numpy")
inlined = register_jitable(_nrt=False, error_model="numpy", forceinline=True)
intrinsic: Any = extending.intrinsic  # Its signature hides that numba fills the first argument.

_WORDS = ir.VectorType(ir.IntType(64), LANES)
_REALS = ir.VectorType(ir.DoubleType(), LANES)
_INDICES = ir.VectorType(ir.IntType(32), LANES)


def whole_lanes(count: int) -> int:
    """Round up to a multiple of the number of lanes."""
    return -(-count // LANES) * LANES


def padded(shape: int | tuple[int, ...]) -> Words:
    """Return zeros with room behind them, so that lanes can be read from any position."""
    size = math.prod(shape) if isinstance(shape, tuple) else shape
    return np.zeros(size + LANES, np.int64)[:size].reshape(shape)


class _Lanes(types.Type):
    def __init__(self, dtype: types.Number) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, _WORDS if lanes.dtype == types.int64 else _REALS)


_words, _reals = _Lanes(types.int64), _Lanes(types.float64)


def _spread(context: Any, builder: Any, value: Any, given: Any, wanted: _Lanes) -> Any:
    if given == wanted:
        return value
    value = context.cast(builder, value, given, wanted.dtype)
    first = builder.insert_element(context.get_value_type(wanted)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INDICES(None))


def _define(symbol: Callable[..., Any], on_words: str | None, on_reals: str | None) -> None:
    """Give an operator its LLVM instruction, or its comparison sign, for each kind of lanes."""
    compares = symbol in (operator.lt, operator.gt)

    def lanes_of(operands: Any) -> _Lanes | None:
        return next((operand for operand in operands if isinstance(operand, _Lanes)), None)

    def result_type(left, right):  # type: ignore[no-untyped-def]
        lanes = lanes_of([left, right])
        return types.int64 if lanes and compares else lanes

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = lanes_of(signature.args)
        assert lanes is not None
        left, right = (
            _spread(context, builder, value, given, lanes)
            for value, given in zip(values, signature.args, strict=True)
        )
        name = on_words if lanes == _words else on_reals
        if not compares:
            return getattr(builder, str(name))(left, right)
        compare = builder.icmp_signed if lanes == _words else builder.fcmp_ordered
        mask = builder.bitcast(compare(name, left, right), ir.IntType(LANES))
        return builder.zext(mask, ir.IntType(64))

    type_callable(symbol)(lambda _: result_type)
    for operands in (_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes):
        lower_builtin(symbol, *operands)(lower)


_define(operator.xor, "xor", None)
_define(operator.and_, "and_", None)
_define(operator.or_, "or_", None)
_define(operator.lshift, "shl", None)
_define(operator.rshift, "lshr", None)
_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.lt, "<", "<")
_define(operator.gt, ">", ">")


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), _WORDS.as_pointer())


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """Read lanes at a flat offset of a C-ordered int64 array, which must reach that far."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=8)

    return _words(array, types.int64), lower


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Write lanes at a flat offset of a C-ordered int64 array, which must reach that far."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=8)

    return types.void(array, types.int64, _words), lower


@intrinsic
def zeros(_: Any) -> Any:
    """Return lanes that are all 0."""
    return _words(), lambda *_: _WORDS(None)


@intrinsic
def popcount(_: Any, words: Any) -> Any:
    """Count the set bits of a word, or of each lane."""
    result, suffix = (_words, f"v{LANES}i64") if words == _words else (types.int64, "i64")
    return result(result), lambda _, builder, __, values: _call(
        builder, f"llvm.ctpop.{suffix}", values[0].type, *values
    )


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    """Return the smaller number in each lane, of numbers from 0 to ``2**31 - 1``."""
    halves = ir.VectorType(ir.IntType(32), 2 * LANES)  # AVX2 has no minimum of whole words.

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = (builder.bitcast(value, halves) for value in values)
        return builder.bitcast(
            _call(builder, f"llvm.smin.v{2 * LANES}i32", halves, *operands), _WORDS
        )

    return _words(_words, _words), lower


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    """Return the position of the lowest set bit."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(
        values[0], cgutils.false_bit
    )


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """Add the lanes up."""
    return types.int64(_words), lambda _, builder, __, values: _call(
        builder, f"llvm.vector.reduce.add.v{LANES}i64", ir.IntType(64), *values
    )


@intrinsic
def to_real(_: Any, words: Any) -> Any:
    """Convert the low 32 bits of a word, or of each lane, to floating point."""
    given, result = (_words, _reals) if words == _words else (types.int64, types.float64)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        low = builder.trunc(values[0], _INDICES if given == _words else ir.IntType(32))
        return builder.sitofp(low, context.get_value_type(result))

    return result(given), lower
