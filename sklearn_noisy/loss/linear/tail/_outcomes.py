"""The likeliest outcomes of each row under a tilt, of which those near the margin are kept.

The likeliest outcome of all has every bit on its likelier side. Any other deviates from it in some
bits, and each deviation multiplies the chance by a ratio of at most 1. With the bits sorted by that
ratio, a depth-first walk meets exactly the outcomes whose chance is above a threshold.
"""

from typing import NamedTuple

import numpy as np

from sklearn_noisy._jit import kernel
from sklearn_noisy.loss._rows import BitRows
from sklearn_noisy.loss.linear._shift import Shift, Tilt

# Points from one end of the window around the margin to the other.
N_POINTS = 257
# No chance above a threshold has more deviations, as 2**this outcomes would be likelier.
_MAX_DEPTH = 64


class _Deviations(NamedTuple):
    """Each pair of a state and a bit, by falling ratio."""

    states: np.ndarray
    bits: np.ndarray
    ratios: np.ndarray
    pushes: np.ndarray
    flips: np.ndarray
    """+1 if deviating flips the bit, and -1 if it keeps a bit that is likelier to flip."""


def outcomes_near_margin(
    shift: Shift,
    tilt: Tilt,
    rows: BitRows,
    margins: np.ndarray,
    thresholds: np.ndarray,
    window: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Go through the outcomes with two flips or more that lie within ``window`` of the margin.

    Returns the sum of ``chance * exp(-theta * excess)`` over those that cross it, and a histogram
    of all their chances on ``N_POINTS`` points. The excess is the shift less the margin.
    """
    flips_first = tilt.flip > tilt.stay
    likelier, signs = np.maximum(tilt.flip, tilt.stay), np.where(flips_first, -1, 1)
    terms = np.stack([np.log(likelier), flips_first * shift.pushes, flips_first], axis=-1)
    log_chances, shifts, n_flips = rows.sum_by_state(terms).T
    ratios = (np.minimum(tilt.flip, tilt.stay) / likelier * (shift.weights != 0)).ravel()
    kept = np.flatnonzero(ratios > thresholds.min())
    kept = kept[np.argsort(-ratios[kept])]
    deviations = _Deviations(
        *np.divmod(kept, rows.n_bits),
        ratios[kept],
        (signs * shift.pushes).flat[kept],
        signs.flat[kept],
    )
    likeliest = np.exp(log_chances), shifts - margins, np.rint(n_flips).astype(np.int64)
    return _walk(deviations, rows, likeliest, thresholds, window, tilt.theta)


@kernel
def _walk(
    deviations: _Deviations,
    rows: BitRows,
    likeliest: tuple,
    thresholds: np.ndarray,
    window: float,
    theta: float,
) -> tuple[np.ndarray, np.ndarray]:
    """``likeliest`` holds each row's first outcome: its chance, its excess and its flips."""
    crossed, histogram = np.zeros(len(thresholds)), np.zeros((len(thresholds), N_POINTS))
    states, size = np.zeros(rows.n_bits, np.uint8), len(deviations.bits) + 1
    ratios, pushes, flips = np.empty(size), np.empty(size), np.empty(size, np.int64)
    chances, excesses = np.empty(_MAX_DEPTH), np.empty(_MAX_DEPTH)
    counts, resume = np.empty(_MAX_DEPTH, np.int64), np.empty(_MAX_DEPTH, np.uint64)
    for row, threshold in enumerate(thresholds):
        chance, excess, count = likeliest[0][row], likeliest[1][row], likeliest[2][row]
        ones, n_own = rows.ones[rows.start[row] : rows.stop[row]], 0
        for bit in ones:
            states[bit] = 1
        for each in range(size - 1):  # Keep the deviations from the states that this row holds.
            ratios[n_own], pushes[n_own] = deviations.ratios[each], deviations.pushes[each]
            flips[n_own] = deviations.flips[each]
            n_own += states[deviations.bits[each]] == deviations.states[each]
        ratios[n_own] = 0.0
        for bit in ones:
            states[bit] = 0

        depth, at = 0, np.uint64(0)
        while chance > threshold:
            if abs(excess) < window and count > 1:
                if excess > 0:
                    crossed[row] += chance * np.exp(-theta * excess)
                place = min((excess / window + 1) * (N_POINTS // 2), N_POINTS - 1.000001)
                point = int(place)
                histogram[row, point] += chance * (point + 1 - place)
                histogram[row, point + 1] += chance * (place - point)
            # Go back until the next deviation is likely enough, and then add it.
            while depth and chance * ratios[at] <= threshold:
                depth -= 1
                chance, excess, count = chances[depth], excesses[depth], counts[depth]
                at = resume[depth]
            chances[depth], excesses[depth], counts[depth] = chance, excess, count
            chance, excess, count = chance * ratios[at], excess + pushes[at], count + flips[at]
            at += np.uint64(1)
            resume[depth] = at
            depth += 1
    return crossed, histogram
