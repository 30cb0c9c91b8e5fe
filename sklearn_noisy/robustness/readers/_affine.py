"""Reading a model as affine in the stored bits, if that is what it is.

Probing gives the weights, but no set of probes can prove that a forest has no rare rule. So a
model has to be of a linear kind, and then pass the probes as well.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sklearn_noisy._chunks import chunks
from sklearn_noisy.encoding.formats import Levels
from sklearn_noisy.loss import BitRows
from sklearn_noisy.robustness.readers._base import MAX_PROBED_WIDTH, Request
from sklearn_noisy.robustness.readers._kinds import is_affine_kind
from sklearn_noisy.robustness.readers._score_function import find_score_function

_EPSILON = np.finfo(float).eps
# Bits of a native integer from this place on have weights that dwarf ordinary scores. Their
# rounding must not set the tolerance.
_HIGH_PLACE = 16
# Bits of the rows in which every level is tried, at once.
_BATCH_BITS = 2**21


class Affine(NamedTuple):
    """``scores = bits @ weights + bias``. One score's sign, or the highest, gives a class."""

    weights: np.ndarray
    bias: np.ndarray
    tolerance: float
    """Scores that are this close may be equal but for rounding."""
    tie_class: int
    """The class that a single score of 0 gives."""

    def scores(self, rows: BitRows) -> np.ndarray:
        return rows.dot(self.weights) + self.bias

    def classify(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The class of each row of scores, and whether it is so close that rounding decides."""
        if scores.shape[1] == 1:
            return (scores[:, 0] > 0).astype(float), np.abs(scores[:, 0]) <= self.tolerance
        second, first = np.partition(scores, -2, axis=1)[:, -2:].T
        return scores.argmax(axis=1).astype(float), first - second <= self.tolerance

    def fits(self, bits: np.ndarray, scores: np.ndarray) -> bool:
        """Whether these are the scores of the rows ``bits``, but for rounding."""
        allowed = 16 * self.tolerance + 1e-11 * np.abs(self.weights).sum(axis=0)
        return bool(np.all(np.abs(scores - bits @ self.weights - self.bias) <= allowed))


def find_affine(request: Request) -> tuple[Affine, np.ndarray] | None:
    """The affine form of the model's scores, and the scores of its rows; None if it has none."""
    levels, n_bits = request.model.levels, request.rows.n_bits
    if request.model.may_refuse or (score := find_score_function(request.model)) is None:
        return None
    # Encoded columns, and formats such as Gray codes, can hide a rare level from random probes.
    needs_sweep = not (
        is_affine_kind(score.chain) and np.all(levels.is_affine | (levels.widths == 1))
    )
    if needs_sweep and levels.widths.max() > MAX_PROBED_WIDTH:
        return None
    model = request.model.for_probing()
    if not sparse.issparse(model.X) and not request.can_afford(n_bits):
        return None

    raw, probed = np.split(model.call(score, _units_and(request.probes)), [n_bits + 2])
    if not model.is_classifier and np.isinf(raw).any() and not np.isnan(raw).any():
        return None  # The output overflows, as that of a Poisson regressor can.
    if not np.isfinite(raw).all():
        raise ValueError(
            "The model has non-finite weights: its scores are NaN or infinite for some bits. "
            "Refit it with more smoothing or regularisation, such as alpha > 0 for naive Bayes."
        )
    scores = model.contrast(raw)
    if model.is_classifier and max(scores.shape[1], 2) != model.n_classes:
        return None
    is_high = (levels.bit_places >= _HIGH_PLACE) & ~levels.is_resizable[levels.bit_columns]
    affine = Affine(*_solve(scores, np.abs(raw).max(axis=1), is_high), score.tie_class)

    if not affine.fits(request.probes, model.contrast(probed)):
        return None
    sweep = _sweep(levels) if needs_sweep else ()
    if not all(affine.fits(bits, model.contrast(model.call(score, bits))) for bits in sweep):
        return None
    if is_high.any():  # The weights of a negative number's high bits cancel, but for rounding.
        return affine, model.contrast(model.call(score, request.bits))
    return affine, affine.scores(request.rows)


def _units_and(probes: np.ndarray) -> Any:
    """The row of zeros, each row with a single one, the row of ones, and then the probes."""
    n_bits = probes.shape[1]
    rest = np.concatenate([np.ones((1, n_bits), np.uint8), probes])
    if n_bits <= len(rest):
        return np.concatenate([np.eye(n_bits + 1, n_bits, -1, np.uint8), rest])
    units = sparse.eye_array(n_bits + 1, n_bits, k=-1, dtype=np.uint8, format="csr")
    return sparse.vstack([units, BitRows.from_matrix(rest).tocsr()], format="csr")


def _solve(
    scores: np.ndarray, sizes: np.ndarray, is_high: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The weights, the bias and the tolerance, from the rows of zeros, of units and of ones.

    ``sizes`` are those of the numbers from which each row's scores were computed.
    """
    bias, weights = scores[0], scores[1:-1] - scores[0]
    is_ordinary = np.concatenate([[True], ~is_high, [not is_high.any()]])
    rounding = _EPSILON * (sizes[is_ordinary].max() + np.abs(weights[~is_high]).sum(axis=0).max())
    weights[np.abs(weights) <= 2 * _EPSILON * sizes[1:-1, None]] = 0
    if not is_high.any():
        # Every weight carries the rounding of the zero row's score. The row of ones reveals it.
        is_used = weights != 0
        drift = (scores[-1] - bias - weights.sum(axis=0)) / np.maximum(is_used.sum(axis=0), 1)
        weights += np.clip(drift, -rounding, rounding) * is_used
    return weights, bias, max(8 * np.sqrt(len(weights)) * rounding, 1e-200)


def _sweep(levels: Levels) -> Iterator[np.ndarray]:
    """Batches of rows in which every column takes each of its levels."""
    for part in chunks(levels.tops.max() + 1, _BATCH_BITS // levels.n_bits):
        codes = np.arange(part.start, part.stop)[:, None]
        yield (codes >> levels.bit_places & 1).astype(np.uint8)
