"""How a model's outputs on some rows respond to flips.

A row's *margin* is how far the score of its class is ahead of the next. Small flips change only the
rows with small margins, so those are drawn more often. With smoothing, each margin is also spread
evenly over a narrow band, which turns the rare change of a class by a small shift into a frequent
small loss.
"""

from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse, stats

from sklearn_noisy.loss import CHANGE, BitRows, distance, loss_without_output
from sklearn_noisy.robustness._problem import Problem

# A band reaches at most to the margin of this rank, which gives the density at the boundary to 10%.
_BAND_ROWS, _FEWEST_BAND_ROWS = 100, 12
# A shift of this part of the band takes enough rows across to count them. To smooth it would charge
# for rows that only come near the boundary, and between well-parted classes most do no more.
_LARGE_SHIFT = 1 / 8
# As if this part of a band's rows were spread evenly in any case, so that no loss seems to be 0.
# A search assumes more, as one new row near the boundary can undo all that a bare bit has saved.
_UNSEEN, _UNSEEN_IN_SEARCHES = 0.01, 0.5
# The part of the draws that ignores the margins. Large flips change any row.
_EVEN_DRAWS = 0.3
_N_CHECKED_ROWS = 1024
# Sums of such losses are still finite.
_LARGEST_LOSS = 1e300


class _Bands(NamedTuple):
    """The half widths over which margins are spread."""

    fair: float
    """Margins fill this one evenly. It is 0 if they fill none."""
    widest: float
    unseen: float = _UNSEEN
    """The part of each loss that is taken from the widest band."""

    def smooth(self, before: np.ndarray, after: np.ndarray, is_changed: np.ndarray) -> np.ndarray:
        """The chance that a class changes when its margin moves."""

        def crossed(band: float) -> np.ndarray:
            return np.abs(after.clip(-band, band) - before.clip(-band, band)) / (2 * band or 1)

        is_small = np.isclose(after, before, rtol=0, atol=_LARGE_SHIFT * self.fair)
        seen = np.where(is_small & (self.fair > 0), crossed(self.fair), is_changed)
        unseen = np.where(before <= self.widest, crossed(self.widest), is_changed)
        return (1 - self.unseen) * seen + self.unseen * unseen


