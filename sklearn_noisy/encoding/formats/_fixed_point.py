"""The storage that is designed for a table: levels where its values lie."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from sklearn_noisy._sklearn_private import Interval, StrOptions
from sklearn_noisy._tables import column_names, declared_categories
from sklearn_noisy.encoding.formats import _choice
from sklearn_noisy.encoding.formats._cells import dense_column, has_text, name_column
from sklearn_noisy.encoding.formats._choice import USUAL_WIDTH
from sklearn_noisy.encoding.formats._columns import Extent, list_values, measure, sample_bulk
from sklearn_noisy.encoding.formats._encoder import StorageEncoder
from sklearn_noisy.encoding.formats._levels import Levels
from sklearn_noisy.encoding.formats._records import MAX_WIDTH

N_BITS_CONSTRAINT = [Interval(Integral, 1, MAX_WIDTH, closed="both"), StrOptions({"auto"})]


class FixedPointEncoder(StorageEncoder):
    """Store each column of a table in a few bits, as even levels or as a table of codes.

    A column with two values takes one bit. Whole numbers whose range fits in `n_bits` are stored
    exactly, in as few bits as they need. Text and categories are stored as places in a table of
    their values. Any other column is rounded to even levels from its lowest value to its highest.
    A column with missing cells has a code for them. Every code has a value, also one that only a
    flip can produce.

    Parameters
    ----------
    n_bits : int, array-like of shape (n_features,) or "auto", default="auto"
        The most bits for a column of numbers, up to 32. ``"auto"`` is 8, or more for a column in
        which outliers or a long tail would squeeze most values into a few levels. If 32 are too
        few for that, the column gets 256 uneven levels.
    value_range : pair of float or pair of array-like of shape (n_features,), default=None
        The lowest and the highest level. Each column then takes `n_bits`, whatever it holds. A
        column for which either end is NaN is fitted as usual.
    threshold : float, default=None
        Store only whether each value is above this number, as
        :class:`~sklearn.naive_bayes.BernoulliNB` reads counts. The bit decodes to the whole
        number on that side of the threshold, or to the table's own value if it holds just one on
        each side. The other parameters are then not used.
    gray : bool, default=False
        Number even levels in Gray code, in which neighbouring levels differ in one bit.
    categorical : array-like of int, str or bool, or "auto", default="auto"
        The columns of numbers to store as tables of codes, by place, name or mask. With
        ``n_bits="auto"``, ``"auto"`` picks those that repeat up to 16 values which even levels
        would miss. Text and the categorical columns of a data frame are always stored so.

    Attributes
    ----------
    widths_ : ndarray of shape (n_features,)
        The number of bits of each column. Its highest bit comes first.
    kinds_ : ndarray of str of shape (n_features,)
        How each column is stored: ``"even"``, ``"gray"``, ``"table"`` or ``"uneven"``.
    low_, high_, step_ : ndarray of shape (n_features,)
        The lowest and the highest level of each column, and the distance between even levels.
        They are NaN where there is no such thing.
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
        extent = measure(numbers)
        if self.threshold is not None:
            if (faults := is_text | extent.has_missing).any():
                place = name_column(faults.argmax(), names)
                raise ValueError(f"{place} holds text or missing cells, which have no threshold.")
            return _choice.threshold_levels(extent, float(self.threshold))

        given, declared = self._given_range(), declared_categories(X)
        is_given = ~np.isnan(given).any(axis=0) & ~is_text
        is_listed = self._listed_columns(names)
        is_listed[list(declared)] = True
        is_listed = is_text | (is_listed & ~is_given) | (extent.is_two_valued & extent.has_missing)
        tables = {
            column: list_values(dense_column(cells, column), declared.get(column, ()))
            for column in np.flatnonzero(is_listed & ~is_given).tolist()
        }
        for column, values in list(tables.items()):
            if len(values) <= 2 and values.dtype != object and not extent.has_missing[column]:
                extent.low[column], extent.high[column] = tables.pop(column)[[0, -1]]
        extent.low[list(tables)] = extent.high[list(tables)] = 1  # These have no range to check.

        n_bits = self._given_widths()
        levels = _choice.even_levels(extent, n_bits, names)
        if isinstance(self.n_bits, str):
            levels = self._spare_the_bulk(levels, numbers, extent, ~is_given & ~is_listed, names)
        low, high = np.where(is_given, given, [levels.low, levels.high])
        widths = np.where(is_given, np.maximum(n_bits, 1 + levels.missing), levels.widths)
        kinds = np.where(self.gray & levels.is_resizable & (widths > 1), "gray", levels.kinds)
        levels = replace(levels, low=low, high=high, widths=widths, kinds=kinds)
        return _choice.with_tables(levels, tables)

    def _spare_the_bulk(
        self, levels: Levels, numbers: Any, extent: Extent, is_free: np.ndarray, names: Any
    ) -> Levels:
        """Give more bits, or a table, to the columns whose values the usual levels would blur."""
        is_exact = extent.is_two_valued | (extent.is_whole & (levels.steps == 1))
        columns, spans = np.flatnonzero(is_free & ~is_exact), extent.high - extent.low
        if len(columns):
            columns = _choice.doubtful_columns(numbers, columns, spans)
        if not len(columns):
            return levels
        bulk, n_bits = sample_bulk(numbers, columns, _choice.SAMPLE_ROWS), self._given_widths()
        n_bits[columns] = _choice.needed_widths(spans[columns], bulk)
        levels = _choice.even_levels(extent, n_bits.clip(max=MAX_WIDTH), names)
        few = (
            _choice.code_tables(numbers, columns, bulk) if isinstance(self.categorical, str) else {}
        )
        uneven = {
            column: _choice.quantiles(dense_column(numbers, column), USUAL_WIDTH)
            for column in np.flatnonzero(n_bits > MAX_WIDTH).tolist()
            if column not in few
        }
        return _choice.with_tables(
            _choice.with_tables(*_choice.with_grids(levels, few)), uneven, "uneven"
        )

    def _given_widths(self) -> np.ndarray:
        given = np.asarray(USUAL_WIDTH if isinstance(self.n_bits, str) else self.n_bits)
        is_valid = given.dtype.kind in "iu" and np.all((given >= 1) & (given <= MAX_WIDTH))
        if not is_valid or given.shape not in ((), (self.n_features_in_,)):
            raise ValueError(
                f"n_bits must be a whole number in [1, {MAX_WIDTH}], or one for each of the "
                f"{self.n_features_in_} columns; got {self.n_bits!r}."
            )
        return np.full(self.n_features_in_, given, np.int64)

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

    def _listed_columns(self, names: Any) -> np.ndarray:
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
