"""The innermost loop of every scan: a tile of popcounts that stays in registers.

A tile is `TILE_ROWS` packed columns against a *panel* of `PANEL` others.
Each panel column has a lane, so no sum ever crosses lanes. The loop is written in LLVM's own terms
because that unrolls it exactly, and compiles several times faster than the same loop in numba.
"""

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from sklearn_noisy._bits._compile import intrinsic
from sklearn_noisy._bits._lanes import LANES, address, broadcast, call_llvm, has_feature

PANEL = 2 * LANES
TILE_ROWS = 8  # The counts then fill 16 of AVX-512's 32 registers.

_COUNTS = ir.VectorType(ir.IntType(32), PANEL)
_BYTES = ir.VectorType(ir.IntType(8), 4 * PANEL)
_MAX_BYTE_STEPS = 31  # A byte gains up to 8 a step.
_TERNARY_LOGIC = "llvm.x86.avx512.pternlog.d.512"
_CARRY_TABLE = 0b0011_1010  # Bit 4 d + 2 l + r is the carry of the bits differ, left and right.


def _tile_adder(step: Callable[..., Iterator[Any]]) -> Any:
    """Make the intrinsic that counts the ones of what `step` emits for each left column."""

    @intrinsic
    def add_tile(
        _: Any, left: Any, row: Any, panel: Any, start: Any, stop: Any, weights: Any, out: Any
    ) -> Any:
        """Count over the steps `start:stop`, and add the counts times ``weights[o]`` to
        ``out[o, row : row + TILE_ROWS]``. The last row of `left` stands in for any beyond it."""

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
            tile = _Tile(context, builder, signature.args, values)
            first, last = values[3:5]
            if tile.has_avx512:
                tile.add(tile.count(step, first, last, _COUNTS))
                return
            # Other processors count by the byte. Widening at every step would cost as much again.
            stride = first.type(_MAX_BYTE_STEPS)
            with cgutils.for_range_slice(builder, first, last, stride) as (begin, _):
                end = call_llvm(builder, "smin", builder.add(begin, stride), last)
                by_byte = tile.count(step, begin, end, _BYTES)
                tile.add([_add_bytes(builder, counts) for counts in by_byte])

        index = types.int64
        return types.void(left, index, panel, index, index, weights, out), lower

    return add_tile


