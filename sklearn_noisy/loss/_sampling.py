"""The loss of a model with no usable structure, by flipping bits and predicting again."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from sklearn_noisy.loss._base import CHANGE, Estimate, Query, chunks, distance, loss_without_output
from sklearn_noisy.loss._flips import FlipSource, draw_masks
from sklearn_noisy.loss._rows import BitRows

# A row's interval misses its true loss with this chance.
RISK = 1e-3
_ROUGH_DRAWS = 2**15


@dataclass
class SampledLoss:
    """Only draws with a flip are predicted, so that low rates get the same relative precision."""

    predict: Callable[[sparse.csr_array], np.ndarray]
    rows: BitRows
    clean: np.ndarray
    references: np.ndarray
    loss: str
    n_draws: int
    seed: int

    @property
    def cost(self) -> float:
        return 1e4 * max(_ROUGH_DRAWS, self.rows.n_rows)

    def __call__(self, query: Query) -> Estimate:
        rng, source = np.random.default_rng(self.seed), FlipSource.from_rates(query.rates)
        n_rows, n_bits = self.rows.n_rows, self.rows.n_bits
        n_draws = min(self.n_draws, 1 + _ROUGH_DRAWS // n_rows) if query.rough else self.n_draws
        # The gradient is a mean over rows: a part of the draws is enough for it.
        n_pairs = min(n_draws, 1 + max(_ROUGH_DRAWS, 256 * n_bits) // n_rows) * query.gradient
        no_flip_losses = distance(self.loss, self.clean, self.references)
        sums, squares, worst = np.zeros(n_rows), np.zeros(n_rows), 0.0
        slopes, trials = np.zeros((2, n_bits)), np.zeros(n_bits)

        batch = int(min(2**16, 2**22 / (1 + self.rows.n_ones / n_rows + source.hazards[-1])))
        for part in chunks(n_rows, batch // n_draws):
            for draws in chunks(n_draws, batch):
                which = np.arange(part.start, part.stop).repeat(count := draws.stop - draws.start)
                stored = self.rows.take(which).tocsr()
                masks = draw_masks(source, self.rows.take(part), count, True, rng)
                losses = self._losses(stored != masks, which)
                sums[part] += losses.reshape(-1, count).sum(axis=1)
                squares[part] += (losses**2).reshape(-1, count).sum(axis=1)
                worst = max(worst, losses.max())

                paired = np.flatnonzero(np.arange(len(which)) % count + draws.start < n_pairs)
                if len(paired):
                    is_active = rng.random(len(paired)) < source.activity
                    before = np.where(is_active, losses[paired], no_flip_losses[which[paired]])
                    masks = sparse.diags_array(is_active, dtype=np.uint8) @ masks[paired]
                    states, bits, gains = self._toggle(
                        stored[paired], masks, which[paired], before, rng
                    )
                    np.add.at(slopes, (states, bits), gains * query.row_weights[which[paired]])
                    trials += np.bincount(bits, minlength=n_bits)
                query.progress(query.row_weights[part].sum() * count / n_draws)

        means = sums / n_draws
        variances = np.maximum(squares / n_draws - means**2, 0) / n_draws
        # A rare outcome that no draw met is taken to be as bad as the worst that is known.
        spread = float(distance(self.loss, self.clean.max(), self.clean.min()))
        worst = 1 if self.loss == CHANGE else max(worst, spread)
        error, mean_error = normal_margins(variances, worst / n_draws, query.row_weights)
        if self.loss == CHANGE:
            error = _binomial_margins(sums, n_draws)
        mean_error = min(mean_error, query.row_weights @ error)
        samples = source.activity * means + (1 - source.activity) * no_flip_losses
        gradient = slopes * n_rows / np.maximum(trials, 1)
        return Estimate(
            samples, source.activity * error, source.activity * mean_error, gradient, "sampled"
        )

    def _losses(self, bits: sparse.csr_array, which: np.ndarray) -> np.ndarray:
        losses = distance(self.loss, self.predict(bits), self.references[which])
        return np.where(np.isnan(losses), loss_without_output(self.loss, self.clean), losses)

    def _toggle(
        self,
        stored: sparse.csr_array,
        masks: sparse.csr_array,
        which: np.ndarray,
        before: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Toggle one bit of each draw. The loss with its flip minus that without is its slope."""
        draws = np.arange(len(which))
        bits = rng.permutation((draws + rng.integers(self.rows.n_bits)) % self.rows.n_bits)
        toggles = sparse.csr_array((np.ones(len(bits), np.uint8), (draws, bits)), shape=masks.shape)
        after = self._losses(stored != (masks != toggles), which)
        gains = np.where(masks[draws, bits], before - after, after - before)
        return stored[draws, bits], bits, gains


def normal_margins(
    variances: np.ndarray, steps: np.ndarray | float, row_weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """Half-widths of intervals for independent estimates, and for their weighted sum.

    ``steps`` is the most that one draw can add to an estimate. It allows for what no draw met.
    """
    z, unseen = -special.ndtri(RISK / 2), -np.log(RISK) * steps
    of_mean = z * np.sqrt(row_weights**2 @ variances) + np.max(row_weights * unseen)
    return z * np.sqrt(variances) + unseen, float(of_mean)


def _binomial_margins(hits: np.ndarray, n_draws: int) -> np.ndarray:
    """How far the Clopper-Pearson interval reaches from the observed rate, on its longer side."""
    rarer = np.minimum(hits, n_draws - hits)
    return special.betaincinv(rarer + 1, n_draws - rarer, 1 - RISK / 2) - rarer / n_draws
