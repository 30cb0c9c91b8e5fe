"""Duplicates in a narrow table, where every row would repeat anyway.

Independent rows give Poisson counts, whose variance equals their mean. Duplicates multiply that
variance by a factor, the *dispersion*, and so raise all interactions of the columns alike. A real
effect raises only a few of them. So the median interaction measures the dispersion, as it does in
the genomic control of association studies.
"""

import numpy as np

from sklearn_noisy.learners._core._cells import Reals

SIGMAS = 3  # standard deviations, beyond which an excess is not chance
_MEDIAN_CHI_SQUARE = 0.455  # with one degree of freedom
_BOOTSTRAP_DISPERSION = 3.0  # It is 2, give or take the error of the estimate.
_NEARLY_LARGEST = 0.9  # of the largest class's size
_SMALL_COUNT = 0.1  # a quantile of a class's counts


def class_dispersions(table: Reals) -> Reals:
    """Return the factor by which duplicates have inflated each class, or 1 if that is not shown.

    `table` holds counts, with a first axis for the classes and one more for each column.
    """
    pooled, sizes = table.sum(axis=0), table.reshape(len(table), -1).sum(axis=1)
    dispersions = np.ones(len(table))
    # Real labels only share out the rows of a cell among the classes. Duplicates add to them.
    if not _is_excessive(_interactions(pooled)):
        return dispersions
    # Columns that depend on each other disperse all classes. Oversampling spares the largest.
    largest = table[sizes >= _NEARLY_LARGEST * sizes.max()]
    if min(map(_dispersion, largest)) > _BOOTSTRAP_DISPERSION:
        return dispersions
    return np.array([_class_dispersion(counts, pooled - counts) for counts in table])


def _class_dispersion(counts: Reals, others: Reals) -> float:
    """Return one class's dispersion, or 1 if it is spread over the cells as the others are."""
    pooled = counts + others
    share = counts.sum() / pooled.sum()
    chi_squares = (counts - share * pooled) ** 2 / (share * (1 - share) * np.maximum(pooled, 1))
    if not _is_excessive(chi_squares[pooled > 0]):
        return 1.0
    # A rule that singles out one cell raises all interactions too, so measure without that cell.
    is_extreme = chi_squares == chi_squares.max()
    odds = counts[~is_extreme].sum() / max(others[~is_extreme].sum(), 1)
    levelled = np.where(is_extreme, odds * others, counts)
    # Many duplicates of each row leave no small counts.
    limit = 2 * np.quantile(counts[counts > 0], _SMALL_COUNT)
    return max(1.0, min(_dispersion(counts), _dispersion(levelled), limit))


def _dispersion(counts: Reals) -> float:
    return float(np.median(_interactions(counts))) / _MEDIAN_CHI_SQUARE


def _interactions(counts: Reals) -> Reals:
    """Part the chi-square statistic for independent columns into single degrees of freedom."""
    scores = counts
    for axis, n_levels in enumerate(counts.shape):
        sizes = np.moveaxis(counts, axis, 0).reshape(n_levels, -1).sum(axis=1) + 0.5  # never 0
        scores = _contrasts(np.moveaxis(scores, 0, -1), sizes / sizes.sum())
    n_columns_involved = sum(np.ix_(*(np.arange(n).clip(max=1) for n in counts.shape)))
    return scores[n_columns_involved > 1] ** 2 / max(counts.sum(), 1)


def _contrasts(scores: Reals, frequencies: Reals) -> Reals:
    """Replace the last axis by its sum, and by Helmert's contrast of each level with all later.

    For levels of these frequencies, the contrasts have variance 1 and no correlation.
    """
    onwards = np.cumsum(scores[..., ::-1], axis=-1)[..., ::-1]
    own, later = frequencies[:-1], np.cumsum(frequencies[::-1])[-2::-1]
    differences = scores[..., :-1] / own - onwards[..., 1:] / later
    return np.concatenate([onwards[..., :1], differences / np.sqrt(1 / own + 1 / later)], axis=-1)


def _is_excessive(chi_squares: Reals) -> bool:
    return bool(chi_squares.mean() > 1 + SIGMAS * np.sqrt(2 / len(chi_squares)))
