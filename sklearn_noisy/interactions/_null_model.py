"""The model without interactions: covariates, the lead columns and an additive background."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy._jit import kernel
from sklearn_noisy.interactions._background import principal_axes
from sklearn_noisy.interactions._levels import MISSING, FactorColumns, PackedLevels
from sklearn_noisy.interactions._linkage import correlations
from sklearn_noisy.interactions._ridge import RidgeFit, fit_ridge
from sklearn_noisy.interactions._significance import NullModel, log_chi2_tail
from sklearn_noisy.interactions._trait import Trait

_LEAD_ALPHA = 0.05  # family-wise, for a column's own effect
_N_CANDIDATES = 64  # In each round, so many columns get the full test of their own effect.
_MAX_ROUNDS = 10
_MAX_LINKAGE = 0.05  # A column with a larger r^2 to a new lead waits for the next round.
_MIN_ROWS_PER_TERM = 8  # No lead is added that would leave fewer rows for each coefficient.
_NEARLY_NORMAL = 0.995  # A trait that correlates so well with its normal scores is used as it is.
_MISFIT_ALPHA = 0.02  # for each of three signs that the normal scores are on a wrong scale
_BULK_QUANTILES = 0.005, 0.995


class NullModels(NamedTuple):
    """The null models of a trait, which differ in the scale on which they measure it."""

    original: NullModel  # in the trait's own units, in which effects are reported
    deciding: list[NullModel]  # A set must be significant under each of these.
    leads: list[int]  # the columns whose own effects are fitted in full

    def test(self, factors: FactorColumns, sets: NDArray[np.intp]) -> NDArray:
        """Return each set's `RESULT` under the deciding model that gives it the least evidence."""
        results = np.array([model.test(factors, sets) for model in self.deciding])
        return results[results["log_p"].argmax(axis=0), np.arange(len(sets))]


def fit_null_models(factors: FactorColumns, trait: Trait, rng: np.random.Generator) -> NullModels:
    """Fit the trait and, if it is far from normal, its normal scores.

    Effects that add on one scale interact on another. So the scores decide alone only if nothing
    speaks against their scale, and otherwise an interaction has to show on both.
    """
    background = principal_axes(factors, rng)
    y = trait.values if trait.is_binary else _clip_outliers(trait.values)
    original, leads = _fit_with_leads(factors, trait._replace(values=y), background)
    if trait.is_binary or _correlation(y, scores := _normal_scores(y)) > _NEARLY_NORMAL:
        return NullModels(original, [original], sorted(leads))
    ranked, more_leads = _fit_with_leads(factors, trait._replace(values=scores), background)
    deciding = [ranked] if _scale_fits(factors, ranked.fit) else [original, ranked]
    return NullModels(original, deciding, sorted({*leads, *more_leads}))


def _clip_outliers(y: NDArray[np.float64]) -> NDArray[np.float64]:
    """Pull in values that lie beyond the bulk by more than its width: one would drown the rest."""
    low, high = np.quantile(y, _BULK_QUANTILES)
    width = high - low or np.inf
    return np.clip(y, low - width, high + width)


