"""Choosing, for a fitted model and its rows, the method that computes the loss."""

from collections.abc import Callable
from copy import deepcopy
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_noisy import loss as engine
from sklearn_noisy._sklearn_private import check_sample_weight
from sklearn_noisy._tables import check_numbers, first_row
from sklearn_noisy.encoding.formats import FixedPointEncoder, saturate
from sklearn_noisy.loss import ABSOLUTE, CHANGE, MAX_TABLE_BITS, SQUARED, BitRows, Loss, Query
from sklearn_noisy.robustness.readers import (
    Affine,
    Logic,
    StoredModel,
    predict_patterns,
    read_affine,
    read_logic,
    used_bits,
)

N_DRAWS = 1000

# (rows cut down to the bits that matter, their numbers in X) -> the loss on those rows
Maker = Callable[[BitRows, np.ndarray], Loss]


def check_model(model: Any, loss: str) -> str:
    """Check that the model is fitted, and return the name of a loss that suits it."""
    check_is_fitted(model)
    if not is_classifier(model) and not is_regressor(model):
        raise TypeError(f"The model must be a classifier or a regressor; got {model!r}.")
    suitable = (CHANGE,) if is_classifier(model) else (ABSOLUTE, SQUARED)
    if loss not in ("auto", *suitable):
        kind = "classifier" if is_classifier(model) else "regressor"
        raise ValueError(f"loss={loss!r} does not suit a {kind}; use one of {suitable}.")
    return suitable[0] if loss == "auto" else loss


def check_weights(sample_weight: Any, X: Any) -> np.ndarray:
    weights = check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def draw_seed(random_state: Any) -> int:
    return check_random_state(random_state).randint(2**31)


