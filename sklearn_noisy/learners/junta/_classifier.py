"""The label as any function of a few columns."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._weights import are_counts
from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.learners._core import (
    CONSTRAINTS,
    BitClassifier,
    BitSet,
    Packed,
    Reals,
    Searcher,
    TrainingSet,
    at_face_value,
    known_eta,
    truth_table_bits,
    warn_nothing_found,
    warn_truth_table,
)
from sklearn_noisy.learners.junta._climb import MAX_TABLE_SIZE
from sklearn_noisy.learners.junta._evidence import Evidence
from sklearn_noisy.learners.junta._formula import write_formula
from sklearn_noisy.learners.junta._search import JuntaSearch
from sklearn_noisy.learners.junta._table import (
    Axis,
    average_over_missing,
    importances,
    locate,
    smooth,
)
from sklearn_noisy.search import Clock, Settings


class NoisyJuntaClassifier(BitClassifier):
    """Find the few columns that decide a noisy label, by any rule, and tabulate that rule.

    The classifier finds the columns even if none of them tells anything alone, as in an XOR. It
    ranks sets of columns by a p-value against "the label is independent of the features", which is
    corrected for all the sets that it could have chosen. If no set is significant, the model
    predicts the class frequencies, with a `NothingFoundWarning`.

    Parameters
    ----------
    r : int, default=5
        The most input columns in the table. ``2**r`` times the number of classes may not exceed
        ``2**22``, unless `X` has so few columns that no table could.
    eta : float or "auto", default="auto"
        The highest rate of wrong labels to search for, below 0.5. A lower value only saves time.
        "auto" goes as high as anything could be significant.
    delta : float, default=0.01
        The chance that a search misses a parity that `search_` reports as ruled out.
    alpha : float, default=0.01
        The significance level: the greatest chance of reporting a column for random labels. Each
        further column must also lower the p-value by this factor.
    encoder : BitEncoder, default=None
        How the columns become bits. A clone of it is fitted. By default, ``BitEncoder()``.
    max_time : float, default=60.0
        Seconds for the whole fit, which may be infinite. The searches plan on a third of this on
        one core of a recent machine, so that a seed gives the same result everywhere. Most of that
        goes to finding the first columns, if they are hard to find. If the clock runs out all the
        same, the model is the best so far, with a ``ConvergenceWarning``.
    n_jobs : int, default=None
        The number of joblib workers. The result does not depend on it.
    random_state : int, RandomState instance or None, default=None
        Seeds the searches.
    verbose : int, default=0
        Whether to show a progress bar for each search of the whole table.

    Attributes
    ----------
    support_ : ndarray of shape (n_used,)
        The sorted indices of the input columns in the table. Empty if nothing was found.
    levels_ : list of n_used lists of str
        For each of those columns, the conditions that part it, such as ``"snp=1"``. Values that the
        labels give no reason to tell apart share a level. Missing cells have the last.
    table_ : ndarray of shape (*n_levels, n_classes)
        Smoothed class probabilities. ``table_[i, j]`` belongs to the rows that meet
        ``levels_[0][i]`` and ``levels_[1][j]``.
    counts_ : ndarray of shape (*n_levels, n_classes)
        The training rows, or their weight, in each cell and class.
    formula_ : str
        The condition under which the table predicts ``classes_[1]``. With more classes, it has a
        line ``label IF ...`` for each. If one class is the likeliest everywhere, it says where
        another is likelier than elsewhere, as in ``P(1) > 0.2 IF a AND b``. A part that is too long
        to read is written ``TABLE(...)``.
    eta_ : float
        The fraction of training labels that disagree with the prediction.
    p_value_ : float
        The corrected p-value, or 1 if nothing was significant.
    feature_importances_ : ndarray of shape (n_features_in_,)
        The log likelihood that the table would lose without each column, scaled to add up to 1.
    search_ : SearchReport
        Which further XORs were ruled out, and whether that is all of them (``search_.complete``).
        Printing it says so in words. ``search_.left_out`` is an XOR that is significant but has no
        place in the table, or None.
    encoder_ : BitEncoder
        How the columns became bits, with the cuts and levels that the labels called for.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if they were all strings.

    Examples
    --------
    >>> from sklearn_noisy import NoisyJuntaClassifier
    >>> from sklearn_noisy.datasets import make_junta
    >>> rule = [0, 0, 0, 1, 1, 1, 1, 0]
    >>> X, y = make_junta(1000, 50, r=3, table=rule, eta=0.2, random_state=0)
    >>> model = NoisyJuntaClassifier(random_state=0).fit(X, y)
    >>> model.formula_
    'x10 XOR (x11 AND x28)'
    >>> model.levels_[0], model.table_.shape
    (['x10=0', 'x10=1'], (2, 2, 2, 2))
    """

    _parameter_constraints: ClassVar[dict] = CONSTRAINTS

    def __init__(
        self,
        r: int = 5,
        *,
        eta: float | str = "auto",
        delta: float = 0.01,
        alpha: float = 0.01,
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
        self.encoder = encoder
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit_bits(self, training: TrainingSet, clock: Clock, rng: np.random.Generator) -> None:
        r = min(int(self.r), self.n_features_in_)
        _check_table_size(r, len(training.classes))
        eta = known_eta(self.eta)
        # The weakest parity that a function of r uniform bits can have errs this often.
        parity_eta = None if eta is None else 0.5 - 2.0**-r * (1 - 2 * eta)
        settings = Settings(
            r, parity_eta, self.delta, self.alpha, n_jobs=self.n_jobs, verbose=self.verbose
        )
        evidence, searcher = Evidence(training), Searcher(settings, clock, rng)
        search = JuntaSearch(evidence, searcher, r, self.alpha)
        self.search_ = search.run()
        bits, self.p_value_ = search.best, 1.0
        if search.significant:
            self.p_value_ = math.exp(evidence.log_p(bits))
        else:
            bits = frozenset(truth_table_bits(training).tolist())
            bits = bits if search.climber.fits(bits) else frozenset()
        is_truth_table = bool(bits) and not search.significant
        self._tabulate(training, bits, evidence.verdict(bits).parity, is_truth_table)
        searcher.warn_if_cut_short(str(self.search_))
        if is_truth_table:
            warn_truth_table(self.alpha)
        elif not bits:
            warn_nothing_found(self._explain_nothing_found(), training.X)

    def _tabulate(
        self, training: TrainingSet, bits: BitSet, parity: BitSet, is_truth_table: bool
    ) -> None:
        """Set the attributes that describe the table of `bits`, of which `parity` act as one."""
        X, encoder = training.X, self.encoder_
        columns = np.unique(X.column_of[list(bits)])
        self._axes = axes = [Axis.of(X, column, bits) for column in columns.tolist()]
        shape = (*(len(axis.patterns) for axis in axes), training.n_classes)
        cells = locate(axes, X.packed[self._bits_in_use()], X.n_rows)
        n_cells = math.prod(shape[:-1])
        self.counts_ = training.class_counts(cells, n_cells, X.sample_weight).reshape(shape)
        if are_counts(X.sample_weight):
            self.counts_ = self.counts_.astype(np.int64)
        counts = training.class_counts(cells, n_cells, X.weights).reshape(shape)
        trusted = at_face_value(counts) if is_truth_table else counts
        self.table_ = smooth(trusted, axes, parity)
        averaged = average_over_missing(self.table_, trusted, axes, self.alpha)

        self.levels_ = [[axis.describe(encoder, p) for p in axis.patterns] for axis in axes]
        # The formula leaves out the missing cells that tell nothing.
        worded = [a.without_missing() if i in averaged else a for i, a in enumerate(axes)]
        part = tuple(slice(len(axis.patterns)) for axis in worded)
        self.formula_ = write_formula(
            encoder, worded, self.table_[part], counts[part], self.classes_
        )
        right = np.take_along_axis(counts, self.table_.argmax(axis=-1, keepdims=True), axis=-1)
        self.eta_ = max(0.0, float(1 - right.sum() / counts.sum()))
        self.feature_importances_ = np.zeros(self.n_features_in_)
        self.feature_importances_[columns] = importances(counts)
        self.support_ = columns

    def _explain_nothing_found(self) -> str:
        remedies = "r, eta" if self.eta != "auto" else "r"
        return (
            f"No set of columns was found that is significant at alpha={self.alpha:g}, so the "
            f"model predicts the prior. {self.search_} Raise "
            f"{remedies if self.search_.complete else 'max_time'} or the number of rows."
        )

    def _bits_in_use(self) -> NDArray[np.intp]:
        return np.array([bit for axis in self._axes for bit in axis.bits], np.intp)

    def _predict_bits(self, packed: Packed, n_rows: int) -> Reals:
        cells = locate(self._axes, packed, n_rows)
        return self.table_.reshape(-1, len(self.classes_)).take(cells, axis=0)


def _check_table_size(r: int, n_classes: int) -> None:
    most = (MAX_TABLE_SIZE // n_classes).bit_length() - 1
    if r > most:
        raise ValueError(
            f"A table of {r} columns and {n_classes} classes has at least 2**{r} * {n_classes} "
            f"entries, and the limit is {MAX_TABLE_SIZE}. Use r<={most}, or "
            "BoostedParityClassifier, which keeps no table."
        )
