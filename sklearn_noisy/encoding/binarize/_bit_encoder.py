"""Any table to named bits."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_noisy._bits import unpack_columns, unpack_sparse
from sklearn_noisy._sklearn_private import (
    Interval,
    check_feature_names_in,
    fit_context,
)
from sklearn_noisy.encoding.binarize._checks import (
    check_bits_fit,
    checked_blocks,
    find_categorical,
    whole_weights,
)
from sklearn_noisy.encoding.binarize._codebook import Encoded, apply_codebook, fit_codebook
from sklearn_noisy.encoding.binarize._limits import (
    MAX_BITS_PER_COLUMN,
    check_packed_size,
)
from sklearn_noisy.encoding.binarize._reading import Reader, check_table, is_packed
from sklearn_noisy.encoding.binarize._rules import Kind, Rules
from sklearn_noisy.encoding.binarize._wording import describe_cells, name_bit
from sklearn_noisy.encoding.formats import MAX_FILLED_CELLS


class BitEncoder(TransformerMixin, BaseEstimator):
    """Encode every column of a table as a few named bits.

    A column with two values becomes one bit. A numeric column gets a bit for each step from one
    value to the next or, if it has many values, for a few quantiles. A column of text gets a bit
    for each category. A column with missing cells (NaN, None, ``pandas.NA`` or the empty string)
    gets one more bit, and its other bits are 0 in those cells.

    The encoder never sees the labels. A learner fits a clone of it, and adds further bits to that
    where the labels call for another threshold or category.

    Parameters
    ----------
    max_bits : int, default=8
        The most bits for the values of one column, not counting the bit for missing cells; at most
        256. Numeric columns with up to ``max_bits + 1`` values lose nothing. Text with more than
        `max_bits` categories keeps the commonest or, if its dtype orders them, is cut like numbers.
    n_cuts : int, default=3
        The number of cuts, up to `max_bits`, in a numeric column with more values than that: the
        median, then the quartiles, then the octiles, and so on. Dosages, which cluster at 0, 1 and
        2, are cut between the clusters.
    categorical : list of str or int, default=None
        The names or positions of columns to take as categories, whatever they hold. Without this
        or a categorical dtype, text that looks like amounts, such as ``"12.5%"``, is refused.
    refine : bool, default=True
        Whether a learner may add bits. If not, it uses just those that `fit` chooses.

    Attributes
    ----------
    bit_columns_ : ndarray of shape (n_bits,)
        The input column of each bit. Every column appears, in order, before any bits that a
        learner has added.
    bit_levels_ : ndarray of shape (n_bits,)
        Numbers the levels that the bits tell apart in each column. The level of a cell is the
        highest number among its set bits, or 0 if none is set. The bit for missing cells has -1,
        and a bit that follows from the steps, such as ``snp=1``, has 0.
    missing_bits_ : ndarray of shape (n_features_in_,)
        Each column's bit for missing cells, or -1 if it has none.
    text_columns_ : ndarray of int
        The columns that were read as categories.
    ordered_columns_ : ndarray of int
        Those of them whose dtype gives the categories an order.
    categories_ : dict of int to list
        For each of `text_columns_`, the category of each level, or None if it has not just one.
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if they were all strings.

    Examples
    --------
    >>> from sklearn_noisy.encoding import BitEncoder
    >>> X = [[0, "y", 0], [1, "n", 2], [1, "y", 1]]
    >>> encoder = BitEncoder().fit(X)
    >>> encoder.get_feature_names_out(["flag", "vote", "snp"]).tolist()
    ['flag', 'vote=y', 'snp>=1', 'snp>=2', 'snp=1']
    >>> encoder.transform(X)
    array([[0, 1, 0, 0, 0],
           [1, 0, 1, 1, 0],
           [1, 1, 1, 0, 1]], dtype=uint8)
    >>> encoder.describe(2, [1, 1, 0])
    'x2=2'
    """

    _parameter_constraints: ClassVar[dict] = {
        "max_bits": [Interval(Integral, 1, MAX_BITS_PER_COLUMN, closed="both")],
        "n_cuts": [Interval(Integral, 1, None, closed="left")],
        "categorical": ["array-like", None],
        "refine": ["boolean"],
    }

    def __init__(
        self,
        max_bits: int = 8,
        *,
        n_cuts: int = 3,
        categorical: Sequence[str | int] | None = None,
        refine: bool = True,
    ) -> None:
        self.max_bits = max_bits
        self.n_cuts = n_cuts
        self.categorical = categorical
        self.refine = refine

    @property
    def bit_columns_(self) -> NDArray[np.intp]:
        return self._codebook.rules.column

    @property
    def bit_levels_(self) -> NDArray[np.intp]:
        return self._codebook.rules.levels()

    @property
    def missing_bits_(self) -> NDArray[np.intp]:
        rules, bits = self._codebook.rules, np.full(self.n_features_in_, -1)
        own = np.flatnonzero(rules.kind == Kind.MISSING)
        bits[rules.column[own]] = own
        return bits

    @property
    def text_columns_(self) -> NDArray[np.intp]:
        return np.array(sorted(self._codebook.texts), np.intp)

    @property
    def ordered_columns_(self) -> NDArray[np.intp]:
        texts = self._codebook.texts
        return np.array([column for column in sorted(texts) if texts[column].is_ordered], np.intp)

    @property
    def categories_(self) -> dict[int, list[str | None]]:
        rules, levels, named = self._codebook.rules, self.bit_levels_, {}
        order = np.argsort(rules.column, kind="stable")
        bounds = np.searchsorted(rules.column[order], np.arange(self.n_features_in_ + 1))
        for column, text in self._codebook.texts.items():
            bits = order[bounds[column] : bounds[column + 1]]
            named[column] = text.by_level(rules.take(bits), levels[bits])
        return named

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Choose the bits of each column.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The table. Each column holds numbers or text.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights. Whole numbers act as repeated rows.

        Returns
        -------
        self : BitEncoder
            The fitted encoder.
        """
        self.fit_packed(X, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Any:
        """Choose the bits and encode the table, reading it once.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The table.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights, as in :meth:`fit`.

        Returns
        -------
        bits : {ndarray, CSR matrix} of shape (n_samples, n_bits)
            As from :meth:`transform`.
        """
        packed, n_rows = self.fit_packed(X, sample_weight)
        self._check_stays_sparse(X)
        return _unpack_like(X, packed, n_rows)

    def transform(self, X: Any) -> Any:
        """Encode a table.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            A table with the columns seen at fit.

        Returns
        -------
        bits : {ndarray, CSR matrix} of shape (n_samples, n_bits)
            Zeros and ones as uint8, sparse if `X` is.
        """
        check_is_fitted(self, "bit_columns_")
        self._check_stays_sparse(X)
        return _unpack_like(X, *self.transform_packed(X))

    @fit_context(prefer_skip_nested_validation=True)
    def fit_packed(
        self, X: Any, sample_weight: ArrayLike | None = None
    ) -> tuple[NDArray[np.uint64], int]:
        """Choose the bits and encode the table into 64-bit words.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The table.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights, as in :meth:`fit`. Rows of weight 0 are encoded too.

        Returns
        -------
        packed : ndarray of shape (n_bits, ceil(n_samples / 64))
            Bit ``i % 64`` of ``packed[j, i // 64]`` is bit j of row i. Padding bits are 0.
        n_rows : int
            The number of rows.
        """
        reader = self._reader(X, reset=True)
        n_rows, n_columns = reader.table.shape
        weights = None if sample_weight is None else whole_weights(sample_weight, n_rows)
        check_bits_fit(reader.table, weights, self.max_bits, self.n_cuts)
        self._codebook, packed = fit_codebook(
            checked_blocks(reader), n_columns, weights, self.max_bits, self.n_cuts
        )
        return packed, n_rows

    def transform_packed(
        self, X: Any, bits: ArrayLike | None = None
    ) -> tuple[NDArray[np.uint64], int]:
        """Encode some bits into 64-bit words, reading only the columns behind them.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            A table with the columns seen at fit.
        bits : array-like of int, default=None
            The bits to compute, in any order. By default, all.

        Returns
        -------
        packed : ndarray of shape (len(bits), ceil(n_samples / 64))
            In the layout of :meth:`fit_packed`.
        n_rows : int
            The number of rows.
        """
        encoded = self.read_bits(X, bits)
        return encoded.packed, encoded.n_rows

    def read_bits(self, X: Any, bits: ArrayLike | None = None) -> Encoded:
        """Encode as :meth:`transform_packed` does, and mark the cells without a known value.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            A table with the columns seen at fit.
        bits : array-like of int, default=None
            The bits to compute, in any order. By default, all.

        Returns
        -------
        encoded : named tuple
            The bits as `packed`, and `n_rows`. In the same layout, `missing` and `unseen` mark the
            rows on which a bit's cell is missing, or is a text that was not there at fit.
        """
        check_is_fitted(self, "bit_columns_")
        reader, codebook = self._reader(X), self._codebook
        if bits is not None:
            codebook = codebook._replace(rules=self._rules_of(bits))
        n_rows, columns = reader.table.shape[0], codebook.rules.column
        check_packed_size(n_rows, len(columns))
        blocks = reader.blocks(np.flatnonzero(np.bincount(columns)))
        return apply_codebook(codebook, blocks, n_rows, self._column_name)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray:
        """Name all bits, as in ``flag``, ``vote=y``, ``snp>=1``, ``age>41.5``.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Column names. By default, those seen at fit, or else ``x0``, ``x1`` and so on.

        Returns
        -------
        names : ndarray of str objects
            One name a bit.
        """
        check_is_fitted(self, "bit_columns_")
        names = check_feature_names_in(self, input_features)[self.bit_columns_]
        return np.array(self._name_rules(self._codebook.rules, names.tolist()), dtype=object)

    def bit_names(self, bits: ArrayLike) -> list[str]:
        """Name only the given bits.

        Parameters
        ----------
        bits : array-like of int
            Indices of bits.

        Returns
        -------
        names : list of str
            As in :meth:`get_feature_names_out`.
        """
        check_is_fitted(self, "bit_columns_")
        rules = self._rules_of(bits)
        return self._name_rules(rules, list(map(self._column_name, rules.column.tolist())))

    def describe(self, column: int, bit_values: ArrayLike) -> str:
        """Say which cells of a column give certain bits, as in ``snp=1`` or ``3.2<age<=5``.

        Parameters
        ----------
        column : int
            The index of an input column.
        bit_values : array-like of int
            For each bit of that column, in order: 0, 1, or -1 for either.

        Returns
        -------
        text : str
            A condition on the column.
        """
        check_is_fitted(self, "bit_columns_")
        rules = self._rules_of(np.flatnonzero(self.bit_columns_ == column))
        pattern = np.asarray(bit_values, np.intp)
        if pattern.shape != rules.column.shape or not len(pattern):
            raise ValueError(
                f"Column {column} has {len(rules.column)} bits, but bit_values={bit_values!r}."
            )
        name, text = self._column_name(column), self._codebook.texts.get(column)
        is_ordered = text is not None and text.is_ordered
        return describe_cells(name, rules, self._codebook.categories(column), is_ordered, pattern)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _reader(self, X: Any, reset: bool = False) -> Reader:
        table = check_table(X, self)
        if is_packed(table):
            self._check_packed_columns(table, reset)
        else:
            validate_data(self, table, reset=reset, skip_check_array=True)
        if reset:
            self._categorical = find_categorical(
                self.categorical, table.shape[1], self._column_name
            )
        return Reader(table, self._categorical, self.max_bits + 1, self._column_name)

    def _check_packed_columns(self, table: Any, reset: bool) -> None:
        """Do what `validate_data` would, if it knew where such a table keeps its names."""
        names = table.feature_names
        if reset:
            validate_data(self, np.empty((0, table.shape[1])), skip_check_array=True)
            if names is not None:
                self.feature_names_in_ = np.asarray(names, object)
        elif table.shape[1] != self.n_features_in_ or not (
            names is None or np.array_equal(names, getattr(self, "feature_names_in_", names))
        ):
            raise ValueError(
                f"X must have the {self.n_features_in_} columns seen at fit, in the same order."
            )

    def _check_stays_sparse(self, X: Any) -> None:
        if not sparse.issparse(X):
            return
        n_filled = np.count_nonzero(self._codebook.rules.hold(np.zeros((1, 1))))
        if n_filled * X.shape[0] > MAX_FILLED_CELLS:
            raise ValueError(
                f"A 0 in this sparse matrix sets {n_filled} bits of a row, so the result is not "
                f"sparse and would fill over {MAX_FILLED_CELLS} cells. Pass fewer rows, or make "
                "the columns non-negative."
            )

    def _rules_of(self, bits: ArrayLike) -> Rules:
        bits = np.asarray(bits, np.intp)
        if ((bits < 0) | (bits >= len(self.bit_columns_))).any():
            raise IndexError(f"bits must lie between 0 and {len(self.bit_columns_) - 1}: {bits}.")
        return self._codebook.rules.take(bits)

    def _column_name(self, column: int) -> str:
        names = vars(self).get("feature_names_in_")
        return f"x{column}" if names is None else names[column]

    def _name_rules(self, rules: Rules, column_names: list[str]) -> list[str]:
        fields = rules.column.tolist(), rules.kind.tolist(), rules.value.tolist()
        return [
            name_bit(name, kind, value, self._codebook.categories(column))
            for name, column, kind, value in zip(column_names, *fields, strict=True)
        ]


def _unpack_like(X: Any, packed: NDArray[np.uint64], n_rows: int) -> Any:
    if not sparse.issparse(X):
        return unpack_columns(packed, n_rows)
    bits = unpack_sparse(packed, n_rows)
    return bits if isinstance(X, sparse.sparray) else sparse.csr_matrix(bits)
