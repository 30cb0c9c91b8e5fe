"""The table of a set of columns: sums by cell, and the terms of a model for the cells."""

import itertools
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._jit import kernel
from sklearn_noisy.interactions._levels import PackedLevels
from sklearn_noisy.interactions._ridge import RidgeFit

_ROWS_AT_A_TIME = 256  # Their part of the null model stays in the cache for all sets.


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
    explained: NDArray[np.float64]


def cell_of_rows(levels: NDArray[np.int8], shape: tuple[int, ...]) -> NDArray[np.int16]:
    """Turn levels of shape (n_sets, r, n_rows) into cells, or -1 where any is missing."""
    cells = levels[:, 0].astype(np.int16)
    for member, n_levels in enumerate(shape[1:], 1):
        cells *= n_levels
        cells += levels[:, member]
    return cells | (levels.min(axis=1) >> 7)  # The shift spreads the sign bit.


def sum_by_cell(
    table: PackedLevels,
    sets: NDArray[np.intp],
    shape: tuple[int, ...],
    fit: RidgeFit,
    strata: NDArray[np.intp],
    extra: NDArray[np.float64],
) -> CellSums:
    """Sum a fit, and `extra`, over the rows in which a set's columns are all present."""
    cells = cell_of_rows(table.read(sets.ravel()).reshape(*sets.shape, -1), shape)
    values = np.column_stack([fit.residuals, fit.weights, extra])
    counts, sums, explained = (
        np.zeros((len(sets), np.prod(shape), width))
        for width in (strata.max() + 1, values.shape[1], fit.explained.shape[1])
    )
    _add_rows(cells, strata, values, fit.explained, counts, sums, explained)
    return CellSums(counts, sums[..., 0], sums[..., 1], sums[..., 2], explained)


@kernel
def _add_rows(
    cells: NDArray[np.int16],
    strata: NDArray[np.intp],
    values: NDArray[np.float64],
    vectors: NDArray[np.float32],
    counts: NDArray[np.float64],
    value_sums: NDArray[np.float64],
    vector_sums: NDArray[np.float64],
) -> None:
    n_sets, n_rows = cells.shape
    for start in range(0, n_rows, _ROWS_AT_A_TIME):
        for s in range(n_sets):
            for i in range(start, min(start + _ROWS_AT_A_TIME, n_rows)):
                cell = cells[s, i]
                if cell >= 0:
                    counts[s, cell, strata[i]] += 1
                    for k in range(values.shape[1]):
                        value_sums[s, cell, k] += values[i, k]
                    for k in range(vectors.shape[1]):
                        vector_sums[s, cell, k] += vectors[i, k]


def weighted_fit(design: NDArray, weights: NDArray, scores: NDArray) -> NDArray[np.float64]:
    """Regress ``scores / weights`` on the design, table by table, and return the coefficients."""
    gram = (design.T * weights[:, None]) @ design
    ridge = 1e-12 * gram[:, :1, :1] + 1e-9  # Empty cells leave some terms undetermined.
    gram += ridge * np.eye(design.shape[1])
    return np.linalg.solve(gram, (scores @ design)[..., None])[..., 0]
