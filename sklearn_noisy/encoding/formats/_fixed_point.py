"""How numeric columns are stored as bits."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_noisy._jit import kernel
from sklearn_noisy._sklearn_private import Interval, check_feature_names_in, fit_context
from sklearn_noisy.encoding.formats._levels import MAX_WIDTH, Levels, read_chunks


class FixedPointEncoder(TransformerMixin, BaseEstimator):
    """Say how each numeric column is stored as bits.

    A column with two values takes one bit. Whole numbers whose range fits in `n_bits` are stored
    exactly, in as few bits as they need. Any other column is rounded to ``2**n_bits`` even levels
    from its lowest value to its highest. Every code decodes to ``low_ + step_ * code``, also one
    that only a flip can produce.

    Parameters
    ----------
    n_bits : int, default=8
        The most bits for one column, up to 32.
    value_range : pair of float or pair of array-like of shape (n_features,), default=None
        The lowest and the highest level. Each column then takes `n_bits`, whatever it holds. A
        column for which either end is NaN is fitted as usual.
    threshold : float, default=None
        Store only whether each value is above this number, as
        :class:`~sklearn.naive_bayes.BernoulliNB` reads counts. The bit decodes to the whole
        number on that side of the threshold, or to the table's own value if it holds just one on
        each side. The other parameters are then not used.

    Attributes
    ----------
    low_, high_, step_ : ndarray of shape (n_features,)
        The lowest and the highest level of each column, and the distance between levels.
    widths_ : ndarray of shape (n_features,)
        The number of bits of each column. Its highest bit comes first.
    bit_columns_ : ndarray of shape (n_stored_bits,)
        The column of each stored bit.
    levels_ : object
        All of the above, in the form that the rest of the library takes.
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if they were all strings.

    Examples
    --------
    >>> from sklearn_noisy import FixedPointEncoder
    >>> X = [[-1, 0, 0.0], [1, 3, 0.33], [1, 2, 0.7]]
    >>> encoder = FixedPointEncoder(n_bits=3).fit(X)
    >>> encoder.widths_
    array([1, 2, 3])
    >>> bits = encoder.transform(X)
    >>> bits[1]
    array([1, 1, 1, 0, 1, 1], dtype=uint8)
    >>> encoder.inverse_transform(bits)[1]
    array([1. , 3. , 0.3])
    """

    _parameter_constraints: ClassVar[dict] = {
        "n_bits": [Interval(Integral, 1, MAX_WIDTH, closed="both")],
        "value_range": ["array-like", None],
        "threshold": [Interval(Real, None, None, closed="neither"), None],
    }

    def __init__(
        self, n_bits: int = 8, *, value_range: Any = None, threshold: float | None = None
    ) -> None:
        self.n_bits = n_bits
        self.value_range = value_range
        self.threshold = threshold

    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the levels of each column.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Numbers, none missing.
        y : None
            Ignored.

        Returns
        -------
        self : FixedPointEncoder
            The fitted encoder.
        """
        X = validate_data(self, X, accept_sparse="csr")
        if self.threshold is not None:
            levels = _threshold_levels(X, float(self.threshold))
        else:
            levels = _fit_levels(X, self.n_bits, self._given_range())
        self.levels_, self.bit_columns_ = levels, levels.bit_columns
        self.low_, self.high_ = levels.low, levels.high
        self.step_, self.widths_ = levels.steps, levels.widths
        return self

    def transform(self, X: Any) -> Any:
        """Round to the nearest level and write its bits.

        Values outside the stored range take the nearest end of it, with a warning.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Numbers, none missing.

        Returns
        -------
        bits : {ndarray, CSR matrix} of shape (n_samples, n_stored_bits)
            Zeros and ones as uint8, sparse if `X` is.
        """
        check_is_fitted(self)
        cells = validate_data(self, X, accept_sparse="csr", reset=False)
        return like(X, saturate(self.levels_, cells))

    def inverse_transform(self, X: Any) -> Any:
        """Read bits back as values.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_stored_bits)
            Zeros and ones.

        Returns
        -------
        values : {ndarray, CSR matrix} of shape (n_samples, n_features)
            As uint8 if all columns are 0/1, as int64 if all levels are whole, else as float64.
        """
        check_is_fitted(self)
        bits = check_bits(X, self.levels_.n_bits)
        check_column_order(X, self)
        return like(X, self.levels_.from_bits(bits))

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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _given_range(self) -> np.ndarray:
        ends = (np.nan, np.nan) if self.value_range is None else self.value_range
        if len(ends) != 2 or any(np.shape(end) not in ((), (self.n_features_in_,)) for end in ends):
            raise ValueError(
                "value_range must be (low, high), each one number or one for each of the "
                f"{self.n_features_in_} columns; got {self.value_range!r}."
            )
        given = np.array([np.broadcast_to(end, self.n_features_in_) for end in ends], dtype=float)
        if np.isinf(given).any() or np.any(given[0] >= given[1]):
            raise ValueError(f"value_range must be finite with low < high; got {ends!r}.")
        return given


