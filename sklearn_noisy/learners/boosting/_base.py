"""What the boosted classifier and regressor share: rounds, stages and readable terms."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from sklearn_noisy._sklearn_private import Interval
from sklearn_noisy.learners._core import (
    CONSTRAINTS,
    Background,
    BitPredictor,
    EncodedTable,
    Packed,
    Reals,
    Searcher,
    column_importances,
    xor_formula,
)
from sklearn_noisy.learners.boosting._sum import Sum
from sklearn_noisy.learners.boosting._terms import MIN_VARIANCE, Design, Ramp, Term, bits_of

BOOSTING_CONSTRAINTS: dict[str, list[Any]] = {
    **{name: rule for name, rule in CONSTRAINTS.items() if name not in ("eta", "delta")},
    "n_estimators": [Interval(Integral, 1, None, closed="left")],
}


class ParityTerm(NamedTuple):
    """One term of a boosted model. `BoostedParityClassifier` documents the fields."""

    formula: str
    importance: float
    coef: float | None
    label: Any
    columns: tuple[int, ...]
    bits: tuple[int, ...]
    pooled: bool


class Booster(Protocol):
    """The state of one fit."""

    def advance(self) -> bool:
        """Run one round, and tell whether it changed the model."""

    def fitted(self) -> Any:
        """Return the model so far, which lists the `bits` that it reads."""


class BoostedParities(BitPredictor):
    """A model that is built in rounds. The model after each round is kept as a stage."""

    n_estimators: int
    verbose: int

    def _boost(self, booster: Booster, searcher: Searcher) -> Any:
        """Run the rounds, and return the last model."""
        stages = [booster.fitted()]
        for _ in searcher.rounds(self.n_estimators, "Boosting", self.verbose):
            if not booster.advance():
                break
            stages.append(booster.fitted())
        self.n_estimators_ = len(stages) - 1
        self._stages = stages[1:] or stages  # The empty model is a stage only if it is the last.
        self._bits = np.array(sorted(stages[-1].bits), np.intp)
        return stages[-1]

    @abstractmethod
    def _predict_stage(
        self, stage: Any, bits: NDArray[np.intp], packed: Packed, n_rows: int
    ) -> Reals:
        """Return a stage's output, from the packed values of sorted `bits` that include its own."""

    def _bits_in_use(self) -> NDArray[np.intp]:
        return self._bits

    def _predict_bits(self, packed: Packed, n_rows: int) -> Reals:
        return self._predict_stage(self._stages[-1], self._bits, packed, n_rows)

    def _staged(self, X: Any) -> Iterator[Reals]:
        check_is_fitted(self)
        bits, background = self._staged_bits, self._staged_background
        encoded = self.encoder_.read_bits(X, bits)
        for stage in self._stages[:-1]:
            yield background.predict(partial(self._predict_stage, stage, bits), encoded)
        yield self._predict(X)

    def _finish(self, X: EncodedTable) -> None:
        super()._finish(X)
        # An earlier stage may read bits that the last has dropped.
        bits = np.array(sorted(set().union(*(stage.bits for stage in self._stages))), np.intp)
        self._staged_bits, self._staged_background = bits, self._background
        if len(bits) > len(self._bits):
            self._staged_background = Background.of(X, bits, X.missing_bits[X.column_of[bits]] < 0)

    def _set_terms(self, terms: list[ParityTerm]) -> None:
        """Rank the terms, and set the attributes that follow from them."""
        total = sum(term.importance for term in terms) or 1.0
        ranked = sorted(terms, key=lambda term: -term.importance)
        self.terms_ = [term._replace(importance=term.importance / total) for term in ranked]
        self.feature_importances_ = column_importances(self.terms_, self.n_features_in_)
        self.support_ = np.unique(self.encoder_.bit_columns_[self._bits])

    def _describe(self, term: Term, importance: float) -> ParityTerm:
        """Name a term and its columns."""
        bits = sorted(bits_of(term))
        columns = tuple(np.unique(self.encoder_.bit_columns_[bits]).tolist())
        if isinstance(term, Ramp):
            name = self.encoder_.bit_names(term.bits[:1])[0].rpartition(">")[0]  # as in age>20
            low, high = (repr(cut).removesuffix(".0") for cut in (term.low, term.high))
            formula = f"{name} from {low} to {high}"
        else:
            formula = xor_formula(self.encoder_, bits)
        return ParityTerm(formula, importance, None, None, columns, tuple(bits), pooled=False)

    def _describe_sum(self, model: Sum, X: EncodedTable, labels: Sequence) -> list[ParityTerm]:
        """Name all terms. The importance of one is the standard deviation that it adds."""
        _, squares = Design.of(model.terms, X.packed, X.n_rows).moments(X.weights[None])
        deviations = np.sqrt(np.maximum(squares - MIN_VARIANCE, 0) / X.weights.sum())
        described = map(self._describe, model.terms, (abs(model.coefs) * deviations).tolist())
        return [
            term._replace(coef=float(coef), label=labels[output], pooled=bool(pooled))
            for term, coef, output, pooled in zip(
                described, model.coefs, model.outputs, model.pooled, strict=True
            )
        ]


def write_sum(name: str, intercept: float, terms: list[ParityTerm]) -> str:
    """Write one score, with the intercept as precise as the largest coefficient."""
    largest = max((abs(term.coef or 0) for term in terms), default=abs(intercept)) or 1
    digits = 3 + int(np.log10(np.clip(abs(intercept) / largest, 1, 1e12)))
    parts = (f"{term.coef:+.3g} [{term.formula}]" for term in terms)
    return " ".join([f"{name} = {intercept:.{digits}g}", *parts])
