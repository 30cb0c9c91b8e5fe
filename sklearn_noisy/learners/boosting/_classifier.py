"""The label as a boosted combination of parities."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._sklearn_private import StrOptions
from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.learners._core import (
    CONSTRAINTS,
    BitClassifier,
    BitSet,
    Packed,
    Reals,
    Searcher,
    TrainingSet,
    known_eta,
    take_at_face_value,
    warn_nothing_found,
)
from sklearn_noisy.learners.boosting._additive import AdditiveBooster
from sklearn_noisy.learners.boosting._base import (
    BOOSTING_CONSTRAINTS,
    BoostedParities,
    Booster,
    ParityTerm,
    write_sum,
)
from sklearn_noisy.learners.boosting._branching import BranchingBooster, Program
from sklearn_noisy.learners.boosting._likelihoods import NoisySoftmax, label_probabilities
from sklearn_noisy.learners.boosting._sum import Sum
from sklearn_noisy.search import Clock, Settings

_MAX_SCORES = 2**26  # Rows times classes. A fit holds about eight such arrays of floats.


class BoostedParityClassifier(BitClassifier, BoostedParities):
    """Predict a label from a sum of readable terms, which include XORs of columns.

    Each round searches for XORs that explain what the model still gets wrong, so an interaction is
    found even when none of its columns says anything alone. The model also fits smooth effects of
    numeric columns, and weak effects that are significant only together. Boosting stops by itself
    when it finds nothing more.

    Parameters
    ----------
    r : int, default=3
        The most bits in an XOR that is found from scratch. The additive booster can also extend
        the terms that it has, by up to ``r - 1`` bits at a time.
    eta : float or "auto", default="auto"
        The rate of wrong labels, below 0.5. The additive booster keeps its probabilities that far
        from 0 and 1, and with "auto" it fits the rate. The branching booster does not split a leaf
        whose error is at most `eta`, and with "auto" only significance stops it.
    booster : {"additive", "branching"}, default="additive"
        "additive" fits a sum of terms, as a logistic regression that allows for wrong labels.
        "branching" is Kalai and Servedio's noise-tolerant booster, which builds a decision tree
        whose branches can merge.
    n_estimators : int, default=100
        The most rounds. A round adds several terms to the sum, or one layer to the tree.
    alpha : float, default=0.05
        The significance level that a term must reach to bring a new column into the model,
        corrected for all terms tried. Pooled terms need not reach it: see `terms_`.
    encoder : BitEncoder, default=None
        How columns become bits. By default, ``BitEncoder()``.
    max_time : float, default=60.0
        Seconds for the whole fit. The work of each search is planned from this number, so a larger
        value searches wide tables more deeply, and a seed gives the same result on any machine. If
        the time runs out first, the rounds so far are kept, with a ``ConvergenceWarning``.
    n_jobs : int, default=None
        The number of joblib workers in each search. The result does not depend on it.
    random_state : int, RandomState instance or None, default=None
        Seeds the searches.
    verbose : int, default=0
        Whether to show a progress bar over the rounds.

    Attributes
    ----------
    terms_ : list of named tuples
        The terms, most important first. ``pandas.DataFrame(terms_)`` makes a table of them. Each
        has a `formula`, an `importance`, its input `columns`, and its `bits` among those of
        `encoder_`. In a sum, it adds `coef` times its value to the score of class `label`; for the
        branching booster, those two are None. A term that is `pooled` joined as one of a group of
        weak terms: it helps to predict, but is no finding.
    formula_ : str
        The whole model in column names, with a line for each score or for each test of the tree.
        In a score, ``[a XOR b]`` is +1 where the XOR holds and -1 elsewhere, and
        ``[age from 20 to 60]`` rises from -1 to +1 over that range.
    support_ : ndarray of shape (n_used,)
        The sorted indices of the input columns that the model reads, in pooled terms too.
    feature_importances_ : ndarray of shape (n_features_in_,)
        The importance of each term, divided equally among its columns. A term's importance is the
        standard deviation that it adds to a score, or the log likelihood that its splits gain,
        scaled so that all sum to 1.
    eta_ : float
        The fraction of training labels that disagree with `predict`.
    noise_floor_ : float or None
        The rate of wrong labels that the additive booster allows for: `eta`, or its fitted value.
        That tends to be too low, as smaller coefficients can explain some of the noise as well.
        None for the branching booster.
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
        **BOOSTING_CONSTRAINTS,
        "eta": CONSTRAINTS["eta"],
        "booster": [StrOptions({"additive", "branching"})],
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
        X, model = training.X, self._boost(self._make_booster(training, searcher), searcher)
        fitted = self._predict_bits(X.packed[self._bits], X.n_rows)
        self.eta_ = float(np.average(fitted.argmax(axis=1) != training.labels, weights=X.weights))
        self.noise_floor_ = model.noise if isinstance(model, Sum) else None
        if isinstance(model, Sum):
            self._set_terms(self._describe_sum(model, X, self.classes_.tolist()))
            self.formula_ = self._sum_formula(model, training.scored_classes)
        else:
            self._set_terms(self._program_terms(model))
            formulas = {frozenset(term.bits): term.formula for term in self.terms_}
            self.formula_ = model.write(formulas, self.classes_)

        searcher.warn_if_cut_short()
        if not self.terms_:
            warn_nothing_found(searcher.explain_nothing("parity"), X)

    def _make_booster(self, training: TrainingSet, searcher: Searcher) -> Booster:
        X, eta = training.X, known_eta(self.eta)
        if self.booster == "branching":
            return BranchingBooster(training, searcher, eta, self.alpha)
        if X.n_rows * training.n_classes > _MAX_SCORES:
            raise ValueError(
                f"The additive booster keeps a score for each of {X.n_rows} distinct rows and "
                f"{training.n_classes} classes, but the limit is 2**26 scores. Use fewer rows or "
                "classes, or booster='branching'."
            )
        make_likelihood = partial(NoisySoftmax, training.labels, training.n_classes, eta)
        return AdditiveBooster(X, make_likelihood, searcher, self.alpha)

    def _sum_formula(self, model: Sum, scored: NDArray[np.intp]) -> str:
        """Write a line for each class or, of two, the log odds of the second."""
        baseline = np.delete(model.intercepts, scored).max() if len(scored) == 1 else 0
        intercepts = (model.intercepts[scored] - baseline).round(6) + 0.0  # That drops -0's sign.
        return "\n".join(
            write_sum(f"score({label})", intercept, [t for t in self.terms_ if t.label == label])
            for label, intercept in zip(self.classes_[scored].tolist(), intercepts, strict=True)
        )

    def _program_terms(self, model: Program) -> list[ParityTerm]:
        """Describe each parity once. Its importance is the log likelihood that it gains."""
        gains: dict[BitSet, float] = defaultdict(float)
        for layer in model.layers:
            for bits, gain in zip(layer.parities, layer.gains.tolist(), strict=True):
                gains[bits] += gain
        return [self._describe(bits, gain) for bits, gain in gains.items() if bits]

    def _predict_stage(
        self, stage: Any, bits: NDArray[np.intp], packed: Packed, n_rows: int
    ) -> Reals:
        if isinstance(stage, Program):
            return stage.probabilities(bits, packed, n_rows)
        return label_probabilities(stage.scores(bits, packed, n_rows), stage.noise)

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
        yield from self._staged(X)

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
