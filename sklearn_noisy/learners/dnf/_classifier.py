"""The classifier whose model is a formula in disjunctive normal form."""

from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from sklearn_noisy._sklearn_private import Interval
from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.learners._core import (
    CONSTRAINTS,
    BitClassifier,
    Packed,
    Reals,
    Searcher,
    TrainingSet,
    as_mask,
    column_importances,
    join_conditions,
    known_eta,
    smoothed,
    take_at_face_value,
    warn_nothing_found,
)
from sklearn_noisy.learners.dnf._cover import Cover
from sklearn_noisy.learners.dnf._scoring import Literals, TermScorer
from sklearn_noisy.search import Clock, Settings


class Conjunction(NamedTuple):
    """One AND of a `DNFClassifier`, which documents the fields."""

    formula: str
    importance: float
    coverage: float
    precision: float
    columns: tuple[int, ...]
    bits: tuple[int, ...]
    values: tuple[int, ...]


class DNFClassifier(BitClassifier):
    """Describe one of two classes by a short OR of ANDs, when some labels are wrong.

    Each AND is grown from an XOR that correlates with the label on the rows not yet covered, so it
    is found even if none of its columns says anything alone. It is kept only if it is significant.

    Parameters
    ----------
    r : int, default=4
        The most bits in an AND.
    max_terms : int, default=20
        The most ANDs.
    eta : float or "auto", default="auto"
        The rate of wrong labels, below 0.5. An AND gets no credit for having fewer wrong labels
        than that. "auto" gives credit for any purity.
    pos_label : int, float, bool or str, default=None
        The class that the formula describes. By default, ``classes_[1]``. The other class may have
        a much shorter or longer formula.
    alpha : float, default=0.05
        The significance level of an AND, corrected for all ANDs of up to `r` bits.
    encoder : BitEncoder, default=None
        How columns become bits. By default, ``BitEncoder()``.
    max_time : float, default=60.0
        Seconds for the whole fit. The work of each search is planned from this number, so a larger
        value searches wide tables more deeply, and a seed gives the same result on any machine. If
        the time runs out first, the terms so far are kept, with a ``ConvergenceWarning``.
    n_jobs : int, default=None
        The number of joblib workers in each search. The result does not depend on it.
    random_state : int, RandomState instance or None, default=None
        Seeds the searches.
    verbose : int, default=0
        Whether to show a progress bar over the terms.

    Attributes
    ----------
    formula_ : str
        The rule in column names. `predict` gives `pos_label_` exactly where it holds.
    terms_ : list of named tuples
        The ANDs, most important first. ``pandas.DataFrame(terms_)`` makes a table. Each has a
        `formula`, an `importance` (they sum to 1), the fraction of training rows on which it holds
        (`coverage`), the fraction of those with the positive label (`precision`), its input
        `columns`, and the `values` that it demands of some `bits` of `encoder_`.
    support_ : ndarray of shape (n_used,)
        The sorted indices of the input columns in use. Empty if nothing was found.
    feature_importances_ : ndarray of shape (n_features_in_,)
        The importance of each AND, divided equally among its columns. That importance is in
        proportion to the positives which no other AND covers.
    table_ : ndarray of shape (2, 2)
        The class probabilities where no AND holds, and where one does.
    eta_ : float
        The fraction of training labels that disagree with `formula_`.
    pos_label_ : int, float, bool or str
        The class that the formula describes.
    encoder_ : BitEncoder
        How the columns became bits.
    classes_ : ndarray of shape (2,)
        The labels.
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if they were all strings.

    Examples
    --------
    >>> from sklearn_noisy import DNFClassifier
    >>> from sklearn_noisy.datasets import make_dnf
    >>> X, y = make_dnf(1000, 200, r=3, n_terms=2, eta=0.1, random_state=0)
    >>> DNFClassifier(random_state=0).fit(X, y).formula_
    '(NOT x98 AND x107 AND NOT x177) OR (NOT x18 AND NOT x170 AND x182)'
    """

    _parameter_constraints: ClassVar[dict] = {
        **{name: rule for name, rule in CONSTRAINTS.items() if name != "delta"},
        "max_terms": [Interval(Integral, 1, None, closed="left")],
        "pos_label": [Real, str, "boolean", None],
    }

    def __init__(
        self,
        r: int = 4,
        *,
        max_terms: int = 20,
        eta: float | str = "auto",
        pos_label: Any = None,
        alpha: float = 0.05,
        encoder: BitEncoder | None = None,
        max_time: float = 60.0,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.r = r
        self.max_terms = max_terms
        self.eta = eta
        self.pos_label = pos_label
        self.alpha = alpha
        self.encoder = encoder
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit_bits(self, training: TrainingSet, clock: Clock, rng: np.random.Generator) -> None:
        positive = self._positive_class()
        searcher = Searcher(Settings(self.r, n_jobs=self.n_jobs), clock, rng)
        training = take_at_face_value(training.merged(), searcher, self.alpha)
        eta = known_eta(self.eta) or 0.0
        scorer = TermScorer(training.X, training.labels == positive, self.r, eta, self.alpha)
        terms = Cover(scorer, searcher, int(self.max_terms), self.verbose).run()

        counts = training.class_counts(scorer.covered(terms), 2, training.X.weights)
        prior = counts.sum(axis=0)
        problem = searcher.explain_nothing("AND")
        if terms and smoothed(counts, prior).argmax(axis=1).tolist() != [1 - positive, positive]:
            terms, counts = [], np.array([prior, [0, 0]])
            problem = (
                "No formula was found that is right more often than the commoner class, so the "
                "model predicts the prior. Describe the other class (pos_label), or raise r or "
                "max_terms."
            )
        self.table_ = smoothed(counts, prior)
        self.eta_ = float(1 - counts.max(axis=1).sum() / prior.sum())
        self.pos_label_ = self.classes_[positive]
        self.terms_ = self._describe(terms, scorer)
        self.formula_ = str(self.table_[0].argmax() == positive).upper()
        if terms:
            self.formula_ = join_conditions("OR", [term.formula for term in self.terms_])
        self.feature_importances_ = column_importances(self.terms_, self.n_features_in_)
        self.support_ = np.unique(np.array([c for t in self.terms_ for c in t.columns], np.intp))

        searcher.warn_if_cut_short()
        if not terms:
            warn_nothing_found(problem, training.X)

    def _positive_class(self) -> int:
        classes = self.classes_.tolist()
        if len(classes) > 2:
            raise ValueError(
                f"Only binary classification is supported. y has {len(classes)} classes; "
                "OneVsRestClassifier(DNFClassifier()) fits a formula for each."
            )
        if self.pos_label is not None and self.pos_label not in classes:
            raise ValueError(f"pos_label={self.pos_label!r} is not one of the labels {classes}.")
        return 1 if self.pos_label is None else classes.index(self.pos_label)

    def _describe(self, terms: list[Literals], scorer: TermScorer) -> list[Conjunction]:
        weights, positive = scorer.X.weights, scorer.positive
        masks = [scorer.covered([term]) for term in terms]
        n_holding = sum(masks)
        # The positives that each term alone covers, and one more so that no importance is 0.
        alone = [1 + weights @ (mask & positive & (n_holding == 1)) for mask in masks]
        described = []
        for term, mask, own in zip(terms, masks, alone, strict=True):
            bits, values = zip(*(divmod(literal, 2) for literal in sorted(term)), strict=True)
            described.append(
                Conjunction(
                    formula=self._write(bits, values),
                    importance=float(own / sum(alone)),
                    coverage=float(weights @ mask / weights.sum()),
                    precision=float(weights[mask & positive].sum() / weights[mask].sum()),
                    columns=tuple(np.unique(self.encoder_.bit_columns_[list(bits)]).tolist()),
                    bits=bits,
                    values=values,
                )
            )
        return sorted(described, key=lambda term: (-term.importance, term.bits))

    def _write(self, bits: tuple[int, ...], values: tuple[int, ...]) -> str:
        """Write an AND with one condition for each column."""
        encoder, conditions = self.encoder_, []
        demands = dict(zip(bits, values, strict=True))
        for column in np.unique(encoder.bit_columns_[list(bits)]).tolist():
            own = np.flatnonzero(encoder.bit_columns_ == column).tolist()
            name = encoder.bit_names(own)[0]
            if len(own) == 1 and name.isidentifier():
                conditions.append(name if demands[own[0]] else f"NOT {name}")
            else:
                conditions.append(encoder.describe(column, [demands.get(bit, -1) for bit in own]))
        return join_conditions("AND", conditions)

    def _bits_in_use(self) -> NDArray[np.intp]:
        return np.array([bit for term in self.terms_ for bit in term.bits], np.intp)

    def _predict_bits(self, packed: Packed, n_rows: int) -> Reals:
        holds = np.zeros(packed.shape[1], np.uint64)
        for term in self.terms_:
            own, packed = np.split(packed, [len(term.bits)])
            holds |= np.bitwise_and.reduce(np.where(np.array(term.values)[:, None], own, ~own))
        return self.table_.take(as_mask(holds, n_rows).view(np.uint8), axis=0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
