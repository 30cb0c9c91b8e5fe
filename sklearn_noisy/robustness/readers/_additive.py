"""Reading a linear model whose scores are a sum over the columns, but not over their bits.

That is so on floats, Gray codes and tables of codes, and behind encoders of categories. The terms
come from changing one cell of a clean row at a time.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from sklearn_noisy.encoding.formats import FLOAT_KINDS, Levels
from sklearn_noisy.loss import COLUMN, BitRows, ColumnSampledLoss, Loss, ScoreTerms
from sklearn_noisy.robustness.readers._base import MAX_PROBED_WIDTH, Cases, Reading, Request
from sklearn_noisy.robustness.readers._refusals import with_each_cell
from sklearn_noisy.robustness.readers._score_function import ScoreFunction, find_score_function
from sklearn_noisy.robustness.readers._stored_model import StoredModel, quietly

# The bits of each kind of float in which its value is linear.
_MANTISSA_BITS = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}
# A flip can make a float so large that the smallest weight counts. So a weight is read from
# values this far apart, if the column can hold them.
_LONG_STEP = 2.0**64
# This part of the largest value that a column takes is safe from the error of that limit.
_WITHIN_LIMITS = 0.9
# The model may round each of its terms this many times, in single precision or in that of a column.
_N_ROUNDINGS = 16
# The rows on which a reading is checked have this many flips.
_CHECKED_FLIPS = 4
# Scores count as tied within this part of their usual size.
_TIE = 1e-10
# Among scores that are this close, a model in single precision may pick either class.
_SINGLE_PRECISION_TIE = 1e-6


def read_additive(request: Request) -> "_AdditiveReading | None":
    """The term of each column in the scores of a linear model."""
    model, levels = request.model, request.model.levels
    if (score := find_score_function(model)) is None:
        return None
    is_listed = levels.widths <= MAX_PROBED_WIDTH
    if not np.all(is_listed | levels.is_affine | np.isin(levels.kinds, FLOAT_KINDS)):
        return None
    with quietly():
        if not is_listed[list(model.refusals.restricted_integers)].all():
            return None
    n_lines = np.where(is_listed, 2 ** (levels.widths * is_listed), 2)
    if not request.can_afford(n_lines.sum()):
        return None

    scores = model.contrast(model.call_where_taken(score, request.bits))
    if not np.isfinite(scores).all():
        return None
    if model.is_classifier and max(scores.shape[1], 2) != model.n_classes:
        return None
    with quietly():
        columns, pieces = _describe_columns(model, is_listed, n_lines)
        weights = _Prober(model, score).find_weights(columns, n_lines.sum())
        dtype = np.result_type(score.raw(model.decode(request.bits[:1])).dtype, np.float16)
    if weights is None:
        return None
    masks = np.left_shift(1, levels.bit_places.astype(np.int64))
    terms = ScoreTerms(columns, pieces, weights, levels.bit_columns.astype(np.uint32), masks)
    return _AdditiveReading(request, score, terms, scores, float(np.finfo(dtype).max))


@dataclass
class _AdditiveReading(Reading):
    """``scores`` are the model's own on the stored rows. Beyond ``largest`` they overflow."""

    score: ScoreFunction
    terms: ScoreTerms
    scores: np.ndarray
    largest: float

    is_sampled = True

    def bits(self, output: int) -> np.ndarray:
        return np.arange(self.request.rows.n_bits)  # Even a column without weight can be refused.

    def loss(self, cases: Cases) -> Loss:
        request, terms, scores = self.request, self.terms, self.scores[cases.places]
        if not request.model.is_classifier:
            terms = terms._replace(weights=terms.weights[:, [cases.output]].copy())
            scores = cases.clean[:, None].copy()
        elif scores.shape[1] == 1:  # A tie that flips bring about goes to the class that wins ties.
            scores = scores + self._tolerance * (2 * self.score.tie_class - 1)
        else:
            scores = scores - self._tolerance * np.linspace(0, 1, scores.shape[1])
        effort = request.effort(cases.rows)
        return ColumnSampledLoss(
            terms, cases.rows, scores, self.largest, cases.references, request.loss, effort
        )

    def agrees_with_predict(self) -> bool:
        """The terms must give the scores of all rows and of noisy ones, and those the outputs."""
        model, rows = self.request.model, self.request.rows
        rng, count = np.random.default_rng(0), len(self.request.probes)
        noisy = rows.take(np.arange(count) % rows.n_rows).dense()
        # The first row stays as it is, so that at least one is not refused.
        noisy[np.arange(1, count), rng.integers(rows.n_bits, size=(_CHECKED_FLIPS, count - 1))] ^= 1
        with quietly():
            scores = model.contrast(model.call_where_taken(self.score, noisy))
            if not (
                self._fits(rows, self.scores) and self._fits(BitRows.from_matrix(noisy), scores)
            ):
                return False
            if not model.is_classifier:
                return True  # Its scores are its outputs.
            is_finite = np.isfinite(scores).all(axis=1)
            noisy, scores = noisy[is_finite], scores[is_finite]
            # On a tie, the model's own rounding decides whether a tiny flip changes the class.
            return (
                _lead_by(self._tolerance, self.scores, self._clean)
                and _lead_by(-_SINGLE_PRECISION_TIE, scores, model.predict(noisy))
                and self._has_right_cut(noisy, scores)
            )

    def clean_outputs(self) -> np.ndarray:
        return self._clean

    @cached_property
    def _clean(self) -> np.ndarray:
        return super().clean_outputs()

    @cached_property
    def _tolerance(self) -> float:
        return _TIE * float(np.median(np.abs(self.scores)))

    def _has_right_cut(self, bits: np.ndarray, scores: np.ndarray) -> bool:
        """A threshold on a probability was turned into a score as if that were logistic."""
        model, chain = self.request.model, self.score.chain
        if chain.final is model.chain.final or not hasattr(chain.final, "predict_proba"):
            return True
        chances = model.call(lambda X: chain.final.predict_proba(chain.transform(X)), bits)
        return np.allclose(chances[:, 1:], special.expit(scores + self.score.cut), atol=1e-4)

    def _fits(self, rows: BitRows, scores: np.ndarray) -> bool:
        """Whether the sums of terms differ from the first row's as the scores do, where finite."""
        sums, sizes = self.terms.sums(rows)
        first_sum, first_size = self.terms.sums(self.request.rows.take(slice(1)))
        gaps = np.abs((sums - first_sum) - (scores - self.scores[0]))
        sizes = (sizes + first_size + np.abs(self.scores[0])).max(axis=1, keepdims=True)
        is_finite = np.isfinite(scores) & ~np.isinf(sums)
        return bool(np.all((gaps <= _precision(self.request.model.levels) * sizes)[is_finite]))


