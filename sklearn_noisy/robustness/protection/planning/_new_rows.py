"""Rows that are like the training rows, but that the model has not seen.

Training rows mislead a plan twice. They are too few to show what the low bits do, and a model has
moved its boundary away from them. Rows pieced together from neighbours have neither fault.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from sklearn_noisy.encoding.formats import Levels

# With fewer neighbours a forest still recognises its training rows; with more, classes blur.
_N_NEIGHBOURS = 3
# A new row is made of this many parts, each from a neighbour drawn for it.
_N_PARTS = 32
_N_BALANCING_STEPS = 10


def make_new_rows(
    cells: Any, bits: Any, levels: Levels, count: int, smoothing: float, rng: np.random.Generator
) -> Any:
    """Each new row takes its cells from the nearest neighbours of one given row."""
    n_given = cells.shape[0]
    codes = bits @ levels.spread(0.5 ** (1 + levels.bit_depths))
    n_rounds = -(-count // n_given)
    groups = _exclusive_groups(codes)
    parts = rng.permutation(groups[-1] + 1)[groups] % _N_PARTS
    chances = _balanced_neighbours(codes, smoothing, rng)
    donors = _draw_donors(chances, (parts.max() + 1, n_rounds), rng)
    if sparse.issparse(cells):  # No empty cell is ever visited.
        return sum(
            (sparse.csr_array(cells) @ sparse.diags_array(parts == part, dtype=cells.dtype))[rows]
            for part, rows in enumerate(donors)
        )

    mixed = np.empty((donors.shape[1], len(parts)), cells.dtype, order="F")
    may_move = (levels.kinds != "table") & (levels.widths > 1) & (cells.dtype.kind in "fO")
    for column, values in enumerate(np.asfortranarray(cells).T):
        rows = donors[parts[column]]
        mixed[:, column] = _jitter(values, rows, rng) if may_move[column] else values[rows]
    return mixed


def _balanced_neighbours(codes: Any, smoothing: float, rng: np.random.Generator) -> Any:
    """The chances of each row's neighbours, itself included, such that all rows give equally often.

    Central rows are the neighbours of many. Unbalanced, they would crowd out the extreme values,
    and those are where a model's boundary often lies.
    """
    count = int(min(1 + np.ceil(smoothing * _N_NEIGHBOURS), codes.shape[0]))
    links, scales = _link_neighbours(codes, count, rng), np.ones(codes.shape[0])
    for _ in range(_N_BALANCING_STEPS):  # Sinkhorn's iteration.
        scales = np.sqrt(scales / (links @ scales))
    return sparse.csr_array(links * scales * (1 / (links @ scales))[:, None])


def _link_neighbours(codes: Any, count: int, rng: np.random.Generator) -> Any:
    """A symmetric graph that links each row to itself and to its nearest others.

    Among many columns a few rows, such as the shortest texts, are the nearest of all. Balancing
    would cut those links and leave each row to itself. So a row counts as near by how much nearer
    it is than to its own neighbours.
    """
    n_rows = codes.shape[0]
    # Rows of bits are often equally far away, and which then wins would depend on the threads.
    points = _append_column(codes, 1e-3 * rng.random(n_rows))
    search = NearestNeighbors(n_neighbors=count, algorithm="brute")
    reaches = np.square(search.fit(points).kneighbors(points)[0]).sum(axis=1) / max(count - 1, 1)
    # This further coordinate takes each row's reach off the squared distances to it.
    search.fit(_append_column(points, np.sqrt(reaches.max() - reaches)))
    links = sparse.csr_array(search.kneighbors_graph(_append_column(points, np.zeros(n_rows))))
    return links.maximum(links.T).maximum(sparse.eye_array(n_rows)).sorted_indices()


def _append_column(table: Any, column: np.ndarray) -> Any:
    parts = table, column[:, None]
    return sparse.hstack(parts, "csr") if sparse.issparse(table) else np.hstack(parts)


def _draw_donors(chances: Any, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """For each part, a neighbour of every row in every round. They come from 256 quantiles."""
    n_rows = chances.shape[0]
    marks = (np.arange(256 * n_rows) + 0.5) / 256
    quantiles = chances.indices[np.searchsorted(chances.data.cumsum()[:-1], marks)]
    picks = rng.integers(256, size=(*shape, n_rows), dtype=np.uint8) + 256 * np.arange(n_rows)
    return quantiles[picks].reshape(shape[0], -1)


def _exclusive_groups(codes: Any) -> np.ndarray:
    """Number the runs of columns of which no row uses two. A one-hot code must stay whole."""
    rows, columns = (codes.sorted_indices() if sparse.issparse(codes) else codes).nonzero()
    is_same_row, clashes = rows[1:] == rows[:-1], np.full(codes.shape[1], -1)
    np.maximum.at(clashes, columns[1:][is_same_row], columns[:-1][is_same_row].astype(int))
    is_first, first = np.zeros(len(clashes), bool), 0
    for column, clash in enumerate(clashes.tolist()):
        if clash >= first:
            is_first[first := column] = True
    return is_first.cumsum()


def _jitter(cells: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The cells of these rows. A measurement that occurs once moves by up to sqrt(n) ranks.

    Trees put their thresholds between the values that they have seen, and new values fall there.
    """
    values = cells.astype(float)
    _, kinds, counts = np.unique(values, return_inverse=True, return_counts=True)
    ordered = np.sort(values[is_finite := np.isfinite(values)])
    is_moved = (counts[kinds] == 1) & is_finite & (values != np.floor(values))
    if not is_moved.any():
        return cells[rows]
    last = len(ordered) - 1
    ranks = np.searchsorted(ordered, values)[rows] + np.sqrt(last) * rng.uniform(-1, 1, len(rows))
    ranks = (last - np.abs(last - np.abs(ranks))).clip(0)  # Reflected at both ends.
    below = ranks.astype(int)
    moved = ordered[below] + (ranks - below) * np.diff(ordered, append=ordered[-1])[below]
    return np.where(is_moved[rows], moved, cells[rows])
