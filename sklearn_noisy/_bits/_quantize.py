"""Rounding real weights to a few values, which popcounts can then handle in a few segments."""

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits._lanes import Words

_LLOYD_STEPS = 8  # The first cuts are good already, and more steps hardly lower the error.


def quantize(values: NDArray[np.floating], n_bins: int) -> tuple[Words, NDArray[np.float64]]:
    """Sort values into at most `n_bins` bins, each close to its mean.

    Return the bin of each value, and the means in ascending order. Rounding to them keeps the sum.
    """
    ordered = np.sort(values).astype(np.float64)
    cuts = _first_cuts(np.diff(ordered), n_bins)
    for _ in range(_LLOYD_STEPS):  # Lloyd's method: move each cut to midway between two means.
        means = _means_between(ordered, cuts)
        moved = np.unique(np.searchsorted(ordered, means[:-1] / 2 + means[1:] / 2, side="right"))
        if len(moved) < len(cuts) or (moved == cuts).all() or moved[-1] == len(ordered):
            break
        cuts = moved
    bins = np.zeros(len(values), np.min_scalar_type(n_bins))
    for edge in ordered[cuts]:  # For a few bins, this is several times quicker than a search.
        bins += values >= edge
    return bins.astype(np.int64), _means_between(ordered, cuts)


def _first_cuts(gaps: NDArray[np.float64], n_bins: int) -> Words:
    """Space bins by the cube root of the values' density, which is best for many of them."""
    if np.count_nonzero(gaps) < n_bins:
        return np.flatnonzero(gaps) + 1
    spans = np.cbrt(gaps) ** 2
    while spans.max() > 1.01 * (one_bin := spans.sum() / n_bins):
        spans = np.minimum(spans, one_bin)  # However wide, a gap needs only one cut.
    return np.unique(np.searchsorted(np.cumsum(spans), one_bin * np.arange(1, n_bins))) + 1


def _means_between(ordered: NDArray[np.float64], cuts: Words) -> NDArray[np.float64]:
    starts, stops = np.append(0, cuts), np.append(cuts, len(ordered))
    means = np.add.reduceat(ordered, starts) / (stops - starts)
    return np.clip(means, ordered[starts], ordered[stops - 1])  # Equal values stay as they are.
