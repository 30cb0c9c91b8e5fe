"""Fitting the null model: covariates, the lead columns and an additive background."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy._jit import kernel
from sklearn_noisy.interactions._background import principal_axes
from sklearn_noisy.interactions._columns import Columns, count_levels
from sklearn_noisy.interactions._exact import NullModel, log_chi2_tail
from sklearn_noisy.interactions._levels import MISSING, slabs
from sklearn_noisy.interactions._linkage import correlations
from sklearn_noisy.interactions._ridge import RidgeFit, fit_ridge
from sklearn_noisy.interactions._trait import Trait

_LEAD_LEVEL = 0.05  # family-wise, for a column's own effect
_SHORTLIST = 64  # Columns tested exactly in each round
_MAX_ROUNDS = 10
_MAX_LINKAGE = 0.05  # Columns with a larger r^2 wait for the next round.
_ROWS_A_TERM = 8  # Leads are added while there are this many rows for each coefficient.
_NEARLY_NORMAL = 0.995  # The correlation with its normal scores from which a trait has one scale
_MISFIT_LEVEL = 0.02  # for each sign that the normal scores are on a wrong scale
_FENCE_QUANTILES = 0.005, 0.995


class NullModels(NamedTuple):
    """The model in the trait's own units, those that a set must beat, and the lead columns."""

    original: NullModel
    deciding: list[NullModel]
    leads: list[int]


def fit_null_models(columns: Columns, trait: Trait, rng: np.random.Generator) -> NullModels:
    """Fit the trait and, if it is far from normal, its normal scores.

    Effects that add on one scale interact on another. So the scores decide alone only if nothing
    speaks against their scale, and otherwise an interaction has to show on both.
    """
    background = principal_axes(columns.fine, columns.fine_counts, rng)
    y = trait.values if trait.is_binary else _fenced(trait.values)
    original, leads = _select_leads(columns, trait, y, background)
    if trait.is_binary or _correlation(y, scores := _normal_scores(y)) > _NEARLY_NORMAL:
        return NullModels(original, [original], sorted(leads))
    ranked, more_leads = _select_leads(columns, trait, scores, background)
    deciding = [ranked] if _scale_fits(columns, ranked.fit) else [original, ranked]
    return NullModels(original, deciding, sorted({*leads, *more_leads}))


def _fenced(y: NDArray[np.float64]) -> NDArray[np.float64]:
    """Pull in wild values, one of which would drown all others."""
    low, high = np.quantile(y, _FENCE_QUANTILES)
    reach = high - low or np.inf
    return np.clip(y, low - reach, high + reach)


def _normal_scores(values: NDArray[np.float64]) -> NDArray[np.float64]:
    _, place, ties = np.unique(values, return_inverse=True, return_counts=True)
    return special.ndtri((np.cumsum(ties) - ties / 2) / len(values))[place]


def _correlation(a: NDArray, b: NDArray) -> float:
    return np.mean((a - a.mean()) * b) / (a.std() * b.std() or 1)


def _scale_fits(columns: Columns, fit: RidgeFit) -> bool:
    """Tell whether the residuals are flat, and their spread the same everywhere.

    A wrong scale shows in these ways long before it makes any one pair significant.
    """
    spread, predictor = _normal_scores(np.abs(fit.residuals)), fit.predictor
    bend = (predictor - predictor.mean()) ** 2
    trends = _correlation(predictor, spread), _correlation(bend, fit.residuals)
    has_trend = any(len(spread) * trend**2 > special.chdtri(1, _MISFIT_LEVEL) for trend in trends)
    by_column = _rough_log_p(columns, spread).min() + math.log(len(columns.names))
    return not has_trend and by_column > math.log(_MISFIT_LEVEL)


def _select_leads(
    columns: Columns, trait: Trait, y: NDArray, background: NDArray
) -> tuple[NullModel, list[int]]:
    """Add columns to the model, a few unlinked ones at a time, until none is significant."""
    fixed = np.column_stack([np.ones(len(y)), trait.covariates])
    leads: list[int] = []
    for n_rounds in range(_MAX_ROUNDS + 1):
        model = NullModel(fit_ridge(fixed, background, y, trait.is_binary), trait.is_binary)
        waiting, n_before = _significant_columns(columns, model), len(leads)
        while len(waiting) and n_rounds < _MAX_ROUNDS:
            lead, waiting = waiting[:1], waiting[1:]
            terms = _level_flags(columns.fine.read(lead)[0])
            if lead[0] not in leads and (fixed.shape[1] + terms.shape[1]) * _ROWS_A_TERM <= len(y):
                fixed = np.column_stack([fixed, terms])
                leads.append(int(lead[0]))
                waiting = waiting[correlations(columns.fine, lead, waiting)[0] ** 2 < _MAX_LINKAGE]
        if len(leads) == n_before:
            break
    return model, leads


def _level_flags(levels: NDArray[np.int8]) -> NDArray[np.float64]:
    """Return a centred flag for each level but the first. Missing cells get the mean, 0."""
    present = levels != MISSING
    flags = levels[:, None] == np.unique(levels[present])[1:]
    return (flags - flags[present].mean(axis=0)) * present[:, None]


def _significant_columns(columns: Columns, model: NullModel) -> NDArray[np.intp]:
    """Return the columns that add to the model on their own, best first."""
    shortlist = np.argsort(_rough_log_p(columns, model.fit.residuals), kind="stable")[:_SHORTLIST]
    log_p = model.test(columns.fine, count_levels(columns.fine_counts), shortlist[:, None])["log_p"]
    n_significant = np.count_nonzero(log_p < math.log(_LEAD_LEVEL / len(columns.names)))
    return shortlist[np.argsort(log_p, kind="stable")[:n_significant]]


def _rough_log_p(columns: Columns, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Test each column for a trend of some values, and for any difference between its levels."""
    table, counts = columns.fine, columns.fine_counts
    sums, standard = np.empty(counts.shape), (values / (values.std() + 1e-12)).astype(np.float32)
    for part in slabs(table.n_rows, table.n_columns):
        _sum_by_level(table.read(part), standard, sums[part])
    sizes, levels = np.maximum(counts.sum(axis=1), 1), np.arange(counts.shape[1])
    sums -= counts * (sums.sum(axis=1) / sizes)[:, None]
    spread = counts @ levels**2 - (counts @ levels) ** 2 / sizes
    n_free = np.count_nonzero(counts, axis=1) - 1
    return np.minimum(
        log_chi2_tail((sums @ levels) ** 2 / (spread + 1e-6), np.minimum(n_free, 1)),
        log_chi2_tail((sums**2 / np.maximum(counts, 1)).sum(axis=1), n_free),
    )


@kernel(fastmath=True)
def _sum_by_level(levels: NDArray[np.int8], values: NDArray[np.float32], sums: NDArray) -> None:
    for j in range(len(levels)):
        for level in range(sums.shape[1]):
            total, wanted = np.float32(0), np.int8(level)
            for i in range(len(values)):
                total += values[i] * np.float32(levels[j, i] == wanted)
            sums[j, level] = total
