"""The label as a boosted combination of parities."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from sklearn_noisy._sklearn_private import Interval, StrOptions
from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.learners._core import (
    CONSTRAINTS,
    BitClassifier,
    BitSet,
    NothingFoundWarning,
    Packed,
    Reals,
    Searcher,
    TrainingSet,
    column_importances,
    known_eta,
    take_at_face_value,
    xor_columns,
    xor_formula,
)
from sklearn_noisy.learners.boosting._additive import AdditiveBooster
from sklearn_noisy.learners.boosting._additive_loss import Sum, signed_sums
from sklearn_noisy.learners.boosting._branching import BranchingBooster, Program
from sklearn_noisy.search import Clock, Settings

_BOOSTERS: dict[str, Any] = {"additive": AdditiveBooster, "branching": BranchingBooster}


class ParityTerm(NamedTuple):
    """One parity of a `BoostedParityClassifier`, which documents the fields."""

    formula: str
    importance: float
    coef: float | None
    label: Any
    columns: tuple[int, ...]
    bits: tuple[int, ...]


class BoostedParityClassifier(BitClassifier):
    """Boost parities into a classifier for tables whose columns act together.

    The weak learner is the parity search, so an interaction is found even when none of its columns
    says anything alone. Boosting stops by itself once no parity is significant.

    Parameters
    ----------
    r : int, default=3
        The most bits in a parity that is searched for afresh. The additive booster also grows the
        terms that it has, to any order.
    eta : float or "auto", default="auto"
        The rate of wrong labels, below 0.5. The additive booster keeps it as a floor under its
        probabilities, and "auto" fits it. The branching booster does not split a leaf whose error
        is at most `eta`, and "auto" leaves that to the significance test.
    booster : {"additive", "branching"}, default="additive"
        "additive" fits a sparse sum of parities to a logistic loss that allows for wrong labels.
        "branching" is Kalai and Servedio's noise-tolerant booster, a branching program.
    n_estimators : int, default=100
        The most rounds. A round adds several terms to the sum, or one layer to the program.
    alpha : float, default=0.05
        The significance level, corrected for all parities tried, at which a column is first used.
    encoder : BitEncoder, default=None
        How columns become bits. By default, cuts and levels follow the labels.
    max_time : float, default=60.0
        Seconds for the whole fit. Each search gets a fixed share of it as effort, so a larger value
        searches wide tables more deeply, and a seed gives the same result everywhere. If the clock
        runs out first, the rounds so far are kept, with a ``ConvergenceWarning``.
    n_jobs : int, default=None
        The number of joblib workers in each search. The result does not depend on it.
    random_state : int, RandomState instance or None, default=None
        Seeds the searches.
    verbose : int, default=0
        Whether to show a progress bar over the rounds.

    Attributes
    ----------
    terms_ : list of named tuples
        The parities, most important first; ``pandas.DataFrame(terms_)`` makes a table. Each has a
        `formula`, an `importance` (they sum to 1), its input `columns`, and its `bits` among those
        of `encoder_`. In a sum it adds `coef` to the score of class `label` where it holds, and
        subtracts it elsewhere; in a branching program those two are None.
    formula_ : str
        The whole model in column names: a line for each class score, in which ``[parity]`` is +1
        where the parity holds and -1 elsewhere, or a line for each test of the program.
    support_ : ndarray of shape (n_used,)
        The sorted indices of the input columns in use. Empty if nothing was found.
    feature_importances_ : ndarray of shape (n_features_in_,)
        The importance of each term, shared equally among its columns. That is the standard
        deviation that it adds to a score, or the log likelihood that its splits gain.
    eta_ : float
        The share of training labels that disagree with `predict`.
    noise_floor_ : float or None
        The rate of wrong labels in the additive booster's loss: `eta`, or its fitted value. That
        runs low, as smaller coefficients explain some noise as well. None for a branching program.
    n_estimators_ : int
        The number of rounds that were run.
    encoder_ : BitEncoder
        How the columns became bits.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if they were all strings.

    Examples
    --------
    >>> from sklearn_noisy import BoostedParityClassifier
    >>> from sklearn_noisy.datasets import make_sparse_parity
    >>> X, _ = make_sparse_parity(2000, 100, random_state=0)
    >>> y = (X[:, 0] ^ X[:, 1]) + (X[:, 2] ^ X[:, 3] ^ X[:, 4])
    >>> model = BoostedParityClassifier(random_state=0).fit(X[:1000], y[:1000])
    >>> model.support_, model.score(X[1000:], y[1000:])
    (array([0, 1, 2, 3, 4]), 1.0)
    """

    _parameter_constraints: ClassVar[dict] = {
        **{name: rule for name, rule in CONSTRAINTS.items() if name != "delta"},
        "booster": [StrOptions(set(_BOOSTERS))],
        "n_estimators": [Interval(Integral, 1, None, closed="left")],
    }

    def __init__(
        self,
        r: int = 3,
        *,
        eta: float | str = "auto",
        booster: str = "additive",
        n_estimators: int = 100,
        alpha: float = 0.05,
        encoder: BitEncoder | None = None,
        max_time: float = 60.0,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.r = r
        self.eta = eta
        self.booster = booster
        self.n_estimators = n_estimators
        self.alpha = alpha
        self.encoder = encoder
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit_bits(self, training: TrainingSet, clock: Clock, rng: np.random.Generator) -> None:
        searcher = Searcher(Settings(self.r, n_jobs=self.n_jobs), clock, rng)
        training = take_at_face_value(training.merged(), searcher, self.alpha)
        booster = _BOOSTERS[self.booster](training, searcher, known_eta(self.eta), self.alpha)
        stages = [booster.model]
        for _ in searcher.rounds(self.n_estimators, "Boosting", self.verbose):
            if not booster.advance():
                break
            stages.append(booster.model)
        self._stages = stages[1:] or stages
        model = stages[-1]
        self.n_estimators_ = len(stages) - 1
        fitted = model.probabilities(
            xor_columns(training.X.packed, model.parities), len(training.labels)
        )
        self.eta_ = float(
            np.average(fitted.argmax(axis=1) != training.labels, weights=training.X.counts)
        )
        self.noise_floor_ = model.eta if isinstance(model, Sum) else None
        if isinstance(model, Sum):
            self.terms_ = _ranked(self._sum_terms(model, training))
            self.formula_ = self._sum_formula(model, training)
        else:
            self.terms_ = _ranked(self._program_terms(model))
            self.formula_ = self._program_formula(model)
        self.feature_importances_ = column_importances(self.terms_, self.n_features_in_)
        self.support_ = np.unique(training.X.column_of[_bits_in([model])])

        searcher.warn_if_cut_short()
        if not self.terms_:
            warnings.warn(explain_nothing("parity", searcher), NothingFoundWarning, stacklevel=4)

    def _term(
        self, bits: BitSet, importance: float, coef: float | None = None, label: Any = None
    ) -> ParityTerm:
        ordered = sorted(bits)
        columns = tuple(np.unique(self.encoder_.bit_columns_[ordered]).tolist())
        formula = xor_formula(self.encoder_, ordered)
        return ParityTerm(formula, importance, coef, label, columns, tuple(ordered))

    def _sum_terms(self, model: Sum, training: TrainingSet) -> list[ParityTerm]:
        shares = training.X.counts[None] / training.X.counts.sum()
        values = xor_columns(training.X.packed, model.parities)
        means = signed_sums(values, np.zeros_like(model.classes), shares)
        spreads = np.abs(model.coefs) * np.sqrt(np.maximum(1 - means**2, 0))
        labels = self.classes_[model.classes].tolist()
        return list(map(self._term, model.parities, spreads.tolist(), model.coefs.tolist(), labels))

    def _sum_formula(self, model: Sum, training: TrainingSet) -> str:
        lines = []
        for k in training.scored_classes:
            label = self.classes_[k]
            intercept = model.intercepts[k] - (
                model.intercepts[0] if training.n_classes == 2 else 0
            )
            intercept = round(intercept, 6) + 0.0  # Adding 0 drops the sign of -0.
            terms = [
                f"{term.coef:+.3g} [{term.formula}]" for term in self.terms_ if term.label == label
            ]
            lines.append(" ".join([f"score({label}) = {intercept:.3g}", *terms]))
        return "\n".join(lines)

    def _program_terms(self, model: Program) -> list[ParityTerm]:
        gains: dict[BitSet, float] = defaultdict(float)
        for layer in model.layers:
            for bits, gain in zip(layer.parities, layer.gains.tolist(), strict=True):
                gains[bits] += gain
        return [self._term(bits, gain) for bits, gain in gains.items() if bits]

    def _program_formula(self, model: Program) -> str:
        """List the nodes that test a parity, each pointing to later ones or to a label."""
        formulas = {frozenset(term.bits): term.formula for term in self.terms_}
        names = [f"predict {label}" for label in self.classes_[model.leaves.argmax(axis=1)]]
        lines: list[str] = []
        number = sum(map(bool, model.parities))
        for layer in reversed(model.layers):
            earlier = []
            for bits, (no, yes) in zip(layer.parities[::-1], layer.targets[::-1], strict=True):
                earlier.append(f"go to {number}" if bits else names[no])
                if bits:
                    lines.append(f"{number}: if {formulas[bits]}, {names[yes]}; else {names[no]}")
                    number -= 1
            names = earlier[::-1]
        return "\n".join(lines[::-1]) or names[0]

    def _bits_in_use(self) -> NDArray[np.intp]:
        return _bits_in(self._stages[-1:])

    def _predict_bits(self, packed: Packed, n_rows: int) -> Reals:
        return _run(self._stages[-1], self._bits_in_use(), packed, n_rows)

    def staged_predict_proba(self, X: Any) -> Iterator[NDArray[np.float64]]:
        """Estimate the probability of each label after each round.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            A table with the columns seen at fit.

        Yields
        ------
        probabilities : ndarray of shape (n_samples, n_classes)
            The last is that of `predict_proba`, even if there was no round.
        """
        check_is_fitted(self)
        bits = _bits_in(self._stages)
        packed, n_rows = self.encoder_.transform_packed(X, bits)
        for stage in self._stages:
            yield _run(stage, bits, packed, n_rows)

    def staged_predict(self, X: Any) -> Iterator[NDArray]:
        """Predict the likeliest label after each round.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            A table with the columns seen at fit.

        Yields
        ------
        y : ndarray of shape (n_samples,)
            Members of `classes_`.
        """
        for probabilities in self.staged_predict_proba(X):
            yield self.classes_[probabilities.argmax(axis=1)]


def explain_nothing(sought: str, searcher: Searcher) -> str:
    """Say that a fit found nothing, and what might help."""
    remedy = "r" if searcher.complete else "max_time (the search was not complete)"
    return (
        f"No {sought} of up to r={searcher.settings.r} bits is significant, so the model predicts "
        f"the prior. Raise {remedy}, alpha or the number of rows."
    )


def _run(stage: Sum | Program, bits: NDArray[np.intp], packed: Packed, n_rows: int) -> Reals:
    parities = [np.searchsorted(bits, list(parity)) for parity in stage.parities]
    return stage.probabilities(xor_columns(packed, parities), n_rows)


def _bits_in(stages: Sequence[Sum | Program]) -> NDArray[np.intp]:
    return np.array(sorted(set().union(*(p for stage in stages for p in stage.parities))), np.intp)


def _ranked(terms: list[ParityTerm]) -> list[ParityTerm]:
    total = sum(term.importance for term in terms)
    terms = sorted(terms, key=lambda term: -term.importance)
    return [term._replace(importance=term.importance / total) for term in terms]
