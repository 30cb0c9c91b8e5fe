"""Structure in a linear model's weights that makes its loss exact, or quicker to find."""

import numpy as np

# A unit so small that the absolute weights add up to more units than this is of no use.
_MAX_UNITS = 1e6
# Remainders below this part of the largest weight are rounding.
_ROUNDING = 1e-10
# A weight is a giant if it is this many times all smaller ones together.
_GIANT = 16


def common_unit(weights: np.ndarray) -> float:
    """The largest number of which all weights are whole multiples, or 0 if there is none."""
    sizes = np.abs(weights)
    unit, smallest = sizes.max(initial=0.0), sizes.sum() / _MAX_UNITS
    while unit > smallest:  # Euclid's algorithm, on all weights at once.
        multiples = np.rint(sizes / unit)
        remainders = np.abs(sizes - multiples * unit)
        remainders = remainders[remainders > _ROUNDING * sizes.max()]
        if not len(remainders):
            return float(sizes.sum() / multiples.sum())
        unit = remainders.min()
    return 0.0


def shrink_giants(weights: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shrink weights that dwarf all others, as far as leaves every sign as it is.

    If each weight is a multiple of one giant plus a small remainder, the giant only has to
    outweigh all remainders together. A smaller giant needs fewer frequencies.
    """
    sizes = np.sort(np.abs(weights[weights != 0]))
    for giant in sizes[1:][sizes[1:] > _GIANT * np.cumsum(sizes)[:-1]][::-1]:
        multiples, score_multiples = np.rint(weights / giant), np.rint(scores / giant)
        remainders = weights - multiples * giant
        total = np.abs(remainders).sum()
        if giant > _GIANT * total:
            score_remainders = np.clip(scores - score_multiples * giant, -1.5 * total, 1.5 * total)
            weights = remainders + 3 * total * multiples
            return shrink_giants(weights, score_remainders + 3 * total * score_multiples)
    return weights, scores