class _Tile:
    """Emits the parts of a tile, given the arguments of `add_tile`."""

    def __init__(self, context: Any, builder: Any, kinds: Any, values: Any) -> None:
        self.context, self.builder, self.row = context, builder, values[1]
        self.left, _, self.panel, _, _, self.weights, self.out = zip(kinds, values, strict=True)
        self.has_avx512 = has_feature(context, "avx512vpopcntdq")

    def common(self, offsets: list[Any], half_word: Any) -> Iterator[Any]:
        """Emit the places of a half-word at which both columns are 1."""
        lanes = self._panel_at(half_word)
        for offset in offsets:
            yield self.builder.and_(lanes, self._left_at(offset, half_word))

    def carries(self, offsets: list[Any], word: Any) -> Iterator[Any]:
        """Emit the carries of a folded word, as `_compare` defines them."""
        builder = self.builder
        low = builder.add(word, word)
        high = builder.add(low, low.type(1))
        seams, highs = self._panel_at(low), self._panel_at(high)
        for offset in offsets:
            differ = builder.xor(self._left_at(offset, low), highs)
            yield self._carry(differ, self._left_at(offset, high), seams)

    def _carry(self, differ: Any, left: Any, right: Any) -> Any:
        """Emit ``~left`` where `differ` is 1, and `right` elsewhere."""
        builder = self.builder
        if not self.has_avx512:
            return builder.xor(right, builder.and_(differ, builder.xor(builder.not_(left), right)))
        # AVX-512 does this in one instruction, which LLVM does not find by itself.
        half = ir.VectorType(cgutils.int32_t, LANES)
        signature = ir.FunctionType(half, [half, half, half, cgutils.int32_t])
        logic = cgutils.get_or_insert_function(builder.module, signature, _TERNARY_LOGIC)
        halves = []
        for start in 0, LANES:
            picks = half(list(range(start, start + LANES)))
            operands = [builder.shuffle_vector(x, x, picks) for x in (differ, left, right)]
            halves.append(builder.call(logic, [*operands, cgutils.int32_t(_CARRY_TABLE)]))
        return builder.shuffle_vector(*halves, _COUNTS(list(range(PANEL))))

    def count(self, step: Any, start: Any, stop: Any, vector: Any) -> list[Any]:
        builder, index = self.builder, self.row.type
        n_rows, width = self._shape(self.left)
        rows = [builder.add(self.row, index(i)) for i in range(TILE_ROWS)]
        last = builder.sub(n_rows, index(1))
        offsets = [builder.mul(call_llvm(builder, "smin", row, last), width) for row in rows]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
        with cgutils.for_range(builder, stop, start) as loop:
            for places, so_far in zip(step(self, offsets, loop.index), sums, strict=True):
                bits = builder.bitcast(places, vector)
                builder.store(
                    builder.add(builder.load(so_far), call_llvm(builder, "ctpop", bits)), so_far
                )
        return [builder.load(so_far) for so_far in sums]

    def add(self, counts: list[Any]) -> None:
        builder, index, dtype = self.builder, self.row.type, self.out[0].dtype
        add, multiply = builder.add, builder.mul
        if isinstance(dtype, types.Float):
            reals = ir.VectorType(self.context.get_value_type(dtype), PANEL)
            counts = [builder.sitofp(count, reals) for count in counts]
            add, multiply = builder.fadd, builder.fmul
        flags = ["contract"] if isinstance(dtype, types.Float) else []  # fused multiply-add
        n_outputs, n_rows, _ = self._shape(self.out)
        with cgutils.for_range(builder, n_outputs) as loop:
            weight = self._spread(self.weights, loop.index)
            first_row = builder.add(builder.mul(loop.index, n_rows), self.row)
            is_used = cgutils.is_not_scalar_zero(builder, builder.extract_element(weight, index(0)))
            with builder.if_then(is_used):
                for i, count in enumerate(counts):
                    offset = builder.mul(builder.add(first_row, index(i)), index(PANEL))
                    place = address(self.context, builder, *self.out, offset, PANEL)
                    term = multiply(count, weight, flags=flags)
                    builder.store(add(builder.load(place, align=4), term, flags=flags), place, 4)

    def _panel_at(self, half_word: Any) -> Any:
        return self._load(self.panel, self.builder.mul(half_word, half_word.type(PANEL)), PANEL)

    def _left_at(self, offset: Any, half_word: Any) -> Any:
        return self._spread(self.left, self.builder.add(offset, half_word))

    def _shape(self, array: Any) -> Any:
        fields = self.context.make_array(array[0])(self.context, self.builder, array[1])
        return cgutils.unpack_tuple(self.builder, fields.shape)

    def _load(self, array: Any, offset: Any, count: int) -> Any:
        place = address(self.context, self.builder, array[0], array[1], offset, count)
        return self.builder.load(place, align=4)

    def _spread(self, array: Any, offset: Any) -> Any:
        item = self.builder.extract_element(self._load(array, offset, 1), offset.type(0))
        return broadcast(self.builder, item, PANEL)


add_common = _tile_adder(_Tile.common)  # A step is a half-word.
add_carries = _tile_adder(_Tile.carries)  # A step is a word.


def _add_bytes(builder: Any, by_byte: Any) -> Any:
    """Add up the four bytes of each lane: first in pairs, then the two pairs."""
    counts = builder.bitcast(by_byte, _COUNTS)
    for shift, mask in (8, 0x00FF00FF), (16, 0xFFFF):
        parts = counts, builder.lshr(counts, _COUNTS([shift] * PANEL))
        counts = builder.add(*(builder.and_(part, _COUNTS([mask] * PANEL)) for part in parts))
    return counts
