"""The test of a set of columns, given its terms of lower order and a null model.

A set is tested twice: for the product of its levels alone, and for any interaction in its table.
Each statistic is a likelihood ratio, which treats the null model as known. Score tests, with and
without that assumption, then tell how far to correct it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy._chunks import chunks
from sklearn_noisy.interactions._cells import CellSums, cell_design, sum_by_cell
from sklearn_noisy.interactions._levels import FactorColumns
from sklearn_noisy.interactions._likelihood import BinaryLikelihood, MeasuredLikelihood
from sklearn_noisy.interactions._ridge import RidgeFit

# The outcome for one set. `by_product` tells which of the two tests gave the p-value.
RESULT = np.dtype([("log_p", float), ("effect", float), ("by_product", bool), ("n_rows", int)])

_BATCH_BYTES = 1 << 22  # in the largest array of a batch of tests
_MIN_BATCH = 16  # sets, which share one pass over the null model's rows
_TOLERANCE = 1e-6  # A term is redundant if earlier terms leave less than this of its variance.
# Correcting for the null model may raise a statistic by this factor at most. A larger rise means
# that a few rows carry what is left of the term, and then the chi-square tail does not hold.
_MAX_CORRECTION = 2.0
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(12)  # They are right to 0.04%.


class NullModel:
    """A fit without interactions, against which sets of columns are tested."""

    def __init__(self, fit: RidgeFit) -> None:
        self.fit = fit
        self._likelihood = BinaryLikelihood(fit) if fit.is_binary else MeasuredLikelihood(fit)

    def test(self, factors: FactorColumns, sets: NDArray[np.intp]) -> NDArray:
        """Return a `RESULT` for each row of `sets`, from the rows that miss none of its columns."""
        results = np.empty(len(sets), RESULT)
        shapes, shape_of_set = np.unique(factors.n_levels[sets], axis=0, return_inverse=True)
        for index, shape in enumerate(map(tuple, shapes.tolist())):
            places = np.flatnonzero(shape_of_set.ravel() == index)
            bytes_of_sums = 8 * math.prod(shape) * self.fit.explained.shape[1]
            batch_size = _MIN_BATCH + _BATCH_BYTES // max(bytes_of_sums, 2 * factors.table.n_rows)
            for batch in chunks(len(places), batch_size):
                results[places[batch]] = self._test_batch(factors, sets[places[batch]], shape)
        return results

    def _test_batch(self, factors: FactorColumns, sets: NDArray, shape: tuple[int, ...]) -> NDArray:
        """Test sets whose tables all have the same shape."""
        likelihood = self._likelihood
        sums = sum_by_cell(
            factors.table, sets, shape, self.fit, likelihood.strata, likelihood.extra
        )
        ratios = likelihood.ratios(sums, shape)
        known, estimated = (_score_tests(sums, shape, is_known) for is_known in (True, False))
        # The background holds most of a single column by design, and a false lead does no harm.
        limit = _MAX_CORRECTION if len(shape) > 1 else np.inf
        product = _correct_ratio(ratios.product, known.product, estimated.product, limit)
        table = _correct_ratio(ratios.table, known.table, estimated.table, limit)
        has_product = estimated.has_product & factors.is_ordered[sets].all(axis=1)
        log_p_product = log_chi2_tail(product, has_product.astype(int))
        log_p_table = log_chi2_tail(table, estimated.n_free)
        log_p = np.minimum(log_p_product, log_p_table)
        effect = (ratios.effect + estimated.effect - known.effect) * self.fit.scale

        results = np.empty(len(sets), RESULT)
        results["log_p"] = np.where(has_product, _best_of_two(log_p, estimated.n_free), log_p)
        results["effect"] = np.where(has_product, effect, np.nan)
        results["by_product"] = has_product & (log_p_product <= log_p_table)
        results["n_rows"] = sums.counts.sum(axis=(1, 2))
        return results


class _ScoreTests(NamedTuple):
    """The score tests of some tables."""

    product: NDArray[np.float64]
    table: NDArray[np.float64]
    effect: NDArray[np.float64]  # the coefficient of the product
    has_product: NDArray[np.bool_]  # False if the terms of lower order already determine it
    n_free: NDArray[np.intp]  # the degrees of freedom of the table's test


def _score_tests(sums: CellSums, shape: tuple[int, ...], null_is_known: bool) -> _ScoreTests:
    """Test each term of the interaction given all before it, by Gram-Schmidt."""
    design, n_lower = cell_design(shape)
    scores, covariance = sums.residuals @ design, (design.T * sums.weights[:, None]) @ design
    floors = _TOLERANCE * (covariance.diagonal(axis1=1, axis2=2) + 1e-3)
    if not null_is_known:
        covariance -= design.T @ (sums.explained @ sums.explained.mT) @ design
    precisions = np.zeros(scores.shape)  # They stay 0 for redundant terms.
    for k in range(len(design)):
        variances = covariance[:, k, k]
        np.divide(1, variances, out=precisions[:, k], where=variances > floors[:, k])
        slopes = covariance[:, k, k + 1 :] * precisions[:, k, None]
        scores[:, k + 1 :] -= slopes * scores[:, k, None]
        covariance[:, k + 1 :, k + 1 :] -= slopes[:, :, None] * covariance[:, k, None, k + 1 :]
    scores, precisions = scores[:, n_lower:], precisions[:, n_lower:]
    statistics = scores**2 * precisions
    return _ScoreTests(
        product=statistics[:, 0],
        table=statistics.sum(axis=1),
        effect=scores[:, 0] * precisions[:, 0],
        has_product=precisions[:, 0] > 0,
        n_free=np.count_nonzero(precisions, axis=1),
    )


def _correct_ratio(ratio: NDArray, known: NDArray, estimated: NDArray, limit: float) -> NDArray:
    """Change a likelihood ratio as much as estimating the null model changes the score test.

    Where the ratio is below the score test, the change shrinks in proportion. The small offsets
    only keep that proportion and the limit steady for statistics near 0.
    """
    ratio = np.maximum(ratio, 0)
    corrected = ratio + (estimated - known) * np.minimum(1, (ratio + 0.1) / (known + 0.1))
    return np.clip(corrected, 0, limit * (ratio + 0.5))


def log_chi2_tail(statistics: NDArray, n_free: NDArray) -> NDArray[np.float64]:
    """Return log P(chi-square > statistic) without underflow, and 0 without degrees of freedom."""
    a, x = np.maximum(n_free, 1) / 2, statistics / 2
    tails = special.gammaincc(a, x)
    with np.errstate(divide="ignore", invalid="ignore"):
        asymptote = (a - 1) * np.log(x) - x - special.gammaln(a) - np.log1p((1 - a) / x)
        return np.where(n_free > 0, np.where(tails > 1e-300, np.log(tails), asymptote), 0)


def _best_of_two(log_p: NDArray, n_free: NDArray) -> NDArray[np.float64]:
    """Return the log of the chance that either test gives a p-value as small as `log_p`.

    That is p for the product, plus the chance that only the table reaches p. The table's statistic
    is z**2, for the product's normal score z, plus an independent chi-square for the other terms.
    So the second part is an integral over the z that are not significant.
    """
    p = np.exp(np.maximum(log_p, -200))  # The factor, between 1 and 2, hardly changes from there.
    z_needed, table_needed = -special.ndtri(p / 2), special.chdtri(np.maximum(n_free, 2), p)
    z = np.outer(z_needed, (_NODES + 1) / 2)
    rest_suffices = special.chdtrc(np.maximum(n_free - 1, 1)[:, None], table_needed[:, None] - z**2)
    density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    only_table = z_needed * ((density * rest_suffices) @ _NODE_WEIGHTS)
    return np.minimum(log_p + np.where(n_free > 1, np.log1p(only_table / p), 0), 0)
