"""The test of a set of columns, given its terms of lower order and a null model."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special
from sklearn.utils import gen_batches

from sklearn_noisy.interactions._cells import CellSums, design_of, tabulate
from sklearn_noisy.interactions._levels import PackedLevels
from sklearn_noisy.interactions._likelihood import BinaryLikelihood, MeasuredLikelihood
from sklearn_noisy.interactions._ridge import RidgeFit

# What a test gives. The p-value is that of the better of the product and the whole table.
RESULT = np.dtype([("log_p", float), ("effect", float), ("by_product", bool), ("n_rows", int)])

_BATCH_NUMBERS = 1 << 21  # in the largest array of a batch of tests
_TOLERANCE = 1e-6  # A term is redundant if no more of its variance is its own.
_MAX_GAIN = 2.0  # More, from the null model, means that a few rows carry what is left of a term.
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(24)


class NullModel:
    """A fit without interactions, against which sets of columns are tested."""

    def __init__(self, fit: RidgeFit, is_binary: bool) -> None:
        self.fit = fit
        self._likelihood = BinaryLikelihood(fit) if is_binary else MeasuredLikelihood(fit)

    def test(self, table: PackedLevels, n_levels: NDArray, sets: NDArray[np.intp]) -> NDArray:
        """Return a `RESULT` for each row of `sets`, from the rows that miss none of its cells."""
        results = np.empty(len(sets), RESULT)
        shapes, shape_of_set = np.unique(n_levels[sets], axis=0, return_inverse=True)
        for index, shape in enumerate(map(tuple, shapes.tolist())):
            places = np.flatnonzero(shape_of_set.ravel() == index)
            size = max(math.prod(shape) * self.fit.explained.shape[1], table.n_rows // 2)
            for part in gen_batches(len(places), 1 + _BATCH_NUMBERS // size):
                results[places[part]] = self._test_alike(table, sets[places[part]], shape)
        return results

    def _test_alike(self, table: PackedLevels, sets: NDArray, shape: tuple[int, ...]) -> NDArray:
        likelihood = self._likelihood
        cells = tabulate(table, sets, shape, self.fit, likelihood.strata, likelihood.extras)
        ratios = likelihood.ratios(cells, shape)
        # The ratios take the null model as known. Score tests tell what estimating it changes.
        known, _, known_effect = _score_tests(cells, shape, estimated=False)
        estimated, n_free, effect = _score_tests(cells, shape, estimated=True)
        # The background holds most of a single column by design, and a false lead does no harm.
        gain = _MAX_GAIN if len(shape) > 1 else np.inf
        product = _adjust(ratios.product, known[:, 0], estimated[:, 0], gain)
        whole = _adjust(ratios.table, known.sum(axis=1), estimated.sum(axis=1), gain)
        log_p_product = log_chi2_tail(product, n_free[:, 0].astype(int))
        log_p_table = log_chi2_tail(whole, n_free.sum(axis=1))
        log_p = np.minimum(log_p_product, log_p_table)

        results = np.empty(len(sets), RESULT)
        results["log_p"] = np.where(n_free[:, 0], _best_of_two(log_p, n_free.sum(axis=1)), log_p)
        effect = (ratios.effect + effect - known_effect) * self.fit.scale
        results["effect"] = np.where(n_free[:, 0], effect, np.nan)
        results["by_product"] = log_p_product <= log_p_table
        results["n_rows"] = cells.counts.sum(axis=(1, 2))
        return results


def _score_tests(cells: CellSums, shape: tuple[int, ...], estimated: bool) -> tuple:
    """Test each term of the interaction given all before it, by Gram-Schmidt.

    Return the statistics, which terms are not redundant, and the product's coefficient.
    """
    design, n_lower = design_of(shape)
    scores, covariance = cells.residuals @ design, (design.T * cells.weights[:, None]) @ design
    floors = _TOLERANCE * (covariance.diagonal(axis1=1, axis2=2) + 1e-3)
    if estimated:
        covariance -= design.T @ (cells.explained @ cells.explained.mT) @ design
    precisions = np.zeros(scores.shape)
    for k in range(len(design)):
        variances = covariance[:, k, k]
        np.divide(1, variances, out=precisions[:, k], where=variances > floors[:, k])
        slopes = covariance[:, k, k + 1 :] * precisions[:, k, None]
        scores[:, k + 1 :] -= slopes * scores[:, k, None]
        covariance[:, k + 1 :, k + 1 :] -= slopes[:, :, None] * covariance[:, k, None, k + 1 :]
    scores, precisions = scores[:, n_lower:], precisions[:, n_lower:]
    return scores**2 * precisions, precisions > 0, scores[:, 0] * precisions[:, 0]


def _adjust(ratio: NDArray, known: NDArray, estimated: NDArray, max_gain: float) -> NDArray:
    """Move a likelihood ratio as far as the score moved, or less if it is the smaller."""
    ratio = np.maximum(ratio, 0)
    moved = ratio + (estimated - known) * np.minimum(1, (ratio + 0.1) / (known + 0.1))
    return np.clip(moved, 0, max_gain * (ratio + 0.5))


def log_chi2_tail(statistics: NDArray, n_free: NDArray) -> NDArray[np.float64]:
    """Return log P(chi-square > statistic) without underflow, and 0 without degrees of freedom."""
    a, x = np.maximum(n_free, 1) / 2, statistics / 2
    tails = special.gammaincc(a, x)
    with np.errstate(divide="ignore", invalid="ignore"):
        asymptote = (a - 1) * np.log(x) - x - special.gammaln(a) - np.log1p((1 - a) / x)
        return np.where(n_free > 0, np.where(tails > 1e-300, np.log(tails), asymptote), 0)


def _best_of_two(log_p: NDArray, n_free: NDArray) -> NDArray[np.float64]:
    """Correct the smaller of two p-values. The table's statistic is the product's plus the rest."""
    p = np.exp(np.maximum(log_p, -200))  # The factor, between 1 and 2, hardly changes from there.
    limit, table_limit = special.ndtri(p / 2), special.chdtri(np.maximum(n_free, 2), p)
    z = np.outer(limit, (_NODES + 1) / 2)  # The product passes, yet the table does not.
    rest = special.chdtrc(np.maximum(n_free - 1, 1)[:, None], table_limit[:, None] - z**2)
    by_table = -limit * ((np.exp(-(z**2) / 2) * rest) @ _NODE_WEIGHTS) / np.sqrt(2 * np.pi)
    return np.minimum(log_p + np.where(n_free > 1, np.log1p(by_table / p), 0), 0)