class Responses:
    """The losses of the rows ``bits``, counted from the model's outputs on them."""

    def __init__(self, problem: Problem, bits: Any, is_smoothed: bool) -> None:
        self._set_rows(problem, bits)
        self.is_smoothed = is_smoothed
        self._has_scores = problem.loss_name == CHANGE and self._follows_scores()
        self._outputs = self._clean = self._evaluate(bits)
        self._bands: _Bands | None = None
        self.row_chances = np.full(self.n_rows, 1 / self.n_rows)
        self.rounding_losses = np.zeros(self.n_rows)
        """The losses without any flip."""
        if not self._has_scores:
            return
        self._clean = _classes(self._outputs)
        margins = self._clean_margins = _margins(self._outputs, self._clean[:, 0])
        nearness = 1 / np.maximum(stats.rankdata(margins, "max"), _BAND_ROWS if is_smoothed else 1)
        self.row_chances = _EVEN_DRAWS / self.n_rows + (1 - _EVEN_DRAWS) * nearness / nearness.sum()
        if is_smoothed:
            self._bands = _choose_bands(np.sort(margins))

    def stored_as(self, problem: Problem, bits: Any) -> Self:
        """The same rows in another storage. Losses still count from the outputs in this one."""
        other = copy(self)
        other._set_rows(problem, bits)
        other._outputs = other._evaluate(bits)
        other.rounding_losses = other._losses(other._outputs, np.arange(self.n_rows))
        return other

    def for_searches(self) -> Self:
        """The same rows, with losses that allow for more new rows near the boundary."""
        if self._bands is None:
            return self
        other = copy(self)
        other._bands = self._bands._replace(unseen=_UNSEEN_IN_SEARCHES)
        other.rounding_losses = other._losses(other._outputs, np.arange(self.n_rows))
        return other

    def draw_rows(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A systematic sample of rows, and the weights that make its sums means over all rows."""
        order = np.argsort(self.row_chances, kind="stable")
        marks = (np.arange(count) + rng.random()) / count
        which = order[np.searchsorted(self.row_chances[order].cumsum()[:-1], marks)]
        return which, 1 / (count * self.n_rows * self.row_chances[which])

    def states(self, which: np.ndarray, flips: sparse.csr_array) -> np.ndarray:
        """What each flipped bit held."""
        if not flips.nnz:
            return np.zeros(0, np.uint8)
        return np.ravel(self.bits[which.repeat(np.diff(flips.indptr)), flips.indices])

    def losses(self, which: np.ndarray, flips: sparse.csr_array) -> np.ndarray:
        """The loss of each of these rows when the bits in its row of ``flips`` have flipped."""
        if (affine := self.problem.affine) is not None:
            pushes = 1.0 - 2 * self.states(which, flips), flips.indices, flips.indptr
            shifts = sparse.csr_array(pushes, shape=flips.shape) @ affine.weights
            return self._losses(self._outputs[which] + shifts, which)
        stored = self.bits[which]
        noisy = stored != flips if sparse.issparse(stored) else stored ^ flips.toarray()
        return self._losses(self._evaluate(noisy), which)

    def _set_rows(self, problem: Problem, bits: Any) -> None:
        self.problem, self.bits, self.n_rows = problem, bits, bits.shape[0]
        self.row_size = row_size(bits)
        ones = np.ravel(bits.sum(axis=0)) / self.n_rows
        self.state_frequencies = np.stack([1 - ones, ones])
        """Shape (2, n_bits): how often each bit holds 0, and 1."""

    def _follows_scores(self) -> bool:
        """Whether a classifier has scores, and predicts the class with the highest."""
        if self.problem.affine is not None or self.problem.clean.shape[1] > 1:
            return self.problem.clean.shape[1] == 1
        model, some = self.problem.model, self.bits[:_N_CHECKED_ROWS]
        if (scores := model.scores(some)) is None:
            return False
        return bool(np.all(_margins(scores, model.predict(some)[:, 0].astype(int)) >= 0))

    def _evaluate(self, bits: Any) -> np.ndarray:
        if (affine := self.problem.affine) is not None:
            return affine.scores(BitRows.from_matrix(bits))
        scores = self.problem.model.scores(bits) if self._has_scores else None
        return self.problem.model.predict(bits) if scores is None else scores

    def _losses(self, outputs: np.ndarray, which: np.ndarray) -> np.ndarray:
        clean = self._clean[which]
        if self._bands is not None:
            before, after = self._clean_margins[which], _margins(outputs, clean[:, 0])
            return self._bands.smooth(before, after, (_classes(outputs) != clean)[:, 0])
        outputs = _classes(outputs) if self._has_scores else outputs
        with np.errstate(over="ignore"):  # A flip in a float's exponent can do anything.
            losses = distance(self.problem.loss_name, outputs, clean).clip(max=_LARGEST_LOSS)
        if (is_refused := np.isnan(losses)).any():
            losses[is_refused] = loss_without_output(self.problem.loss_name, self.problem.clean)
        return losses.mean(axis=1)


def row_size(bits: Any) -> float:
    """Return the mean number of entries that a row takes in memory."""
    return bits.nnz / bits.shape[0] + 1 if sparse.issparse(bits) else bits.shape[1]


def one_flip_each(bits: np.ndarray, n_bits: int) -> sparse.csr_array:
    """Row i flips ``bits[i]``, or nothing if there is no such bit."""
    is_bit = bits < n_bits
    parts = np.ones(is_bit.sum(), np.uint8), bits[is_bit], np.append(0, is_bit.cumsum())
    return sparse.csr_array(parts, shape=(len(bits), n_bits))


def _choose_bands(margins: np.ndarray) -> _Bands | None:
    """For sorted margins. They fill no band evenly if the classes lie well apart."""
    count = min(_BAND_ROWS, len(margins))
    if not 0 < (widest := margins[count - 1]) < np.inf:
        return None
    while count >= _FEWEST_BAND_ROWS and margins[count // 4] >= margins[count - 1] / 2:
        count //= 2
    return _Bands(margins[count - 1] if count >= _FEWEST_BAND_ROWS else 0.0, widest)


def _classes(scores: np.ndarray) -> np.ndarray:
    """A column of class numbers. A row that the model cannot take has -1."""
    classes = scores.argmax(axis=1, keepdims=True) if scores.shape[1] > 1 else scores > 0
    return np.where(np.isnan(scores[:, :1]), -1, classes)


def _margins(scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    if scores.shape[1] == 1:
        margins = scores[:, 0] * (2 * classes - 1)
    else:
        own, others = (np.arange(len(scores)), classes), scores.copy()
        others[own] = -np.inf
        margins = scores[own] - others.max(axis=1)
    return np.where(np.isnan(margins), -np.inf, margins)
