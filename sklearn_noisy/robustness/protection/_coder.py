"""Cells to packed coded rows and back, by way of the planes of their stored bits."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sklearn_noisy._bits import LANES
from sklearn_noisy._chunks import chunks
from sklearn_noisy._tables import to_dense
from sklearn_noisy.encoding.formats import Levels
from sklearn_noisy.robustness.protection.codes import Layout, to_planes, to_rows

# Rows are coded in chunks that stay in the cache, but that fill the lanes of each plane. Only rows
# so wide that those would pass _MAX_CHUNK_BITS go a word of each plane at a time.
_CHUNK_BITS, _MAX_CHUNK_BITS, _LANE_ROWS = 2**21, 2**27, 64 * LANES
# Cells that are converted at once. As 64-bit codes they take far more room than their bits do.
_BATCH_CELLS = 2**16


class RowCoder:
    """Stores cells as ``levels`` says, and protects their bits as ``layout`` says."""

    def __init__(self, levels: Levels, layout: Layout, names: Sequence[str] | None) -> None:
        self._levels, self._layout, self._names = levels, layout, names
        # Columns of one bit are packed eight to a byte. Otherwise each code takes one integer of
        # the narrowest type that holds all. `_places` finds the stored bits in such a row.
        self._is_one_bit_each = levels.n_bits == len(levels.widths)
        self._code_type = np.min_scalar_type(levels.tops.max()).newbyteorder(">")
        code_bits = 1 if self._is_one_bit_each else 8 * self._code_type.itemsize
        self._places = code_bits * (levels.bit_columns + 1) - 1 - levels.bit_places

    def encode(self, cells: Any) -> tuple[np.ndarray, int]:
        """Return rows of bytes, and the number of values that lay outside the stored range."""
        octets, n_outside = np.empty((cells.shape[0], self._layout.row_bytes), np.uint8), 0
        for part in self._chunks(len(octets)):
            planes, count = self._to_planes(cells[part])
            octets[part] = self._layout.encode(planes, len(octets[part]))
            n_outside += count
        return octets, n_outside

    def decode(self, octets: np.ndarray) -> np.ndarray:
        values: np.ndarray = np.empty((len(octets), len(self._levels.widths)), self._levels.dtype)
        for part in self._chunks(len(octets)):
            self._write_values(self._layout.decode(octets[part]), values[part])
        return values

    def _chunks(self, n_rows: int) -> Iterator[slice]:
        lane_bits = _LANE_ROWS * self._layout.row_bits
        n_lanes = max(_CHUNK_BITS // lane_bits, 1)
        return chunks(n_rows, n_lanes * _LANE_ROWS if lane_bits <= _MAX_CHUNK_BITS else 64)

    def _to_planes(self, cells: Any) -> tuple[np.ndarray, int]:
        if self._is_one_bit_each:
            bits, n_outside = self._levels.to_bits(cells, self._names)
            return to_planes(np.packbits(to_dense(bits), axis=1), self._places), n_outside
        codes, n_outside = np.empty(cells.shape, self._code_type), 0
        for part in chunks(len(codes), _BATCH_CELLS // codes.shape[1]):
            codes[part], count = self._levels.to_codes(to_dense(cells[part]), self._names)
            n_outside += count
        return to_planes(codes, self._places), n_outside

    def _write_values(self, planes: np.ndarray, values: np.ndarray) -> None:
        places = self._places
        octets = to_rows(planes, np.arange(len(places)), places, (len(values), places[-1] // 8 + 1))
        if self._is_one_bit_each:
            values[:] = self._levels.from_bits(np.unpackbits(octets, axis=1, count=len(places)))
            return
        codes = octets.view(self._code_type)
        for part in chunks(len(codes), _BATCH_CELLS // codes.shape[1]):
            values[part] = self._levels.from_codes(codes[part].astype(np.uint64))
