"""How much likelier labels are under a model than shuffled. Each ratio's inverse is a p-value.

Under the null, all orders of the labels are equally likely. By Markov's inequality, any other
distribution makes the actual order 1/p times likelier with chance at most p.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy.learners._core import Reals

# How many rows the prior counts as in each cell: few for clean labels, many for faint effects.
STRENGTHS = 4.0 ** np.arange(-1, 7)
_LOG_ODDS = np.outer([-1, 1], 2.0 ** np.arange(-3, 2.5, 0.5)).ravel()  # tried for a parity


def dirichlet_log_likelihoods(counts: Reals, centres: Reals) -> Reals:
    """Return the labels' log probability for each of `STRENGTHS`.

    Each cell, a row of `counts`, draws its class probabilities from a Dirichlet distribution with
    mean `centres`.
    """
    sizes, seen = counts.sum(axis=1), counts > 0
    strengths = STRENGTHS[:, None]
    priors = strengths * (centres * seen)[seen]
    by_class = special.gammaln(priors + counts[seen]) - special.gammaln(priors)
    by_cell = special.gammaln(strengths + sizes[sizes > 0]) - special.gammaln(strengths)
    return by_class.sum(axis=1) - by_cell.sum(axis=1)


def log_marginal_likelihood(counts: Reals, centres: Reals) -> float:
    """Average that probability over the strengths."""
    likelihoods = dirichlet_log_likelihoods(counts, centres)
    return float(np.logaddexp.reduce(likelihoods)) - math.log(len(STRENGTHS))


def log_orders(counts: Reals) -> Reals:
    """Return the log of the number of orders of labels with these counts, along the last axis."""
    return special.gammaln(counts.sum(axis=-1) + 1) - special.gammaln(counts + 1).sum(axis=-1)


def parity_log_ratio(counts: Reals, ones: Reals, labels: NDArray[np.intp]) -> float:
    """Return the log ratio for a parity that shifts one class's log odds alike in all cells.

    `ones` holds the part of `counts` on which the parity is 1. Labels are shuffled only within
    cells, so this ratio may be multiplied with that of the cells themselves.
    """
    ones, zeros = np.rint(ones), np.rint(counts - ones)
    n_ones, n_zeros = ones.sum(axis=1), zeros.sum(axis=1)
    ones, zeros, per_row = ones[:, labels], zeros[:, labels], 1 / np.maximum(n_ones + n_zeros, 1)
    # The two sums of Mantel and Haenszel's odds ratio. Only the terms near it are added up.
    up, down = (
        per_row @ (ones * (n_zeros[:, None] - zeros)),
        per_row @ (zeros * (n_ones[:, None] - ones)),
    )
    label = np.argmax((up - down) ** 2 / (up + down + 1))
    estimate = math.log((up[label] + 0.5) / (down[label] + 0.5))
    shifts = np.append(0, _LOG_ODDS[np.argsort(abs(_LOG_ODDS - estimate))[:2]])

    # For each cell in turn, every number of the class's rows that could lie where the parity is 1.
    members = ones[:, label] + zeros[:, label]
    least = np.maximum(members - n_zeros, 0)
    lengths = (np.minimum(members, n_ones) - least + 1).astype(np.intp)
    starts, cell = np.cumsum(lengths) - lengths, np.repeat(np.arange(len(lengths)), lengths)
    inside = np.arange(len(cell)) + (least - starts)[cell]
    outside = members[cell] - inside
    table = np.array([inside, outside, n_ones[cell] - inside, n_zeros[cell] - outside])
    log_ways = np.outer(shifts, inside) - special.gammaln(table + 1).sum(axis=0)
    log_sums = np.logaddexp.reduceat(log_ways, starts, axis=1).sum(axis=1)
    ratios = shifts[1:] * ones[:, label].sum() - (log_sums[1:] - log_sums[0])
    return float(np.logaddexp.reduce(ratios)) - math.log(len(_LOG_ODDS) * len(labels))
