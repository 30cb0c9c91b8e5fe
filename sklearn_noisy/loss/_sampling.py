"""The loss of a model with no usable structure, by flipping bits and predicting again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from sklearn_noisy._chunks import chunks
from sklearn_noisy.loss._base import CHANGE, Estimate, Query, distance, loss_without_output
from sklearn_noisy.loss._effort import Effort
from sklearn_noisy.loss._flips import FlipSource, draw_masks
from sklearn_noisy.loss._rows import BitRows

# A confidence interval misses the true loss with this chance.
_RISK = 1e-3
# The draws of all rows together in a rough query, and the nanoseconds of predicting one.
_ROUGH_DRAWS, _COST_A_DRAW = 2**15, 1e4
# The gradient is a mean over rows, so it needs only this many draws for each bit.
_TOGGLES_A_BIT = 256
# A batch of noisy rows has at most this many rows, and takes at most about this many bytes.
_BATCH_ROWS, _BATCH_BYTES = 2**16, 2**25
_BYTES_A_SPARSE_ONE = 8


@dataclass
class SampledLoss:
    """The loss of ``predict``, which takes rows of bits as an array or a sparse matrix.

    Only draws with a flip are predicted, so that low rates get the same relative precision.
    """

    predict: Callable[[Any], np.ndarray]
    rows: BitRows
    clean: np.ndarray
    references: np.ndarray
    loss: str
    effort: Effort

    @property
    def cost(self) -> float:
        return _COST_A_DRAW * max(_ROUGH_DRAWS, self.rows.n_rows)

    def __call__(self, query: Query) -> Estimate:
        rng, source = np.random.default_rng(self.effort.seed), FlipSource.from_rates(query.rates)
        n_rows, n_bits, n_draws = self.rows.n_rows, self.rows.n_bits, self.effort.n_draws
        if query.rough:
            n_draws = min(n_draws, 1 + _ROUGH_DRAWS // n_rows)
        n_toggled = 1 + max(_ROUGH_DRAWS, _TOGGLES_A_BIT * n_bits) // n_rows
        means, norms, worst = np.zeros(n_rows), np.zeros(n_rows), 0.0
        slopes, n_toggles = np.zeros((2, n_bits)), np.zeros(n_bits)

        for part, draws in self._batches(source, n_draws):
            count = draws.stop - draws.start
            which = np.arange(part.start, part.stop).repeat(count)
            masks = draw_masks(source, self.rows.take(part), count, True, rng)
            losses = self._losses(self.rows.flipped(which, masks), which)
            by_row = losses.reshape(-1, count)
            means[part] += by_row.sum(axis=1) / n_draws
            norms[part] = np.hypot(norms[part], np.hypot.reduce(by_row, axis=1))
            worst = max(worst, losses.max())

            if query.gradient and draws.start < n_toggled:
                some = np.flatnonzero(np.arange(len(which)) % count + draws.start < n_toggled)
                states, bits, gains = self._toggle(
                    which[some], masks[some], losses[some], source.activity, rng
                )
                np.add.at(slopes, (states, bits), gains * query.row_weights[which[some]])
                n_toggles += np.bincount(bits, minlength=n_bits)
            query.progress(query.row_weights[part].sum() * count / n_draws)

        error, mean_error = self._errors(means, norms, worst, n_draws, query.row_weights)
        active, no_flip_losses = source.activity, distance(self.loss, self.clean, self.references)
        samples = active * means + (1 - active) * no_flip_losses
        gradient = slopes / np.maximum(n_toggles, 1) * n_rows
        return Estimate(samples, active * error, active * mean_error, gradient, "sampled")

    def _batches(self, source: FlipSource, n_draws: int) -> Iterator[tuple[slice, slice]]:
        """Some rows and some of their draws, few enough to predict at once."""
        row_bytes: float = self.rows.n_bits
        if self.rows.is_sparse:
            n_ones = 1 + self.rows.n_ones / self.rows.n_rows + source.hazards[-1]
            row_bytes = _BYTES_A_SPARSE_ONE * n_ones
        size = int(min(_BATCH_ROWS, _BATCH_BYTES / row_bytes))
        for part in chunks(self.rows.n_rows, size // n_draws):
            for draws in chunks(n_draws, size):
                yield part, draws

    def _losses(self, bits: Any, which: np.ndarray) -> np.ndarray:
        losses = distance(self.loss, self.predict(bits), self.references[which])
        return np.where(np.isnan(losses), loss_without_output(self.loss, self.clean), losses)

    def _toggle(
        self,
        which: np.ndarray,
        masks: sparse.csr_array,
        losses: np.ndarray,
        activity: float,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Toggle one bit of each draw. Return what it stores, the bit, and what its flip adds."""
        # The draws were made to have a flip. As many as would have had none lose theirs.
        is_active = rng.random(len(which)) < activity
        masks = sparse.diags_array(is_active, dtype=np.uint8) @ masks
        before = np.where(
            is_active, losses, distance(self.loss, self.clean, self.references)[which]
        )

        draws = np.arange(len(which))
        bits = rng.permutation((draws + rng.integers(self.rows.n_bits)) % self.rows.n_bits)
        toggles = sparse.csr_array((np.ones(len(bits), np.uint8), (draws, bits)), shape=masks.shape)
        noisy, was_flipped = self.rows.flipped(which, masks != toggles), masks[draws, bits]
        states = (noisy[draws, bits] == was_flipped).astype(int)
        after = self._losses(noisy, which)
        return states, bits, np.where(was_flipped, before - after, after - before)

    def _errors(
        self,
        means: np.ndarray,
        norms: np.ndarray,
        worst: float,
        n_draws: int,
        row_weights: np.ndarray,
    ) -> tuple[np.ndarray, float]:
        """The errors of the rows' mean losses, and of their weighted sum."""
        # A rare outcome that no draw met is taken to be as bad as the worst that is known.
        spread = float(distance(self.loss, self.clean.max(), self.clean.min()))
        worst = 1 if self.loss == CHANGE else max(worst, spread)
        deviations = standard_deviations(means, norms / np.sqrt(n_draws))
        error, mean_error = normal_errors(deviations, worst, n_draws, row_weights)
        if self.loss == CHANGE:
            error = _binomial_errors(np.rint(means * n_draws), n_draws)
        return error, min(mean_error, row_weights @ error)


def standard_deviations(means: np.ndarray, root_mean_squares: np.ndarray) -> np.ndarray:
    """``sqrt(root_mean_squares**2 - means**2)``, without a square that could overflow."""
    sizes = np.abs(means)
    return np.sqrt(np.maximum(root_mean_squares - sizes, 0)) * np.sqrt(root_mean_squares + sizes)


def normal_errors(
    deviations: np.ndarray, worst: np.ndarray | float, n_draws: int, row_weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """Half-widths of confidence intervals for the rows' means of draws, and for their weighted sum.

    ``deviations`` are those of single draws. The intervals are widened for rare draws that were
    not met, each of which would be as large as ``worst``.
    """
    seen = -special.ndtri(_RISK / 2) / np.sqrt(n_draws) * deviations
    unseen = -np.log(_RISK) / n_draws * worst
    return seen + unseen, float(np.hypot.reduce(row_weights * seen) + np.max(row_weights * unseen))


def _binomial_errors(hits: np.ndarray, n_draws: int) -> np.ndarray:
    """How far the Clopper-Pearson interval reaches from the observed rate, on its longer side."""
    rarer = np.minimum(hits, n_draws - hits)
    return special.betaincinv(rarer + 1, n_draws - rarer, 1 - _RISK / 2) - rarer / n_draws