def _normal_scores(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Replace each value by the normal quantile of its rank. Ties share their middle rank."""
    _, place, ties = np.unique(values, return_inverse=True, return_counts=True)
    return special.ndtri((np.cumsum(ties) - ties / 2) / len(values))[place]


def _correlation(a: NDArray, b: NDArray) -> float:
    """Return Pearson's correlation, or 0 if either is constant."""
    return np.mean((a - a.mean()) * b) / (a.std() * b.std() or 1)


def _scale_fits(factors: FactorColumns, fit: RidgeFit) -> bool:
    """Tell whether the residuals show none of three signs of a wrong scale.

    Their size may depend on the prediction, their mean may curve with it, or their size may depend
    on a column. These show long before a wrong scale makes any one pair significant.
    """
    sizes, curve = (
        _normal_scores(np.abs(fit.residuals)),
        (fit.predictor - fit.predictor.mean()) ** 2,
    )
    trends = _correlation(fit.predictor, sizes), _correlation(curve, fit.residuals)
    if any(len(sizes) * trend**2 > special.chdtri(1, _MISFIT_ALPHA) for trend in trends):
        return False
    return rough_log_p(factors, sizes).min() > math.log(_MISFIT_ALPHA / factors.table.n_columns)


def _fit_with_leads(
    factors: FactorColumns, trait: Trait, background: NDArray[np.float32]
) -> tuple[NullModel, list[int]]:
    """Add columns to the model, a few unlinked ones at a time, until no other is significant."""
    fixed = np.column_stack([np.ones(len(trait.values)), trait.covariates])
    leads: list[int] = []

    def fit() -> NullModel:
        return NullModel(fit_ridge(fixed, background, trait.values, trait.is_binary))

    for _ in range(_MAX_ROUNDS):
        model = fit()
        candidates = _significant_columns(factors, model)
        fixed, added = _add_leads(factors.table, fixed, candidates[~np.isin(candidates, leads)])
        if not added:
            return model, leads
        leads += added
        del model  # It is as large as the background, and so is the next.
    return fit(), leads


def _add_leads(
    table: PackedLevels, fixed: NDArray[np.float64], candidates: NDArray[np.intp]
) -> tuple[NDArray[np.float64], list[int]]:
    """Extend a design by the candidates that are not linked to a better one. Return those too."""
    added = []
    while len(candidates):
        best, candidates = candidates[:1], candidates[1:]
        terms = _level_flags(table.read(best)[0])
        if (fixed.shape[1] + terms.shape[1]) * _MIN_ROWS_PER_TERM <= table.n_rows:
            fixed = np.column_stack([fixed, terms])
            added.append(best.item())
            candidates = candidates[correlations(table, best, candidates)[0] ** 2 < _MAX_LINKAGE]
    return fixed, added


def _level_flags(levels: NDArray[np.int8]) -> NDArray[np.float64]:
    """Return a centred flag for each level but the first. Missing entries get the mean, 0."""
    present = levels != MISSING
    flags = levels[:, None] == np.unique(levels[present])[1:]
    return (flags - flags[present].mean(axis=0)) * present[:, None]


def _significant_columns(factors: FactorColumns, model: NullModel) -> NDArray[np.intp]:
    """Return the columns that add to the model on their own, best first."""
    columns = np.argsort(rough_log_p(factors, model.fit.residuals), kind="stable")[:_N_CANDIDATES]
    log_p = model.test(factors, columns[:, None])["log_p"]
    n_significant = np.count_nonzero(log_p < math.log(_LEAD_ALPHA / factors.table.n_columns))
    return columns[np.argsort(log_p, kind="stable")[:n_significant]]


def rough_log_p(factors: FactorColumns, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return each column's better score test: for a trend in the values, or for any difference."""
    counts, (sizes, _, variances) = factors.counts, factors.moments()
    sums, standard = np.empty(counts.shape), (values / (values.std() + 1e-12)).astype(np.float32)
    for batch in factors.table.batches():
        _sum_by_level(factors.table.read(batch), standard, sums[batch])
    sums -= counts * (sums.sum(axis=1) / sizes)[:, None]
    trend = (sums @ np.arange(counts.shape[1])) ** 2 / (sizes * variances + 1e-6)
    difference = (sums**2 / np.maximum(counts, 1)).sum(axis=1)
    n_free = factors.n_filled - 1
    return np.minimum(
        log_chi2_tail(trend, np.minimum(n_free, 1)), log_chi2_tail(difference, n_free)
    )


@kernel(fastmath=True)
def _sum_by_level(levels: NDArray[np.int8], values: NDArray[np.float32], sums: NDArray) -> None:
    for j in range(len(levels)):
        for level in range(sums.shape[1]):  # A pass for each level lets the inner loop vectorise.
            total, wanted = np.float32(0), np.int8(level)
            for i in range(len(values)):
                total += values[i] * np.float32(levels[j, i] == wanted)
            sums[j, level] = total
