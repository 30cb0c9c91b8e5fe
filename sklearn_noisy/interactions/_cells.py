"""The table of a set of columns: sums by cell, and the terms of a model for the cells."""

import itertools
import math
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import aligned
from sklearn_noisy._jit import kernel
from sklearn_noisy.interactions._levels import PackedLevels
from sklearn_noisy.interactions._ridge import RidgeFit

_ROWS_AT_A_TIME = 256  # Their part of the null model stays in the cache for all sets.
_N_VALUES = 3  # for each row: the residual, the weight and the extra number


class CellDesign(NamedTuple):
    """A square design for the cells of a table, in C order.

    The first `n_lower` columns are the terms of lower order: for a pair, its main effects. The
    product of the levels comes next, and then the rest of the interaction.
    """

    design: NDArray[np.float64]
    n_lower: int


@cache
def cell_design(shape: tuple[int, ...]) -> CellDesign:
    """Return the design for columns with these numbers of levels."""
    # For one column: ones, the level, and a flag for each level from 2 on.
    bases = [np.column_stack([np.ones(n), np.arange(n), np.eye(n)[:, 2:]]) for n in shape]
    is_highest = np.array([all(term) for term in itertools.product(*map(range, shape))])
    design = reduce(np.kron, bases)[:, np.argsort(is_highest, kind="stable")]
    return CellDesign(design, int(np.count_nonzero(~is_highest)))


class CellSums(NamedTuple):
    """Sums over the rows of each cell. The first two axes are (n_sets, n_cells)."""

    counts: NDArray[np.float64]  # by stratum, on a third axis
    residuals: NDArray[np.float64]
    weights: NDArray[np.float64]
    extra: NDArray[np.float64]
    explained: NDArray[np.float64]  # by term of the null model, on a third axis


def cell_of_rows(table: PackedLevels, sets: NDArray, shape: tuple[int, ...]) -> NDArray[np.int8]:
    """Return each row's cell in the table of each set, or -1 if one of its levels is missing."""
    cells = table.read(sets[:, 0])
    for columns, n_levels in zip(sets.T[1:], shape[1:], strict=True):
        levels = table.read(columns)
        is_missing = (cells | levels) >> 7  # The shift spreads the sign bit, which gives -1.
        cells *= n_levels
        cells += levels
        cells |= is_missing
    return cells


def sum_by_cell(
    table: PackedLevels,
    sets: NDArray[np.intp],
    shape: tuple[int, ...],
    fit: RidgeFit,
    strata: NDArray[np.intp],
    extra: NDArray[np.float64],
) -> CellSums:
    """Sum a fit, and `extra`, over the rows in which a set's columns are all present."""
    values = np.column_stack([fit.residuals, fit.weights, extra])
    counts, sums, explained = (
        np.zeros((len(sets), math.prod(shape), width))
        for width in (strata.max() + 1, _N_VALUES, fit.explained.shape[1])
    )
    cells, scratch = cell_of_rows(table, sets, shape), aligned(explained.shape[1:], np.float32)
    scratch[:] = 0
    _add_rows(cells, strata, values, fit.explained, counts, sums, explained, scratch)
    return CellSums(counts, sums[..., 0], sums[..., 1], sums[..., 2], explained)


@kernel
def _add_rows(
    cells: NDArray[np.int8],
    strata: NDArray[np.intp],
    values: NDArray[np.float64],
    vectors: NDArray[np.float32],
    counts: NDArray[np.float64],
    value_sums: NDArray[np.float64],
    vector_sums: NDArray[np.float64],
    scratch: NDArray[np.float32],
) -> None:
    """Add up by cell. The vectors take most of the time, so short runs add in single precision."""
    n_sets, n_rows = cells.shape
    for start in range(0, n_rows, _ROWS_AT_A_TIME):
        for s in range(n_sets):
            for i in range(start, min(start + _ROWS_AT_A_TIME, n_rows)):
                cell = cells[s, i]
                if cell >= 0:
                    counts[s, cell, strata[i]] += 1
                    for k in range(_N_VALUES):
                        value_sums[s, cell, k] += values[i, k]
                    for k in range(vectors.shape[1]):
                        scratch[cell, k] += vectors[i, k]
            for cell in range(len(scratch)):
                for k in range(vectors.shape[1]):
                    vector_sums[s, cell, k] += scratch[cell, k]
                    scratch[cell, k] = 0


def weighted_fit(design: NDArray, weights: NDArray, scores: NDArray) -> NDArray[np.float64]:
    """Regress ``scores / weights`` on the design, table by table, and return the coefficients."""
    gram = (design.T * weights[:, None]) @ design
    ridge = 1e-12 * gram[:, :1, :1] + 1e-9  # Empty cells leave some terms undetermined.
    gram += ridge * np.eye(design.shape[1])
    return np.linalg.solve(gram, (scores @ design)[..., None])[..., 0]
