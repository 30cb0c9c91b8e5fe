"""Any table as columns of a few levels."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import pack_columns, pick_rows, unpack_columns
from sklearn_noisy._tables import is_frame
from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.interactions._genotypes import Genotypes
from sklearn_noisy.interactions._levels import MISSING, N_GENOTYPES, Factors, PackedLevels

# A measurement is cut into bins of about this many rows for its main effect. Wide bins would
# leave some of that effect over, which a correlated column then picks up as an interaction.
_ROWS_A_BIN, _FEWEST_CUTS, _MOST_CUTS = 64, 8, 63
# How PLINK, bed-reader, VCF and HapMap files write a failed call
_MISSING_CODES = {"-9", "-127", "./.", ".|.", "00", "0 0", "NN", "--", "NA"}
_COLUMNS_CHECKED = 20


class Columns:
    """The columns of a study, for the rows that take part.

    `fine` has the levels by which main effects are fitted, and `coarse` the ones by which sets of
    columns are tabulated. They differ only in columns of many values.
    """

    def __init__(self, fine: Factors, names: NDArray) -> None:
        self.coarse = self.fine = fine
        self.names = names

    def describe_levels(self, column: int) -> list[str]:
        """Name each level of a column."""
        return [f"{self.names[column]}={level}" for level in range(N_GENOTYPES)]

    def warn_of_codes(self) -> None:
        """Warn if the level that a column has beside three genotypes looks like a failed call."""
        suspects = np.flatnonzero(self.fine.n_filled == N_GENOTYPES + 1)
        for column in suspects[:_COLUMNS_CHECKED].tolist():
            for level in self.describe_levels(column):
                if level.rpartition("=")[2].strip("'\"") in _MISSING_CODES:
                    message = (
                        f"{level} is read as a level of its own. If it marks a missing call, make "
                        "it NaN or None, or it will distort the tests and the effects."
                    )
                    warnings.warn(message, stacklevel=4)
                    return


class EncodedColumns(Columns):
    """Columns as `BitEncoder` reads them, each merged down to at most `max_levels`."""

    def __init__(self, X: Any, rows: NDArray[np.intp], max_levels: int) -> None:
        n_cuts = int(np.clip(len(rows) // _ROWS_A_BIN, _FEWEST_CUTS, _MOST_CUTS))
        self._encoder = encoder = BitEncoder(n_cuts, n_cuts=n_cuts)
        self._bits, n_rows = encoder.fit_packed(X)
        if len(rows) < n_rows:
            self._bits = pick_rows(self._bits, rows)
        n_levels = max(int(encoder.bit_levels_.max()) + 1, N_GENOTYPES)
        default_names = np.array([f"x{j}" for j in range(encoder.n_features_in_)], object)
        names = getattr(encoder, "feature_names_in_", default_names)
        super().__init__(Factors(self._levels_of_bits(len(rows), n_levels), n_levels), names)
        if n_levels > N_GENOTYPES:
            self._merge_levels(max_levels)

    def describe_levels(self, column: int) -> list[str]:
        levels = self.coarse.table.read(np.array([column]))[0]
        bits = unpack_columns(self._bits[self._encoder.bit_columns_ == column], len(levels))
        names = [""] * (levels.max() + 1)
        for level in np.unique(levels[levels != MISSING]):
            low, high = bits[levels == level].min(axis=0), bits[levels == level].max(axis=0)
            names[level] = self._encoder.describe(column, np.where(low == high, low, np.int8(-1)))
        return names

    def _levels_of_bits(self, n_rows: int, n_levels: int) -> PackedLevels:
        encoder = self._encoder
        table = PackedLevels.empty(n_rows, encoder.n_features_in_, n_levels)
        table.planes[0] = pack_columns(np.ones((n_rows, 1), bool))
        for level in *range(1, n_levels), MISSING:  # Each overwrites those before it.
            chosen = encoder.bit_levels_ == level
            columns, bits = encoder.bit_columns_[chosen], self._bits[chosen]
            for digit, plane in enumerate(table.planes):
                is_set = (level + 1) >> digit & 1
                plane[columns] = plane[columns] | bits if is_set else plane[columns] & ~bits
        return table

    def _merge_levels(self, max_levels: int) -> None:
        """Drop empty levels. Of too many, keep the commonest categories, or thirds of numbers."""
        coarse = self.fine.table._replace(planes=self.fine.table.planes.copy())
        is_text = np.isin(np.arange(len(self.names)), self._encoder.text_columns_)
        for column in np.flatnonzero(self.fine.counts[:, N_GENOTYPES:].any(axis=1)):
            counts = self.fine.counts[column]
            groups = np.arange(len(counts))
            if np.count_nonzero(counts) > max_levels and is_text[column]:
                groups[np.argsort(-counts, kind="stable")[max_levels - 1 :]] = len(counts)
            elif np.count_nonzero(counts) > max_levels:
                groups = (3 * (np.cumsum(counts) - counts / 2) / counts.sum()).astype(int)
            merged = np.append(np.searchsorted(np.unique(groups[counts > 0]), groups), MISSING)
            place = np.array([column])
            coarse.write(place, merged.astype(np.int8)[self.fine.table.read(place)])
        self.coarse = Factors(coarse, min(max_levels, self.fine.counts.shape[1]))


def read_levels(X: Any, rows: NDArray[np.intp], max_levels: int) -> Columns:
    """Read some rows of any table that the learners take."""
    if isinstance(X, Genotypes):
        return Columns(Factors(X[rows].calls), X.feature_names)
    return EncodedColumns(X, rows, max_levels)


def count_rows(X: Any) -> int:
    """Return the number of rows of a table, without reading it."""
    shape = X.shape if is_frame(X) else np.shape(X)
    if len(shape) != 2:
        raise ValueError(f"X must be a table of rows by columns, but has the shape {shape}.")
    return shape[0]
