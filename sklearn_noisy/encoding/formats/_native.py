"""The storage that a table already has: the bits of each column's own type."""

from typing import Any, ClassVar

import numpy as np

from sklearn_noisy._sklearn_private import StrOptions
from sklearn_noisy._tables import column_names, column_types, declared_categories
from sklearn_noisy.encoding.formats._cells import dense_column, has_text, is_missing, name_column
from sklearn_noisy.encoding.formats._choice import with_tables
from sklearn_noisy.encoding.formats._codecs import INTEGER_KINDS, NATIVE_WIDTHS, native_range
from sklearn_noisy.encoding.formats._encoder import StorageEncoder
from sklearn_noisy.encoding.formats._levels import Levels
from sklearn_noisy.encoding.formats._summaries import distinct_values


class NativeEncoder(StorageEncoder):
    """Store each column in the bits of an integer or floating-point type.

    Integers are stored in two's complement, floats in IEEE 754, and a boolean as one bit. Text
    and categories are numbered in the fewest bits. A flip can turn a float into NaN or infinity.
    It can also give a number that no category has, which is read as a missing cell.

    Wherever a ``storage`` is taken, ``"native"`` stands for ``NativeEncoder()``, and a name such
    as ``"bfloat16"`` for ``NativeEncoder("bfloat16")``.

    Parameters
    ----------
    dtype : str or list of str of shape (n_features,), default=None
        The type of all columns of numbers, or of each: ``"int8"`` to ``"int64"``, ``"uint8"`` to
        ``"uint64"``, ``"float16"``, ``"bfloat16"``, ``"float32"``, ``"float64"`` or ``"bool"``.
        Values are rounded to that type. By default, and where the list holds None, a column keeps
        its own type.

    Attributes
    ----------
    widths_ : ndarray of shape (n_features,)
        The number of bits of each column. Its highest bit, or its sign, comes first.
    kinds_ : ndarray of str of shape (n_features,)
        The type of each column, ``"table"`` for categories or ``"even"`` for booleans.
    low_, high_, step_ : ndarray of shape (n_features,)
        The lowest and the highest finite value that each column can store, and the distance
        between its values. `step_` is NaN for floats and categories, and all three for text.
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
    FixedPointEncoder : Chooses levels that suit each column's values.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_noisy import NativeEncoder
    >>> NativeEncoder().fit_transform(np.array([[3], [-3]], np.int8))
    array([[0, 0, 0, 0, 0, 0, 1, 1],
           [1, 1, 1, 1, 1, 1, 0, 1]], dtype=uint8)
    >>> encoder = NativeEncoder("bfloat16")
    >>> encoder.inverse_transform(encoder.fit_transform([[3.14159]]))
    array([[3.140625]], dtype=float32)
    """

    _parameter_constraints: ClassVar[dict] = {
        "dtype": [StrOptions({"bool", *NATIVE_WIDTHS}), "array-like", None]
    }

    def __init__(self, dtype: Any = None) -> None:
        self.dtype = dtype

    def _choose_levels(self, X: Any, cells: Any) -> Levels:
        kinds, declared = self._column_kinds(X), declared_categories(X)
        is_listed = has_text(cells)
        is_listed[list(declared)] = True
        missing = np.zeros(len(kinds), bool)
        if cells.dtype.kind in "fO":  # No other array can have missing cells.
            lacks_nan = np.isin(kinds, ("bool", *INTEGER_KINDS)) & ~is_listed
            for column in np.flatnonzero(lacks_nan).tolist():
                missing[column] = is_missing(dense_column(cells, column)).any()
        is_listed |= missing & (kinds == "bool")
        is_flag = is_listed | (kinds == "bool")  # Listed columns get their tables below.
        if (faults := ~is_flag & ~np.isin(kinds, list(NATIVE_WIDTHS))).any():
            raise ValueError(
                f"{name_column(faults.argmax(), column_names(X))} has the type "
                f"{str(kinds[faults.argmax()])!r}. The native types are bool, "
                f"{', '.join(NATIVE_WIDTHS)}."
            )

        fields = [
            (0, 1, 1) if flag else (*native_range(kind, bool(blank)), NATIVE_WIDTHS[kind])
            for kind, blank, flag in zip(kinds, missing, is_flag, strict=True)
        ]
        low, high, widths = np.array(fields, float).T
        kinds = np.where(is_flag, "even", kinds)
        levels = Levels(low, high, widths.astype(np.int64), None, kinds, missing)
        tables = {
            column: distinct_values(dense_column(cells, column), declared.get(column, ()))
            for column in np.flatnonzero(is_listed).tolist()
        }
        return with_tables(levels, tables, fill=False)

    def _column_kinds(self, X: Any) -> np.ndarray:
        """The name of the type in which each column is to be stored."""
        given = np.array(self.dtype, object)
        if given.shape not in ((), (self.n_features_in_,)):
            raise ValueError(
                f"dtype must be one name, or one for each of the {self.n_features_in_} columns; "
                f"got {self.dtype!r}."
            )
        own = np.array(column_types(X), object)
        own[own == "object"] = "float64"  # Numbers that are held as Python objects.
        return np.where(np.equal(given, None), own, given).astype(str)  # type: ignore[call-overload]
