"""The interactions that the parity search finds, as columns for any other model."""

import itertools
import math
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_noisy._bits import unpack_columns
from sklearn_noisy._sklearn_private import Interval
from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.learners._core import (
    CONSTRAINTS,
    BitLearner,
    Coverage,
    Searcher,
    TrainingSet,
    group_rows,
    join_conditions,
    known_eta,
    xor_columns,
)
from sklearn_noisy.learners.parity import MAX_TOP, CutSearch
from sklearn_noisy.search import Clock, Parity, Settings, size_penalties

# Fractions of the budget. Only the first parity is worth a long search.
_FIRST_FRACTION = 0.5
_NEXT_FRACTION = 0.1
_FILLING_FRACTION = 0.025
_N_PARTS = 64
_MANY_FINDS = 1000
_MAX_OUTPUT_CELLS = 2**31  # 2 GB, and 16 GB once the next model reads them as floats


class ParityFeatures(TransformerMixin, BitLearner):
    """Hand the interactions in a table, as XORs of named bits, to another model.

    The first column is the parity that best explains the labels. Each further one best explains
    what a logistic regression on the earlier ones leaves, so that it is no near copy of them. The
    output always has `n_components` columns; `p_values_` tells which of them are significant.

    Parameters
    ----------
    r : int, default=3
        The most bits in a parity.
    n_components : int, default=10
        The number of output columns, at most 10000. Times the rows, it may not exceed ``2**31``.
    eta : float or "auto", default="auto"
        The highest error rate of a parity to search for, below 0.5. It bounds effort only.
    delta : float, default=0.01
        The chance that one search misses a better parity among those that it covers.
    alpha : float, default=0.01
        The significance level. Once no further parity reaches it, the remaining columns are filled
        with those least likely to overfit: parities of the columns already found, then single bits.
    encoder : BitEncoder, default=None
        How columns become bits. By default, ``BitEncoder()``.
    max_time : float, default=60.0
        Seconds for the whole fit, as in `NoisyJuntaClassifier`.
    n_jobs : int, default=None
        The number of joblib workers. The result does not depend on it.
    random_state : int, RandomState instance or None, default=None
        Seeds the searches.
    verbose : int, default=0
        Whether to show a progress bar for each search.

    Attributes
    ----------
    parities_ : list of n_components ndarrays
        The bits of each output column, among those of `encoder_`. If `X` has too few different
        parities, the last are empty, and their columns are 0.
    p_values_ : ndarray of shape (n_components,)
        Each column's p-value given the significant ones before it, corrected for all parities.
    n_significant_ : int
        How many columns, the first ones, are significant.
    support_ : ndarray of shape (n_used,)
        The sorted indices of the input columns behind the output.
    search_ : SearchReport
        What the last search for a significant parity ruled out, and the effort of the whole fit.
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
    >>> from sklearn_noisy import ParityFeatures
    >>> from sklearn_noisy.datasets import make_sparse_parity
    >>> X, y = make_sparse_parity(1000, 50, r=3, random_state=0)
    >>> features = ParityFeatures(n_components=4, random_state=0).fit(X, y)
    >>> features.get_feature_names_out()[0], features.n_significant_
    ('x10 XOR x11 XOR x28', 1)
    >>> features.transform(X).shape
    (1000, 4)
    """

    _parameter_constraints: ClassVar[dict] = {
        **CONSTRAINTS,
        "n_components": [Interval(Integral, 1, MAX_TOP, closed="both")],
    }

    def __init__(
        self,
        r: int = 3,
        *,
        n_components: int = 10,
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
        self.n_components = n_components
        self.eta = eta
        self.delta = delta
        self.alpha = alpha
        self.encoder = encoder
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit_bits(self, training: TrainingSet, clock: Clock, rng: np.random.Generator) -> None:
        n_rows = len(training.labels)
        if n_rows * int(self.n_components) > _MAX_OUTPUT_CELLS:
            raise ValueError(
                f"{n_rows} rows of n_components={self.n_components} would be over 2**31 output "
                f"cells. Use n_components<={_MAX_OUTPUT_CELLS // n_rows}, or fewer rows."
            )
        settings = Settings(
            self.r, known_eta(self.eta), self.delta, self.alpha, n_jobs=self.n_jobs,
            verbose=self.verbose,
        )  # fmt: skip
        searcher = Searcher(settings, clock, rng)
        selection = _Selection(training, searcher, int(self.n_components))
        coverage = selection.add_significant()
        self.n_significant_ = len(selection.chosen)
        selection.fill()
        parities = selection.chosen + [Parity((), 0.0)] * selection.room
        self.parities_ = [np.array(parity.bits, np.intp) for parity in parities]
        self.p_values_ = np.exp([min(0.0, parity.log_p_value) for parity in parities])
        self.support_ = np.unique(self.encoder_.bit_columns_[np.concatenate(self.parities_)])
        searcher.out_of_time()
        searcher.warn_if_cut_short()
        rows = (
            "what the significant parities leave of " * bool(self.n_significant_)
            + "the training rows"
        )
        self.search_ = searcher.report(*coverage, rows=rows)

    def transform(self, X: Any) -> NDArray[np.uint8]:
        """Compute the parities, reading only the columns behind them.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            A table with the columns seen at fit.

        Returns
        -------
        parities : ndarray of shape (n_samples, n_components)
            Zeros and ones as uint8.
        """
        check_is_fitted(self)
        packed, n_rows = self.encoder_.transform_packed(X, np.concatenate(self.parities_))
        groups = np.split(packed, np.cumsum([len(bits) for bits in self.parities_[:-1]], dtype=int))
        return unpack_columns(np.array([np.bitwise_xor.reduce(group) for group in groups]), n_rows)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray:
        """Name the parities, as in ``smoker XOR (snp>=1)``.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Column names. By default, those seen at fit, or else ``x0``, ``x1`` and so on.

        Returns
        -------
        names : ndarray of str objects
            One name a column. An empty parity is ``unused`` and its position.
        """
        check_is_fitted(self)
        bit_names = self.encoder_.get_feature_names_out(input_features)
        names = [
            join_conditions("XOR", bit_names[bits].tolist()) or f"unused{position}"
            for position, bits in enumerate(self.parities_)
        ]
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags


class _Selection:
    """Chooses parities, no two of them equal or opposite on the training rows."""

    def __init__(self, training: TrainingSet, searcher: Searcher, n_wanted: int) -> None:
        self.training, self.searcher, self.n_wanted = training, searcher, n_wanted
        self.usable, self.n_contrasts = training.X.usable, len(training.scored_classes)
        self.chosen: list[Parity] = []
        self._contrasts = training.contrasts
        self._seen: set[bytes] = set()
        self._is_new(())

    @property
    def room(self) -> int:
        return self.n_wanted - len(self.chosen)

    def add_significant(self) -> Coverage:
        """Add the best parity of what is unexplained while it is significant. Return `coverage`."""
        fraction, level = _FIRST_FRACTION, self.searcher.settings.alpha / self.n_contrasts
        while True:
            found = self._search(fraction, self.usable, alpha=level)
            coverage = self.searcher.coverage()
            found = self._shortened(found[0]) if found else []
            found = self._with_better_cuts(found[:1], level) + found
            if not self._take(found, 1) or not self.room:
                return coverage
            self._refit()
            if self.searcher.exhausted:
                return Coverage(False, {})
            fraction = _NEXT_FRACTION

    def _shortened(self, parity: Parity) -> list[Parity]:
        """Rank the significant parts of a parity, where each bit must earn a factor of `alpha`.

        Of many rare bits, one always improves a real parity a little.
        """
        log_alpha = math.log(self.searcher.settings.alpha)
        parts = self._search(
            _FILLING_FRACTION, np.array(parity.bits), top=_N_PARTS, alpha=1.0, eta=None, verbose=0
        )
        parts = [part for part in parts if part.log_p_value <= log_alpha]
        return sorted([parity, *parts], key=lambda p: p.log_p_value - log_alpha * len(p.bits))

    def _with_better_cuts(self, found: list[Parity], level: float) -> list[Parity]:
        """Rank a find with its cuts moved, and the levels that are significant, for all classes."""
        X, r, clock = self.training.X, self.searcher.settings.r, self.searcher.clock
        if not len(X.coarse_columns):
            return []
        for_classes = math.log(self.n_contrasts)
        found = [Parity(bits, log_p - for_classes) for bits, log_p in found]
        better = [
            Parity(bits, log_p + for_classes)
            for contrast in self._contrasts()
            for bits, log_p in CutSearch(X, contrast, r, clock).improve(found, level)
        ]
        return sorted(better, key=lambda parity: parity.log_p_value)

    def fill(self) -> None:
        """Fill up with weak parities.

        The best of many chance parities fits well enough to mislead a model, so beside a real find
        they come from as few candidates as possible.
        """
        r, column_of = self.searcher.settings.r, self.training.X.column_of
        pools = [(self.usable, r), (self.usable, 1)]
        if self.chosen:
            columns = column_of[[bit for parity in self.chosen for bit in parity.bits]]
            pools = [(self.usable[np.isin(column_of[self.usable], columns)], r), *pools[::-1]]
        self._fill_from(pools)
        if self.chosen:  # An exact fit leaves no rows to rank by, and nothing to be significant.
            self._contrasts, n_tested = self.training.contrasts, len(self.chosen)
            self._fill_from(pools)
            self.chosen[n_tested:] = [Parity(bits, 0.0) for bits, _ in self.chosen[n_tested:]]

    def _fill_from(self, pools: list[tuple[NDArray[np.intp], int | None]]) -> None:
        # Finds that repeat an earlier one are of no use, so more may have to be asked for.
        tops = 2 * self.n_wanted, max(_MANY_FINDS, 2 * self.n_wanted)
        for (among, r), top in itertools.product(pools, tops):
            if self.room and len(among):
                changes = {"r": r, "top": top, "alpha": math.inf, "eta": None, "verbose": 0}
                self._take(self._search(_FILLING_FRACTION, among, **changes), self.room)

    def _search(self, fraction: float, among: NDArray[np.intp], **changes: Any) -> list[Parity]:
        """Search some bits, and correct the p-values for all bits and classes."""
        X, effort = self.training.X, fraction * self.searcher.budget
        found = self.searcher.search(
            X.bit_matrix if among is self.usable else X.packed,
            self._contrasts(),
            effort,
            n_contrasts=self.n_contrasts,
            among=None if among is self.usable else among,
            **changes,
        )
        longest = max((len(parity.bits) for parity in found), default=0)
        extra = size_penalties(len(self.usable), longest)[1:] + math.log(self.n_contrasts)
        extra -= size_penalties(len(among), longest)[1:]
        return [Parity(bits, log_p + extra[len(bits) - 1]) for bits, log_p in found]

    def _take(self, found: list[Parity], most: int) -> int:
        """Choose the first `most` parities that are new, and return how many there were."""
        new = (parity for parity in found if self._is_new(parity.bits))
        taken = list(itertools.islice(new, most))
        self.chosen += taken
        return len(taken)

    def _is_new(self, bits: tuple[int, ...]) -> bool:
        n_seen = len(self._seen)
        self._seen.add(self.training.X.signature(bits))
        return len(self._seen) > n_seen

    def _refit(self) -> None:
        """Fit the chosen parities to the labels, with equal rows merged."""
        X = self.training.X
        packed = xor_columns(X.packed, [parity.bits for parity in self.chosen])
        cells = group_rows(packed, X.n_rows)
        counts, inputs = self.training.class_counts(*cells), cells.patterns(packed)
        places, labels = np.nonzero(counts)
        model = LogisticRegression(C=100, solver="newton-cg", tol=1e-6)
        model.fit(inputs[places], labels, counts[places, labels])
        chances = np.zeros(counts.shape)
        chances[:, model.classes_] = model.predict_proba(inputs)
        self._contrasts = lambda: self.training.unexplained(cells.of_row, chances)
