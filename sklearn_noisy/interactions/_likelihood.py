"""Likelihood ratios for the terms of a table, which stay valid in small cells.

A score test takes each cell's sum to be normal. Far in the tail it is not, if a cell holds a few
cases of a rare disease, or one outlier of a skewed trait.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy._bits import quantize
from sklearn_noisy.interactions._cells import CellSums, design_of, weighted_fit
from sklearn_noisy.interactions._ridge import RidgeFit

_STRATUM_WIDTH, _MAX_LOG_ODDS = 0.5, 9.0  # Rows with such close log odds count as alike.
_MAX_STEPS = 16
_MAX_MOVE = 2.0  # Newton's method for a logistic model converges from this near.
# On few rows a logistic ratio runs high, by about this times its terms over the cases' variance.
_EXCESS_A_TERM = 0.4

_TILTS = np.sinh(np.linspace(-4.5, 4.5, 361))  # where the residuals' cumulant function is tabulated
_DISTINCT_RESIDUALS = 128
_FRACTIONS = np.geomspace(0.02, 1, 24)  # of the tilt that would be best for normal residuals
# A group of rows gets a variance of its own if that exceeds the rest by so many standard errors.
_MARGIN_ERRORS, _CELL_ERRORS = 2.0, 3.0


class Ratios(NamedTuple):
    """Twice the log likelihood ratios of each table, given its terms of lower order."""

    product: NDArray[np.float64]
    table: NDArray[np.float64]
    effect: NDArray[np.float64]  # the coefficient of the product


class BinaryLikelihood:
    """Logistic models for the cells, with the null model's log odds as an offset."""

    def __init__(self, fit: RidgeFit) -> None:
        self.extras = special.expit(fit.predictor)
        bins = np.round(np.clip(fit.predictor, -_MAX_LOG_ODDS, _MAX_LOG_ODDS) / _STRATUM_WIDTH)
        self.strata = np.unique(bins, return_inverse=True)[1]
        chances = np.bincount(self.strata, self.extras) / np.bincount(self.strata)
        self._log_odds = special.logit(np.clip(chances, 1e-9, 1 - 1e-9))

    def ratios(self, cells: CellSums, shape: tuple[int, ...]) -> Ratios:
        design, n_lower = design_of(shape)
        counts, cases = cells.counts, np.round(cells.residuals + cells.extras)
        # Start each cell where its strata expect as many cases as its rows do.
        means, variances = self._moments(counts, np.zeros(cases.shape))
        shifts = np.clip((cells.extras - means) / (variances + 1e-12), -1, 1)
        shifts, _, lower = self._fit(design[:, :n_lower], counts, cases, shifts)
        means, variances = self._moments(counts, shifts)
        pearson = ((cases - means) ** 2 / (variances + 1e-9)).sum(axis=1)
        shifts, coef, product = self._fit(design[:, : n_lower + 1], counts, cases, shifts)
        table = self._fit(design, counts, cases, shifts)[2]
        bartlett = 1 + _EXCESS_A_TERM * (n_lower + 1) / (variances.sum(axis=1) + 1e-9)
        # On many small cells the table's ratio runs high where Pearson's statistic does not.
        table = np.minimum(2 * (table - lower) / bartlett, pearson)
        return Ratios(2 * (product - lower) / bartlett, table, coef[:, -1])

    def _moments(self, counts: NDArray, shifts: NDArray) -> tuple[NDArray, NDArray]:
        chances = 1 / (1 + np.exp(-self._log_odds) * np.exp(-shifts)[..., None])
        means = counts * chances
        return means.sum(axis=2), (means * (1 - chances)).sum(axis=2)

    def _fit(self, design: NDArray, counts: NDArray, cases: NDArray, start: NDArray) -> tuple:
        """Return the cells' shifts in log odds, the coefficients and the log likelihoods."""
        shifts, coef = start.copy(), np.zeros((len(cases), design.shape[1]))
        filled, active = counts.sum(axis=2) > 0, np.arange(len(cases))
        for _ in range(_MAX_STEPS):
            means, variances = self._moments(counts[active], shifts[active])
            scores = cases[active] - means
            change = weighted_fit(design, variances, scores)
            moves = change @ design.T * filled[active]
            damping = np.maximum(np.abs(moves).max(axis=1, keepdims=True) / _MAX_MOVE, 1)
            shifts[active] += moves / damping
            coef[active] += change / damping
            active = active[(moves * scores).sum(axis=1) > 1e-3]
            if not len(active):
                break
        log_norms = np.log1p(np.exp(self._log_odds) * np.exp(shifts)[..., None])
        return shifts, coef, (cases * shifts - (counts * log_norms).sum(axis=2)).sum(axis=1)


