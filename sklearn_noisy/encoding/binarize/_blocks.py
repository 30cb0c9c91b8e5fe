"""Groups of columns, each held in the form in which it is cheapest to count and to encode.

Every form gives the same histogram and the same bits for the same cells. Rules and histograms
number a block's columns from 0; `columns` gives their places in the table.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sklearn_noisy._bits import count_words, pack_columns, pack_matches
from sklearn_noisy._chunks import chunks
from sklearn_noisy.encoding.binarize._rules import Histogram, Kind, Rules, Scale

_SLAB = 1 << 17  # entries handled at a time, so that temporaries stay in the cache
_MAX_PLANES = 12  # With more whole numbers than this, a pass for each is slower than a sort.


class Planes(NamedTuple):
    """Few distinct values: ``planes[v, j]`` packs the rows where column j holds ``values[v]``."""

    columns: NDArray[np.intp]
    values: NDArray[np.float64]
    planes: NDArray[np.uint64]

    def histogram(self, weights: NDArray | None) -> Histogram:
        """Give all values present the weight 1: each gets a level, so counts play no part."""
        planes = self.planes
        if weights is not None:
            planes = planes & pack_columns(weights[:, None] > 0)
        column, level = np.nonzero(planes.any(axis=2).T)
        return Histogram(column, self.values[level], np.ones(len(column)))

    def encode(self, rules: Rules) -> NDArray[np.uint64]:
        """OR together the planes of the values that pass each rule."""
        packed = np.zeros((len(rules.column), self.planes.shape[2]), np.uint64)
        for plane, passed in zip(self.planes, rules.hold(self.values[None]).T, strict=True):
            packed[passed] |= plane[rules.column[passed]]
        return packed


class Flags(NamedTuple):
    """Columns of 0 and 1, already packed."""

    columns: NDArray[np.intp]
    packed: NDArray[np.uint64]
    n_rows: int

    def encode(self, rules: Rules) -> NDArray[np.uint64]:
        """Pass the bits through, unless the columns held other values at fit."""
        if (rules.kind == Kind.FLAG).all():
            return self.packed[rules.column]
        planes = np.stack([self.packed ^ _pack_ones(self.n_rows), self.packed])
        return Planes(self.columns, np.array([0.0, 1.0]), planes).encode(rules)


class Dense(NamedTuple):
    """Any numbers, one array row a column. Text comes alone, as positions in `categories`."""

    columns: NDArray[np.intp]
    cells: NDArray[np.float64]
    categories: list[str] | None = None
    scale: Scale = Scale.NUMERIC

    def histogram(self, weights: NDArray | None) -> Histogram:
        """Sort each column and measure its runs."""
        if weights is None:
            cells = np.sort(self.cells)
        else:
            cells = self.cells[:, weights > 0]
            order = np.argsort(cells)
            cells = np.take_along_axis(cells, order, axis=1)
            weights = weights[weights > 0][order]
        starts_run = np.ones(cells.shape, bool)
        starts_run[:, 1:] = (cells[:, 1:] != cells[:, :-1]) & ~np.isnan(cells[:, :-1])
        starts = np.flatnonzero(starts_run)
        if weights is None:
            weight = np.diff(starts, append=cells.size).astype(np.float64)
        else:
            weight = np.add.reduceat(weights.ravel(), starts)
        return Histogram(starts // cells.shape[1], cells.ravel()[starts], weight)

    def encode(self, rules: Rules) -> NDArray[np.uint64]:
        """Test every cell."""
        cells = self.cells if len(self.cells) == 1 else self.cells[rules.column]
        return pack_columns(rules.hold(cells).T)


class Sparse(NamedTuple):
    """Sparse columns without duplicate entries."""

    columns: NDArray[np.intp]
    cells: sparse.csc_array

    def histogram(self, weights: NDArray | None) -> Histogram:
        """Tally the stored cells, and give the rest of each column's weight to 0."""
        n_rows, n_columns = self.cells.shape
        weights = np.ones(n_rows) if weights is None else weights
        stored = self.cells.tocoo()
        weight = weights[stored.row]
        zeros = weights.sum() - np.bincount(stored.col, weight, minlength=n_columns)
        values, level = np.unique(np.append(stored.data, np.zeros(n_columns)), return_inverse=True)
        column = np.append(stored.col, np.arange(n_columns))
        tally = sparse.csr_array((np.append(weight, zeros), (column, level)))
        tally.eliminate_zeros()
        tally = tally.tocoo()
        return Histogram(tally.row.astype(np.intp), values[tally.col], tally.data)

    def encode(self, rules: Rules) -> NDArray[np.uint64]:
        """Start from the bits of an all-zero column, and flip them where a stored cell differs."""
        at_zero = rules.hold(np.zeros((1, 1))).ravel()
        stored = self.cells[:, rules.column].tocoo()
        flip = rules.take(stored.col).hold(stored.data[:, None]).ravel() != at_zero[stored.col]
        packed = _pack_entries(stored.row[flip], stored.col[flip], stored.shape)
        packed[at_zero] ^= _pack_ones(stored.shape[0])
        return packed


