"""Likelihoods, probabilities and tests from counts of rows by class."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sklearn_noisy.learners._core._cells import Reals
from sklearn_noisy.search import Margins, log_p_value


def log_likelihoods(counts: Reals) -> Reals:
    """Return the log likelihood of class counts, along the last axis, at their own rates."""
    ones = np.ones(counts.shape[-1])  # A product is much quicker than a sum along a short axis.
    return _x_log_x(counts) @ ones - _x_log_x(counts @ ones)


def _x_log_x(x: Reals) -> Reals:
    return x * np.log(np.maximum(x, np.finfo(float).tiny))


def smoothed(counts: Reals, prior: Reals) -> Reals:
    """Return class probabilities from counts, with one more row shared out as in `prior`."""
    counts = counts + prior / prior.sum()
    return counts / counts.sum(axis=-1, keepdims=True)


def column_importances(terms: Sequence[Any], n_features: int) -> Reals:
    """Share out each term's `importance` equally among its `columns`."""
    importances = np.zeros(n_features)
    for term in terms:
        importances[list(term.columns)] += term.importance / len(term.columns)
    return importances


def fisher_log_p(totals: Reals, ones: Reals, label: int) -> float:
    """Test one class against the rest, given each class's rows and those where a parity is 1."""
    margins = Margins(float(totals.sum() - totals[label]), float(totals[label]), 1.0)
    return log_p_value(margins, float(ones.sum() - ones[label]), float(ones[label]), math.inf)