def saturate(levels: Levels, X: Any) -> Any:
    """Encode a checked table, with a warning that counts the values outside the stored range."""
    bits, n_outside = levels.to_bits(X)
    if n_outside:
        warnings.warn(
            f"{n_outside} of the values in X lie outside the stored range, and are stored as the "
            "nearest end of it. A FixedPointEncoder with a wider value_range has room for them.",
            stacklevel=3,
        )
    return bits


def check_bits(X: Any, width: int | None = None) -> Any:
    """Return zeros and ones as a uint8 array or CSR matrix of the given width."""
    bits = check_array(X, accept_sparse="csr", input_name="X")
    if width is not None and bits.shape[1] != width:
        raise ValueError(f"X has the wrong width: {bits.shape[1]} columns for {width} bits a row.")
    if sparse.issparse(bits):
        bits = bits.copy()
        bits.sum_duplicates()
    cells = bits.data if sparse.issparse(bits) else bits
    if np.count_nonzero(cells) != np.count_nonzero(cells == 1):
        raise ValueError("X must hold bits, but it has values other than 0 and 1.")
    return bits.astype(np.uint8)


def check_column_order(X: Any, transformer: Any) -> None:
    """Refuse a data frame of a transformer's output in which a column has changed its place."""
    if not hasattr(X, "columns"):
        return
    expected = transformer.get_feature_names_out()
    known = set(expected)
    for name, wanted in zip(X.columns, expected, strict=True):
        if name != wanted and name in known:
            raise ValueError(
                f"X has the column {name!r} where transform writes {wanted!r}. The columns must be "
                "in the order of get_feature_names_out()."
            )


def like(X: Any, result: Any) -> Any:
    """Give a sparse result the interface, matrix or array, that the caller used."""
    return sparse.csr_matrix(result) if isinstance(X, sparse.spmatrix) else result


def _threshold_levels(X: Any, threshold: float) -> Levels:
    lows, highs, is_two_valued, _ = _describe(X)
    ends = np.union1d(lows, highs)
    if not (is_two_valued.all() and len(ends) == 2 and ends[0] <= threshold < ends[1]):
        ends = np.floor(threshold) + np.arange(2)
    low, high = (np.full(len(lows), end) for end in ends)
    return Levels(low, high, np.ones(len(lows), int), threshold)


def _fit_levels(X: Any, n_bits: int, given: np.ndarray) -> Levels:
    low, high, is_two_valued, is_whole = _describe(X)
    # A constant column is read as one value of the two that the rest of the table suggests.
    is_signed = is_two_valued.all() and np.all(np.abs([low, high]) == 1) and low.min() == -1
    is_flag = (low == high) & np.isin(low, (-1, 0, 1))
    low = np.where(is_flag, -1 if is_signed else np.minimum(low, 0), low)
    high = np.where(is_flag, 1, high)
    if not np.all(high / 2 - low / 2 < np.finfo(float).max / 2):
        raise ValueError("X has a column whose range is too large for a float.")
    size = np.maximum(np.abs(low), np.abs(high))
    is_blurred = (size >= 2.0**53) & (size <= 2.0**64) & (high - low < 2**n_bits * np.spacing(size))
    if is_blurred.any():
        raise ValueError(
            f"Column {is_blurred.argmax()} of X holds integers beyond 2**53 that are too close "
            "together for floating point to tell apart. Subtract a common offset."
        )

    is_exact = is_whole & ~is_two_valued & (high - low < 2**n_bits)
    widths = np.where(is_two_valued, 1, np.where(is_exact, np.frexp(high - low)[1], n_bits))
    widths = widths.astype(np.int64)
    high = np.where(is_exact, low + (2**widths - 1), high)
    is_given = ~np.isnan(given).any(axis=0)
    low, high = np.where(is_given, given, [low, high])
    return Levels(low, high, np.where(is_given, n_bits, widths))


def _describe(X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each column's lowest and highest value, and whether it is two-valued and whole."""
    if sparse.issparse(X):
        X = sparse.csr_array(X, dtype=float, copy=True)
        X.sum_duplicates()
        low, high = X.min(axis=0).toarray().ravel(), X.max(axis=0).toarray().ravel()
        is_between, is_fraction = (low < 0) & (high > 0), np.zeros(X.shape[1], bool)
        is_between &= np.bincount(X.indices, minlength=X.shape[1]) < X.shape[0]
        is_between[X.indices[(X.data > low[X.indices]) & (X.data < high[X.indices])]] = True
        is_fraction[X.indices[X.data != np.floor(X.data)]] = True
        return low, high, ~is_between, ~is_fraction
    low, high = X[[0, 0]].astype(float)
    is_between, is_fraction = np.zeros((2, X.shape[1]), bool)
    for cells in read_chunks(X):
        _update_description(cells, low, high, is_between, is_fraction)
    return low, high, ~is_between, ~is_fraction


@kernel
def _update_description(
    cells: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    has_third: np.ndarray,
    has_fraction: np.ndarray,
) -> None:
    for row in range(len(cells)):
        for c in range(len(low)):
            value = float(cells[row, c])
            has_third[c] |= (value != low[c]) & (value != high[c]) & (low[c] < high[c])
            has_fraction[c] |= value != np.floor(value)
            low[c], high[c] = min(low[c], value), max(high[c], value)