Block = Flags | Planes | Dense | Sparse


def dense_blocks(cells: NDArray, columns: NDArray[np.intp], max_levels: int) -> Iterator[Block]:
    """Split a numeric array. `Planes` hold at most `max_levels` values besides NaN."""
    if (block := _few_whole_numbers(cells, columns, max_levels)) is not None:
        yield block
        return
    for part in chunks(len(columns), _SLAB // len(cells)):
        slab = np.asfortranarray(cells[:, part], dtype=np.float64)
        block = _few_whole_numbers(slab, columns[part], max_levels)
        yield Dense(columns[part], slab.T) if block is None else block


def sparse_blocks(cells: sparse.sparray, columns: NDArray[np.intp]) -> Iterator[Block]:
    """Split a CSR or CSC matrix, in memory proportional to its entries and its packed bits."""
    if not cells.has_canonical_format:
        cells = cells.copy()
        cells.sum_duplicates()
    if ((cells.data == 0) | (ones := cells.data == 1)).all():
        stored = cells.tocoo(copy=False)
        packed = _pack_entries(stored.row[ones], stored.col[ones], cells.shape)
        yield Flags(columns, packed, cells.shape[0])
        return
    cells = sparse.csc_array(cells, dtype=np.float64)
    for part in chunks(len(columns), _SLAB * len(columns) // cells.nnz):
        yield Sparse(columns[part], cells[:, part])


def refuse_infinity(block: Block, name_of: Callable[[int], str]) -> None:
    """Name the first column of a block that has an infinite cell, if there is one."""
    if isinstance(block, Dense):
        places = np.flatnonzero(np.isinf(block.cells).any(axis=1))
    elif isinstance(block, Sparse):
        places = block.cells.tocoo(copy=False).col[np.isinf(block.cells.data)]
    else:
        return
    if len(places):
        raise ValueError(
            f"Column {name_of(block.columns[places[0]])!r} contains infinity. Replace it with a "
            "large number, or with NaN if the cell is missing."
        )


def _few_whole_numbers(
    cells: NDArray, columns: NDArray[np.intp], max_levels: int
) -> Flags | Planes | None:
    """Pack bits, signs, genotypes and the like, or return None for any other array."""
    if (narrowed := _narrow_to_bytes(cells)) is None:
        return None
    octets, missing = narrowed
    ones, binary = pack_matches(octets.view(np.uint8), 1)
    if binary and missing is None:
        return Flags(columns, ones, len(cells))
    values = range(int(octets.min()), int(octets.max()) + 1)
    if len(values) > min(max_levels, _MAX_PLANES):
        return None
    planes = [ones if v == 1 else pack_matches(octets.view(np.uint8), v % 256)[0] for v in values]
    if missing is None:
        return Planes(columns, np.array(values, np.float64), np.stack(planes))
    gaps = pack_columns(missing)
    return Planes(
        columns, np.append(values, np.nan), np.stack([*(plane & ~gaps for plane in planes), gaps])
    )


def _narrow_to_bytes(cells: NDArray) -> tuple[NDArray, NDArray[np.bool_] | None] | None:
    """Return the cells as bytes and the mask of any NaN, or None if a value would change."""
    if cells.itemsize == 1:
        return cells, None
    octets, missing = np.empty_like(cells, np.int8), None
    axis = int(abs(cells.strides[0]) < abs(cells.strides[1]))  # Slabs follow the memory order.
    step = 1 + _SLAB // cells.shape[1 - axis]
    for start in range(0, cells.shape[axis], step):
        part = np.s_[:, start : start + step] if axis else np.s_[start : start + step, :]
        with np.errstate(invalid="ignore"):
            octets[part] = cells[part]
        changed = octets[part] != cells[part]
        if changed.any():
            if (changed != np.isnan(cells[part])).any():
                return None
            missing = np.zeros_like(octets, bool) if missing is None else missing
            missing[part] = changed
    return octets, missing


def _pack_entries(row: NDArray, column: NDArray, shape: tuple[int, int]) -> NDArray[np.uint64]:
    """Pack a matrix whose ones are at the given, distinct places."""
    packed = np.zeros((shape[1], count_words(shape[0])), np.uint64)
    word = column.astype(np.intp) * packed.shape[1] + (row >> 6)
    np.add.at(packed.reshape(-1), word, np.uint64(1) << (row & 63).astype(np.uint64))
    return packed


def _pack_ones(n_rows: int) -> NDArray[np.uint64]:
    return pack_columns(np.ones((n_rows, 1), bool))
