"""The storage that is designed for a table: levels where its values lie."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from sklearn_noisy._sklearn_private import Interval, StrOptions
from sklearn_noisy._tables import column_names, declared_categories
from sklearn_noisy.encoding.formats._cells import dense_column, has_text, name_column
from sklearn_noisy.encoding.formats._choice import (
    DEFAULT_WIDTH,
    auto_levels,
    even_levels,
    threshold_levels,
    with_tables,
)
from sklearn_noisy.encoding.formats._codecs import MAX_WIDTH
from sklearn_noisy.encoding.formats._encoder import StorageEncoder
from sklearn_noisy.encoding.formats._levels import Levels
from sklearn_noisy.encoding.formats._summaries import Extent, distinct_values, measure_extent

N_BITS_CONSTRAINT = [Interval(Integral, 1, MAX_WIDTH, closed="both"), StrOptions({"auto"})]


class FixedPointEncoder(StorageEncoder):
    """Store each column of a table in a few bits, chosen to suit its values.

    A column with two values takes one bit. Whole numbers whose range fits in `n_bits` are stored
    exactly, in as few bits as they need. Text and categories are numbered, and a table keeps the
    value of each number. Any other column is rounded to evenly spaced values, its *levels*, from
    its lowest value to its highest. A column with missing cells keeps one bit pattern for them.
    Every bit pattern can be decoded, also one that only a flip can produce.

    Parameters
    ----------
    n_bits : int, array-like of shape (n_features,) or "auto", default="auto"
        The most bits for a column of numbers, up to 32. ``"auto"`` is 8, or more for a column in
        which outliers or a long tail would squeeze most values into a few levels. If 32 bits are
        too few for that, the column gets 256 levels at its quantiles.
    value_range : pair of float or pair of array-like of shape (n_features,), default=None
        The lowest and the highest level. Each column then takes `n_bits`, whatever it holds. A
        column for which either end is NaN is fitted as usual.
    threshold : float, default=None
        Store only whether each value is above this number, which is how
        :class:`~sklearn.naive_bayes.BernoulliNB` reads counts. The bit decodes to the nearest
        whole number on its side of the threshold. If all of `X` holds just one value on each
        side, it decodes to that value. The other parameters are not used.
    gray : bool, default=False
        Number even levels in Gray code, in which neighbouring levels differ in one bit.
    categorical : array-like of int, str or bool, or "auto", default="auto"
        The columns of numbers to store as categories, given by position, by name or as a mask.
        With ``n_bits="auto"``, ``"auto"`` picks the columns that repeat up to 16 values which
        even levels would miss. Text and the categorical columns of a data frame are always
        stored as categories.

    Attributes
    ----------
    widths_ : ndarray of shape (n_features,)
        The number of bits of each column. A column's highest bit is stored first.
    kinds_ : ndarray of str of shape (n_features,)
        How each column is stored: ``"even"``, ``"gray"``, ``"table"`` or ``"uneven"``.
    low_, high_, step_ : ndarray of shape (n_features,)
        The lowest and the highest level of each column, and the distance between even levels.
        `step_` is NaN for a table or uneven levels, and all three are NaN for text.
    bit_columns_ : ndarray of shape (n_stored_bits,)
        The column of each stored bit.
    levels_ : object
        The value of every code, in the form that the rest of the library takes.
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if they were all strings.

    See Also
    --------
    NativeEncoder : Stores each column in the bits of its own type.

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
        "n_bits": [*N_BITS_CONSTRAINT, "array-like"],
        "value_range": ["array-like", None],
        "threshold": [Interval(Real, None, None, closed="neither"), None],
        "gray": ["boolean"],
        "categorical": [StrOptions({"auto"}), "array-like"],
    }

    def __init__(
        self,
        n_bits: Any = "auto",
        *,
        value_range: Any = None,
        threshold: float | None = None,
        gray: bool = False,
        categorical: Any = "auto",
    ) -> None:
        self.n_bits = n_bits
        self.value_range = value_range
        self.threshold = threshold
        self.gray = gray
        self.categorical = categorical

    def _choose_levels(self, X: Any, cells: Any) -> Levels:
        names, is_text = column_names(X), has_text(cells)
        numbers = np.where(is_text, 0, cells).astype(float) if cells.dtype == object else cells
        extent = measure_extent(numbers)
        if self.threshold is not None:
            if (faults := is_text | extent.has_missing).any():
                subject = name_column(faults.argmax(), names)
                raise ValueError(f"{subject} holds text or missing cells, which have no threshold.")
            return threshold_levels(extent, float(self.threshold))

        ranges, n_bits = self._given_ranges(), self._given_widths()
        has_range, declared = ~np.isnan(ranges).any(axis=0) & ~is_text, declared_categories(X)
        is_listed = is_text | self._given_categorical(names)
        # Two values and a missing cell need two bits, in which even levels would add a third value.
        is_listed |= extent.is_two_valued & extent.has_missing
        is_listed[list(declared)] = True
        tables = _list_tables(cells, np.flatnonzero(is_listed & ~has_range), declared, extent)

        if isinstance(self.n_bits, str):
            find_tables = isinstance(self.categorical, str)
            levels = auto_levels(numbers, extent, ~has_range & ~is_listed, find_tables, names)
        else:
            levels = even_levels(extent, n_bits, names)
        low, high = np.where(has_range, ranges, [levels.low, levels.high])
        widths = np.where(has_range, np.maximum(n_bits, 1 + levels.missing), levels.widths)
        kinds = np.where(self.gray & levels.is_resizable & (widths > 1), "gray", levels.kinds)
        return with_tables(replace(levels, low=low, high=high, widths=widths, kinds=kinds), tables)

    def _given_widths(self) -> np.ndarray:
        given = np.asarray(DEFAULT_WIDTH if isinstance(self.n_bits, str) else self.n_bits)
        is_valid = given.dtype.kind in "iu" and np.all((given >= 1) & (given <= MAX_WIDTH))
        if not is_valid or given.shape not in ((), (self.n_features_in_,)):
            raise ValueError(
                f"n_bits must be a whole number in [1, {MAX_WIDTH}], or one for each of the "
                f"{self.n_features_in_} columns; got {self.n_bits!r}."
            )
        return np.full(self.n_features_in_, given, np.int64)

    def _given_ranges(self) -> np.ndarray:
        """The lowest and the highest level of each column, or NaN where they are not given."""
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

    def _given_categorical(self, names: Any) -> np.ndarray:
        is_listed = np.zeros(self.n_features_in_, bool)
        if isinstance(self.categorical, str) or not len(self.categorical):
            return is_listed
        try:
            places = [(names or []).index(c) if isinstance(c, str) else c for c in self.categorical]
            is_listed[np.array(places)] = True
        except (ValueError, IndexError) as error:
            raise ValueError(
                f"categorical must give columns of X by place, name or mask: {error}."
            ) from None
        return is_listed


def _list_tables(
    cells: Any, columns: np.ndarray, declared: dict[int, list[Any]], extent: Extent
) -> dict[int, np.ndarray]:
    """List the values of these columns, and change their `extent` in place to suit.

    A column of two numbers needs no table, as one bit with those ends holds it.
    """
    tables = {}
    for column in columns.tolist():
        values = distinct_values(dense_column(cells, column), declared.get(column, ()))
        if len(values) <= 2 and values.dtype != object and not extent.has_missing[column]:
            extent.low[column], extent.high[column] = values[[0, -1]]
        else:
            tables[column] = values
            extent.low[column] = extent.high[column] = 1  # A table needs no valid range.
    return tables
