"""The innermost loop of every scan: a tile of popcounts that stays in registers.

A tile is `TILE_ROWS` packed columns against a *panel* of `PANEL` others, 32 table rows at a time.
Each panel column has a lane, so no sum ever crosses lanes. The loop is written in LLVM's own terms
because that unrolls it exactly, and compiles several times faster than the same loop in numba.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from sklearn_noisy._bits._compile import intrinsic
from sklearn_noisy._bits._lanes import LANES, address, broadcast, call_llvm

PANEL = 2 * LANES
TILE_ROWS = 8  # The counts then fill 16 of AVX-512's 32 registers.

_COUNTS = ir.VectorType(ir.IntType(32), PANEL)
_BYTES = ir.VectorType(ir.IntType(8), 4 * PANEL)
_MAX_BYTE_STEPS = 31  # A byte gains up to 8 a step.


def _tile_adder(instruction: str) -> Any:
    """Make the intrinsic that counts the ones of ``instruction(left column, panel column)``."""

    @intrinsic
    def add_tile(
        _: Any, left: Any, row: Any, panel: Any, start: Any, stop: Any, weights: Any, out: Any
    ) -> Any:
        """Count in half-words `start:stop`, and add the counts times ``weights[o]`` to
        ``out[o, row : row + TILE_ROWS]``. The last row of `left` stands in for any beyond it."""

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
            tile = _Tile(context, builder, signature.args, values)
            first, last = values[3:5]
            if "+avx512vpopcntdq" in context.codegen().magic_tuple()[2]:
                tile.add(tile.count(instruction, first, last, _COUNTS))
                return
            # Other processors count by the byte. Widening at every step would cost as much again.
            step = first.type(_MAX_BYTE_STEPS)
            with cgutils.for_range_slice(builder, first, last, step) as (begin, _):
                end = call_llvm(builder, "smin", builder.add(begin, step), last)
                by_byte = tile.count(instruction, begin, end, _BYTES)
                tile.add([_add_bytes(builder, counts) for counts in by_byte])

        index = types.int64
        return types.void(left, index, panel, index, index, weights, out), lower

    return add_tile


add_common = _tile_adder("and_")
add_differing = _tile_adder("xor")


class _Tile:
    """Emits the two steps of a tile, given the arguments of `add_tile`."""

    def __init__(self, context: Any, builder: Any, kinds: Any, values: Any) -> None:
        self.context, self.builder, self.row = context, builder, values[1]
        self.left, _, self.panel, _, _, self.weights, self.out = zip(kinds, values, strict=True)

    def count(self, instruction: str, start: Any, stop: Any, vector: Any) -> list[Any]:
        builder, index = self.builder, self.row.type
        n_rows, width = self._shape(self.left)
        rows = [builder.add(self.row, index(i)) for i in range(TILE_ROWS)]
        last = builder.sub(n_rows, index(1))
        offsets = [builder.mul(call_llvm(builder, "smin", row, last), width) for row in rows]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
        with cgutils.for_range(builder, stop, start) as loop:
            lanes = self._load(self.panel, builder.mul(loop.index, index(PANEL)), PANEL)
            for offset, so_far in zip(offsets, sums, strict=True):
                word = self._spread(self.left, builder.add(offset, loop.index))
                bits = builder.bitcast(getattr(builder, instruction)(lanes, word), vector)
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

    def _shape(self, array: Any) -> Any:
        fields = self.context.make_array(array[0])(self.context, self.builder, array[1])
        return cgutils.unpack_tuple(self.builder, fields.shape)

    def _load(self, array: Any, offset: Any, count: int) -> Any:
        place = address(self.context, self.builder, array[0], array[1], offset, count)
        return self.builder.load(place, align=4)

    def _spread(self, array: Any, offset: Any) -> Any:
        item = self.builder.extract_element(self._load(array, offset, 1), offset.type(0))
        return broadcast(self.builder, item, PANEL)


def _add_bytes(builder: Any, by_byte: Any) -> Any:
    """Add up the four bytes of each lane: first in pairs, then the two pairs."""
    counts = builder.bitcast(by_byte, _COUNTS)
    for shift, mask in (8, 0x00FF00FF), (16, 0xFFFF):
        parts = counts, builder.lshr(counts, _COUNTS([shift] * PANEL))
        counts = builder.add(*(builder.and_(part, _COUNTS([mask] * PANEL)) for part in parts))
    return counts
