"""The transformer that turns a table into a few parities."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_noisy._sklearn_private import Interval
from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.learners._core import (
    CONSTRAINTS,
    BitLearner,
    Searcher,
    TrainingSet,
    join_conditions,
    known_eta,
)
from sklearn_noisy.learners.features._selection import Selection
from sklearn_noisy.learners.features._values import ParityValues
from sklearn_noisy.learners.parity import MAX_TOP
from sklearn_noisy.search import Clock, Parity, Settings

_MAX_OUTPUT_ENTRIES = 2**31  # 2 GB, and 16 GB as floats


class ParityFeatures(TransformerMixin, BitLearner):
    """Turn a table into the XORs of its bits that tell most about the labels.

    Such an XOR, or parity, lets a linear model use columns that act only together. The first
    output column is the parity that best explains the labels. Each further one best explains what a
    logistic regression on the earlier ones still gets wrong. There are always `n_components`
    columns, of which the first `n_significant_` are significant.

    Parameters
    ----------
    r : int, default=3
        The most bits in a parity.
    n_components : int, default=10
        The number of output columns, at most 10000. Times the rows, it may not exceed ``2**31``.
    eta : float or "auto", default="auto"
        The highest error rate of a parity to search for, below 0.5. A lower value saves time.
    delta : float, default=0.01
        The chance that one search misses a better parity among those that it covers.
    alpha : float, default=0.01
        The significance level. Once no further parity reaches it, the remaining columns are filled
        with those least likely to overfit: parities of the columns already found, then single bits.
    encoder : BitEncoder, default=None
        How columns become bits. By default, ``BitEncoder()``.
    max_time : float, default=60.0
        Seconds for the whole fit, as in `SparseParityClassifier`.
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
        if n_rows * int(self.n_components) > _MAX_OUTPUT_ENTRIES:
            raise ValueError(
                f"{n_rows} rows of n_components={self.n_components} would be over 2**31 output "
                f"cells. Use n_components<={_MAX_OUTPUT_ENTRIES // n_rows}, or fewer rows."
            )
        settings = Settings(
            self.r,
            eta=known_eta(self.eta),
            delta=self.delta,
            alpha=self.alpha,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        searcher = Searcher(settings, clock, rng)
        selection = Selection(training, searcher, int(self.n_components))
        coverage = selection.add_significant()
        self.n_significant_ = len(selection.chosen)
        selection.fill()
        parities = selection.chosen + [Parity((), 0.0)] * selection.n_open
        self.parities_ = [np.array(parity.bits, np.intp) for parity in parities]
        self.p_values_ = np.exp([min(0.0, parity.log_p_value) for parity in parities])
        self._values = ParityValues(training.X, [parity.bits for parity in parities])
        self.support_ = np.unique(self.encoder_.bit_columns_[self._values.bits])

        searcher.out_of_time()  # This notes whether the clock cut the last step short.
        searcher.warn_if_cut_short()
        rows = "the training rows"
        if self.n_significant_:
            rows = f"what the significant parities leave of {rows}"
        self.search_ = searcher.report(*coverage, rows=rows)

    def transform(self, X: Any) -> NDArray:
        """Compute the parities, reading only the columns behind them.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            A table with the columns seen at fit.

        Returns
        -------
        parities : ndarray of shape (n_samples, n_components)
            Zeros and ones as uint8. If a parity needs a cell that is missing, or is a text not seen
            at fit, its value there is the chance that it is 1, given how often the column had each
            value at fit. The result is then float64. It never holds NaN.
        """
        check_is_fitted(self)
        return self._values.of(self.encoder_.read_bits(X, self._values.bits))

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
