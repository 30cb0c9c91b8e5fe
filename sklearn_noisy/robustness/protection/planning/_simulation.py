"""The loss of a layout by importance sampling, however rarely its codes fail.

Most draws make one *source* of errors fail: they flip one bit that is in no block, or flip one
block's bits at a rate that overwhelms its code. All other bits flip at their true rates. A draw
is weighted by its true chance over its chance under the whole mixture, so the mean is unbiased.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse, special

from sklearn_noisy.loss import BitRows, FlipSource, draw_masks
from sklearn_noisy.robustness._rates import residual_rate
from sklearn_noisy.robustness.protection.codes import BCHCode, Block, Layout
from sklearn_noisy.robustness.protection.planning._effects import Effects, measure_effects
from sklearn_noisy.robustness.protection.planning._responses import Responses, one_flip_each

# A loss comes to within 3% to 10% from this many draws. Wide rows get fewer, to bound the flips.
_N_DRAWS, _MIN_DRAWS, _MAX_FLIPS = 2**14, 256, 2**21
# Handling this many bits of a row takes as long as one flip.
_BITS_A_FLIP = 16
# The part of the draws in which nothing is made to fail. It bounds the weights.
_PLAIN_DRAWS = 0.1
# A code that miscorrects more rarely than this is taken to leave a failed block as it was read.
_NEGLIGIBLE_MISCORRECTION = 1e-4


class Simulation:
    """Flips on the rows of ``responses``. Every layout meets the same random numbers."""

    def __init__(self, responses: Responses, rates: np.ndarray, seed: int) -> None:
        self.responses, self.rates, self._seed = responses, rates, seed
        self._is_symmetric = np.array_equal(*rates)

    @cached_property
    def effects(self) -> Effects:
        return measure_effects(self.responses.for_searches(), np.random.default_rng(self._seed))

    def measure(self, layout: Layout, rough: bool = False, miscorrect: bool = True) -> float:
        """The mean loss after encoding, flipping and decoding."""
        rng, quiet = np.random.default_rng(self._seed), self.responses.rounding_losses
        rates = residual_rate(self.rates, layout.copies)
        loose = rates.copy()
        for block in layout.blocks:
            loose[:, block.bits] = 0
        base = float(quiet.mean() + (self.effects.by_state * loose @ self.effects.unseen).sum())
        mixture = self._mixture(layout, rates, loose)
        if not mixture.any():
            return base

        n_flips = rates.max(axis=0).sum() + layout.n_checks * rates.max()
        size = n_flips + self.responses.row_size / _BITS_A_FLIP
        effort = 1 / 4 if rough else 1
        n_draws = int(np.clip(effort * _MAX_FLIPS / size, _MIN_DRAWS, effort * _N_DRAWS))
        which, weights = self.responses.draw_rows(n_draws, rng)
        # The sources are the bits, the blocks, and last of all nothing.
        sources = rng.choice(len(mixture) + 1, n_draws, p=np.append(mixture, _PLAIN_DRAWS))
        held = None if self._is_symmetric else self.responses.bits[which]
        n_bits = rates.shape[1]
        flips = _draw(loose, held, n_draws, rng).maximum(one_flip_each(sources, n_bits))
        with np.errstate(divide="ignore", over="ignore"):  # What cannot happen gets the weight 0.
            states = self.responses.states(which, flips)
            odds = mixture[flips.indices] / loose[states, flips.indices]
            densities = _PLAIN_DRAWS + np.bincount(flips.nonzero()[0], odds, minlength=n_draws)
            for number, block in enumerate(layout.blocks, n_bits):
                read, log_odds = self._draw_block(block, rates, held, sources == number, rng)
                densities += np.exp(np.log(mixture[number]) + log_odds)
                flips += _decode(block.code, read, miscorrect) @ one_flip_each(block.bits, n_bits)

        hit = np.flatnonzero((np.diff(flips.indptr) > 0) & (densities < np.inf))
        if not len(hit):
            return base
        gains = self.responses.losses(which[hit], flips[hit]) - quiet[which[hit]]
        return max(base + float(gains @ (weights / densities)[hit]), 0.0)

    def _mean_rate(self, block: Block, rates: np.ndarray) -> float:
        """The mean flip rate of a block's data and check bits."""
        data = (self.responses.state_frequencies * rates)[:, block.bits].sum()
        return (data + block.check_rates(rates).sum() / 2) / block.code.length

    def _mixture(self, layout: Layout, rates: np.ndarray, loose: np.ndarray) -> np.ndarray:
        """How often each bit and each block is made to fail: by its part in the loss."""
        sizes, by_state, _ = self.effects
        chances, harms = list((by_state * loose).sum(axis=0)), list(sizes)
        for block in layout.blocks:
            length, rate = block.code.length, self._mean_rate(block, rates)
            chances.append(special.bdtrc(block.strength, length, rate))
            n_errors = max(block.strength + 1, length * rate)
            harms.append(np.sqrt(n_errors / length) * np.linalg.norm(sizes[block.bits]))
        # The best power of the harm is 1 for a loss that is small, and 1/2 for one that is rare.
        parts = np.array([np.multiply(chances, np.power(harms, power)) for power in (1, 0.5)])
        parts /= np.maximum(parts.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        return parts.sum(axis=0) * (1 - _PLAIN_DRAWS) / (parts.sum() or 1)

    def _draw_block(
        self,
        block: Block,
        rates: np.ndarray,
        held: Any,
        is_forced: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[sparse.csr_array, np.ndarray]:
        """The flips in a block's data and check bits, and each draw's log odds of being forced."""
        code, n_draws = block.code, len(is_forced)
        true = np.hstack([rates[:, block.bits], block.check_rates(rates)])
        rate, needed = self._mean_rate(block, rates), (block.strength + 1) / (code.length + 1)
        log_tilt = max(special.logit(needed) - special.logit(rate), 0) if rate else 0.0
        tilted = special.expit(special.logit(true) + log_tilt)
        log_scales = np.logaddexp(np.log1p(-true), np.log(true) + log_tilt)
        log_odds = np.full(n_draws, -log_scales[0].sum())
        words = None
        if held is not None:  # Otherwise the errors do not depend on what is stored.
            words = block.encode(held)
            log_odds = -BitRows.from_matrix(words).sum_by_state(log_scales)

        groups = np.flatnonzero(~is_forced), np.flatnonzero(is_forced)
        parts = [
            _draw(each, None if words is None else words[group], len(group), rng)
            for each, group in zip((true, tilted), groups, strict=True)
        ]
        flips = sparse.vstack(parts, format="csr")[np.argsort(np.concatenate(groups))]
        return flips, log_odds + log_tilt * np.diff(flips.indptr)


def _decode(code: BCHCode, flips: sparse.csr_array, miscorrect: bool) -> sparse.csr_array:
    """The errors that are left in the data bits. A linear code's decoder sees only the flips."""
    failed = np.flatnonzero(np.diff(flips.indptr) > code.strength)
    left = flips[failed]
    if miscorrect and code.miscorrection > _NEGLIGIBLE_MISCORRECTION:
        left = sparse.csr_array(code.unpack(code.correct(code.pack(left.toarray()))))
    return one_flip_each(failed, flips.shape[0]).T.tocsr() @ left[:, : code.n_data]


def _draw(rates: np.ndarray, held: Any, count: int, rng: np.random.Generator) -> sparse.csr_array:
    """Flips of ``count`` rows. Rows that are not given count as zeros."""
    rows = sparse.csr_array((count, rates.shape[1]), dtype=np.uint8) if held is None else held
    return draw_masks(FlipSource.from_rates(rates), BitRows.from_matrix(rows), 1, False, rng)
