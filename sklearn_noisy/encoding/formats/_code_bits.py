"""Codes as rows of bits, dense or sparse. A column's bits lie together, the highest first."""

from typing import Any

import numpy as np
from scipy import sparse

from sklearn_noisy._jit import kernel

# A sparse column becomes dense if the code of the value 0 is not 0. This limits the cells so made.
MAX_FILLED_CELLS = 2**27
# Cells that are compared at once, so that the second comparison finds them in the cache.
_CHUNK_BYTES = 2**19


def match_flags(cells: np.ndarray, low: int) -> np.ndarray | None:
    """The bits of a table whose cells are all `low` or 1, or None if it holds another value."""
    cells = cells.view(np.uint8) if cells.dtype == bool else cells  # Or numpy would widen them.
    if cells.dtype.kind == "u" and low < 0:
        return None
    is_one = np.empty_like(cells, bool)
    step = 1 + _CHUNK_BYTES // (cells.itemsize * cells.shape[1])
    for start in range(0, len(cells), step):
        part, ones = cells[start : start + step], is_one[start : start + step]
        np.equal(part, 1, out=ones)
        if np.count_nonzero(ones) + np.count_nonzero(part == low) < part.size:
            return None
    return np.ascontiguousarray(is_one).view(np.uint8)


def write_bits(codes: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Write out the binary digits of each row of uint64 codes."""
    if widths.max() == 1:
        return codes.astype(np.uint8)
    if word := _word_type(widths):
        return np.unpackbits(codes.astype(word, order="C").view(np.uint8), axis=1)
    return _write_digits(np.require(codes, np.uint64, ["C", "W"]), widths)


def read_codes(bits: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The inverse of `write_bits`."""
    if widths.max() == 1:
        return bits.astype(np.uint64)
    if word := _word_type(widths):
        return np.ascontiguousarray(np.packbits(bits, axis=1)).view(word).astype(np.uint64)
    return _read_digits(np.require(bits, np.uint8, ["C", "W"]), widths)


def _word_type(widths: np.ndarray) -> str | None:
    """The big-endian integer type that is as wide as every column, if there is one."""
    is_word = widths[0] in (8, 16, 32, 64) and np.all(widths == widths[0])
    return f">u{widths[0] // 8}" if is_word else None


@kernel
def _write_digits(codes: np.ndarray, widths: np.ndarray) -> np.ndarray:
    bits = np.empty((len(codes), widths.sum()), np.uint8)
    for row in range(len(codes)):
        at = np.uint64(0)
        for column, width in enumerate(widths):
            code = np.int64(codes[row, column])
            for place in range(width - 1, -1, -1):
                bits[row, at] = code >> place & 1
                at += np.uint64(1)
    return bits


@kernel
def _read_digits(bits: np.ndarray, widths: np.ndarray) -> np.ndarray:
    codes = np.empty((len(bits), len(widths)), np.uint64)
    for row in range(len(bits)):
        at = np.uint64(0)
        for column, width in enumerate(widths):
            code = np.uint64(0)
            for _ in range(width):
                code += code + bits[row, at]  # Shift left and append the bit.
                at += np.uint64(1)
            codes[row, column] = code
    return codes


def sparse_entries(matrix: Any, is_filled: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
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


def sparse_bits(
    rows: np.ndarray, columns: np.ndarray, codes: np.ndarray, widths: np.ndarray, n_rows: int
) -> sparse.csr_array:
    """The bits of a table whose codes are 0 but for the given ones."""
    last_bits, set_rows, set_bits = widths.cumsum() - 1, [], []
    for place in range(widths.max()):
        is_set = np.flatnonzero(codes >> place & 1)
        set_rows.append(rows[is_set])
        set_bits.append(last_bits[columns[is_set]] - place)
    rows, bits = np.concatenate(set_rows), np.concatenate(set_bits)
    return to_csr(np.ones(len(bits), np.uint8), rows, bits, (n_rows, last_bits[-1] + 1))


def to_csr(data: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple) -> Any:
    """Make a CSR array from its entries."""
    # Unlike csr_array, csr_matrix narrows its indices to the 32 bits that many estimators need.
    return sparse.csr_array(sparse.csr_matrix((data, (rows, columns)), shape=shape))
