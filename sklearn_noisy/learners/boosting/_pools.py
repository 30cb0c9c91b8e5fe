"""Terms that are significant only together, and so join a sum as a pool under a common prior."""

import math
from collections import defaultdict
from itertools import combinations, compress, product
from typing import NamedTuple

import numpy as np
from scipy import special

from sklearn_noisy.learners._core import BitSet, Reals
from sklearn_noisy.learners.boosting._admission import Prices, ScoreTest, Statistics
from sklearn_noisy.learners.boosting._columns import ColumnTerms
from sklearn_noisy.learners.boosting._sum import Sum
from sklearn_noisy.learners.boosting._terms import MIN_SCATTER, Design, Ramp, Term

_PRODUCTS_GAIN = 0.02  # Products make a formula far longer, so they must bring more.
_N_PROBES = 16  # They estimate the deviation of the joint statistic to within a fifth, at worst.
_MAX_RAMP_CELLS = 2**25  # Beyond these, a pool takes the first bits of numeric columns instead,
_MAX_RAMPS = 256  # as it does in a table with more such columns.
_BIT_SIZE = 0.15  # As a factor, any bit counts as a term of this part of the largest coefficient.
_MAX_FACTORS, _MAX_PRODUCTS = 64, 256  # Smaller ones are lost in the noise of the larger.
# A bit that scales the score by this much is worth having at a lower price: that of a column in
# use, or else the level alpha itself, which the full price exceeds by about so many nats.
_LARGE_SCALING, _SLACK = 0.06, 2.0
_WIDEN = 2.0  # Products differ in size, so their prior variance is wider than the scaling.


class Pool(NamedTuple):
    """Terms, and the variance of each one's coefficient before the fit."""

    terms: list[Term]
    variances: Reals


def weigh_together(
    test: ScoreTest, design: Design, weights: Reals, level: float, min_gain: float
) -> float:
    """Test a weighted sum of squared pulls, as the sequence kernel association test does.

    Return the variance of a coefficient of weight 1, estimated by moments. It is 0 unless the test
    is significant at `level`, and the terms promise `min_gain` nats on each new row.
    """
    if not len(weights):
        return 0.0
    (pulls, scatters, _), fits = test.adjusted(design)
    # A few surprising rows pull at every term, which is no evidence for any of them.
    slopes, variances, _ = test.residuals
    dispersion = max(1, (slopes**2 / test.X.counts).sum() / (variances.sum() + MIN_SCATTER))
    observed, expected = float(weights @ pulls**2 / dispersion), float(weights @ scatters)

    def is_significant(half_variance: float) -> bool:
        """Approximate the statistic by a multiple of a chi-square with the same two moments."""
        scale = expected / half_variance
        return observed > expected and special.chdtrc(scale * expected, scale * observed) < level

    half_variance = float(weights**2 @ scatters**2)  # if the terms are independent, and more if not
    if not is_significant(half_variance):
        return 0.0
    probed = 0.0
    for signs in np.random.default_rng(0).choice([-1, 1], (_N_PROBES, len(weights))):
        coefs = signs * np.sqrt(weights)
        values = design.scores(coefs, np.zeros(1)) - test.given.scores(fits @ coefs, np.zeros(1))
        values -= np.average(values, weights=variances)
        probed += float(weights @ design.dot(values * variances) ** 2) / _N_PROBES
    half_variance = max(half_variance, probed)
    variance = (observed - expected) / half_variance
    is_worthwhile = variance * (observed - expected) / 2 >= min_gain * test.X.counts.sum()
    return variance if is_worthwhile and is_significant(half_variance) else 0.0


def weigh_exactly(test: ScoreTest, pool: Pool, level: float, min_gain: float) -> float:
    """Do as `weigh_together` does, by the likelihood ratio of the best prior variance."""
    design, scales = Design.of(pool.terms, test.X.packed, test.X.n_rows), np.sqrt(pool.variances)
    (pulls, _, _), fits = test.adjusted(design)
    slopes, variances, _ = test.residuals
    values = np.array(list(design.values()))
    for row, fit in zip(values, fits.T, strict=True):
        row -= test.given.scores(fit, np.zeros(1))[0]
    values -= (values @ variances[0] / (variances.sum() + 1e-12))[:, None]
    squares = values**2 * variances
    leverages = (squares / (squares.sum(axis=1, keepdims=True) + MIN_SCATTER)).max(axis=0)
    dispersion = max(1, (slopes**2 / test.X.counts).sum() / (variances.sum() + MIN_SCATTER))
    variances = variances + leverages * np.maximum(slopes**2 / test.X.counts - variances, 0)
    values *= np.outer(scales, np.sqrt(variances))
    information, directions = np.linalg.eigh(values @ values.T)
    squares = (scales * pulls @ directions) ** 2 / dispersion
    priors = np.geomspace(1e-4, 10, 50)[:, None]
    signals = priors * np.maximum(information, 0)
    ratios = (priors * squares / (1 + signals) - np.log1p(signals)).sum(axis=1)
    best = ratios.argmax()
    gain = (signals[best] ** 2 / (1 + signals[best])).sum() / 2
    is_significant = ratios[best] > 0 and special.chdtrc(1, ratios[best]) / 2 < level
    return (
        float(priors[best, 0]) if is_significant and gain >= min_gain * test.X.counts.sum() else 0.0
    )


