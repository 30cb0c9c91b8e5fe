import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_noisy._bits._packing import _pack_row_major, pack_columns, pack_matches, unpack_columns

LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda cells: np.repeat(cells, 2, axis=1)[:, ::2],
    "reversed": lambda cells: cells[::-1].copy(order="F")[::-1],
    "read-only": lambda cells: np.broadcast_to(cells, cells.shape),
}
SHAPES = [(0, 3), (3, 0), (1, 1), (1, 9), (7, 3), (64, 1), (65, 130), (200, 4200), (1000, 5)]


def pack_slowly(bits):
    packed = np.zeros((bits.shape[1], -(-len(bits) // 64)), np.uint64)
    for i, row in enumerate(bits):
        packed[:, i // 64] |= row.astype(np.uint64) << np.uint64(i % 64)
    return packed


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [np.uint8, bool, np.int64])
def test_layout_and_round_trip(layout, shape, dtype):
    bits = np.random.default_rng(0).integers(2, size=shape).astype(dtype)
    packed = pack_columns(LAYOUTS[layout](bits))
    assert packed.flags.c_contiguous
    assert_array_equal(packed, pack_slowly(bits), strict=True)
    assert_array_equal(unpack_columns(packed, len(bits)), bits.astype(np.uint8), strict=True)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("value", [0, 1, 255])
@pytest.mark.parametrize("cell", [(0, 0), (50, 4100), (98, 4199)])
def test_one_cell_that_is_not_a_bit_is_noticed(layout, value, cell):
    cells = np.random.default_rng(0).integers(2, size=(99, 4200), dtype=np.uint8)
    assert pack_matches(LAYOUTS[layout](cells), value)[1]
    cells[cell] = 255
    packed, binary = pack_matches(LAYOUTS[layout](cells), value)
    assert not binary
    assert_array_equal(packed, pack_slowly(cells == value))


def test_every_layout_shares_one_compilation():
    bits = np.eye(5, dtype=np.uint8)
    for layout in LAYOUTS.values():
        pack_columns(layout(bits))
    assert bits.flags.writeable
    assert len(_pack_row_major.signatures) == 1
