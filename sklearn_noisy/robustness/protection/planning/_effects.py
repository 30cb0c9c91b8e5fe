"""What the flip of each bit does on its own."""

from typing import NamedTuple

import numpy as np

from sklearn_noisy._chunks import chunks
from sklearn_noisy.encoding.formats import Levels
from sklearn_noisy.robustness.protection.planning._responses import Responses, one_in_each_row

# Single flips that are tried in all, and the fewest and most for one bit.
_N_PROBES, _MIN_PROBES_A_BIT, _MAX_PROBES_A_BIT = 2**17, 8, 2048
# Bits of the flipped rows that are held at once.
_BATCH_BITS = 2**24
# A bit whose flip changed fewer rows than this may have been lucky, so its effect is in doubt.
_ENOUGH_HITS = 16
# Such a bit is taken to have at least this fraction of the effect that is usual at its depth.
_LEAST_EFFECT = 0.01


class Effects(NamedTuple):
    sizes: np.ndarray
    """The mean loss from each bit's flip, as a fraction of the largest."""
    by_state: np.ndarray
    """Shape (2, n_bits): the fractions of that loss from rows in which the bit is 0, and 1."""


def measure_effects(responses: Responses, rng: np.random.Generator) -> Effects:
    """Flip each bit in the same sample of rows. None is written off for changing none of them."""
    used = responses.problem.used_bits
    n_probes = int(np.clip(_N_PROBES / len(used), _MIN_PROBES_A_BIT, _MAX_PROBES_A_BIT))
    losses, n_hits, worst = _probe(responses, used, n_probes, rng)
    seen = losses.sum(axis=0)
    is_doubtful = np.zeros(len(seen), bool)
    is_doubtful[used] = n_hits < min(_ENOUGH_HITS, n_probes)
    guesses = _raise_doubtful(seen, is_doubtful, responses.problem.levels)
    # A guess adds no more than one further hit would have.
    sizes = np.minimum(guesses, seen + (worst or 1) / n_probes)
    # What was guessed is divided between the states by their frequency, and each gets a little.
    losses += (sizes - seen) * responses.state_frequencies + _LEAST_EFFECT * sizes
    by_state = np.divide(losses, losses.sum(axis=0), out=np.full_like(losses, 0.5), where=sizes > 0)
    return Effects(sizes / (sizes.max() or 1), by_state)


def _probe(
    responses: Responses, used: np.ndarray, n_probes: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the mean loss by state and bit, the hits of each used bit, and the largest loss."""
    n_bits = responses.bits.shape[1]
    sample, weights = responses.draw_rows(n_probes, rng)
    is_linear = responses.problem.affine is not None  # Then no flipped row is ever written out.
    batch = _N_PROBES if is_linear else int(_BATCH_BITS / responses.row_size)
    losses, n_hits, worst = np.zeros(2 * n_bits), np.zeros(len(used)), 0.0
    for part in chunks(len(used), batch // n_probes):
        bits = used[part].repeat(n_probes)
        rows, flips = np.resize(sample, len(bits)), one_in_each_row(bits, n_bits)
        found = np.abs(responses.losses(rows, flips) - responses.rounding_losses[rows])
        found = found.reshape(-1, n_probes)
        places = np.where(responses.states(rows, flips), n_bits + bits, bits)
        losses += np.bincount(places, (found * weights).ravel(), minlength=2 * n_bits)
        n_hits[part], worst = np.count_nonzero(found, axis=1), max(worst, found.max())
    return losses.reshape(2, n_bits), n_hits, worst


def _raise_doubtful(seen: np.ndarray, is_doubtful: np.ndarray, levels: Levels) -> np.ndarray:
    """A bit matters about half as much as the one above it. Give a doubtful one half of that."""
    depths, implied = levels.bit_depths, seen.copy()
    for depth in range(1, levels.widths.max()):
        below = np.flatnonzero((depths == depth) & is_doubtful)
        implied[below] = np.maximum(seen[below], implied[below - 1] / 2)
    typical = seen[depths == 0].mean() or seen.max() or 1.0
    least = np.maximum(implied / 2, _LEAST_EFFECT * typical * 0.5**depths)
    return np.maximum(seen, least * is_doubtful)
