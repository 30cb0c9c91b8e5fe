"""The loss of a layout by importance sampling, however rarely its codes fail.

Most draws force one *source* of errors to fail: they flip one bit that is in no block, or flip one
block's bits at a rate that overwhelms its code. All other bits flip at their true rates. A draw is
weighted by its true chance over its chance under this mixture, so the mean is unbiased.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from sklearn_noisy.loss import BitRows, FlipSource, draw_masks
from sklearn_noisy.robustness._rates import residual_rate
from sklearn_noisy.robustness.protection.codes import BCHCode, Block, Layout
from sklearn_noisy.robustness.protection.planning._effects import Effects, measure_effects
from sklearn_noisy.robustness.protection.planning._responses import Responses, one_in_each_row

# A loss comes to within 3% to 10% from this many draws. Wide rows get fewer, to bound the flips.
_N_DRAWS, _MIN_DRAWS, _MAX_FLIPS = 2**14, 256, 2**21
# Handling this many bits of a row takes as long as one flip.
_BITS_A_FLIP = 16
# A rough loss takes this fraction of the draws.
_ROUGH_DRAWS = 1 / 4
# The fraction of the draws in which nothing is forced to fail. It bounds the weights.
_PLAIN_DRAWS = 0.1
# A code that miscorrects more rarely than this is taken to leave a failed block as it was read.
_NEGLIGIBLE_MISCORRECTION = 1e-4


class SimulatedLoss(NamedTuple):
    mean: float
    error: float
    """Its standard error, as a mean over the given rows."""


class Simulation:
    """Flips the rows of ``responses`` at ``rates``. Every layout meets the same random numbers."""

    def __init__(
        self, responses: Responses, rates: np.ndarray, seed: int, effects: Effects | None = None
    ) -> None:
        self.responses, self.rates, self._seed, self._effects = responses, rates, seed, effects
        self._is_symmetric = np.array_equal(*rates)

    @property
    def effects(self) -> Effects:
        """The effects of single flips, which are measured when first needed unless given."""
        if self._effects is None:
            rng = np.random.default_rng(self._seed)
            self._effects = measure_effects(self.responses.for_searches(), rng)
        return self._effects

    def simulate(
        self, layout: Layout, rough: bool = False, miscorrect: bool = True
    ) -> SimulatedLoss:
        """Estimate the mean loss after encoding, flipping and decoding."""
        rng, responses = np.random.default_rng(self._seed), self.responses
        rates = residual_rate(self.rates, layout.copies)
        loose = rates.copy()  # The rates of the bits that are in no block.
        for block in layout.blocks:
            loose[:, block.bits] = 0
        rounding_loss = float(responses.rounding_losses.mean())
        mixture = self._mixture(layout, rates, loose)
        if not mixture.any():
            return SimulatedLoss(rounding_loss, 0.0)

        rows, weights = responses.draw_rows(self._count_draws(layout, rates, rough), rng)
        errors, odds = self._draw_errors(layout, rates, loose, mixture, rows, miscorrect, rng)
        hit = np.flatnonzero((np.diff(errors.indptr) > 0) & (odds < np.inf))
        if not len(hit):
            return SimulatedLoss(rounding_loss, 0.0)
        rows, weights = rows[hit], (weights / odds)[hit]
        terms = weights * (responses.losses(rows, errors[hit]) - responses.rounding_losses[rows])
        error = responses.standard_error(rows, terms)
        return SimulatedLoss(max(rounding_loss + float(terms.sum()), 0.0), error)

    def _count_draws(self, layout: Layout, rates: np.ndarray, rough: bool) -> int:
        n_flips = rates.max(axis=0).sum() + layout.n_checks * rates.max()
        count = min(_MAX_FLIPS / (n_flips + self.responses.row_size / _BITS_A_FLIP), _N_DRAWS)
        return int(max(count * (_ROUGH_DRAWS if rough else 1), _MIN_DRAWS))

    def _draw_errors(
        self,
        layout: Layout,
        rates: np.ndarray,
        loose: np.ndarray,
        mixture: np.ndarray,
        rows: np.ndarray,
        miscorrect: bool,
        rng: np.random.Generator,
    ) -> tuple[sparse.csr_array, np.ndarray]:
        """Draw the stored bits that are wrong after decoding, once for each of these rows.

        Also return how many times as likely each draw was under the mixture as it really is.
        """
        n_draws, n_bits = len(rows), rates.shape[1]
        # The sources are numbered: the bits, then the blocks, and last of all nothing.
        sources = rng.choice(len(mixture) + 1, n_draws, p=np.append(mixture, _PLAIN_DRAWS))
        held = None if self._is_symmetric else self.responses.bits[rows]
        errors = _draw_flips(loose, held, n_draws, rng).maximum(one_in_each_row(sources, n_bits))
        states = 0 if held is None else self.responses.states(rows, errors)
        with np.errstate(divide="ignore", over="ignore"):  # What cannot happen gets infinite odds.
            by_flip = mixture[errors.indices] / loose[states, errors.indices]
            odds = _PLAIN_DRAWS + np.bincount(errors.nonzero()[0], by_flip, minlength=n_draws)
            for number, block in enumerate(layout.blocks, n_bits):
                flips, log_odds = self._draw_block(block, rates, held, sources == number, rng)
                odds += np.exp(np.log(mixture[number]) + log_odds)
                left = _errors_left(block.code, flips, miscorrect)
                errors += left @ one_in_each_row(block.bits, n_bits)
        return errors, odds

    def _mean_rate(self, block: Block, rates: np.ndarray) -> float:
        """The mean flip rate of a block's data and check bits."""
        data = (self.responses.state_frequencies * rates)[:, block.bits].sum()
        return (data + block.check_rates(rates).sum() / 2) / block.code.length

    def _mixture(self, layout: Layout, rates: np.ndarray, loose: np.ndarray) -> np.ndarray:
        """Return how often to force each bit and block to fail, by its part in the loss."""
        sizes, by_state = self.effects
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
        # A forced draw multiplies the odds of each flip, so that it has just too many on average.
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
            _draw_flips(each, None if words is None else words[group], len(group), rng)
            for each, group in zip((true, tilted), groups, strict=True)
        ]
        flips = sparse.vstack(parts, format="csr")[np.argsort(np.concatenate(groups))]
        return flips, log_odds + log_tilt * np.diff(flips.indptr)


def _errors_left(code: BCHCode, flips: sparse.csr_array, miscorrect: bool) -> sparse.csr_array:
    """Decode a block's flips. The code is linear, so what the block held does not matter."""
    failed = np.flatnonzero(np.diff(flips.indptr) > code.strength)
    left = flips[failed]
    if miscorrect and code.miscorrection > _NEGLIGIBLE_MISCORRECTION:
        left = sparse.csr_array(code.decode(left.toarray()))
    return one_in_each_row(failed, flips.shape[0]).T.tocsr() @ left[:, : code.n_data]


def _draw_flips(
    rates: np.ndarray, held: Any, count: int, rng: np.random.Generator
) -> sparse.csr_array:
    """Draw the flips of ``count`` rows, which hold zeros unless ``held`` gives their bits."""
    rows = sparse.csr_array((count, rates.shape[1]), dtype=np.uint8) if held is None else held
    return draw_masks(FlipSource.from_rates(rates), BitRows.from_matrix(rows), 1, False, rng)
