"""Scores that are a sum of one term for each column, though not for each bit, as on floats.

A column's bits spell its *code*. Its term is a line of ``weights``, times a factor:

- A *listed* column has one line for each code, and the factor 1.
- In any other column the factor is the value that the code stands for. The code's high bits select
  a *piece*, within which the value is linear in the low bits. A float has one piece for each sign
  and exponent. The column has one line for its numbers, and the next for a missing cell.

The term of a cell that the model refuses is NaN.
"""

from typing import NamedTuple

import numpy as np

from sklearn_noisy._chunks import chunks
from sklearn_noisy._jit import kernel
from sklearn_noisy.loss._rows import BitRows

# Codes that are written out at once.
_BATCH_CODES = 2**18

COLUMN = np.dtype(
    [
        ("first_bit", np.int64),  # A column's bits lie together, the highest first.
        ("width", np.int64),
        ("line", np.int64),  # Its first line of weights.
        ("piece", np.int64),  # Its first piece, or -1 if it is listed.
        ("n_low", np.int64),  # The number of low bits, and the mask that picks them from a code.
        ("low_mask", np.int64),
        ("lowest", np.float64),  # The model refuses values from these outwards. NaN is no limit.
        ("highest", np.float64),
    ]
)


class ScoreTerms(NamedTuple):
    """The term of every code of every column."""

    columns: np.ndarray
    """One ``COLUMN`` record for each."""
    pieces: np.ndarray
    """Shape (n_pieces, 2): the value when the low bits are 0, and what each step of them adds."""
    weights: np.ndarray
    """Shape (n_lines, n_scores)."""
    bit_columns: np.ndarray
    bit_masks: np.ndarray
    """Each bit as a part of its column's code."""

    def codes(self, rows: BitRows) -> np.ndarray:
        """The code in each column of each row."""
        return _spell_codes(rows, self.bit_columns, self.bit_masks, len(self.columns))

    def sums(self, rows: BitRows) -> tuple[np.ndarray, np.ndarray]:
        """The sum of each row's terms, and that of their absolute values."""
        parts = chunks(rows.n_rows, _BATCH_CODES // len(self.columns))
        sums, sizes = np.hstack([_sum_terms(self, self.codes(rows.take(part))) for part in parts])
        return sums, sizes


@kernel(inline="always")
def find_term(column: np.void, pieces: np.ndarray, code: int) -> tuple[int, float]:
    """The line of weights that a code selects, and its factor."""
    if column["piece"] < 0:
        return column["line"] + code, 1.0
    piece, low = find_piece(column, code), code & column["low_mask"]
    # A float's last pieces start at infinity, and their steps are NaN.
    value = pieces[piece, 0] + pieces[piece, 1] * low if low else pieces[piece, 0]
    if np.isnan(value):
        return column["line"] + 1, 1.0
    if value <= column["lowest"] or value >= column["highest"]:
        return column["line"], np.nan
    return column["line"], 0.0 if np.isinf(value) else value  # Only an unused column takes inf.


@kernel(inline="always")
def find_piece(column: np.void, code: int) -> np.uint64:
    return np.uint64(column["piece"]) + (np.uint64(code) >> np.uint64(column["n_low"]))


@kernel
def _spell_codes(
    rows: BitRows, bit_columns: np.ndarray, bit_masks: np.ndarray, n_columns: int
) -> np.ndarray:
    codes = np.zeros((len(rows.start), n_columns), np.int64)
    for row in range(len(codes)):
        for at in range(rows.start[row], rows.stop[row]):
            bit = rows.ones[at]
            codes[row, bit_columns[bit]] |= bit_masks[bit]
    return codes


@kernel
def _sum_terms(terms: ScoreTerms, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    columns, pieces, weights = terms[:3]
    shape = len(codes), weights.shape[1]
    sums, sizes = np.zeros(shape), np.zeros(shape)
    for row in range(len(codes)):
        for c in range(len(columns)):
            line, factor = find_term(columns[c], pieces, codes[row, c])
            for k in range(weights.shape[1]):
                sums[row, k] += factor * weights[line, k]
                sizes[row, k] += abs(factor * weights[line, k])
    return sums, sizes
