"""The main axes along which rows differ: ancestry, families and long haplotypes."""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from sklearn_noisy._jit import kernel
from sklearn_noisy.interactions._levels import PackedLevels, slabs

_MAX_RANK = 400  # Enough for a few thousand closely related rows.
_MIN_RANK = 32
_MAX_CELLS = 1 << 24  # With more rows the rank falls, so that fits stay cheap beside the scan.
_SKETCH_FACTOR = 8  # Wider tables are first folded into this many columns for each axis.
_POWER_STEPS = 2


def principal_axes(
    table: PackedLevels, counts: NDArray[np.int64], rng: np.random.Generator
) -> NDArray[np.float32]:
    """Return Z, one row a table row, with Z Z' close to the rows' relationship matrix.

    A ridge regression on Z is then a mixed model in which every column has a small additive
    effect. The relationship matrix itself, of rows by rows, is never formed.
    """
    n_rows = table.n_rows
    rank = min(_MAX_RANK, max(_MAX_CELLS // n_rows, _MIN_RANK), n_rows)
    sketch = _sketch(table, counts, _SKETCH_FACTOR * rank, rng)
    if len(sketch) <= rank:
        return sketch.T
    # Randomised subspace iteration (Halko, Martinsson and Tropp 2011)
    axes = sketch.T @ rng.standard_normal((len(sketch), rank), np.float32)
    for _ in range(_POWER_STEPS):
        loadings = (sketch @ axes).astype(np.float64)
        axes = sketch.T @ _orthonormal(loadings).astype(np.float32)
    return axes


def _orthonormal(vectors: NDArray[np.float64]) -> NDArray[np.float64]:
    """Cholesky QR, with a ridge that turns any direction beyond the rank into zeros."""
    gram = vectors.T @ vectors
    gram[np.diag_indices_from(gram)] += 1e-13 * gram.trace() + 1e-300
    return linalg.solve_triangular(linalg.cholesky(gram), vectors.T, trans="T").T


def _sketch(
    table: PackedLevels, counts: NDArray[np.int64], width: int, rng: np.random.Generator
) -> NDArray[np.float32]:
    """Add the standardised columns, with random signs, into at most `width` sums (CountSketch)."""
    levels, sizes = np.arange(counts.shape[1]), np.maximum(counts.sum(axis=1), 1)
    means = counts @ levels / sizes
    varies = np.count_nonzero(counts, axis=1) > 1
    variances = np.where(varies, counts @ levels**2 / sizes - means**2, np.inf)
    scales = rng.choice([-1, 1], len(counts)) / np.sqrt(variances * max(varies.sum(), 1))
    sketch = np.zeros((min(width, len(counts)), table.n_rows), np.float32)
    means, scales = means.astype(np.float32), scales.astype(np.float32)
    for part in slabs(table.n_rows, table.n_columns):
        _add_columns(table.read(part), means[part], scales[part], part.start, sketch)
    return sketch


@kernel
def _add_columns(
    levels: NDArray[np.int8], means: NDArray, scales: NDArray, first: int, sketch: NDArray
) -> None:
    for j in range(len(levels)):
        column, total = levels[j], sketch[(first + j) % len(sketch)]
        mean, scale = means[j], scales[j]
        for i in range(len(column)):
            total[i] += (np.float32(column[i]) - mean) * scale if column[i] >= 0 else np.float32(0)
