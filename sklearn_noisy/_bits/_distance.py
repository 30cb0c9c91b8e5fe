"""The innermost step of every join: is one of four words close to one of sixteen?

AVX2 has no popcount of words, and making one up takes most of a join's time. There the sixteen
words are turned into *nibble planes*, each with one byte of all of them, and one table lookup
compares a plane with a byte of another word. Every processor gives the same answer.
"""

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from sklearn_noisy._bits._compile import intrinsic
from sklearn_noisy._bits._lanes import LANES, address, broadcast, call_llvm, has_feature

_BYTE = ir.IntType(8)
_PLANE = ir.VectorType(_BYTE, 2 * LANES)  # the low nibbles, and then the high ones
_LOOK_UP = "llvm.x86.avx2.pshuf.b"  # Each half of a plane has its own table of 16 bytes.
# At [byte, half, nibble], the number of bits in which that half of the byte differs from the nibble
_DISTANCES = np.bitwise_count((np.arange(256)[:, None, None] >> [[0], [4]] & 15) ^ np.arange(16))


@intrinsic
def any_close(_: Any, lanes: Any, words: Any, start: Any, limit: Any) -> Any:
    """Tell whether a lane differs from one of ``words[start : start + 4]`` in under `limit` bits.

    `limit` is at most 127. In a loop over `start`, the lanes are turned into planes only once.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        four = address(context, builder, words, values[1], values[2], 4)
        if has_feature(context, "avx2") and not has_feature(context, "avx512bw"):
            closest = _closest_by_lookup(context, builder, values[0], four)
        else:
            closest = _closest_by_popcount(builder, values[0], four)
        bound = builder.trunc(values[3], closest.type.element)
        close = builder.icmp_signed("<", closest, broadcast(builder, bound, closest.type.count))
        return call_llvm(builder, "vector.reduce.or", close, result=cgutils.bool_t)

    return types.boolean(lanes, words, types.int64, types.int64), lower


def _closest_by_popcount(builder: Any, lanes: Any, four: Any) -> Any:
    """Emit, for each lane, its distance from the closest of the `four` words."""
    halves = ir.VectorType(cgutils.int32_t, 2 * LANES)  # Few processors have a minimum of words.
    distances = []
    for word in _load_items(builder, four, lanes.type.element, 4):
        counts = call_llvm(builder, "ctpop", builder.xor(lanes, broadcast(builder, word)))
        distances.append(builder.bitcast(counts, halves))
    return builder.bitcast(reduce(partial(call_llvm, builder, "smin"), distances), lanes.type)


def _closest_by_lookup(context: Any, builder: Any, lanes: Any, four: Any) -> Any:
    """Emit, as bytes in some order, each lane's distance from the closest of two words, twice."""
    constant = cgutils.create_constant_array(_BYTE, _DISTANCES.ravel().tolist())
    distances = context.insert_unique_const(builder.module, "nibble_distances", constant)
    distances.align = _PLANE.count
    tables = builder.bitcast(distances, _PLANE.as_pointer())
    signature = ir.FunctionType(_PLANE, [_PLANE, _PLANE])
    look_up = cgutils.get_or_insert_function(builder.module, signature, _LOOK_UP)

    planes, sums = _to_nibble_planes(builder, lanes), [_PLANE(None)] * 4
    for i, byte in enumerate(_load_items(builder, four, _BYTE, 4 * 8)):
        table = builder.load(builder.gep(tables, [builder.zext(byte, cgutils.intp_t)]))
        sums[i // 8] = builder.add(sums[i // 8], builder.call(look_up, [table, planes[i % 8]]))
    lows = np.r_[:LANES, 2 * LANES : 3 * LANES]
    totals = [
        builder.add(_pick(builder, one, other, lows), _pick(builder, one, other, lows + LANES))
        for one, other in (sums[:2], sums[2:])
    ]
    return call_llvm(builder, "smin", *totals)


def _to_nibble_planes(builder: Any, lanes: Any) -> list[Any]:
    """Emit eight planes, from the lowest byte up. They share one order of the lanes."""
    octets = builder.bitcast(lanes, ir.VectorType(_BYTE, 8 * LANES))
    parts = [_pick(builder, octets, octets, places) for places in np.arange(128).reshape(4, 32)]
    # AVX2 interleaves two registers within each of their halves. After three such passes, each
    # half of part j holds byte 2 j of eight words, and then their byte 2 j + 1.
    zips = np.arange(64).reshape(2, 2, 2, 8).transpose(2, 1, 3, 0).reshape(2, 32)
    for _ in range(3):
        parts = [_pick(builder, parts[i], parts[i + 2], places) for i in (0, 1) for places in zips]
    planes, eights = [], ir.VectorType(ir.IntType(64), 4)
    for k in range(8):
        part = builder.bitcast(parts[k // 2], eights)
        twice = _pick(builder, part, part, np.array([0, 2, 0, 2]) + k % 2)
        shifted = builder.bitcast(builder.lshr(twice, eights([0, 0, 4, 4])), _PLANE)
        planes.append(builder.and_(shifted, _PLANE([15] * _PLANE.count)))
    return planes


def _load_items(builder: Any, pointer: Any, kind: Any, count: int) -> Iterator[Any]:
    """Emit each load where it is used. Loading all at once would run out of registers."""
    first = builder.bitcast(pointer, kind.as_pointer())
    return (builder.load(builder.gep(first, [cgutils.intp_t(i)])) for i in range(count))


def _pick(builder: Any, first: Any, second: Any, places: NDArray) -> Any:
    """Emit the items at some places of two vectors, laid end to end."""
    mask = ir.VectorType(cgutils.int32_t, len(places))(places.tolist())
    return builder.shuffle_vector(first, second, mask)
