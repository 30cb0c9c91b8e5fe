"""Fitting the null model: covariates, the lead columns and an additive background."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from sklearn_noisy._jit import kernel
from sklearn_noisy.interactions._background import principal_axes
from sklearn_noisy.interactions._columns import Columns, count_levels
from sklearn_noisy.interactions._exact import NullModel, log_chi2_tail
from sklearn_noisy.interactions._levels import MISSING, slabs
from sklearn_noisy.interactions._linkage import correlations
from sklearn_noisy.interactions._ridge import fit_ridge
from sklearn_noisy.interactions._trait import Trait

_LEAD_LEVEL = 0.05  # family-wise, for a column's own effect
_SHORTLIST = 64  # Columns tested exactly in each round
_MAX_ROUNDS = 10
_MAX_LINKAGE = 0.05  # Columns with a larger r^2 wait for the next round.
_ROWS_A_TERM = 8  # Leads are added while there are this many rows for each coefficient.
_NEARLY_NORMAL = 0.995  # The correlation with its normal scores from which a trait has one scale
_FENCE_QUANTILES = 0.005, 0.995


def fit_null_models(
    columns: Columns, trait: Trait, rng: np.random.Generator
) -> tuple[list[NullModel], list[int]]:
    """Return a null model for each scale of the trait, and the lead columns of any of them."""
    background = principal_axes(columns.fine, columns.fine_counts, rng)
    fits = [_select_leads(columns, trait, y, background) for y in _scales(trait)]
    return [model for model, _ in fits], sorted({lead for _, leads in fits for lead in leads})


def _scales(trait: Trait) -> list[NDArray[np.float64]]:
    """Return the trait and, if it is far from normal, its normal scores.

    Effects that add on one scale interact on another, so an interaction has to show on both.
    """
    if trait.is_binary:
        return [trait.values]
    low, high = np.quantile(trait.values, _FENCE_QUANTILES)
    reach = high - low or np.inf  # One wild value would otherwise drown all others.
    fenced = np.clip(trait.values, low - reach, high + reach)
    scores = special.ndtri((stats.rankdata(fenced) - 0.5) / len(fenced))
    return [fenced] if np.corrcoef(fenced, scores)[0, 1] > _NEARLY_NORMAL else [fenced, scores]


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
    table, counts = columns.fine, columns.fine_counts
    sums, residuals = np.empty(counts.shape), model.fit.residuals.astype(np.float32)
    for part in slabs(table.n_rows, table.n_columns):
        _sum_by_level(table.read(part), residuals, sums[part])
    sizes, levels = np.maximum(counts.sum(axis=1, keepdims=True), 1), np.arange(counts.shape[1])
    sums = (sums - counts * sums.sum(axis=1, keepdims=True) / sizes) / (residuals.std() + 1e-12)
    spread = counts @ levels**2 - (counts @ levels) ** 2 / sizes[:, 0]
    n_free = np.count_nonzero(counts, axis=1) - 1
    rough = np.minimum(
        log_chi2_tail((sums @ levels) ** 2 / (spread + 1e-6), np.minimum(n_free, 1)),
        log_chi2_tail((sums**2 / np.maximum(counts, 1)).sum(axis=1), n_free),
    )
    shortlist = np.argsort(rough, kind="stable")[:_SHORTLIST]
    log_p = model.test(table, count_levels(counts), shortlist[:, None])["log_p"]
    n_significant = np.count_nonzero(log_p < math.log(_LEAD_LEVEL / table.n_columns))
    return shortlist[np.argsort(log_p, kind="stable")[:n_significant]]


@kernel(fastmath=True)
def _sum_by_level(levels: NDArray[np.int8], values: NDArray[np.float32], sums: NDArray) -> None:
    for j in range(len(levels)):
        for level in range(sums.shape[1]):
            total, wanted = np.float32(0), np.int8(level)
            for i in range(len(values)):
                total += values[i] * np.float32(levels[j, i] == wanted)
            sums[j, level] = total