def _lead_by(lead: float, scores: np.ndarray, outputs: np.ndarray) -> bool:
    """Whether the score of each row's output is above all others by more than ``lead``."""
    if outputs.shape[1] > 1:
        return False
    scores = np.column_stack([0 * scores, scores]) if scores.shape[1] == 1 else scores
    gaps = np.take_along_axis(scores, outputs.astype(int), axis=1) - scores
    return bool(np.all((gaps > lead) | (outputs == np.arange(scores.shape[1]))))


def _precision(levels: Levels) -> float:
    """The relative error that the model's own arithmetic may have."""
    narrowest = np.float16 if "float16" in levels.kinds else np.float32
    return _N_ROUNDINGS * float(np.finfo(narrowest).eps)


def _describe_columns(
    model: StoredModel, is_listed: np.ndarray, n_lines: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The ``columns`` and the ``pieces`` of `ScoreTerms`."""
    levels, columns = model.levels, np.zeros(len(is_listed), COLUMN)
    columns["width"], columns["first_bit"] = levels.widths, levels.widths.cumsum() - levels.widths
    columns["line"], columns["piece"] = n_lines.cumsum() - n_lines, -1
    columns["lowest"], columns["highest"] = model.refusals.limits

    affine = np.flatnonzero(levels.is_affine & ~is_listed)
    columns["n_low"][affine] = levels.widths[affine] - 1
    columns["piece"][affine] = 2 * np.arange(len(affine))
    pieces = [_affine_pieces(levels, affine)]
    for kind, n_low in _MANTISSA_BITS.items():  # All floats of a kind share their pieces.
        if len(floats := np.flatnonzero(levels.kinds == kind)):
            columns["n_low"][floats], columns["piece"][floats] = n_low, sum(map(len, pieces))
            pieces.append(_float_pieces(levels, floats[0], n_low))
    columns["low_mask"] = np.where(levels.kinds == "int64", -1, ~(-1 << columns["n_low"]))
    return columns, np.concatenate(pieces)


def _affine_pieces(levels: Levels, columns: np.ndarray) -> np.ndarray:
    """Two pieces for each of these columns of integers or fixed point, by its highest bit.

    Doubles cannot build a small negative int64 from -2**63. So its sign stays with the low bits.
    """
    ends = levels.widths.cumsum()[columns]
    highest, lowest = levels.bit_values[[ends - levels.widths[columns], ends - 1]]
    highest[levels.kinds[columns] == "int64"] = 0
    starts = levels.origin[columns, None] + highest[:, None] * [0, 1]
    return np.column_stack([starts.ravel(), lowest.repeat(2)])


def _float_pieces(levels: Levels, column: int, n_low: int) -> np.ndarray:
    """One piece for each sign and exponent."""
    codes = np.arange(2 ** (levels.widths[column] - n_low), dtype=np.uint64) << n_low
    starts, seconds = levels.values(column, [codes, codes + 1])
    return np.column_stack([starts, seconds - starts])


class _Prober:
    """Scores the first clean row with one cell changed at a time."""

    def __init__(self, model: StoredModel, score: ScoreFunction) -> None:
        self._model, self._score, self._levels = model, score, model.levels
        self._row = model.refusals.row
        self._raw_scores = model.refusals.apply(score, self._row)

    def find_weights(self, columns: np.ndarray, n_lines: int) -> np.ndarray | None:
        """The ``weights`` of `ScoreTerms`, or None if a column of numbers is not linear."""
        clean, lines = self._model.contrast(self._raw_scores), columns["line"]
        weights = np.full((n_lines, clean.shape[1]), np.nan)
        if len(listed := np.flatnonzero(columns["piece"] < 0)):
            cells = [
                self._levels.code_values(column).astype(self._row.dtype)
                for column in listed.tolist()
            ]
            owners = listed.repeat(list(map(len, cells)))
            codes = np.concatenate([np.arange(len(each)) for each in cells])
            weights[lines[owners] + codes] = self._scores(owners, np.concatenate(cells)) - clean
        if len(numbers := np.flatnonzero(columns["piece"] >= 0)):
            if (found := self._find_slopes(numbers)) is None:
                return None
            weights[lines[numbers]], at_zero = found
            takes_nan = (self._levels.can_be_nonfinite & ~self._model.refusals.refuses_nan)[numbers]
            if len(imputed := numbers[takes_nan]):
                at_nan = self._scores(imputed, np.full(len(imputed), np.nan))
                weights[lines[imputed] + 1] = at_nan - at_zero[takes_nan]
        return weights

    def _find_slopes(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The slopes of the scores in each of these columns, and the scores where it holds 0."""
        levels, limits = self._levels, self._model.refusals.limits[:, numbers]
        is_native, is_float = (
            ~levels.is_resizable[numbers],
            np.isin(levels.kinds[numbers], FLOAT_KINDS),
        )
        ends = np.fmax(levels.low[numbers], limits[0]), np.fmin(levels.high[numbers], limits[1])
        # A model that sums over support vectors, say, makes NaN of the largest floats.
        floats = numbers[is_float]
        if len(floats) and np.isnan(self._scores(floats, _WITHIN_LIMITS * ends[1][is_float])).any():
            return None
        # Every native type holds a power of two exactly.
        powers = np.sign(ends) * 2 ** np.floor(np.log2(np.minimum(np.abs(ends) / 2, _LONG_STEP)))
        low, high = np.where(is_native, powers, ends)
        near = np.where(is_native, 0, low)  # Scores at the far ends are too coarse for an offset.
        at_low, at_near, at_high = (self._scores(numbers, each) for each in (low, near, high))

        rises, noise = at_high - at_low, _precision(levels) * np.abs(self._raw_scores).max()
        sizes = np.abs(rises).max(axis=1, keepdims=True)
        slopes = rises / np.where(high > low, high - low, 1)[:, None]
        slopes[is_float & (sizes[:, 0] <= noise)] = 0  # Rounding must not make a column count.
        gaps = np.abs(at_high - at_near - slopes * (high - near)[:, None])
        if not np.all(gaps <= 2 * noise + _precision(levels) * sizes):
            return None
        return slopes, at_near - slopes * near[:, None]

    def _scores(self, columns: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The scores of the clean row with each of these cells in its column. NaN if refused."""
        batches = with_each_cell(self._row, columns, cells)
        found = [self._model.refusals.apply(self._score, probes) for probes in batches]
        return self._model.contrast(np.concatenate(found))
