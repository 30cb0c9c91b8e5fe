"""Rows that are like the given rows, but that the model has not seen.

Training rows mislead a plan twice. They are too few to show what the low bits do, and the model has
moved its boundary away from them. So each new row starts from one given row, its *origin*, and
borrows each part of its columns from a neighbour of that row.

With too few neighbours, a flexible model still recognises its training rows. With too many, new
rows fall between clusters, where real ones never do. The given rows show what is right: a new row
should lie as far from all of them as one of them lies from all the others.
"""

import math
from bisect import bisect_left
from typing import Any

import numpy as np
from scipy import sparse

from sklearn_noisy.encoding.formats import Levels
from sklearn_noisy.robustness.protection.planning._neighbours import (
    Neighbours,
    as_points,
    squared_distances,
)

# The numbers of neighbours to choose among, and the rows that are made to try one.
_NEIGHBOUR_COUNTS, _N_TRIAL_ROWS = (2, 3, 5, 8, 12, 20, 32), 512
# Distances are compared by their means over these fractions of the rows, the farthest first. The
# small fractions matter, as it is the unusual rows that lie near a model's boundary.
_TAILS = 0.5, 0.1, 0.02
# Where a cluster's columns are independent, new rows only approach the distances of real ones.
_FAR_ENOUGH = 0.95
# The columns are dealt into this many parts.
_N_PARTS = 32


def make_new_rows(
    cells: Any, bits: Any, levels: Levels, count: int, smoothing: float, rng: np.random.Generator
) -> Any:
    """Make at least ``count`` rows. The origin of row i is the given row ``i % len(cells)``.

    ``smoothing`` scales the number of neighbours that suits the given rows.
    """
    n_given = cells.shape[0]
    origins = np.tile(np.arange(n_given), -(-count // n_given))
    if n_given == 1:
        return cells[origins]
    groups = _exclusive_groups(bits @ levels.spread(np.ones(levels.n_bits, np.uint8)))
    parts = rng.permutation(groups[-1] + 1)[groups] % _N_PARTS
    points, point_columns = as_points(bits, levels)
    neighbours = Neighbours(points, math.ceil(max(smoothing, 1) * _NEIGHBOUR_COUNTS[-1]), rng)
    n_neighbours = math.ceil(
        smoothing * _count_neighbours(points, parts[point_columns], neighbours, rng)
    )
    lenders = _draw_lenders(neighbours.chances(n_neighbours), origins, parts.max() + 1, rng)
    new = _recombine(cells, parts, lenders)
    if not sparse.issparse(cells) and cells.dtype.kind in "fO":
        for column in np.flatnonzero((levels.kinds != "table") & (levels.widths > 1)):
            _jitter(new[:, column], cells[:, column], lenders[parts[column]], rng)
    return new


def _count_neighbours(
    points: Any, parts: np.ndarray, neighbours: Neighbours, rng: np.random.Generator
) -> int:
    """Find the fewest neighbours with which new rows lie as far out as the given ones do."""
    origins = np.resize(rng.permutation(points.shape[0]), _N_TRIAL_ROWS)
    goal = _FAR_ENOUGH * _tail_means(neighbours.gaps[origins])

    def is_enough(count: int) -> bool:
        lenders = _draw_lenders(neighbours.chances(count), origins, parts.max() + 1, rng)
        gaps = squared_distances(_recombine(points, parts, lenders), points).min(axis=1)
        return bool(np.any(_tail_means(gaps) >= goal))

    return _NEIGHBOUR_COUNTS[bisect_left(_NEIGHBOUR_COUNTS[:-1], True, key=is_enough)]


def _tail_means(gaps: np.ndarray) -> np.ndarray:
    farthest = np.sort(gaps)[::-1]
    return np.array([farthest[: int(fraction * len(gaps))].mean() for fraction in _TAILS])


def _draw_lenders(
    chances: sparse.csr_array, origins: np.ndarray, n_parts: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw a neighbour of each origin for each part, from a table of 256 quantiles a row."""
    ends = np.rint(256 * chances.data.cumsum()).astype(int)
    quantiles = chances.indices.repeat(np.diff(ends, prepend=0))
    return quantiles[
        256 * origins + rng.integers(256, size=(n_parts, len(origins)), dtype=np.uint8)
    ]


def _recombine(table: Any, parts: np.ndarray, lenders: np.ndarray) -> Any:
    """Fill the columns of each part from the rows that lend that part."""
    if sparse.issparse(table):
        return sum(
            (sparse.csr_array(table) @ sparse.diags_array(parts == part, dtype=table.dtype))[rows]
            for part, rows in enumerate(lenders)
        )
    new = np.empty((lenders.shape[1], len(parts)), table.dtype, order="F")
    for part, rows in enumerate(lenders):
        new[:, parts == part] = table[:, parts == part].take(rows, axis=0)
    return new


def _exclusive_groups(table: Any) -> np.ndarray:
    """Number the runs of columns of which no row uses two, so that one-hot codes stay whole."""
    rows, columns = (table.sorted_indices() if sparse.issparse(table) else table).nonzero()
    # For each column, the last earlier one that some row uses together with it.
    is_same_row, clashes = rows[1:] == rows[:-1], np.full(table.shape[1], -1)
    np.maximum.at(clashes, columns[1:][is_same_row], columns[:-1][is_same_row].astype(int))
    is_first, first = np.zeros(len(clashes), bool), 0
    for column, clash in enumerate(clashes.tolist()):
        if clash >= first:
            is_first[column], first = True, column
    return is_first.cumsum()


def _jitter(new: np.ndarray, given: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> None:
    """Move each measurement that occurs only once by up to sqrt(n) ranks of its column, in place.

    Trees put their thresholds between the values that they have seen, and new values fall there.
    ``new`` holds the cells of ``given`` in these rows.
    """
    values = given.astype(float)
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    is_finite = np.isfinite(values)
    is_moved = (counts[inverse] == 1) & is_finite & (values != np.floor(values))
    if not is_moved.any():
        return
    ordered = np.sort(values[is_finite])
    last = len(ordered) - 1
    ranks = np.searchsorted(ordered, values)[rows] + np.sqrt(last) * rng.uniform(-1, 1, len(rows))
    ranks = (last - np.abs(last - np.abs(ranks))).clip(0)  # Reflected at both ends.
    below = ranks.astype(int)
    moved = ordered[below] + (ranks - below) * np.diff(ordered, append=ordered[-1])[below]
    np.copyto(new, moved, where=is_moved[rows])
