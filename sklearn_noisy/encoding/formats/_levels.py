"""Numeric columns as whole-number codes, and codes as bits."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from sklearn_noisy._jit import kernel

MAX_WIDTH = 32
# The most cells that the columns of a sparse matrix whose code 0 is not the value 0 may fill.
MAX_FILLED_CELLS = 2**27
_CHUNK_CELLS = 2**16


@dataclass(frozen=True, eq=False)
class Levels:
    """Column c has ``2**widths[c]`` even levels from ``low[c]`` to ``high[c]``, high bit first.

    A value is stored as its nearest level. With a ``threshold``, every column is instead one bit
    that tells whether the value is above it, and no value is out of range.
    """

    low: np.ndarray
    high: np.ndarray
    widths: np.ndarray
    threshold: float | None = None

    @cached_property
    def n_bits(self) -> int:
        return int(self.widths.sum())

    @cached_property
    def tops(self) -> np.ndarray:
        """The highest code of each column."""
        return 2**self.widths - 1

    @cached_property
    def steps(self) -> np.ndarray:
        return (self.high - self.low) / self.tops

    @cached_property
    def bit_columns(self) -> np.ndarray:
        return np.arange(len(self.widths)).repeat(self.widths)

    @cached_property
    def bit_places(self) -> np.ndarray:
        """The power of two that each bit stands for in its column's code."""
        return self.widths.cumsum()[self.bit_columns] - 1 - np.arange(self.n_bits)

    @cached_property
    def dtype(self) -> type:
        """uint8 if all levels are 0 or 1, int64 if all are whole, float64 otherwise."""
        if not self.low.any() and np.all(self.high == 1) and self.n_bits == len(self.widths):
            return np.uint8
        marks = np.concatenate([self.low, self.steps, self.high])
        return np.int64 if np.all((marks % 1 == 0) & (np.abs(marks) <= 2**53)) else np.float64

    def bit_names(self, column_names: Any) -> np.ndarray:
        """Name a column's only bit as the column, and others as in ``age_bit7``."""
        names = [
            f"{column_names[column]}" + (f"_bit{place}" if self.widths[column] > 1 else "")
            for column, place in zip(self.bit_columns, self.bit_places, strict=True)
        ]
        return np.array(names, dtype=object)

    def to_bits(self, X: Any) -> tuple[Any, int]:
        """Encode a finite array or CSR matrix, and count the values that had to saturate."""
        if sparse.issparse(X):
            return self._sparse_to_bits(X)
        bits, done, n_outside = np.empty((len(X), self.n_bits), np.uint8), 0, 0
        for cells in read_chunks(X):
            n_outside += _write_bits(cells, self._rules, self.widths, bits[done:])
            done += len(cells)
        return bits, n_outside

    def from_bits(self, bits: Any) -> Any:
        """Decode a uint8 array or CSR matrix of bits."""
        if self.dtype is np.uint8:
            return bits
        if sparse.issparse(bits):
            codes = bits @ self.spread(2.0**self.bit_places)
            rows, columns, cells = _entries(codes, self.low != 0)
            values = _find_levels(cells, columns.astype(int), self._scales, self.tops)
            return _to_csr(values.astype(self.dtype), rows, columns, codes.shape)
        table: np.ndarray = np.empty((len(bits), len(self.widths)), self.dtype)
        for part in gen_batches(len(bits), 1 + _CHUNK_CELLS // self.n_bits):
            some = np.require(bits[part], np.uint8, ["C", "W"])
            table[part] = _read_levels(some, self._scales, self.widths)
        return table

    def spread(self, by_bit: np.ndarray) -> sparse.csr_array:
        """The (n_bits, n_columns) matrix that adds up each column's bits with these weights."""
        layout = by_bit, self.bit_columns, np.arange(self.n_bits + 1)
        return sparse.csr_array(layout, shape=(self.n_bits, len(self.widths)))

    @cached_property
    def _scales(self) -> np.ndarray:
        return np.array([self.low, self.steps, self.high], dtype=float)

    @cached_property
    def _rules(self) -> np.ndarray:
        """By column: the value up to which the code is 0, codes per unit, and the range."""
        if self.threshold is not None:
            return np.outer([self.threshold, 1, -np.inf, np.inf], np.ones(len(self.widths)))
        slack = 1e-7 * np.maximum(np.abs(self.low), np.abs(self.high))  # Of float32 input.
        slack = np.where(self.steps > 0, np.minimum(slack, self.steps / 2), slack)
        cuts = np.where(self.steps > 0, self.low + self.steps / 2, np.inf)
        scales = 1 / np.where(self.steps > 0, self.steps, 1)
        return np.stack([cuts, scales, self.low - slack, self.high + slack])

    def _sparse_to_bits(self, X: Any) -> tuple[sparse.csr_array, int]:
        cuts, _, lowest, highest = self._rules
        rows, columns, cells = _entries(X, (cuts < 0) | (lowest > 0) | (highest < 0))
        n_outside = np.count_nonzero((cells < lowest[columns]) | (cells > highest[columns]))
        codes = _find_codes(cells.astype(float), columns.astype(int), self._rules, self.tops)
        last_bits = self.widths.cumsum() - 1
        set_rows, set_bits = [], []
        for place in range(self.widths.max()):
            is_set = np.flatnonzero(codes >> place & 1)
            set_rows.append(rows[is_set])
            set_bits.append(last_bits[columns[is_set]] - place)
        rows, bits = np.concatenate(set_rows), np.concatenate(set_bits)
        shape = X.shape[0], self.n_bits
        return _to_csr(np.ones(len(bits), np.uint8), rows, bits, shape), int(n_outside)


def read_chunks(X: np.ndarray) -> Iterator[np.ndarray]:
    """Rows in cache-sized pieces of one of two array types, so that kernels compile only twice."""
    dtype = np.uint8 if X.dtype in (np.uint8, np.bool_) else np.float64
    for part in gen_batches(len(X), 1 + _CHUNK_CELLS // X.shape[1]):
        yield np.require(X[part], dtype, ["C", "W"])


def _entries(matrix: Any, is_filled: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, columns and values of the stored cells, and of all cells in the filled columns."""
    matrix, filled = sparse.csr_array(matrix, copy=True), np.flatnonzero(is_filled)
    if matrix.shape[0] * len(filled) > MAX_FILLED_CELLS:
        raise ValueError(
            f"In {len(filled)} columns of this sparse matrix, 0 is not the lowest level, so their "
            f"bits are not sparse and would fill over {MAX_FILLED_CELLS} cells. Pass fewer rows, "
            "or make the columns non-negative."
        )
    matrix.sum_duplicates()
    stored, block = matrix.tocoo(), matrix[:, filled].toarray()
    is_kept, (rows, places) = ~is_filled[stored.col], np.indices(block.shape).reshape(2, -1)
    return (
        np.concatenate([stored.row[is_kept], rows]),
        np.concatenate([stored.col[is_kept], filled[places]]),
        np.concatenate([stored.data[is_kept], block.ravel()]),
    )


def _to_csr(data: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple) -> Any:
    # Unlike csr_array, csr_matrix narrows its indices to the 32 bits that many estimators need.
    return sparse.csr_array(sparse.csr_matrix((data, (rows, columns)), shape=shape))


@kernel(inline="always")
def _code(value: float, rules: np.ndarray, column: int, top: int) -> int:
    return int(min(max(np.ceil((value - rules[0, column]) * rules[1, column]), 0.0), top))


@kernel
def _find_codes(
    cells: np.ndarray, columns: np.ndarray, rules: np.ndarray, tops: np.ndarray
) -> np.ndarray:
    codes = np.empty(len(cells), np.int64)
    for at, column in enumerate(columns):
        codes[at] = _code(cells[at], rules, column, tops[column])
    return codes


@kernel
def _write_bits(cells: np.ndarray, rules: np.ndarray, widths: np.ndarray, bits: np.ndarray) -> int:
    n_outside = 0
    for row in range(len(cells)):
        for column in range(len(widths)):
            value = cells[row, column]
            n_outside += (value < rules[2, column]) | (value > rules[3, column])
        if bits.shape[1] == len(widths):  # One bit a column: a loop that vectorises.
            for column in range(len(widths)):
                bits[row, column] = cells[row, column] > rules[0, column]
            continue
        at = np.uint64(0)
        for column, width in enumerate(widths):
            code = _code(cells[row, column], rules, column, (1 << width) - 1)
            for place in range(width - 1, -1, -1):
                bits[row, at] = code >> place & 1
                at += np.uint64(1)
    return n_outside


@kernel(inline="always")
def _level(code: int, scales: np.ndarray, column: int, top: int) -> float:
    """The value that a code stands for. The top one is ``high`` itself, free of rounding."""
    return scales[2, column] if code == top else scales[0, column] + scales[1, column] * code


@kernel
def _find_levels(
    codes: np.ndarray, columns: np.ndarray, scales: np.ndarray, tops: np.ndarray
) -> np.ndarray:
    values = np.empty(len(codes))
    for at, column in enumerate(columns):
        values[at] = _level(codes[at], scales, column, tops[column])
    return values


@kernel
def _read_levels(bits: np.ndarray, scales: np.ndarray, widths: np.ndarray) -> np.ndarray:
    values = np.empty((len(bits), len(widths)))
    for row in range(len(bits)):
        at = np.uint64(0)
        for column, width in enumerate(widths):
            code = 0
            for _ in range(width):
                code = 2 * code + bits[row, at]
                at += np.uint64(1)
            values[row, column] = _level(code, scales, column, (1 << width) - 1)
    return values
