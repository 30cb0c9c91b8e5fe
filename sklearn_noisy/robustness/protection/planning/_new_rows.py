"""Rows that are like the training rows, but that the model has not seen.

Training rows mislead a plan twice. They are too few to show what the low bits do, and a model has
moved its boundary away from them. Rows pieced together from neighbours have neither fault.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from sklearn_noisy.encoding.formats import Levels

# With fewer, a forest still recognises its training rows; with more, correlations start to blur.
N_NEIGHBOURS = 4
# The search for neighbours is quadratic, and more rows than this hardly change a plan.
MAX_SOURCE_ROWS = 4096
# Between these, the number of new rows is as many as hold _MAX_BITS.
_N_ROWS, _MAX_BITS = (2048, 16384), 2**23
# The draws from a row's neighbours that make up one new row, and the steps that balance them.
_N_DONORS, _N_BALANCING_STEPS = 16, 10


def make_new_rows(
    cells: Any, bits: Any, levels: Levels, smoothing: float, rng: np.random.Generator
) -> Any:
    """Each new row takes each of its cells from one of the nearest neighbours of a given row."""
    n_given = cells.shape[0]
    codes = bits @ levels.spread(0.5 ** (1 + bit_depths(levels)))
    size = bits.nnz / n_given + 1 if sparse.issparse(bits) else levels.n_bits
    n_rounds = -(-int(np.clip(_MAX_BITS / size, *_N_ROWS)) // n_given)
    donors = _draw_donors(_balanced_neighbours(codes, smoothing), n_rounds, rng)
    groups = _exclusive_groups(codes)
    if sparse.issparse(cells):
        # Each donor gives the same columns to all rows, so that no empty cell is ever visited.
        cells, choices = sparse.csr_array(cells), rng.permutation(groups[-1] + 1)[groups]
        return sum(
            (cells @ sparse.diags_array(choices % _N_DONORS == choice, dtype=cells.dtype))[rows]
            for choice, rows in enumerate(rng.permuted(donors, axis=1).T)
        )

    choices = rng.integers(_N_DONORS, size=(len(donors), groups[-1] + 1), dtype=np.uint8)
    rows = np.take_along_axis(donors, choices[:, groups], axis=1)
    mixed = np.take_along_axis(cells, rows, axis=0)
    if cells.dtype.kind == "f":
        gaps = _gaps(cells) * (levels.kinds != "table")
        mixed = mixed + np.take_along_axis(gaps, rows, axis=0) * rng.uniform(-1, 1, mixed.shape)
    return mixed


def bit_depths(levels: Levels) -> np.ndarray:
    """How far each bit lies below the highest of its column."""
    return levels.widths[levels.bit_columns] - 1 - levels.bit_places


def _balanced_neighbours(codes: Any, smoothing: float) -> sparse.csr_array:
    """The chances of each row's neighbours, itself included, such that all rows give equally often.

    Central rows are the neighbours of many. Unbalanced, they would crowd out the extreme values,
    and those are where a model's boundary often lies.
    """
    count = min(1 + int(np.ceil(smoothing * N_NEIGHBOURS)), codes.shape[0])
    search = NearestNeighbors(algorithm="brute").fit(codes)
    links = sparse.csr_array(search.kneighbors_graph(codes, count))
    links, scales = links.maximum(links.T), np.ones(codes.shape[0])
    for _ in range(_N_BALANCING_STEPS):  # Sinkhorn's iteration.
        scales = np.sqrt(scales / (links @ scales))
    return sparse.csr_array(links * scales * (1 / (links @ scales))[:, None])


def _draw_donors(chances: sparse.csr_array, n_rounds: int, rng: np.random.Generator) -> np.ndarray:
    """For each row in each round, a systematic sample of its neighbours."""
    starts = np.arange(chances.shape[0]) + rng.random((n_rounds, chances.shape[0])) / _N_DONORS
    marks = starts.reshape(-1, 1) + np.arange(_N_DONORS) / _N_DONORS
    return chances.indices[np.searchsorted(chances.data.cumsum()[:-1], marks)]


def _exclusive_groups(codes: Any) -> np.ndarray:
    """Number the runs of columns of which no row uses two. A one-hot code must stay whole."""
    rows, columns = sparse.csr_array(codes).sorted_indices().nonzero()
    is_same_row, clashes = rows[1:] == rows[:-1], np.full(codes.shape[1], -1)
    np.maximum.at(clashes, columns[1:][is_same_row], columns[:-1][is_same_row].astype(int))
    is_first, first = np.zeros(len(clashes), bool), 0
    for column, clash in enumerate(clashes.tolist()):
        if clash >= first:
            is_first[first := column] = True
    return is_first.cumsum()


def _gaps(cells: np.ndarray) -> np.ndarray:
    """How far a cell may move: a fraction that occurs once stands for those around it."""
    order = np.argsort(cells, axis=0)
    with np.errstate(invalid="ignore"):
        steps = np.pad(np.diff(np.take_along_axis(cells, order, axis=0), axis=0), ((1, 1), (0, 0)))
    gaps = np.empty_like(cells)
    np.put_along_axis(gaps, order, np.minimum(steps[:-1], steps[1:]), axis=0)
    return np.where(np.isfinite(gaps) & (cells != np.floor(cells)), gaps, 0)
