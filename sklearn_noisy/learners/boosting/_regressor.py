"""A real target as a boosted sum of parities."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_array, column_or_1d

from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.learners._core import (
    EncodedTable,
    Packed,
    Reals,
    Searcher,
    encode_table,
    warn_nothing_found,
)
from sklearn_noisy.learners.boosting._additive import AdditiveBooster
from sklearn_noisy.learners.boosting._base import BOOSTING_CONSTRAINTS, BoostedParities, write_sum
from sklearn_noisy.learners.boosting._likelihoods import NormalErrors
from sklearn_noisy.learners.boosting._sum import Sum
from sklearn_noisy.search import Clock, Settings


class _Measurements(NamedTuple):
    """An encoded table with a real target."""

    X: EncodedTable
    y: Reals


class BoostedParityRegressor(RegressorMixin, BoostedParities):
    """Predict a number from a sum of readable terms, which include XORs of columns.

    This is the additive booster of `BoostedParityClassifier` with a squared error. It finds columns
    that act only together, and stops by itself when it finds nothing more.

    Parameters
    ----------
    r : int, default=3
        The most bits in an XOR that is found from scratch. The booster can also extend the terms
        that it has, by up to ``r - 1`` bits at a time.
    n_estimators : int, default=100
        The most rounds. A round adds several terms.
    alpha : float, default=0.05
        The significance level that a term must reach to bring a new column into the model,
        corrected for all terms tried. Pooled terms need not reach it.
    encoder : BitEncoder, default=None
        How columns become bits. By default, ``BitEncoder()``.
    max_time : float, default=60.0
        Seconds for the whole fit, as in `BoostedParityClassifier`.
    n_jobs : int, default=None
        The number of joblib workers in each search. The result does not depend on it.
    random_state : int, RandomState instance or None, default=None
        Seeds the searches.
    verbose : int, default=0
        Whether to show a progress bar over the rounds.

    Attributes
    ----------
    terms_ : list of named tuples
        The terms, most important first, as in `BoostedParityClassifier`. Each `coef` is in the
        units of the target, and each `label` is None.
    intercept_ : float
        The constant to which the terms are added.
    formula_ : str
        The whole model in column names. ``[a XOR b]`` is +1 where the XOR holds and -1
        elsewhere, and ``[age from 20 to 60]`` rises from -1 to +1 over that range.
    support_ : ndarray of shape (n_used,)
        The sorted indices of the input columns that the model reads, in pooled terms too.
    feature_importances_ : ndarray of shape (n_features_in_,)
        The standard deviation that each term adds, divided equally among its columns. They sum
        to 1.
    noise_scale_ : float
        The estimated standard deviation of what the model leaves unexplained.
    n_estimators_ : int
        The number of rounds that were run.
    encoder_ : BitEncoder
        How the columns became bits.
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if they were all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_noisy import BoostedParityRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.integers(2, size=(1000, 50))
    >>> y = 4.0 * (X[:, 3] ^ X[:, 7]) - 2.0 * (X[:, 0] ^ X[:, 1] ^ X[:, 2]) + rng.normal(size=1000)
    >>> model = BoostedParityRegressor(random_state=0).fit(X, y)
    >>> [(term.formula, round(term.coef)) for term in model.terms_]
    [('x3 XOR x7', 2), ('x0 XOR x1 XOR x2', -1)]
    """

    _parameter_constraints: ClassVar[dict] = BOOSTING_CONSTRAINTS

    def __init__(
        self,
        r: int = 3,
        *,
        n_estimators: int = 100,
        alpha: float = 0.05,
        encoder: BitEncoder | None = None,
        max_time: float = 60.0,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.r = r
        self.n_estimators = n_estimators
        self.alpha = alpha
        self.encoder = encoder
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _encode(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> _Measurements:
        if y is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        if np.ma.is_masked(y):
            raise ValueError("y contains masked values. Drop those rows.")
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        y = column_or_1d(y, warn=True)
        return _Measurements(encode_table(X, sample_weight, self.encoder, y), y)

    def _fit_bits(self, training: _Measurements, clock: Clock, rng: np.random.Generator) -> None:
        X, rows = training.X.merged(training.y)
        centre, unit = _standard_units(training.y[rows], X.weights)
        make_likelihood = partial(NormalErrors, (training.y[rows] - centre) / unit)
        searcher = Searcher(Settings(self.r, n_jobs=self.n_jobs), clock, rng)
        booster = AdditiveBooster(X, make_likelihood, searcher, self.alpha, with_products=True)
        self._boost(booster, searcher)
        self._stages = [
            stage._replace(coefs=unit * stage.coefs, intercepts=centre + unit * stage.intercepts)
            for stage in self._stages
        ]
        model = self._stages[-1]
        self.intercept_, self.noise_scale_ = float(model.intercepts[0]), unit * model.noise
        self._set_terms(self._describe_sum(model, X, [None]))
        self.formula_ = write_sum("y", self.intercept_, self.terms_)

        searcher.warn_if_cut_short()
        if not self.terms_:
            warn_nothing_found(searcher.explain_nothing("parity", fallback="mean"), X)

    def _predict_stage(
        self, stage: Sum, bits: NDArray[np.intp], packed: Packed, n_rows: int
    ) -> Reals:
        return stage.scores(bits, packed, n_rows)[0]

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Predict the target.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            A table with the columns seen at fit.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The value of `formula_`.
        """
        return self._predict(X)

    def staged_predict(self, X: Any) -> Iterator[NDArray[np.float64]]:
        """Predict the target after each round.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            A table with the columns seen at fit.

        Yields
        ------
        y : ndarray of shape (n_samples,)
            The last is that of `predict`, even if there was no round.
        """
        yield from self._staged(X)


def _standard_units(y: Reals, weights: Reals) -> tuple[float, float]:
    """Return the mean and the standard deviation, which is 1 for a constant."""
    if y.min() == y.max():
        return float(y[0]), 1.0
    largest = np.abs(y).max()  # Squares of very large or small targets would overflow or vanish.
    mean = np.average(y / largest, weights=weights)
    variance = np.average((y / largest - mean) ** 2, weights=weights)
    return float(largest * mean), float(largest * variance**0.5)
