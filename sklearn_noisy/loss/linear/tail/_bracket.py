"""Certain bounds on P(shift > margin) for one row: the last resort, slow and sure.

Bits are added from the heaviest down. Partial sums that the remaining bits can hardly carry across
the margin, or back from it, are settled at once. The rest are listed exactly while they are few,
then moved to a lattice, rounded down for the lower bound and up for the upper one. The lattice
gets finer as the unsettled window shrinks, so weights of very different sizes do no harm.
"""

import numpy as np
from scipy import special

from sklearn_noisy._jit import kernel
from sklearn_noisy.loss.linear._shift import softplus

# Refinement stops at this many points of the lattice, or updates of them (about a second).
_MAX_POINTS = 2**22
_MAX_WORK = 2**32
# The lattice starts with this many points.
_FIRST_POINTS = 2**11


def bracket_cost(n_bits: int, n_points: int = _FIRST_POINTS) -> float:
    """The nanoseconds of one round: the windows, and two convolutions."""
    return 2e5 + n_bits * (1e3 + 0.7 * n_points)


def bracket(
    pushes: np.ndarray,
    rates: np.ndarray,
    margin: float,
    guess: float,
    tolerance: float,
    budget: float = np.inf,
) -> tuple[float, float, float]:
    """Bounds that are at most ``2 * tolerance`` apart if the budget allows, and their cost.

    ``guess`` is the value as far as it is known. It affects only the speed and the width.
    """
    order = np.argsort(-np.abs(pushes))
    order = order[(rates[order] > 0) & (pushes[order] != 0)]
    pushes, rates = pushes[order], rates[order]
    # Before bit i, sums below `lowest[i]` or above `highest[i]` are settled, at this risk.
    risk = max(tolerance / 16, 1e-300)
    lowest = margin - _reach(pushes, rates, risk)
    # A sum that is wrongly counted as across costs only a fraction of its own mass.
    relative_risk = risk / max(guess, 16 * risk)
    highest = margin + _reach(-pushes, rates, relative_risk)
    # The lattice is sized by the window, which therefore must not widen later on.
    lowest, highest = np.minimum.accumulate(lowest[::-1]), np.maximum.accumulate(highest[::-1])
    lowest, highest = lowest[::-1].copy(), highest[::-1].copy()
    n_points, cost = _FIRST_POINTS, 0.0
    while True:
        done, sums, masses, crossed = _list_sums(pushes, rates, lowest, highest, n_points // 8)
        rest = pushes[done:], rates[done:], lowest[done:], highest[done:]
        lower, upper = (
            crossed + _convolve(sums, masses, *rest, n_points, up) for up in (False, True)
        )
        excess = (upper - lower) / 2 / max(tolerance - risk, risk)
        cost += bracket_cost(len(pushes), n_points)
        limit = min(_MAX_POINTS, _MAX_WORK // max(len(pushes), 1))
        finer = min(limit, int(n_points * np.clip(1.5 * excess, 2, 16)))
        if excess <= 1 or n_points >= limit or cost + bracket_cost(len(pushes), finer) > budget:
            return lower * (1 - relative_risk), min(upper + risk, 1.0), cost
        n_points = finer


def _reach(pushes: np.ndarray, rates: np.ndarray, risk: float) -> np.ndarray:
    """For each i, a shift that the bits from i on exceed with a chance of at most ``risk``."""

    def from_each(values: np.ndarray) -> np.ndarray:
        return np.cumsum(values[..., ::-1], axis=-1)[..., ::-1]

    thetas = np.geomspace(1 / np.abs(pushes).sum(), 30 / np.median(np.abs(pushes)), 32)[:, None]
    log_moments = from_each(np.log1p(-rates) + softplus(special.logit(rates) + thetas * pushes))
    chernoff = ((log_moments - np.log(risk)) / thetas).min(axis=0)
    reach = np.minimum(from_each(np.maximum(pushes, 0)), chernoff)
    return np.append(np.maximum(reach, 0), 0.0)


@kernel
def _list_sums(
    pushes: np.ndarray, rates: np.ndarray, lowest: np.ndarray, highest: np.ndarray, limit: int
) -> tuple[int, np.ndarray, np.ndarray, float]:
    """Add bits until over ``limit`` distinct sums are unsettled.

    Returns the number of bits added, those sums, their chances, and the chance that has crossed.
    """
    sums, masses = np.zeros(2 * limit + 1), np.ones(2 * limit + 1)
    new_sums, new_masses = np.empty_like(sums), np.empty_like(sums)
    count, crossed, done = 1, 0.0, 0
    while done < len(pushes) and 0 < count <= limit:
        push, rate = pushes[done], rates[done]
        done += 1
        stayed, flipped, kept = 0, 0, 0
        while stayed < count or flipped < count:  # Merge the sorted list with its shifted copy.
            if flipped == count or (stayed < count and sums[stayed] <= sums[flipped] + push):
                value, mass = sums[stayed], masses[stayed] * (1 - rate)
                stayed += 1
            else:
                value, mass = sums[flipped] + push, masses[flipped] * rate
                flipped += 1
            if value > highest[done]:
                crossed += mass
            elif kept and value - new_sums[kept - 1] <= 1e-14 * abs(push):
                new_masses[kept - 1] += mass
            elif value > lowest[done]:
                new_sums[kept], new_masses[kept] = value, mass
                kept += 1
        sums, new_sums, masses, new_masses, count = new_sums, sums, new_masses, masses, kept
    return done, sums[:count], masses[:count], crossed


@kernel(inline="always")
def _to_point(value: float, unit: float, up: bool) -> int:
    return int(np.ceil(value / unit) if up else np.floor(value / unit))


@kernel(fastmath={"contract", "reassoc"})
def _convolve(
    sums: np.ndarray,
    masses: np.ndarray,
    pushes: np.ndarray,
    rates: np.ndarray,
    lowest: np.ndarray,
    highest: np.ndarray,
    n_points: int,
    up: bool,
) -> float:
    """Add the remaining bits on a lattice. ``lattice[j]`` is the mass at ``(first + j) * unit``."""
    if not len(sums) or not len(pushes):
        return 0.0
    # A power of two, so that whole weights and halved units stay exact.
    finest = 2.0**-50 * max(abs(lowest[0]), abs(highest[0]))
    unit = 2.0 ** np.ceil(np.log2(max((highest[0] - lowest[0]) / n_points, finest)))
    lattice, new = np.zeros(n_points + 4), np.zeros(n_points + 4)
    first = _to_point(sums[0], unit, up)
    count = _to_point(sums[-1], unit, up) - first + 1
    for at in range(len(sums)):
        lattice[_to_point(sums[at], unit, up) - first] += masses[at]
    crossed = 0.0
    for bit in range(len(pushes)):
        window = highest[bit] - lowest[bit]
        # Halve the unit for as long as all that is unsettled still fits.
        while 2 * max(window, count * unit) <= n_points * unit and unit > finest:
            for j in range(count):
                new[2 * j], new[2 * j + 1] = lattice[j], 0.0
            lattice, new, first, count, unit = new, lattice, 2 * first, 2 * count - 1, unit / 2
        step = _to_point(pushes[bit], unit, up)
        start = max(first + min(step, 0), _to_point(lowest[bit + 1], unit, False) + 1)
        beyond = _to_point(highest[bit + 1], unit, False) + 1
        size = max(min(first + count + max(step, 0), beyond) - start, 0)
        new[:size] = 0.0
        for origin, chance in ((first, 1 - rates[bit]), (first + step, rates[bit])):
            left = min(max(start - origin, 0), count)
            right = min(max(beyond - origin, 0), count)
            crossed += chance * lattice[right:count].sum()
            source, target = lattice[left:right], new[max(origin + left - start, 0) :]
            for j in range(len(source)):
                target[j] += chance * source[j]
        lattice, new, first, count = new, lattice, start, size
        if not count:
            break
    return crossed
