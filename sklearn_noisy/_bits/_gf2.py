"""Linear algebra over GF(2), on matrices that are packed by row."""

import numpy as np

from sklearn_noisy._bits._compile import entry_point, inlined
from sklearn_noisy._bits._lanes import LANES, Words, load, store


@inlined
def _bit(matrix: Words, row: int, column: int) -> int:
    """Read one bit of a matrix that is packed by row."""
    return (matrix[row, column >> 6] >> (column & 63)) & 1


@entry_point
def eliminate(matrix: Words, n_usable: int, order: Words, pivot_rows: Words, spent: Words) -> int:
    """Reduce `matrix` in place until each pivot column has a single 1, and count the pivots.

    Columns are tried in `order`. Each takes the earliest of the first `n_usable` rows that can
    clear it, until `pivot_rows` is full. Pivot columns move to the front of `order`. Rows that
    were taken are flagged in `spent`, which starts as zeros.
    """
    n_pivots, earliest, width = 0, 0, matrix.shape[1]
    for place in range(len(order)):
        if n_pivots == len(pivot_rows) or earliest == n_usable:
            break
        column, pivot = order[place], earliest
        while pivot < n_usable and (spent[pivot] or not _bit(matrix, pivot, column)):
            pivot += 1
        if pivot == n_usable:
            continue
        word, shift = np.uint64(column >> 6), 63 - (column & 63)
        last = (column >> 6) // LANES * LANES  # The lanes that hold the column change last.
        for step in range(LANES, width + 1, LANES):
            start = (last + step) % width
            source = load(matrix, pivot * width + start)
            for row in range(len(matrix)):
                has_bit = (matrix[row, word] << shift) >> 63  # all ones or all zeros
                target = row * width + start
                store(matrix, target, load(matrix, target) ^ (source & has_bit))
            store(matrix, pivot * width + start, source)
        spent[pivot], pivot_rows[n_pivots] = 1, pivot
        order[place], order[n_pivots] = order[n_pivots], column
        n_pivots += 1
        while earliest < n_usable and spent[earliest]:
            earliest += 1
    return n_pivots
