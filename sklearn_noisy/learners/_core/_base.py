"""What every learner shares: parameters, encoding, labels, and the classifier methods."""

import math
import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from sklearn_noisy._bits import unpack_columns
from sklearn_noisy._sklearn_private import Interval, StrOptions, fit_context
from sklearn_noisy._structure import ColumnFunction, Structured
from sklearn_noisy.encoding import HEX_ADVICE, BitEncoder
from sklearn_noisy.learners._core._cells import Packed, Reals
from sklearn_noisy.learners._core._table import EncodedTable
from sklearn_noisy.learners._core._training import encode_training_set
from sklearn_noisy.learners._core._unknown import Background
from sklearn_noisy.search import Clock

# Constraints on the parameters that mean the same in every learner.
CONSTRAINTS: dict[str, list[Any]] = {
    "r": [Interval(Integral, 1, None, closed="left")],
    "eta": [StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="left")],
    "delta": [Interval(Real, 1e-12, 1, closed="left")],
    "alpha": [Interval(Real, 0, 1, closed="right")],
    "max_time": [Interval(Real, 0, math.inf, closed="right")],
    "encoder": [BitEncoder, None],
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


def warn_nothing_found(message: str, X: EncodedTable) -> None:
    """Say that the model predicts the prior, and point out text that may be why."""
    if X.refiner.holds_hex:
        message += f" X has a column of text that is read as categories. {HEX_ADVICE}"
    warnings.warn(message, NothingFoundWarning, stacklevel=5)


def new_generator(random_state: Any) -> np.random.Generator:
    """Return the search's generator for a `random_state` parameter."""
    if isinstance(random_state, Integral):  # Seeding a RandomState takes as long as a small fit.
        return np.random.default_rng(int(random_state))
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))


def known_eta(eta: float | str) -> float | None:
    """Return the `eta` parameter as the search takes it."""
    return None if isinstance(eta, str) else float(eta)


class BitLearner(BaseEstimator, metaclass=ABCMeta):
    """An estimator that encodes any table as bits, and searches them under one time limit."""

    encoder: BitEncoder | None = None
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
            A whole number is the same as repeating the row. Repeats always shape the fitted
            probabilities, but they add to significance only in a table so narrow that rows would
            repeat anyway. Other weights act only by their ratios, and count as
            ``sum(w)**2 / sum(w**2)`` rows in significance tests.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self.__dict__.pop("support_", None)  # A refit that fails must not leave half of each model.
        clock = Clock(self.max_time)
        training = self._encode(X, y, sample_weight)
        self.encoder_ = training.X.encoder
        self.n_features_in_ = self.encoder_.n_features_in_
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(self.encoder_, "feature_names_in_"):
            self.feature_names_in_ = self.encoder_.feature_names_in_
        self._fit_bits(training, clock, new_generator(self.random_state))
        self._finish(training.X)
        return self

    def _finish(self, X: EncodedTable) -> None:
        """Keep what the fitted model needs of the training table."""

    def _encode(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Any:
        """Return what `_fit_bits` learns from: a target, and an `EncodedTable` as its `X`."""
        training = encode_training_set(X, y, sample_weight, self.encoder)
        self.classes_ = training.classes
        return training

    @abstractmethod
    def _fit_bits(self, training: Any, clock: Clock, rng: np.random.Generator) -> None:
        """Set the fitted attributes that are particular to the learner."""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags


class BitPredictor(BitLearner, Structured):
    """A `BitLearner` whose output on a row is a function of a few of its bits."""

    support_: NDArray[np.intp]
    # Predictions are averaged over the missing cells of a column that was complete at fit. If this
    # is set, they are also averaged in any column whose bit for missing cells is not in use.
    _averages_missing: ClassVar[bool] = False

    def _bits_in_use(self) -> NDArray[np.intp]:
        """Return the bits that `_predict_bits` is given."""
        return np.flatnonzero(np.isin(self.encoder_.bit_columns_, self.support_))

    @abstractmethod
    def _predict_bits(self, packed: Packed, n_rows: int) -> Reals:
        """Return each row's class probabilities, or its value, from the bits in use."""

    def _finish(self, X: EncodedTable) -> None:
        bits = self._bits_in_use()
        missing = X.missing_bits[X.column_of[bits]]
        is_unknown = ~np.isin(missing, bits) if self._averages_missing else missing < 0
        self._background = Background.of(X, bits, is_unknown)

    def _predict(self, X: Any, predict_bits: Callable[[Packed, int], Reals] | None = None) -> Reals:
        """Apply `_predict_bits`, or a stand-in for it, and average over unknown cells."""
        check_is_fitted(self)
        encoded = self.encoder_.read_bits(X, self._bits_in_use())
        return self._background.predict(predict_bits or self._predict_bits, encoded)

    def _structure(self) -> ColumnFunction:
        bits = self._bits_in_use()
        columns = self.encoder_.bit_columns_[bits]
        distinct, firsts = np.unique(columns, return_index=True)

        def features(X: Any) -> NDArray[np.uint8]:
            """Return the bits in use, and for each of their columns whether it is unknown."""
            encoded = self.encoder_.read_bits(X, bits)
            unknown = self._background.unknown_cells(encoded)[firsts]
            return unpack_columns(np.concatenate([encoded.packed, unknown]), encoded.n_rows)

        return ColumnFunction(np.append(columns, distinct), features)


class BitClassifier(ClassifierMixin, BitPredictor):
    """A `BitPredictor` of class probabilities."""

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
        return self._predict(X)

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