def weak_effects(
    test: ScoreTest, columns: ColumnTerms, model: Sum, prices: Prices, level: float, min_gain: float
) -> Pool | None:
    """Return a small effect for every column, if they are significant together."""
    X = test.X
    if columns.is_numeric.any() and len(X.usable) <= min(128, 2**22 // X.n_rows):
        pool = main_effects(columns, 1.0, model)
        variance = weigh_exactly(test, pool, level, min_gain) if pool.terms else 0.0
    else:
        variance = weigh_unused_columns(test, prices, level, min_gain)
    return main_effects(columns, variance, model) if variance else None


def weigh_unused_columns(test: ScoreTest, prices: Prices, level: float, min_gain: float) -> float:
    """Test the first bits of all columns that are not in use."""
    X = test.X
    bits = np.setdiff1d(X.usable, prices.familiar)
    columns = X.column_of[bits]
    # The steps of a numeric column divide one column's weight among them.
    n_steps = np.where(np.isin(columns, X.encoder.text_columns_), 1, np.bincount(columns)[columns])
    return weigh_together(
        test, Design.of_bits(X.packed[bits], X.n_rows), 1 / n_steps, level, min_gain
    )


def main_effects(columns: ColumnTerms, variance: float, model: Sum) -> Pool:
    """Return a ramp for each numeric column, in units of its deviation, and all other bits.

    A term that any score has is left out, or the pool of another class would take its place.
    """
    X, numeric = columns.X, np.flatnonzero(columns.is_numeric).tolist()
    fits = len(numeric) <= min(_MAX_RAMPS, _MAX_RAMP_CELLS // X.n_rows // len(model.intercepts))
    staircases = {c: stairs for c in numeric if fits and (stairs := columns.staircase(c))}
    ramps = [stairs.ramp() for stairs in staircases.values()]
    scatters = [stairs.marginal(X.counts, X.counts).scatters[0] for stairs in staircases.values()]
    others = ~np.isin(X.column_of[X.usable], list(staircases)) | np.isin(X.usable, X.missing_bits)
    bits = [frozenset([bit]) for bit in X.usable[others].tolist()]
    scales = np.append(X.counts.sum() / np.array(scatters), np.ones(len(bits)))
    terms: list[Term] = [*ramps, *bits]
    found = set(compress(model.terms, model.leading))
    is_new = [term not in found for term in terms]
    return Pool(list(compress(terms, is_new)), variance * scales[is_new])


def modified_terms(test: ScoreTest, prices: Prices) -> Pool | None:
    """Find a bit that scales the whole score, and return its products with the largest parities.

    Each product may be too small to show. Their sum, weighted as in the score, is a single test.
    """
    X, (slopes, variances, _) = test.X, test.residuals
    parities = _largest_parities(test)
    if len(parities) < 2:
        return None
    terms, coefs = list(parities), np.array(list(parities.values()))
    score = Design.of(terms, X.packed, X.n_rows).scores(coefs, np.zeros(1))
    score -= np.average(score, weights=variances + 1e-300)
    deviation = math.sqrt(np.average(score**2, weights=variances + 1e-300))
    score /= deviation + 1e-300
    design = Design.of_bits(X.packed[X.usable], X.n_rows)
    means, scatters = design.moments(variances * score**2)
    pulls = design.dot(slopes * score) - means * (slopes * score).sum()
    strengths = abs(test.evidence(Statistics(pulls, scatters, means)))
    best = int(strengths.argmax())
    bit = frozenset([int(X.usable[best])])
    scaling, price = pulls[best] / scatters[best], prices.full(bit)
    if abs(scaling) > _LARGE_SCALING * deviation:
        price = min(price - _SLACK, prices.entry(bit))
    if strengths[best] <= price:
        return None
    sizes = scaling * np.append(coefs / deviation, 1)
    products = [term ^ bit for term in (*terms, frozenset[int]())]
    return Pool([p for p in products if p], _WIDEN * sizes[[bool(p) for p in products]] ** 2)


def products_of_terms(test: ScoreTest, factors: ScoreTest, level: float) -> Pool | None:
    """Return the products of the parities in `factors` with each other, if significant together.

    A target that is a curved function of a sum of parities holds all their products. The prior
    variance of one follows the size of its factors, but not their square, which is too steep.
    """
    weights: dict[BitSet, float] = defaultdict(float)
    parities, bits = _largest_parities(factors), test.X.usable.tolist()
    pairs = list(combinations(parities.items(), 2))
    if len(bits) <= _MAX_FACTORS:  # Among more, few bits matter, and the test would be diluted.
        size = _BIT_SIZE * max(map(abs, parities.values()), default=0)
        pairs += product(parities.items(), [(frozenset([bit]), size) for bit in bits])
    for (first, a), (second, b) in pairs:
        weights[first ^ second] += abs(a * b)
    known = {frozenset(), *test.terms}
    ranked = sorted(
        (p for p in weights if weights[p] and p not in known), key=lambda p: -weights[p]
    )
    products: list[Term] = list(ranked[:_MAX_PRODUCTS])
    relative = np.array([weights[p] / weights[ranked[0]] for p in ranked[:_MAX_PRODUCTS]])
    design = Design.of(products, test.X.packed, test.X.n_rows)
    variance = weigh_together(test, design, relative, level, _PRODUCTS_GAIN)
    return Pool(products, variance * relative) if variance else None


def _largest_parities(test: ScoreTest) -> dict[BitSet, float]:
    """Return the parities with the largest coefficients in a score, and those coefficients."""
    ranked = sorted(zip(test.terms, test.coefs.tolist(), strict=True), key=lambda t: -abs(t[1]))
    return dict([(term, c) for term, c in ranked if not isinstance(term, Ramp)][:_MAX_FACTORS])
