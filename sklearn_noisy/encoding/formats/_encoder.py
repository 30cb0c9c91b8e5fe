"""What the encoders share: everything but the choice of each column's levels."""

from abc import ABCMeta, abstractmethod
from copy import copy
from typing import Any, Self

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_noisy._sklearn_private import check_feature_names_in, fit_context
from sklearn_noisy._tables import check_column_order, column_names, is_frame, sparse_like
from sklearn_noisy.encoding.formats._cells import check_bits, read_cells
from sklearn_noisy.encoding.formats._levels import Levels


class StorageEncoder(TransformerMixin, BaseEstimator, metaclass=ABCMeta):
    """Says how each column of a table is stored as bits."""

    # Searches clone their parameters, and a clone is unfitted. So that a fitted `storage` is not
    # refitted on each fold, its clone remembers the fitted original: see `fitted_version`.
    _original: "StorageEncoder | None" = None

    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose how each column is stored.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Numbers, text or categories. Cells may be missing.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted encoder.
        """
        return self._set_levels(self._choose_levels(X, self._read(X, reset=True)))

    def transform(self, X: Any) -> Any:
        """Write the bits of each value's code.

        A value that cannot be stored takes the nearest one that can, with a warning.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        bits : {ndarray, CSR matrix} of shape (n_samples, n_stored_bits)
            Zeros and ones as uint8, sparse if `X` is.
        """
        check_is_fitted(self)
        return sparse_like(X, self.levels_.encode(self._read(X, reset=False), column_names(X)))

    def inverse_transform(self, X: Any) -> Any:
        """Read bits back as values.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_stored_bits)
            Zeros and ones.

        Returns
        -------
        values : {ndarray, CSR matrix} of shape (n_samples, n_features)
            In a type that holds the value of every code: objects if some are text.
        """
        check_is_fitted(self)
        bits = check_bits(X, self.levels_.n_bits)
        if is_frame(X):
            check_column_order(X, self.get_feature_names_out())
        return sparse_like(X, self.levels_.from_bits(bits))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Name the bits, as in ``flag``, ``age_bit7``, ..., ``age_bit0``.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Column names. By default, those seen at fit, or else ``x0``, ``x1`` and so on.

        Returns
        -------
        names : ndarray of str objects
            One name a stored bit.
        """
        check_is_fitted(self)
        return self.levels_.bit_names(check_feature_names_in(self, input_features))

    def with_widths(self, widths: ArrayLike) -> Self:
        """Copy the fitted encoder, with the same ranges in other numbers of bits.

        Parameters
        ----------
        widths : int or array-like of int of shape (n_features,)
            The new `widths_`. Only columns with even levels can change theirs.

        Returns
        -------
        encoder : object
            A fitted encoder.
        """
        check_is_fitted(self)
        return with_levels(self, self.levels_.with_widths(widths))

    def __sklearn_clone__(self) -> Self:
        cloned = super().__sklearn_clone__()
        if (original := fitted_version(self)) is not None:
            cloned._original = copy(original)
        return cloned

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    @abstractmethod
    def _choose_levels(self, X: Any, cells: Any) -> Levels:
        """Return the levels for a table, given both as the user holds it and as cells."""

    def _read(self, X: Any, reset: bool) -> Any:
        if is_frame(X):  # Wrong names are the first thing to hear of.
            validate_data(self, X, reset=reset, skip_check_array=True)
            return read_cells(X, self)
        return validate_data(self, read_cells(X, self), reset=reset, skip_check_array=True)

    def _set_levels(self, levels: Levels) -> Self:
        self.levels_, self.bit_columns_ = levels, levels.bit_columns
        self.low_, self.high_, self.step_ = levels.low, levels.high, levels.steps
        self.widths_, self.kinds_ = levels.widths, levels.kinds
        return self


def fitted_version(encoder: StorageEncoder) -> StorageEncoder | None:
    """The encoder if it is fitted, or the fitted one of which it is an unchanged clone."""
    if "levels_" in vars(encoder):
        return encoder
    if (original := encoder._original) is None:
        return None
    now = encoder.get_params()
    pairs = ((value, now[name]) for name, value in original.get_params().items())
    return original if all(joblib.hash(old) == joblib.hash(new) for old, new in pairs) else None


def with_levels(encoder: StorageEncoder, levels: Levels) -> Any:
    """A copy of a fitted encoder that stores the same columns in other levels."""
    return copy(encoder)._set_levels(levels)
