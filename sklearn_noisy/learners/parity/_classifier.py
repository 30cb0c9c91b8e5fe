"""The classifier whose model is one parity."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from sklearn_noisy._sklearn_private import StrOptions
from sklearn_noisy._structure import ColumnFunction
from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.learners._core import (
    BitClassifier,
    Packed,
    Reals,
    TrainingSet,
    known_eta,
    parity_values,
    truth_table_bits,
    warn_nothing_found,
    warn_out_of_time,
    warn_truth_table,
)
from sklearn_noisy.learners.parity._missing import gap_bits
from sklearn_noisy.learners.parity._ranking import (
    PARITY_CONSTRAINTS,
    rank_parities,
    signed_formula,
)
from sklearn_noisy.search import Clock, Settings, training_error


class SparseParityClassifier(BitClassifier):
    """Find the few columns whose XOR gives a binary label, when some labels are wrong.

    The XOR of some bits is called their parity. Parities are ranked by the p-value of Fisher's
    exact test, corrected for the number tried, so a longer one wins only by fitting clearly better.
    The thresholds of numeric columns are then moved to where they fit best. If no parity is
    significant, the model predicts the class frequencies and warns.

    Parameters
    ----------
    r : int or None, default=3
        The most bits in the parity. None allows any number.
    eta : float or "auto", default="auto"
        The highest rate of wrong labels to search for, below 0.5. A lower value saves time, and a
        noisier parity is still kept if the search meets it. "auto" goes as high as a significant
        parity could.
    delta : float, default=0.01
        The chance of missing a better parity among those that `search_` lists as ruled out. It
        holds for any `X`, and wherever the wrong labels are.
    alpha : float, default=0.01
        The significance level: at most this fraction of fits to random labels report a parity.
    stop : {"best", "first"}, default="best"
        After a find, "best" goes on to rule out better parities. "first" stops at the first
        significant parity within `eta`, after trying to add, drop or swap single bits.
    algorithm : str, default="auto"
        By default the cheapest method is chosen. Otherwise one of "scan", "transform" (for at most
        24 bits), "collisions", "elimination", "decoding" (for long parities at low noise) and "bkw"
        (for many rows at high noise).
    encoder : BitEncoder, default=None
        How columns become bits. By default, ``BitEncoder()``.
    max_time : float, default=60.0
        Seconds for the fit, not counting compilation on first use. The search plans work that takes
        a third of this on one core of a recent machine, so that a seed gives the same result on any
        machine. If the time runs out first, it returns the best parity so far with a
        ``ConvergenceWarning``.
    n_jobs : int, default=None
        The number of joblib workers, which are threads unless ``parallel_config`` says otherwise.
        The result does not depend on it.
    random_state : int, RandomState instance or None, default=None
        Seeds the search.
    verbose : int, default=0
        Whether to show a progress bar with the time left.

    Attributes
    ----------
    support_ : ndarray of shape (n_used,)
        The sorted indices of the input columns in the parity. Empty if nothing was found.
    parity_bits_ : ndarray of shape (n_bits,)
        The parity's bits among those of `encoder_`.
    formula_ : str
        The parity in column names, negated where needed so that true points to ``classes_[1]``.
    eta_ : float
        The fraction of training labels that disagree with `formula_`, on the rows where none of its
        cells is missing. With unbalanced labels, it can exceed 0.5 for a significant parity.
    p_value_ : float
        The p-value on the same rows, corrected for all parities tried. 1 if nothing was found.
    search_ : SearchReport
        Which other parities were ruled out. ``search_.complete`` tells whether all were.
    table_ : ndarray of shape (2, 2)
        The class probabilities where the XOR is 0 and where it is 1.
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
    >>> from sklearn_noisy import SparseParityClassifier
    >>> from sklearn_noisy.datasets import make_sparse_parity
    >>> X, y, truth = make_sparse_parity(1000, 500, r=4, return_truth=True, random_state=0)
    >>> model = SparseParityClassifier(r=4, random_state=0).fit(X, y)
    >>> model.support_.tolist() == truth.support.tolist(), model.search_.complete
    (True, True)
    """

    _averages_missing = True
    _parameter_constraints: ClassVar[dict] = {
        **PARITY_CONSTRAINTS,
        "stop": [StrOptions({"best", "first"})],
    }

    def __init__(
        self,
        r: int | None = 3,
        *,
        eta: float | str = "auto",
        delta: float = 0.01,
        alpha: float = 0.01,
        stop: str = "best",
        algorithm: str = "auto",
        encoder: BitEncoder | None = None,
        max_time: float = 60.0,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.r = r
        self.eta = eta
        self.delta = delta
        self.alpha = alpha
        self.stop = stop
        self.algorithm = algorithm
        self.encoder = encoder
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit_bits(self, training: TrainingSet, clock: Clock, rng: np.random.Generator) -> None:
        settings = Settings(
            self.r,
            eta=known_eta(self.eta),
            delta=self.delta,
            alpha=self.alpha,
            stop=self.stop,
            algorithm=self.algorithm,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        found, self.search_ = rank_parities(training, settings, clock, rng)
        bits, log_p_value = found[0] if found else (_truth_table_parity(training, self.r), 0.0)
        self.parity_bits_ = np.array(bits, dtype=np.intp)
        self.p_value_ = math.exp(log_p_value)

        counts = _fit_counts(training, self.parity_bits_)
        self.eta_, negated = training_error(counts)
        self.table_ = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
        self.formula_ = signed_formula(self.encoder_.bit_names(self.parity_bits_), negated)
        self.support_ = np.unique(self.encoder_.bit_columns_[self.parity_bits_])

        if self.search_.timed_out:
            warn_out_of_time(self.max_time, str(self.search_))
        if bits and not found:
            warn_truth_table(self.alpha)
        if not bits:
            warn_nothing_found(self._explain_nothing_found(len(training.X.usable)), training.X)

    def _explain_nothing_found(self, n_bits: int) -> str:
        if not n_bits:
            return "No column of X varies, so the model predicts the prior."
        may_help = {
            "max_time": not self.search_.complete,
            "r": self.search_.complete and (self.r or n_bits) < n_bits,
            "eta": self.search_.complete and self.eta != "auto",
            "the number of rows (see rows_needed)": True,
        }
        return (
            f"No parity is significant at alpha={self.alpha:g}, so the model predicts the prior. "
            f"{self.search_} Raise {' or '.join(name for name in may_help if may_help[name])}."
        )

    def _bits_in_use(self) -> NDArray[np.intp]:
        return self.parity_bits_

    def _predict_bits(self, packed: Packed, n_rows: int) -> Reals:
        return self.table_.take(parity_values(packed, n_rows), axis=0)

    def _structure(self) -> ColumnFunction:
        return super()._structure()._replace(is_parity=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _fit_counts(training: TrainingSet, bits: NDArray[np.intp]) -> Reals:
    """Add up the weights by the parity's value and by class, on the rows where it has a value."""
    X = training.X
    weights = X.weights * X.known(gap_bits(X, bits.tolist()))
    values = parity_values(X.packed[bits], X.n_rows)
    return training.class_counts(values, 2, weights if weights.any() else X.weights)


def _truth_table_parity(training: TrainingSet, r: int | None) -> tuple[int, ...]:
    """Return the parity that fits a complete truth table exactly, if there is one."""
    bits = truth_table_bits(training)
    is_exact = np.count_nonzero(_fit_counts(training, bits)) == 2
    return tuple(bits.tolist()) if is_exact and (r is None or len(bits) <= r) else ()
