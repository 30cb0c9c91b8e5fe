"""What the flip of each bit does on its own."""

from typing import NamedTuple

import numpy as np

from sklearn_noisy.encoding.formats import Levels
from sklearn_noisy.loss import chunks
from sklearn_noisy.robustness.protection.planning._responses import Responses, one_flip_each

# Single flips that are tried in all, and the fewest and most for one bit.
_N_PROBES, _PROBES_A_BIT = 2**17, (8, 2048)
# Bits of the flipped rows that are held at once.
_BATCH_BITS = 2**24
# A bit that changed fewer rows than this may have been unlucky.
_ENOUGH_HITS = 16
# Such a bit is thought to matter at least this much, beside others of its depth.
_LEAST_EFFECT = 0.01


class Effects(NamedTuple):
    sizes: np.ndarray
    """Each bit's mean loss, over the largest."""
    by_state: np.ndarray
    """Shape (2, n_bits): the parts of that which come from rows that hold 0, and 1."""
    unseen: np.ndarray
    """The loss that new rows are expected to have from each bit, beyond what these showed."""


def measure_effects(responses: Responses, rng: np.random.Generator) -> Effects:
    """Try each bit on the same rows. None is written off because it changed none of them."""
    problem, n_bits = responses.problem, responses.bits.shape[1]
    used, losses, n_hits = problem.used_bits, np.zeros((2, n_bits)), np.zeros(n_bits)
    count = int(np.clip(_N_PROBES / len(used), *_PROBES_A_BIT))
    rows, weights = responses.draw_rows(count, rng)
    batch = _N_PROBES if problem.affine is not None else int(_BATCH_BITS / responses.row_size)
    worst = 0.0
    for part in chunks(len(used), batch // count):
        bits = used[part].repeat(count)
        which, flips = np.resize(rows, len(bits)), one_flip_each(bits, n_bits)
        found = np.abs(responses.losses(which, flips) - responses.rounding_losses[which])
        np.add.at(
            losses, (responses.states(which, flips), bits), found * np.resize(weights, len(bits))
        )
        n_hits[used[part]] = np.count_nonzero(found.reshape(-1, count), axis=1)
        worst = max(worst, found.max())

    seen = losses.sum(axis=0)
    is_doubtful = (n_hits < min(_ENOUGH_HITS, count)) & np.isin(np.arange(n_bits), used)
    # A guess adds no more than one further hit would have.
    sizes = np.minimum(
        _raise_doubtful(seen, is_doubtful, problem.levels), seen + (worst or 1) / count
    )
    # What was not seen is put down to the states by their frequency, and a little to each.
    losses += (sizes - seen) * responses.state_frequencies + _LEAST_EFFECT * sizes
    by_state = np.divide(losses, losses.sum(axis=0), out=np.full_like(losses, 0.5), where=sizes > 0)
    # Bits that the rows happen to spare are left bare. A linear model's effects hold no such luck.
    levels = problem.levels
    is_guessed = (levels.widths > 1)[levels.bit_columns] & (problem.affine is None)
    unseen = (sizes - seen) / 2 * is_guessed * responses.is_smoothed  # Anything up to the guess.
    return Effects(sizes / (sizes.max() or 1), by_state, unseen)


def _raise_doubtful(seen: np.ndarray, is_doubtful: np.ndarray, levels: Levels) -> np.ndarray:
    """A bit matters about half as much as the one above it, and is given at least half of that."""
    depths, implied = levels.bit_depths, seen.copy()
    for depth in range(1, levels.widths.max()):
        below = np.flatnonzero((depths == depth) & is_doubtful)
        implied[below] = np.maximum(seen[below], implied[below - 1] / 2)
    typical = seen[depths == 0].mean() or seen.max() or 1.0
    least = np.maximum(implied / 2, _LEAST_EFFECT * typical * 0.5**depths)
    return np.maximum(seen, least * is_doubtful)
