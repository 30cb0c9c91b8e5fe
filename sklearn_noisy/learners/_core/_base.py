"""What every learner shares: parameters, encoding, labels, and the classifier methods."""

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from sklearn_noisy._bits import unpack_columns
from sklearn_noisy._sklearn_private import Interval, StrOptions, check_sample_weight, fit_context
from sklearn_noisy._weights import row_counts
from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.search import Clock, running_clock

MAX_CLASSES = 1024

# Constraints on the parameters that mean the same in every learner.
CONSTRAINTS: dict[str, list[Any]] = {
    "r": [Interval(Integral, 1, None, closed="left")],
    "eta": [StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="left")],
    "delta": [Interval(Real, 1e-12, 1, closed="left")],
    "alpha": [Interval(Real, 0, 1, closed="right")],
    "max_time": [Interval(Real, 0, None, closed="neither")],
    "n_jobs": [
        Interval(Integral, 1, None, closed="left"),
        Interval(Integral, None, -1, closed="right"),
        None,
    ],
    "random_state": ["random_state"],
    "verbose": ["verbose"],
}


class NothingFoundWarning(UserWarning):
    """No set of columns explains the labels significantly, so the model predicts the prior.

    Examples
    --------
    >>> import warnings
    >>> from sklearn_noisy import NothingFoundWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", NothingFoundWarning)
    """


class Training(NamedTuple):
    """A checked and encoded training set."""

    encoder: BitEncoder
    packed: NDArray[np.uint64]
    classes: NDArray
    labels: NDArray[np.intp]  # positions in `classes`
    weights: NDArray[np.float64] | None

    def row_counts(self) -> NDArray[np.float64]:
        """Return how many rows each row counts as in a significance test."""
        return np.ones(len(self.labels)) if self.weights is None else row_counts(self.weights)


def encode_training_set(X: Any, y: Any, sample_weight: ArrayLike | None) -> Training:
    """Check the arguments of `fit`, and turn the table into bits and the labels into numbers."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    encoder = BitEncoder()
    packed, n_rows = encoder.fit_packed(X, sample_weight)
    y = _check_labels(y)
    if len(y) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{n_rows}, {len(y)}]"
        )
    classes, labels = np.unique(y, return_inverse=True)
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes)} classes, but the limit is {MAX_CLASSES}, as each needs its own "
            "search. Is it an identifier, or a measurement that should be binned?"
        )
    weights = None
    if sample_weight is not None:
        weights = check_sample_weight(sample_weight, y, dtype=np.float64, ensure_non_negative=True)
    if np.count_nonzero(np.bincount(labels, weights)) < 2:
        raise ValueError("y has only one class with any weight; at least two are needed.")
    return Training(encoder, packed, classes, labels, weights)


def _check_labels(y: Any) -> NDArray:
    """Return labels as a flat array of the type that they have, none of them missing."""
    missing = ValueError("y contains missing values (NaN or None). Drop those rows.")
    if np.ma.is_masked(y):
        raise missing
    dtype = getattr(y, "dtype", None)
    if isinstance(y, list | tuple) or getattr(dtype, "kind", None) == "T":
        y = np.array(y, dtype=object)  # Beside text, numpy would turn NaN into a class "nan".
    elif hasattr(dtype, "na_value"):  # scikit-learn would read nullable integers as floats.
        y = y.to_numpy()
    y = column_or_1d(y, warn=True)
    if y.dtype == object:
        distinct = set(y)
        # None equals itself, NaN does not, and pandas.NA will not say.
        if any(x is None or str(x == x) != "True" for x in distinct):
            raise missing
        n_texts = sum(isinstance(x, str) for x in distinct)
        if 0 < n_texts < len(distinct):
            raise ValueError("y mixes text with other labels. Convert it to one type.")
        if not n_texts or dtype is None:
            y = np.array(y.tolist())
    if y.dtype.kind == "f" and np.isnan(y).any():
        raise missing
    if y.dtype.kind not in "biu":
        check_classification_targets(y)
    return y


def new_generator(random_state: Any) -> np.random.Generator:
    """Return the search's generator for a `random_state` parameter."""
    if isinstance(random_state, Integral):  # Seeding a RandomState takes as long as a small fit.
        return np.random.default_rng(int(random_state))
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))


def known_eta(eta: float | str) -> float | None:
    """Return the `eta` parameter as the search takes it."""
    return None if isinstance(eta, str) else float(eta)


def parity_values(packed: NDArray[np.uint64], n_rows: int) -> NDArray[np.uint8]:
    """Return the XOR of packed columns on each row."""
    return unpack_columns(np.bitwise_xor.reduce(packed, keepdims=True), n_rows)[:, 0]


def join_conditions(operator: str, parts: list[str]) -> str:
    """Join conditions, with brackets round all but plain names."""
    enclosed = (part if part.removeprefix("NOT ").isidentifier() else f"({part})" for part in parts)
    return parts[0] if len(parts) == 1 else f" {operator} ".join(enclosed)


def xor_formula(encoder: BitEncoder, bits: Sequence[int] | NDArray) -> str:
    """Write a parity with the names of its bits."""
    return join_conditions("XOR", encoder.bit_names(bits))


def warn_out_of_time(max_time: float, detail: str = "") -> None:
    """Say that the clock, and not the search, ended a fit."""
    warnings.warn(
        f"The search reached max_time={max_time:g} s and returned the best result so far, which "
        f"may differ from run to run. Raise max_time, or lower r or eta. {detail}".rstrip(),
        ConvergenceWarning,
        stacklevel=5,
    )


class BitLearner(BaseEstimator, metaclass=ABCMeta):
    """An estimator that encodes any table as bits, and searches them under one time limit."""

    max_time: float
    random_state: Any

    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Search the table for columns that explain the labels.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The table: bits, numbers or text, with or without missing cells. See `BitEncoder`.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Whole numbers are row counts. Other weights are scale-free, and count as
            ``sum(w)**2 / sum(w**2)`` rows in significance tests. To weight classes, use
            weights that are not whole, or they will pass for further evidence.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self.__dict__.pop("support_", None)  # A refit that fails must not leave half of each model.
        with running_clock(self.max_time) as clock:
            training = encode_training_set(X, y, sample_weight)
            self.encoder_, self.classes_ = training.encoder, training.classes
            self.n_features_in_ = training.encoder.n_features_in_
            self.__dict__.pop("feature_names_in_", None)
            if hasattr(training.encoder, "feature_names_in_"):
                self.feature_names_in_ = training.encoder.feature_names_in_
            self._fit_bits(training, clock, new_generator(self.random_state))
        return self

    @abstractmethod
    def _fit_bits(self, training: Training, clock: Clock, rng: np.random.Generator) -> None:
        """Set the fitted attributes that are particular to the learner."""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags


class BitClassifier(ClassifierMixin, BitLearner):
    """A `BitLearner` that predicts from class probabilities."""

    @abstractmethod
    def _probabilities(self, X: Any) -> NDArray[np.float64]:
        """Return class probabilities, reading only the bits in use."""

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Estimate the probability of each label, noise included.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            A table with the columns seen at fit.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        check_is_fitted(self)
        return self._probabilities(X)

    def predict(self, X: Any) -> NDArray:
        """Predict the likeliest label.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            A table with the columns seen at fit.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Members of `classes_`.
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return the log odds of ``classes_[1]`` or, with more classes, each log probability.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            A table with the columns seen at fit.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            Larger for likelier classes.
        """
        logs = np.log(np.maximum(self.predict_proba(X), np.finfo(float).tiny))
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs
