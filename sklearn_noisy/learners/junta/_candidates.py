"""Which bits tell most about the labels within the cells of a set."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from sklearn_noisy._bits import (
    Segments,
    Words,
    count_overlaps,
    pack_columns,
    segment_by_weight,
    transpose,
)
from sklearn_noisy.encoding import Splits
from sklearn_noisy.learners._core import BitSet, Reals, log_likelihoods
from sklearn_noisy.learners.junta._evidence import Evidence

_N_ADDITIONS = 3  # The quick score ranks bits only roughly, so a few go on to the full test.
_STEPS = 16  # for the mean of weights that are not whole
_MAX_CELLS = 256  # Only the most mixed cells of a larger table are looked into.
_BATCH = 2**18  # counts at a time
_GRID = 48  # thresholds tried at a time, before zooming in on the best


class Candidates:
    """Proposes bits to add to a set: first bits, or new splits of coarse columns."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.training, self.X = evidence, evidence.training, evidence.training.X
        self._additions: dict[BitSet, list[int]] = {}

    def additions(self, bits: BitSet) -> list[int]:
        """Return the few first bits with the highest chi-square, less its degrees of freedom."""
        if bits not in self._additions:
            (cell, counts), (segments, words) = self._mixed_cells(bits), self._layout
            cell = np.append(cell, -1)[segments.rows]
            masks = pack_columns((np.arange(len(counts))[:, None] == cell).T)
            counts = count_overlaps(masks, np.full_like(words[:1], -1), segments)
            gains = np.zeros(len(words))
            for part in gen_batches(len(words), 1 + _BATCH // counts.size):
                gains[part] = _chi_square(count_overlaps(masks, words[part], segments), counts)
            best = np.argsort(-gains, kind="stable")[:_N_ADDITIONS]
            self._additions[bits] = self.X.usable[best[gains[best] > 0]].tolist()
        return self._additions[bits]

    def splits(self, bits: BitSet, columns: Iterable[int]) -> list[int]:
        """Return as bits the best splits of these columns, where they may be worth their price."""
        (cell, counts), X = self._mixed_cells(bits), self.X
        places = np.maximum(cell, 0) * counts.shape[1] + self.training.labels
        weights = X.counts * (cell >= 0)
        options = []
        for splits in map(X.splits, columns):
            if len(splits):
                gain, index = _best_split(splits, places, weights, counts)
                options.append((gain - splits.surcharge, splits.column, index))
        best = sorted(options, key=lambda option: -option[0])[:_N_ADDITIONS]
        return [X.add_split(X.splits(column), index) for gain, column, index in best if gain > 0]

    def _mixed_cells(self, bits: BitSet) -> tuple[NDArray[np.intp], Reals]:
        """Number the cells with most to explain, with -1 for the others, and count them."""
        cells, counts = self.evidence.cells_of(bits)
        mixed = np.argsort(log_likelihoods(counts), kind="stable")[:_MAX_CELLS]
        numbers = np.full(len(counts), -1)
        numbers[mixed] = np.arange(len(mixed))
        return numbers[cells.of_row], counts[mixed]

    @cached_property
    def _layout(self) -> tuple[Segments, Words]:
        """The usable bits, on rows that are sorted by class and weight."""
        counts = self.X.counts
        if (counts != np.rint(counts)).any():
            counts = np.ceil(counts * (_STEPS / counts[counts > 0].mean()))
        segments = segment_by_weight(
            counts.astype(np.int64), self.training.labels, self.training.n_classes
        )
        segments = segments._replace(weights=segments.weights * self.X.counts.sum() / counts.sum())
        return segments, transpose(self.X.bit_matrix.by_row, segments.rows, len(self.X.usable))


def _chi_square(ones: Reals, counts: Reals) -> Reals:
    """Score bits by their `ones`, of shape (classes, cells, bits), among `counts` for one bit."""
    sizes, n_ones = counts.sum(axis=0), ones.sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = np.einsum("kcb,kcb,kc->cb", ones, ones, np.where(counts, 1 / counts, 0)[..., 0])
        rate = n_ones / sizes
        statistic = (spread - n_ones * rate) / (rate * (1 - rate))
    freedom = np.count_nonzero(counts, axis=0) - 1
    return np.where((rate > 1e-9) & (rate < 1 - 1e-9), statistic - freedom, 0).sum(axis=0)


def _best_split(
    splits: Splits, places: NDArray[np.intp], weights: Reals, counts: Reals
) -> tuple[float, int]:
    """Return the most log likelihood that one split gains within the cells, and its index."""
    before, low, high = log_likelihoods(counts).sum(), 0, splits.n_cuts - 1
    levels = np.arange(splits.n_cuts, len(splits))
    while True:
        cuts = np.linspace(low, high, min(high - low + 1, _GRID)).round().astype(np.intp)
        ones = splits.sums(weights, places, counts.size, cuts).reshape(-1, *counts.shape)
        after = log_likelihoods(ones) + log_likelihoods(np.maximum(counts - ones, 0))
        gains = after.sum(axis=1) - before
        best = int(gains.argmax())
        if best >= len(cuts) or len(cuts) > high - low:
            return float(gains[best]), int(np.append(cuts, levels)[best])
        low, high = cuts[max(best - 1, 0)], cuts[min(best + 1, len(cuts) - 1)]
