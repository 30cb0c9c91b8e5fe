"""How a model's outputs on some rows respond to flips."""

from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse, stats

from sklearn_noisy.loss import CHANGE, BitRows, distance, loss_without_output
from sklearn_noisy.robustness._problem import Problem
from sklearn_noisy.robustness.protection.planning._margins import (
    BAND_ROWS,
    Bands,
    choose_bands,
    class_margins,
    top_classes,
)

# Small flips change only rows with small margins, so those rows are drawn more often. Large flips
# change any row, so this fraction of the draws ignores the margins.
_EVEN_DRAWS = 0.3
# Searches are this cautious, as one new row near the boundary can undo all that a bare bit saves.
_SEARCH_CAUTION = 0.5
# The rows on which a classifier's scores are checked against its predictions.
_N_CHECKED_ROWS = 1024


class Responses:
    """The losses of the rows ``bits`` under flips, counted from the model's outputs on them.

    With ``is_smoothed``, a classifier's losses are smoothed over bands of its margins.
    """

    def __init__(self, problem: Problem, bits: Any, is_smoothed: bool) -> None:
        self._set_rows(problem, bits)
        self._has_scores = problem.loss_name == CHANGE and self._follows_scores()
        self._outputs = self._clean = self._evaluate(bits)
        self._bands: Bands | None = None
        self._row_chances = np.full(self.n_rows, 1 / self.n_rows)
        self.rounding_losses = np.zeros(self.n_rows)
        """The losses without any flip. They are 0 but in a storage from `stored_as`."""
        if not self._has_scores:
            return
        self._clean = top_classes(self._outputs)
        self._clean_margins = class_margins(self._outputs, self._clean[:, 0])
        ranks = stats.rankdata(self._clean_margins, "max")
        nearness = 1 / np.maximum(ranks, BAND_ROWS if is_smoothed else 1)
        self._row_chances = (
            _EVEN_DRAWS / self.n_rows + (1 - _EVEN_DRAWS) * nearness / nearness.sum()
        )
        if is_smoothed:
            self._bands = choose_bands(self._clean_margins)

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
        other._bands = self._bands._replace(caution=_SEARCH_CAUTION)
        other.rounding_losses = other._losses(other._outputs, np.arange(self.n_rows))
        return other

    def draw_rows(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw a systematic sample of rows, and weights that make its sums means over all rows."""
        order, ends = self._cumulative_chances
        rows = order[np.searchsorted(ends[:-1], (np.arange(count) + rng.random()) / count)]
        return rows, 1 / (count * self.n_rows * self._row_chances[rows])

    def standard_error(self, rows: np.ndarray, terms: np.ndarray) -> float:
        """Estimate how far a sum of terms for these rows depends on which rows were given.

        New rows with the same origin are not independent, so their terms count as one.
        """
        by_origin = np.bincount(rows % self.problem.bits.shape[0], terms)
        return float(linalg.norm(by_origin, check_finite=False))  # numpy's norm can overflow.

    def states(self, rows: np.ndarray, flips: sparse.csr_array) -> np.ndarray:
        """Return what each flipped bit held, in the order of ``flips.indices``."""
        if not flips.nnz:
            return np.zeros(0, np.uint8)
        return np.ravel(self.bits[rows.repeat(np.diff(flips.indptr)), flips.indices])

    def losses(self, rows: np.ndarray, flips: sparse.csr_array) -> np.ndarray:
        """The loss of each of these rows when the bits in its row of ``flips`` have flipped."""
        if (affine := self.problem.affine) is not None:
            # A flip adds its bit's weights to the scores if the bit was 0, or else subtracts them.
            pushes = 1.0 - 2 * self.states(rows, flips), flips.indices, flips.indptr
            shifts = sparse.csr_array(pushes, shape=flips.shape) @ affine.weights
            return self._losses(self._outputs[rows] + shifts, rows)
        stored = self.bits[rows]
        noisy = stored != flips if sparse.issparse(stored) else stored ^ flips.toarray()
        return self._losses(self._evaluate(noisy), rows)

    @cached_property
    def _cumulative_chances(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self._row_chances, kind="stable")
        return order, self._row_chances[order].cumsum()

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
        return bool(np.all(class_margins(scores, model.predict(some)[:, 0].astype(int)) >= 0))

    def _evaluate(self, bits: Any) -> np.ndarray:
        """Return the scores if the model follows them, and else its predictions."""
        if (affine := self.problem.affine) is not None:
            return affine.scores(BitRows.from_matrix(bits))
        scores = self.problem.model.scores(bits) if self._has_scores else None
        return self.problem.model.predict(bits) if scores is None else scores

    def _losses(self, outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        clean = self._clean[rows]
        if self._bands is not None:
            before, after = self._clean_margins[rows], class_margins(outputs, clean[:, 0])
            return self._bands.smooth(before, after, (top_classes(outputs) != clean)[:, 0])
        outputs = top_classes(outputs) if self._has_scores else outputs
        losses = distance(self.problem.loss_name, outputs, clean)
        if (is_refused := np.isnan(losses)).any():
            losses[is_refused] = loss_without_output(self.problem.loss_name, self.problem.clean)
        return losses.mean(axis=1)


def row_size(bits: Any) -> float:
    """Return the mean number of entries that a row takes in memory."""
    return bits.nnz / bits.shape[0] + 1 if sparse.issparse(bits) else bits.shape[1]


def one_in_each_row(columns: np.ndarray, width: int) -> sparse.csr_array:
    """Make a matrix whose row i has a 1 in ``columns[i]``, or none if that is beyond the width."""
    is_inside = columns < width
    parts = np.ones(is_inside.sum(), np.uint8), columns[is_inside], np.append(0, is_inside.cumsum())
    return sparse.csr_array(parts, shape=(len(columns), width))
