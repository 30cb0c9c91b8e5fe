"""Likelihood ratios for the terms of a table, which stay valid in small cells.

A score test takes each cell's sum to be normal. Far in the tail it is not, if a cell holds a few
cases of a rare disease, or one outlier of a skewed trait.

Both classes tell `sum_by_cell` what they need beside the residuals: `strata`, by which the rows of
a cell are counted, and one `extra` number for each row, which is summed.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy._bits import quantize
from sklearn_noisy.interactions._cells import CellSums, cell_design, weighted_fit
from sklearn_noisy.interactions._ridge import RidgeFit

_STRATUM_WIDTH = 0.5  # Rows whose log odds are so close count as alike.
_MAX_LOG_ODDS = 9.0  # So do all rows beyond this.
_MAX_NEWTON_STEPS = 16
_MAX_STEP_SIZE = 2.0  # in log odds: Newton's method for a logistic model converges from this near.
_CONVERGED = 1e-3  # the gain in a ratio below which no further step is taken
# Bartlett's correction: on few rows a logistic ratio is too large by this fraction, times the
# number of terms, over the variance of the number of cases.
_EXCESS_PER_TERM = 0.4

_TILTS = np.sinh(np.linspace(-4.5, 4.5, 361))  # where the residuals' cumulant function is tabulated
_N_RESIDUAL_BINS = 128  # The residuals are rounded to so many values for that.
_TILT_FRACTIONS = np.geomspace(0.02, 1, 24)  # of the tilt that would be best for normal residuals
# A margin or a cell gets its own variance if that is too large by so many standard errors.
_MARGIN_ERRORS, _CELL_ERRORS = 2.0, 3.0


class Ratios(NamedTuple):
    """Twice the log likelihood ratios of each table, given its terms of lower order."""

    product: NDArray[np.float64]
    table: NDArray[np.float64]
    effect: NDArray[np.float64]  # the coefficient of the product


class _LogisticFit(NamedTuple):
    shifts: NDArray[np.float64]  # what each cell adds to the null model's log odds
    coef: NDArray[np.float64]  # the coefficients of the change from the starting shifts
    log_likelihood: NDArray[np.float64]


class BinaryLikelihood:
    """Logistic models for the cells, with the null model's log odds as an offset.

    Rows are put into strata of nearly equal log odds, so that a fit needs only their counts.
    """

    def __init__(self, fit: RidgeFit) -> None:
        self.extra = chances = special.expit(fit.predictor)
        bins = np.round(np.clip(fit.predictor, -_MAX_LOG_ODDS, _MAX_LOG_ODDS) / _STRATUM_WIDTH)
        self.strata = np.unique(bins, return_inverse=True)[1]
        mean_chances = np.bincount(self.strata, chances) / np.bincount(self.strata)
        self._log_odds = special.logit(np.clip(mean_chances, 1e-9, 1 - 1e-9))

    def ratios(self, sums: CellSums, shape: tuple[int, ...]) -> Ratios:
        """Fit three nested models: the terms of lower order, the product too, and all terms."""
        design, n_lower = cell_design(shape)
        counts, expected, cases = sums.counts, sums.extra, np.round(sums.residuals + sums.extra)
        # Start each cell where its strata expect as many cases as its rows do.
        means, variances = self._moments(counts, np.zeros(cases.shape))
        start = np.clip((expected - means) / (variances + 1e-12), -1, 1)
        lower = self._fit(design[:, :n_lower], counts, cases, start)
        product = self._fit(design[:, : n_lower + 1], counts, cases, lower.shifts)
        table = self._fit(design, counts, cases, product.shifts)

        means, variances = self._moments(counts, lower.shifts)
        bartlett = 1 + _EXCESS_PER_TERM * (n_lower + 1) / (variances.sum(axis=1) + 1e-9)
        by_product, by_table = (
            2 * (fit.log_likelihood - lower.log_likelihood) / bartlett for fit in (product, table)
        )
        # On many small cells the table's ratio runs high where Pearson's statistic does not.
        pearson = ((cases - means) ** 2 / (variances + 1e-9)).sum(axis=1)
        return Ratios(by_product, np.minimum(by_table, pearson), product.coef[:, -1])

    def _moments(self, counts: NDArray, shifts: NDArray) -> tuple[NDArray, NDArray]:
        """Return the mean and the variance of each cell's number of cases."""
        chances = 1 / (1 + np.exp(-self._log_odds) * np.exp(-shifts)[..., None])
        means = counts * chances
        return means.sum(axis=2), (means * (1 - chances)).sum(axis=2)

    def _fit(
        self, design: NDArray, counts: NDArray, cases: NDArray, start: NDArray
    ) -> _LogisticFit:
        """Fit all tables at once by Newton's method, each until it has converged."""
        shifts, coef = start.copy(), np.zeros((len(cases), design.shape[1]))
        is_filled, active = counts.sum(axis=2) > 0, np.arange(len(cases))
        for _ in range(_MAX_NEWTON_STEPS):
            means, variances = self._moments(counts[active], shifts[active])
            scores = cases[active] - means
            change = weighted_fit(design, variances, scores)
            steps = change @ design.T * is_filled[active]
            damping = np.maximum(np.abs(steps).max(axis=1, keepdims=True) / _MAX_STEP_SIZE, 1)
            shifts[active] += steps / damping
            coef[active] += change / damping
            active = active[(steps * scores).sum(axis=1) > _CONVERGED]
            if not len(active):
                break
        log_norms = np.log1p(np.exp(self._log_odds) * np.exp(shifts)[..., None])
        by_cell = cases * shifts - (counts * log_norms).sum(axis=2)
        return _LogisticFit(shifts, coef, by_cell.sum(axis=1))


