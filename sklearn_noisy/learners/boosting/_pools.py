"""Pools: terms that are significant only together, and join a sum under one normal prior."""

import math
from collections import defaultdict
from itertools import combinations, compress, product
from typing import NamedTuple

import numpy as np

from sklearn_noisy.learners._core import BitSet, Reals
from sklearn_noisy.learners.boosting._columns import ColumnTerms
from sklearn_noisy.learners.boosting._joint_tests import scale_by_likelihood, scale_by_moments
from sklearn_noisy.learners.boosting._prices import Prices
from sklearn_noisy.learners.boosting._score_test import ScoreTest, TermStatistics
from sklearn_noisy.learners.boosting._sum import Sum
from sklearn_noisy.learners.boosting._terms import TINY, Design, Ramp, Term, centred

# Ramps are held as floats. With more numeric columns than this, or more entries in all outputs,
# a pool takes the columns' first bits instead.
_MAX_RAMPS, _MAX_RAMP_ENTRIES = 256, 2**25
# The likelihood ratio is quick for a table of up to this many first bits, and bits times rows.
_MAX_DENSE_BITS, _MAX_DENSE_ENTRIES = 128, 2**22

_MAX_FACTORS, _MAX_PRODUCTS = 64, 256  # Smaller ones are lost in the noise of the larger.
_PRODUCTS_GAIN = 0.02  # nats on each row. Products make a formula far longer, so must bring more.
_BIT_COEF = 0.15  # As a factor, a bit counts as a term with this part of the largest coefficient.
# A bit that scales the score by more than this part is worth having at a price so many nats lower.
_LARGE_SCALING, _LARGE_SCALING_DISCOUNT = 0.06, 2.0
_SCALING_SPREAD = 2.0  # A bit scales terms unevenly, so their prior variance is this much wider.


class Pool(NamedTuple):
    """Terms, and the prior variance of each one's coefficient."""

    terms: list[Term]
    variances: Reals


def pool_main_effects(
    test: ScoreTest, model: Sum, columns: ColumnTerms, prices: Prices, alpha: float, min_gain: float
) -> Pool | None:
    """Return a small effect for every column, if these pass a joint test."""
    X = test.X
    max_dense_bits = min(_MAX_DENSE_BITS, _MAX_DENSE_ENTRIES // X.n_rows)
    if columns.is_numeric.any() and len(X.usable) <= max_dense_bits:
        terms, weights = _main_effects(columns, model)
        scale = len(terms) and scale_by_likelihood(
            test, test.design(terms), weights, alpha, min_gain
        )
    else:  # The first bits of the unused columns stand in, as ramps take long to make.
        bits = np.setdiff1d(X.usable, prices.bits)
        of_bit, design = X.column_of[bits], Design.of_bits(X.packed[bits], X.n_rows)
        # Each level of a text is an effect of its own, but the steps of a number share one.
        n_steps = np.where(np.isin(of_bit, X.encoder.text_columns_), 1, np.bincount(of_bit)[of_bit])
        scale = scale_by_moments(test, design, 1 / n_steps, alpha, min_gain)
    if not scale:
        return None
    terms, weights = _main_effects(columns, model)
    return Pool(terms, scale * weights)


def _main_effects(columns: ColumnTerms, model: Sum) -> Pool:
    """Return the whole ramp of each numeric column, standardised by its prior, and all other bits.

    A term that is active in any output is left out, or the pool of another would take its place.
    """
    X, numeric = columns.X, np.flatnonzero(columns.is_numeric).tolist()
    if len(numeric) > min(_MAX_RAMPS, _MAX_RAMP_ENTRIES // X.n_rows // len(model.intercepts)):
        numeric = []
    by_column = {column: ramps for column in numeric if (ramps := columns.ramps(column))}
    variances: dict[Term, float] = {
        ramps.ramp(): X.counts.sum() / ramps.marginal(X.counts, X.counts).variances[0]
        for ramps in by_column.values()
    }
    others = ~np.isin(X.column_of[X.usable], list(by_column)) | np.isin(X.usable, X.missing_bits)
    variances |= {frozenset([bit]): 1.0 for bit in X.usable[others].tolist()}
    for term in compress(model.terms, model.active):
        variances.pop(term, None)
    return Pool(list(variances), np.array(list(variances.values())))


def pool_scaled_terms(test: ScoreTest, prices: Prices) -> Pool | None:
    """Find a bit that scales the whole score, and return its products with the largest parities.

    Each product may be too small to show. Their sum, weighted as in the score, is a single test.
    """
    X, (gradients, variances, _) = test.X, test.residuals
    parities = _largest_parities(test)
    if len(parities) < 2:
        return None
    coefs = np.array(list(parities.values()))
    score = centred(test.design(list(parities)).scores(coefs), variances[0])
    deviation = math.sqrt((score**2 * variances).sum() / (variances.sum() + TINY))
    score /= deviation + TINY

    # Test the product of every bit with the standardised score.
    design = Design.of_bits(X.packed[X.usable], X.n_rows)
    means, information = design.moments(variances * score**2)
    slopes = design.dot(gradients * score) - means * (gradients * score).sum()
    evidence = abs(test.evidence(TermStatistics(slopes, information, means)))
    best = int(evidence.argmax())
    bit, scaling = frozenset([int(X.usable[best])]), slopes[best] / information[best]
    price = prices.full(bit)
    if abs(scaling) > _LARGE_SCALING * deviation:
        price = min(price - _LARGE_SCALING_DISCOUNT, prices.entry(bit))
    if evidence[best] <= price:
        return None
    products: list[Term] = [*(parity ^ bit for parity in parities), bit]
    expected = scaling * np.append(coefs / deviation, 1)
    varies = [bool(term) for term in products]  # The bit times itself is constant.
    return Pool(list(compress(products, varies)), _SCALING_SPREAD * expected[varies] ** 2)


def pool_products(test: ScoreTest, factors: ScoreTest, alpha: float) -> Pool | None:
    """Return the products of the parities that `factors` has, if they pass a joint `test`.

    A target that is a curved function of a sum of parities holds all their products. The prior
    variance of one follows the size of its factors, but not their square, which is too steep.
    """
    parities, bits = _largest_parities(factors), test.X.usable.tolist()
    pairs = list(combinations(parities.items(), 2))
    if len(bits) <= _MAX_FACTORS:  # Among more, few bits matter, and the test would be diluted.
        coef = _BIT_COEF * max(map(abs, parities.values()), default=0)
        pairs += product(parities.items(), [(frozenset([bit]), coef) for bit in bits])
    sizes: dict[Term, float] = defaultdict(float)
    for (first, first_coef), (second, second_coef) in pairs:
        sizes[first ^ second] += abs(first_coef * second_coef)
    known = {frozenset(), *test.terms}
    new = (term for term in sizes if sizes[term] and term not in known)
    terms = sorted(new, key=lambda term: -sizes[term])[:_MAX_PRODUCTS]
    weights = np.array([sizes[term] / sizes[terms[0]] for term in terms])
    scale = scale_by_moments(test, test.design(terms), weights, alpha, _PRODUCTS_GAIN)
    return Pool(terms, scale * weights) if scale else None


def _largest_parities(test: ScoreTest) -> dict[BitSet, float]:
    """Return the given parities with the largest coefficients, and those coefficients."""
    ranked = sorted(zip(test.terms, test.coefs.tolist(), strict=True), key=lambda t: -abs(t[1]))
    return dict([(term, c) for term, c in ranked if not isinstance(term, Ramp)][:_MAX_FACTORS])
