"""Which of the given rows are near each other."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from sklearn_noisy._chunks import chunks
from sklearn_noisy.encoding.formats import Levels

# A row's usual distance is the mean of the distances to this many of its nearest rows.
_N_USUAL = 8
# One in this many of a row's neighbours need not count it among their own, so that few stay alone.
_ONE_SIDED = 8
_N_BALANCING_STEPS = 10
# Distances are ranked for this many rows at a time, which keeps their indices in the cache.
_CHUNK_ROWS = 128


def as_points(bits: Any, levels: Levels) -> tuple[Any, np.ndarray]:
    """Place stored rows in a unit cube. Return them, and the column behind each coordinate.

    A column of numbers is scaled to its range. Text has no order, so it counts by its code's bits.
    """
    values, columns = levels.from_bits(bits), np.arange(len(levels.widths))
    if sparse.issparse(values):
        values = sparse.csr_array(values, dtype=float, copy=True)
        values.data[~np.isfinite(values.data)] = 0
        values.data /= abs(values).max(axis=0).toarray().ravel()[values.indices].clip(1e-300)
        return values.astype(np.float32), columns
    if levels.is_bits:
        return values.astype(np.float32), columns

    is_text = np.isin(columns, [c for c, table in levels.tables.items() if table.dtype == object])
    numbers = values[:, ~is_text].astype(float)
    numbers[np.isinf(numbers)] = np.nan
    numbers -= np.fmin.reduce(numbers)
    numbers /= np.fmax(np.fmax.reduce(numbers), 1e-300)
    is_text_bit = is_text[levels.bit_columns]
    text_columns = levels.bit_columns[is_text_bit]
    parts = np.nan_to_num(numbers), bits[:, is_text_bit] / np.sqrt(levels.widths[text_columns])
    return np.hstack(parts, dtype=np.float32), np.append(columns[~is_text], text_columns)


def squared_distances(points: Any, others: Any) -> np.ndarray:
    """Compute them in single precision, where scikit-learn would take twice as long in double."""
    distances = safe_sparse_dot(points, others.T, dense_output=True)
    distances *= -2
    distances += row_norms(points, squared=True)[:, None]
    distances += row_norms(others, squared=True)
    return distances.clip(0, out=distances)


class Neighbours:
    """The nearest other points of each of two or more points, up to ``most`` of them.

    Among many columns a few rows, such as the shortest texts, are the nearest to all others. So a
    row counts as near by how much nearer it is than its usual distance to its own neighbours.
    """

    def __init__(self, points: Any, most: int, rng: np.random.Generator) -> None:
        distances = squared_distances(points, points)
        np.fill_diagonal(distances, np.inf)
        self.gaps = distances.min(axis=1)
        """The squared distance from each point to the nearest other."""
        n_points = len(distances)
        n_usual, most = min(_N_USUAL, n_points - 1), min(most, n_points - 1)
        parts = list(chunks(n_points, _CHUNK_ROWS))
        usual = np.concatenate(
            [np.partition(distances[part], n_usual - 1)[:, :n_usual].mean(axis=1) for part in parts]
        )
        # Rows of bits are often equally far away, and then chance should choose among them.
        usual *= rng.uniform(1, 1.001, n_points)
        nearest = np.concatenate([_lowest(distances[part] - usual, most) for part in parts])
        self._closeness = _closeness(nearest)

    def chances(self, count: int) -> sparse.csr_array:
        """Return the chance that row i borrows from row j, where each row may borrow from itself.

        Each row has up to about ``count`` neighbours. The chances are balanced so that all rows
        lend equally often. Otherwise central rows would crowd out the extreme values, and those
        are where a model's boundary often lies.
        """
        links = self._closeness.copy()
        links.data = 1.0 * (links.data >= 1 / count)
        scales = np.ones(links.shape[0])
        for _ in range(_N_BALANCING_STEPS):  # Sinkhorn's iteration.
            scales = np.sqrt(scales / (links @ scales))
        links.data *= scales[links.indices] / (links @ scales).repeat(np.diff(links.indptr))
        return links


def _closeness(nearest: np.ndarray) -> sparse.csr_array:
    """Return 1 / k for two rows that become neighbours when each row may have k of them.

    That is when each is among the k nearest of the other, or one is among the other's very nearest.
    """
    n_points, most = nearest.shape
    inverse_ranks = np.tile(1 / np.arange(1, most + 1), n_points)
    parts = inverse_ranks, nearest.ravel(), most * np.arange(n_points + 1)
    one_way = sparse.csr_array(parts, shape=(n_points, n_points))
    mutual, one_sided = one_way.minimum(one_way.T), one_way.maximum(one_way.T) / _ONE_SIDED
    return (mutual.maximum(one_sided) + sparse.eye_array(n_points)).sorted_indices()


def _lowest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the places of each row's lowest values, the lowest first."""
    places = np.argpartition(values, count - 1)[:, :count]
    return np.take_along_axis(places, np.take_along_axis(values, places, 1).argsort(), 1)