class MeasuredLikelihood:
    """Weighted least squares for the cells, with tails from the residuals' own distribution.

    The ratio is the saddlepoint's: twice the exponent of the Chernoff bound on the fitted contrast.
    """

    def __init__(self, fit: RidgeFit) -> None:
        self._variance = max(float(np.mean(fit.residuals**2)), 1e-12)
        standard = fit.residuals / np.sqrt(self._variance)
        self.extras, self.strata = standard**2, np.zeros(len(standard), np.intp)
        self._spread_of_squares = max(float(self.extras.var()), 2)
        groups, means = quantize(standard, _DISTINCT_RESIDUALS)
        fractions = np.bincount(groups) / len(groups)
        cumulants = special.logsumexp(np.outer(_TILTS, means), b=fractions, axis=1)
        # Relative to a normal distribution. No tail is trusted to be lighter than that.
        self._excess = np.maximum(2 * cumulants / np.maximum(_TILTS**2, 1e-9), 1)

    def ratios(self, cells: CellSums, shape: tuple[int, ...]) -> Ratios:
        design, n_lower = design_of(shape)
        counts = cells.counts[..., 0]
        variances = self._cell_variances(cells, shape)
        weights, scores = counts / variances, cells.residuals / variances
        lower = weighted_fit(design[:, :n_lower], weights, scores) @ design[:, :n_lower].T
        coef = weighted_fit(design[:, : n_lower + 1], weights, scores)
        fits = coef @ design[:, : n_lower + 1].T, cells.residuals / np.maximum(counts, 1)
        product, table = (self._ratio((fit - lower) / np.sqrt(variances), counts) for fit in fits)
        return Ratios(product, table, coef[:, -1])

    def _ratio(self, gaps: NDArray, counts: NDArray) -> NDArray[np.float64]:
        """Maximise the exponent over tilts in proportion to the cells' standardised `gaps`."""
        squares = counts * gaps**2
        excess = np.interp(gaps[..., None] * _FRACTIONS, _TILTS, self._excess)
        cumulants = (squares[..., None] * excess).sum(axis=1) * _FRACTIONS**2
        return (2 * squares.sum(axis=1, keepdims=True) * _FRACTIONS - cumulants).max(axis=1)

    def _cell_variances(self, cells: CellSums, shape: tuple[int, ...]) -> NDArray[np.float64]:
        """Raise the variance of each margin, and then of each cell, that is clearly noisier.

        The spread within cells decides, as an interaction does not raise it. The value is the
        spread about the null model, which is safe to divide by even in a small group.
        """
        counts = cells.counts[..., 0]
        within = cells.extras - cells.residuals**2 / self._variance / np.maximum(counts, 1)
        sums = np.stack([counts, np.maximum(counts - 1, 0), cells.extras, within])
        sums = sums.reshape(4, -1, *shape)
        variances, axes = np.ones(sums.shape[1:]), set(range(2, sums.ndim))
        groupings = [(axes - {axis}, _MARGIN_ERRORS) for axis in axes] + [(set(), _CELL_ERRORS)]
        for others, n_errors in groupings:
            scaled = np.concatenate([sums[:2], sums[2:] / variances])
            size, n_free, squares, spread = scaled.sum(axis=tuple(others), keepdims=True)
            is_noisy = spread > n_free + n_errors * np.sqrt(self._spread_of_squares * n_free) + 1e-6
            variances = variances * np.where(is_noisy, np.maximum(squares / (size + 1e-9), 1), 1)
        return variances.reshape(counts.shape)
