"""The main axes along which rows differ: ancestry, families and long haplotypes."""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from sklearn_noisy._jit import kernel
from sklearn_noisy.interactions._levels import FactorColumns

_MAX_AXES = 400  # These are enough for a few thousand closely related rows.
_MIN_AXES = 32
_MAX_ENTRIES = 1 << 24  # Many rows get fewer axes, so that the fits stay cheap beside the scan.
_SKETCH_COLUMNS_PER_AXIS = 8
_POWER_STEPS = 2


def principal_axes(factors: FactorColumns, rng: np.random.Generator) -> NDArray[np.float32]:
    """Return Z of shape (n_rows, n_axes), with ``Z @ Z.T`` close to the relationship matrix.

    A ridge regression on Z is then a mixed model in which every column has a small additive
    effect. The relationship matrix itself, of rows by rows, is never formed.
    """
    n_rows = factors.table.n_rows
    n_axes = min(_MAX_AXES, max(_MAX_ENTRIES // n_rows, _MIN_AXES), n_rows)
    sketch = _sketch(factors, _SKETCH_COLUMNS_PER_AXIS * n_axes, rng)
    if len(sketch) <= n_axes:
        return sketch.T
    # Randomised subspace iteration (Halko, Martinsson and Tropp 2011)
    axes = sketch.T @ rng.standard_normal((len(sketch), n_axes), np.float32)
    for _ in range(_POWER_STEPS):
        loadings = (sketch @ axes).astype(np.float64)
        axes = sketch.T @ _orthonormal(loadings).astype(np.float32)
    return axes


def _orthonormal(vectors: NDArray[np.float64]) -> NDArray[np.float64]:
    """Orthonormalise by Cholesky QR. A tiny ridge turns directions beyond the rank into zeros."""
    gram = vectors.T @ vectors
    gram[np.diag_indices_from(gram)] += 1e-13 * gram.trace() + 1e-300
    return linalg.solve_triangular(linalg.cholesky(gram), vectors.T, trans="T").T


def _sketch(factors: FactorColumns, n_sums: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """Add the standardised columns, with random signs, into at most `n_sums` sums (CountSketch).

    The result has the shape (n_sums, n_rows), and nearly the table's inner products between rows.
    """
    table, varies = factors.table, factors.n_filled > 1
    _, means, variances = factors.moments()
    deviations = np.sqrt(np.where(varies, variances, np.inf) * max(varies.sum(), 1))
    scales = rng.choice([-1, 1], table.n_columns) / deviations
    means, scales = means.astype(np.float32), scales.astype(np.float32)
    sketch = np.zeros((min(n_sums, table.n_columns), table.n_rows), np.float32)
    for batch in table.batches():
        _add_columns(table.read(batch), means[batch], scales[batch], batch.start, sketch)
    return sketch


@kernel
def _add_columns(
    levels: NDArray[np.int8], means: NDArray, scales: NDArray, first: int, sketch: NDArray
) -> None:
    """Add the columns from number `first` on to the sums in turn. A missing entry adds 0."""
    for j in range(len(levels)):
        column, total = levels[j], sketch[(first + j) % len(sketch)]
        mean, scale = means[j], scales[j]
        for i in range(len(column)):
            total[i] += (np.float32(column[i]) - mean) * scale if column[i] >= 0 else np.float32(0)