class MeasuredLikelihood:
    """Weighted least squares for the cells, with tails from the residuals' own distribution.

    The ratio is that of the saddlepoint approximation: twice the exponent of the Chernoff bound on
    the fitted interaction. For normal residuals it is the usual sum of squares.
    """

    def __init__(self, fit: RidgeFit) -> None:
        self._variance = max(float(np.mean(fit.residuals**2)), 1e-12)
        standard = fit.residuals / np.sqrt(self._variance)
        self.extra, self.strata = standard**2, np.zeros(len(standard), np.intp)
        self._variance_of_squares = max(float(self.extra.var()), 2)  # It is 2 if they are normal.
        bins, means = quantize(standard, _N_RESIDUAL_BINS)
        fractions = np.bincount(bins) / len(bins)
        cumulants = special.logsumexp(np.outer(_TILTS, means), b=fractions, axis=1)
        # The cumulant function over that of a normal. No tail is trusted to be lighter than that.
        self._excess = np.maximum(2 * cumulants / np.maximum(_TILTS**2, 1e-9), 1)

    def ratios(self, sums: CellSums, shape: tuple[int, ...]) -> Ratios:
        """Fit three nested models: the terms of lower order, the product too, and all terms."""
        design, n_lower = cell_design(shape)
        counts, variances = sums.counts[..., 0], self._cell_variances(sums, shape)
        weights, scores = counts / variances, sums.residuals / variances
        lower = weighted_fit(design[:, :n_lower], weights, scores) @ design[:, :n_lower].T
        coef = weighted_fit(design[:, : n_lower + 1], weights, scores)
        product, table = coef @ design[:, : n_lower + 1].T, sums.residuals / np.maximum(counts, 1)
        by_product, by_table = (
            self._ratio((means - lower) / np.sqrt(variances), counts) for means in (product, table)
        )
        return Ratios(by_product, by_table, coef[:, -1])

    def _ratio(self, gaps: NDArray, counts: NDArray) -> NDArray[np.float64]:
        """Maximise the exponent over tilts in proportion to the cells' standardised `gaps`."""
        squares = counts * gaps**2
        excess = np.interp(gaps[..., None] * _TILT_FRACTIONS, _TILTS, self._excess)
        cumulants = (squares[..., None] * excess).sum(axis=1) * _TILT_FRACTIONS**2
        return (2 * squares.sum(axis=1, keepdims=True) * _TILT_FRACTIONS - cumulants).max(axis=1)

    def _cell_variances(self, sums: CellSums, shape: tuple[int, ...]) -> NDArray[np.float64]:
        """Raise the variance of each margin, and then of each cell, that is clearly noisier.

        The spread within cells decides, because an interaction does not raise it. The new value is
        the spread about the null model, which is safe to divide by even in a small group.
        """
        counts, squares = sums.counts[..., 0], sums.extra
        within = squares - sums.residuals**2 / self._variance / np.maximum(counts, 1)
        counts, squares, within = (cells.reshape(-1, *shape) for cells in (counts, squares, within))
        variances, axes = np.ones(counts.shape), set(range(1, counts.ndim))
        margins = [(tuple(axes - {axis}), _MARGIN_ERRORS) for axis in sorted(axes)]
        for summed_axes, n_errors in *margins, ((), _CELL_ERRORS):
            size, n_free, total, spread = (
                cells.sum(axis=summed_axes, keepdims=True)
                for cells in (
                    counts,
                    np.maximum(counts - 1, 0),
                    squares / variances,
                    within / variances,
                )
            )
            error = np.sqrt(self._variance_of_squares * n_free)
            is_noisy = spread > n_free + n_errors * error + 1e-6
            variances *= np.where(is_noisy, np.maximum(total / (size + 1e-9), 1), 1)
        return variances.reshape(len(variances), -1)