class Problem:
    """A model, the rows that it reads from storage, and its loss as a function of flip rates.

    The loss is measured from the model's clean outputs, or from ``targets`` if given.
    """

    def __init__(
        self,
        model: Any,
        X: Any,
        storage: FixedPointEncoder,
        loss: str = "auto",
        *,
        targets: Any = None,
        sample_weight: Any = None,
        method: str = "auto",
        n_draws: int = N_DRAWS,
        random_state: Any = 0,
    ) -> None:
        self.loss_name = check_model(model, loss)
        self.cells, self.levels = check_numbers(X), storage.levels_
        validate_data(storage, X, reset=False, skip_check_array=True)
        # The model's own checks of the width and the names come before any probe.
        model.predict(first_row(X))
        self.model = StoredModel(model, self.levels, X)
        self.bits = saturate(self.levels, self.cells)
        self.rows = BitRows.from_matrix(self.bits)
        weights = check_weights(sample_weight, self.cells)
        self.row_weights = self.shares = weights / weights.sum()
        self._method, self._n_draws = method, n_draws
        self._seed = draw_seed(random_state)

        self._affine = None if method == "sampled" else read_affine(self.model, self.rows)
        if method == "buckets" and (
            self._affine is None or (self.model.is_classifier and len(model.classes_) != 2)
        ):
            raise ValueError('method="buckets" needs a linear regressor or two-class classifier.')
        self._references = self.clean if targets is None else self.model.encode_outputs(targets)
        if self._references.shape != self.clean.shape:
            raise ValueError(
                f"y has shape {self._references.shape}, but the model predicts {self.clean.shape}."
            )
        self.parts = [self._restrict(output) for output in range(self.clean.shape[1])]
        self.loss: Loss = self.parts[0] if len(self.parts) == 1 else engine.Averaged(self.parts)

    def evaluate(self, rates: np.ndarray, **options: bool) -> engine.Estimate:
        return self.loss(Query(rates, self.row_weights, **options))

    def mean(self, rates: np.ndarray) -> float:
        return float(self.row_weights @ self.evaluate(rates, mean_only=True).samples)

    def rounding_loss(self) -> float:
        """The mean loss between the outputs on the rows as given and as stored."""
        if self.levels.threshold is None:
            differs = self.levels.from_bits(self.bits) != self.cells
            if not (differs.nnz if sparse.issparse(differs) else differs.any()):
                return 0.0
        given = self.model.encode_outputs(self.model.model.predict(deepcopy(self.model.X)))
        if self.levels.threshold is not None and np.allclose(given, self.clean, 1e-12, 0):
            return 0.0
        return float(
            self.row_weights @ engine.distance(self.loss_name, given, self.clean).mean(axis=1)
        )

    @cached_property
    def clean(self) -> np.ndarray:
        """The outputs on the rows as stored."""
        if self._affine is None or not self.model.is_classifier:
            return self.model.predict(self.bits)
        classes, is_close = self._affine.classify(self._scores)
        if is_close.any():
            classes[is_close] = self.model.predict(self.bits[is_close])[:, 0]
        return classes[:, None]

    @cached_property
    def _scores(self) -> np.ndarray:
        assert self._affine is not None
        return self._affine.scores(self.rows)

    def _restrict(self, output: int) -> Loss:
        bits, make = self._choose(output)
        if not len(bits):  # A constant model. Any one bit will do.
            bits, make = np.zeros(1, int), partial(self._table, output, self.clean[[0, 0]])
        rows = self.rows if len(bits) == self.rows.n_bits else self.rows.keep(bits)
        labels = self._references[:, output]
        if self.model.is_classifier:
            labels = 2 * labels + (labels != self.clean[:, 0])
        first, numbers = rows.distinct(labels)
        return engine.Restricted(make(rows.take(first), first), bits, numbers)

    def _choose(self, output: int) -> tuple[np.ndarray, Maker]:
        """The bits that matter to one output, and the best method for it."""
        affine = self._affine
        if affine is not None and not self.model.is_classifier:
            bits = np.flatnonzero(affine.weights[:, output])
            return bits, partial(self._regression, output, affine.weights[bits, output])
        if affine is not None and not self._needs_table(affine):
            is_binary = affine.weights.shape[1] == 1
            bits = np.flatnonzero(affine.weights if is_binary else np.ptp(affine.weights, axis=1))
            affine = affine._replace(weights=affine.weights[bits])
            return bits, partial(self._two_classes if is_binary else self._many_classes, affine)
        if self._method != "sampled":
            if (logic := self._logic) is not None:
                return logic.bits, lambda rows, which: engine.CircuitLoss(
                    logic.circuit,
                    logic.outputs[:, output],
                    rows,
                    self._references[which, output],
                    self.loss_name,
                )
            if len(bits := used_bits(self.model)) <= MAX_TABLE_BITS:
                return bits, partial(self._table, output, self._all_outputs)
        return np.arange(self.rows.n_bits), partial(self._sampled, output)

    def _needs_table(self, affine: Affine) -> bool:
        """On few bits, several classes need a table to be exact, and so do ties."""
        if self.rows.n_bits > MAX_TABLE_BITS or self._method == "buckets":
            return False
        if affine.weights.shape[1] > 1:
            return True
        left, right = (
            engine.pattern_sums(half) for half in np.array_split(affine.weights[:, 0], 2)
        )
        ends = -affine.bias - left + [[-affine.tolerance], [affine.tolerance]]
        return bool(np.diff(np.searchsorted(np.sort(right), ends), axis=0).any())

    @cached_property
    def _logic(self) -> Logic | None:
        return read_logic(self.model)

    @cached_property
    def _all_outputs(self) -> np.ndarray:
        """The truth table on the bits that are used."""
        bits, affine = used_bits(self.model), self._affine
        outputs = np.empty((2 ** len(bits), self.clean.shape[1]))
        unknown = np.arange(len(outputs))
        if affine is not None:  # The model itself is only asked to break the ties.
            low, high = (engine.pattern_sums(each) for each in np.split(affine.weights, [14]))
            known = [affine.classify(low + (offset + affine.bias)) for offset in high]
            outputs[:, 0], is_close = map(np.concatenate, zip(*known, strict=True))
            unknown = np.flatnonzero(is_close)
        for part in engine.chunks(len(unknown), 2**16):
            octets = unknown[part, None].astype("<u4").view(np.uint8)
            patterns = np.unpackbits(octets, axis=1, count=len(bits), bitorder="little")
            outputs[unknown[part]] = predict_patterns(self.model, bits, patterns)
        return outputs

    def _table(self, output: int, table: np.ndarray, rows: BitRows, which: np.ndarray) -> Loss:
        references = self._references[which, output]
        return engine.TruthTable(table[:, output], rows, references, self.loss_name)

    def _regression(
        self, output: int, weights: np.ndarray, rows: BitRows, which: np.ndarray
    ) -> Loss:
        def make(weights: np.ndarray) -> Loss:
            if self.loss_name == ABSOLUTE:
                return engine.AbsoluteShift(weights, rows)
            return engine.SquaredShift(
                weights, rows, (self.clean - self._references)[which, output]
            )

        return self._with_buckets(make, weights)

    def _two_classes(self, affine: Affine, rows: BitRows, which: np.ndarray) -> Loss:
        clean, references = self.clean[which, 0], self._references[which, 0]
        scores = self._scores[which, 0] + affine.tolerance * (2 * affine.tie_class - 1)
        # A row that is itself on a tie keeps the class that the model gave it.
        signs = 2 * clean - 1
        scores = signs * np.maximum(signs * scores, affine.tolerance)
        change = self._with_buckets(
            lambda w: engine.SignChange(w, rows, scores), affine.weights[:, 0]
        )
        if self._references is self.clean:
            return change
        return engine.Complemented(change, references != clean)

    def _many_classes(self, affine: Affine, rows: BitRows, which: np.ndarray) -> Loss:
        scores, own = self._scores[which], self._references[which].astype(int)
        leads = scores - np.take_along_axis(scores, own, axis=1)
        leads += affine.tolerance * np.sign(
            own - np.arange(scores.shape[1])
        )  # The first wins a tie.
        is_kept = (own == self.clean[which]) & (leads != 0)
        leads = np.where(is_kept, np.minimum(leads, -affine.tolerance), leads)
        return engine.ArgmaxChange(
            affine.weights, rows, leads, own[:, 0], self._n_draws, self._seed
        )

    def _sampled(self, output: int, rows: BitRows, which: np.ndarray) -> Loss:
        return engine.SampledLoss(
            lambda bits: self.model.predict(bits)[:, output],
            rows,
            self.clean[which, output],
            self._references[which, output],
            self.loss_name,
            self._n_draws,
            self._seed,
        )

    def _with_buckets(self, make: Callable[[np.ndarray], Loss], weights: np.ndarray) -> Loss:
        if self._method != "buckets":
            return make(weights)
        return engine.Bucketed(make(engine.bucket_weights(weights)), make(weights))
