"""Which bits tell most about the labels within the cells of a set."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import Words, as_words, pack_columns, transpose
from sklearn_noisy._chunks import chunks
from sklearn_noisy.encoding import Splits
from sklearn_noisy.learners._core import BitSet, Reals, log_likelihoods
from sklearn_noisy.learners._counting import ClassCounter
from sklearn_noisy.learners.junta._evidence import Evidence

_N_ADDITIONS = 3  # The quick score ranks bits only roughly, so a few go on to the full test.
_MAX_CELLS = 256  # Only the most mixed cells of a larger table are looked into.
_BATCH = 2**18  # counts at a time, which stay in the cache
_GRID = 48  # thresholds tried at a time, before zooming in on the best
_MAX_LEVELS = 64  # added at a time, each of which takes a byte a row until it is packed


class Candidates:
    """Proposes bits to add to a set: first bits, or new splits of coarse columns."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.training, self.X = evidence, evidence.training, evidence.training.X
        self._additions: dict[BitSet, list[int]] = {}

    def additions(self, bits: BitSet) -> list[int]:
        """Return the few first bits with the highest chi-square, less its degrees of freedom."""
        if bits not in self._additions:
            (cell, counts), counter = self._mixed_cells(bits), self._counter
            # Row k of the identity is the bit that marks cell k.
            identity = as_words(pack_columns(np.eye(len(counts), dtype=bool)))
            masks = transpose(identity, np.append(cell, -1)[counter.rows], len(counts))
            counts, gains = counter.count(masks.view(np.uint64)), np.zeros(len(self._usable))
            for part in chunks(len(gains), _BATCH // counts.size):
                gains[part] = _gains_in_cells(counter.overlaps(masks, self._usable[part]), counts)
            best = np.argsort(-gains, kind="stable")[:_N_ADDITIONS]
            self._additions[bits] = self.X.usable[best[gains[best] > 0]].tolist()
        return self._additions[bits]

    def splits(self, bits: BitSet, columns: Iterable[int], tolerance: float = 0.0) -> list[BitSet]:
        """Return as bits the best splits of a few of these columns, if they gain their surcharge.

        Each set holds one threshold, or levels that shift the labels alike. A threshold may fall
        short of the best by about `tolerance` nats.
        """
        (cell, counts), X = self._mixed_cells(bits), self.X
        places = np.maximum(cell, 0) * counts.shape[1] + self.training.labels
        weights = X.counts * (cell >= 0)
        options = []
        for splits in map(X.splits, columns):
            if len(splits):
                gain, indices = _best_splits(splits, places, weights, counts, tolerance)
                if gain > splits.surcharge:
                    options.append((gain - splits.surcharge, splits, indices))
        best = sorted(options, key=lambda option: -option[0])[:_N_ADDITIONS]
        return [BitSet(X.add_splits(splits, indices).tolist()) for _, splits, indices in best]

    def _mixed_cells(self, bits: BitSet) -> tuple[NDArray[np.intp], Reals]:
        """Number the cells with most to explain, with -1 for the others, and count them."""
        cells, counts = self.evidence.cells_of(bits)
        mixed = np.argsort(log_likelihoods(counts), kind="stable")[:_MAX_CELLS]
        numbers = np.full(len(counts), -1)
        numbers[mixed] = np.arange(len(mixed))
        return numbers[cells.of_row], counts[mixed]

    @cached_property
    def _counter(self) -> ClassCounter:
        return ClassCounter(self.training.labels, self.X.counts, self.training.n_classes)

    @cached_property
    def _usable(self) -> Words:
        """The usable bits, or their negations, on the counter's rows."""
        return transpose(self.X.bit_matrix.by_row, self._counter.rows, len(self.X.usable))


def _gains_in_cells(ones: Reals, counts: Reals) -> Reals:
    """Return each bit's chi-square against the classes, less its degrees of freedom, over cells.

    `counts` has the shape (n_cells, n_classes), and `ones` (n_cells, n_bits, n_classes).
    """
    ones, counts = ones.transpose(2, 0, 1), counts.T  # Sums over classes then run along memory.
    n_ones = ones.sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = np.einsum("kcb,kcb,kc->cb", ones, ones, np.where(counts, 1 / counts, 0))
        rate = n_ones / counts.sum(axis=0)[:, None]
        statistic = (spread - n_ones * rate) / (rate * (1 - rate))
    freedom = np.count_nonzero(counts, axis=0)[:, None] - 1
    return np.where((rate > 0) & (rate < 1), statistic - freedom, 0).sum(axis=0)


def _best_splits(
    splits: Splits, places: NDArray[np.intp], weights: Reals, counts: Reals, tolerance: float
) -> tuple[float, list[int]]:
    """Return the most log likelihood that one split gains within the cells, and its index.

    If the split is a level, the indices of levels like it follow. `places` holds each row's flat
    position in `counts`, whose shape is (n_cells, n_classes).
    """
    before, low, high = log_likelihoods(counts).sum(), 0, splits.n_cuts - 1
    while True:
        cuts = np.linspace(low, high, min(high - low + 1, _GRID)).round().astype(np.intp)
        ones = splits.sums(weights, places, counts.size, cuts).reshape(-1, *counts.shape)
        after = log_likelihoods(ones) + log_likelihoods(np.maximum(counts - ones, 0))
        gains = after.sum(axis=1) - before
        best = int(gains.argmax())
        if best >= len(cuts):
            to_beat = max(2 * splits.surcharge, gains[: len(cuts)].max(initial=0))
            alike = _like_the_best(gains[len(cuts) :], ones[len(cuts) :], counts, to_beat)
            return float(gains[best]), (splits.n_cuts + alike).tolist()
        around = [max(best - 1, 0), min(best + 1, len(cuts) - 1)]
        is_exact = len(cuts) > high - low  # No threshold was skipped.
        if is_exact or gains[best] - gains[around].min() < tolerance:
            return float(gains[best]), [int(cuts[best])]
        low, high = cuts[around]


def _like_the_best(gains: Reals, ones: Reals, counts: Reals, to_beat: float) -> NDArray[np.intp]:
    """Return the best level, and those that shift the labels the same way and gain half as much.

    They must also gain more than `to_beat`. Taking one of them out of its cell makes the others
    stand out more, so all would be taken in the end, at the cost of a pass over the rows for each.
    """
    order = np.argsort(-gains, kind="stable")[:_MAX_LEVELS]
    rates = counts / np.maximum(counts.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    excess = ones[order] - ones[order].sum(axis=2, keepdims=True) * rates
    agrees = np.tensordot(excess, excess[0]) > 0
    is_taken = agrees & (gains[order] > max(to_beat, gains.max() / 2))
    is_taken[0] = True
    return order[is_taken]
