"""Any table as columns of a few levels."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sklearn_noisy._bits import pack_mask, pick_rows, unpack_columns
from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.interactions._genotypes import Genotypes
from sklearn_noisy.interactions._levels import MISSING, N_GENOTYPES, FactorColumns, PackedLevels
from sklearn_noisy.interactions._spellings import FAILED_CALLS, name_genotypes, read_spellings

# For its main effect, a measurement is cut into bins of about so many rows. Wide bins would leave
# some of that effect over, which a correlated column then picks up as an interaction.
_ROWS_PER_BIN = 64
_MIN_CUTS, _MAX_CUTS = 8, 63
_SUSPECTS_CHECKED = 20  # columns, for a code that stands for a failed call
_CODES_BESIDE_COUNTS = {"-1", "9"}  # Beside 0, 1 and 2, some programs write these too.


class Columns(ABC):
    """The columns of X, in the rows that take part.

    Attributes
    ----------
    names : ndarray of str
        The name of each column.
    fine : FactorColumns
        The levels by which main effects are fitted.
    coarse : FactorColumns
        The levels by which pairs and triples are tabulated. They differ from the fine ones only
        in columns of many values.
    """

    names: NDArray[np.object_]
    fine: FactorColumns
    coarse: FactorColumns

    @abstractmethod
    def describe_levels(self, column: int) -> list[str]:
        """Name each coarse level of a column."""

    def doubts(self) -> list[str]:
        """Return a warning if a fourth level beside three genotypes looks like a failed call."""
        for column in np.flatnonzero(self.fine.n_filled == N_GENOTYPES + 1)[:_SUSPECTS_CHECKED]:
            values = {words.rpartition("=")[2] for words in self.describe_levels(column)}
            has_counts = values >= {"0", "1", "2"}
            if codes := values & (
                FAILED_CALLS | _CODES_BESIDE_COUNTS if has_counts else FAILED_CALLS
            ):
                return [
                    f"{self.names[column]}={min(codes)} is read as a level of its own. If it marks "
                    "a missing call, make it NaN or None, or it will distort the tests."
                ]
        return []


def read_levels(X: Any, rows: NDArray[np.intp], max_levels: int) -> Columns:
    """Read some rows of any table, with at most `max_levels` coarse levels in a column."""
    return _Snps(X[rows]) if isinstance(X, Genotypes) else _EncodedColumns(X, rows, max_levels)


class _Snps(Columns):
    """The columns of packed genotypes, which are used as they are."""

    def __init__(self, X: Genotypes) -> None:
        self._snps, self.names = X.snps, X.feature_names
        self.fine = self.coarse = FactorColumns(X.calls)

    def describe_levels(self, column: int) -> list[str]:
        snp = self._snps[column]
        return [
            f"{snp['name']}={call}" for call in name_genotypes(snp["allele_2"], snp["allele_1"])
        ]


class _EncodedColumns(Columns):
    """The columns of any other table, whose levels `BitEncoder` finds."""

    def __init__(self, X: Any, rows: NDArray[np.intp], max_levels: int) -> None:
        n_cuts = int(np.clip(len(rows) // _ROWS_PER_BIN, _MIN_CUTS, _MAX_CUTS))
        self._encoder = encoder = BitEncoder(max_bits=n_cuts, n_cuts=n_cuts)
        self._bits, n_rows = encoder.fit_packed(X)
        if len(rows) < n_rows:
            self._bits = pick_rows(self._bits, rows)
        default_names = np.array([f"x{j}" for j in range(encoder.n_features_in_)], object)
        self.names = getattr(encoder, "feature_names_in_", default_names)
        n_levels = max(int(encoder.bit_levels_.max()) + 1, N_GENOTYPES)
        table, is_ordered = (
            self._levels_of_bits(len(rows), n_levels),
            np.ones(len(self.names), bool),
        )

        self._genotype_names: dict[int, list[str]] = {}
        self._unordered: dict[int, list[str | None]] = {}
        declared_ordered = set(encoder.ordered_columns_)
        for column, categories in encoder.categories_.items():
            if column in declared_ordered:
                continue
            if snp := read_spellings(categories):
                _recode(table, column, snp.levels)
                self._genotype_names[column] = snp.names
            else:
                self._unordered[column] = categories
                is_ordered[column] = len(categories) <= 2  # Then the order sets only the sign.
        self.fine = FactorColumns(table, n_levels, is_ordered)
        self.coarse = self._merge_levels(max_levels) if n_levels > N_GENOTYPES else self.fine

    def describe_levels(self, column: int) -> list[str]:
        name = self.names[column]
        if column in self._genotype_names:
            return [f"{name}={call}" for call in self._genotype_names[column]]
        coarse, fine = (factors.table.read([column])[0] for factors in (self.coarse, self.fine))
        bits = unpack_columns(self._bits[self._encoder.bit_columns_ == column], len(fine)).T
        words = [""] * (coarse.max() + 1)
        for level in np.flatnonzero(self.coarse.counts[column]):
            rows = np.flatnonzero(coarse == level)
            if column in self._unordered:
                category, *pooled = (self._unordered[column][k] for k in np.unique(fine[rows]))
                words[level] = (
                    f"any other {name}" if pooled or not category else f"{name}={category}"
                )
            else:  # -1 stands for a bit that varies within the level.
                low, high = bits[:, rows].min(axis=1), bits[:, rows].max(axis=1)
                pattern = np.where(low == high, low, np.int8(-1))
                words[level] = self._encoder.describe(column, pattern)
        return words

    def _levels_of_bits(self, n_rows: int, n_levels: int) -> PackedLevels:
        """Give each entry the highest level among its set bits, without unpacking them."""
        bit_columns, bit_levels = self._encoder.bit_columns_, self._encoder.bit_levels_
        table = PackedLevels.empty(n_rows, len(self.names), n_levels)
        table.planes[0] = pack_mask(np.ones(n_rows, bool))  # All start at level 0.
        for level in *range(1, n_levels), MISSING:  # Each overwrites those before it.
            columns, bits = bit_columns[bit_levels == level], self._bits[bit_levels == level]
            for digit, plane in enumerate(table.planes):
                is_set = (level + 1) >> digit & 1
                plane[columns] = plane[columns] | bits if is_set else plane[columns] & ~bits
        return table

    def _merge_levels(self, max_levels: int) -> FactorColumns:
        """Drop empty levels. Of too many, pool the rarer categories, or take thirds of an order."""
        fine = self.fine
        table = fine.table._replace(planes=fine.table.planes.copy())
        for column in np.flatnonzero(fine.n_levels > N_GENOTYPES).tolist():
            counts = fine.counts[column]
            merged = np.arange(len(counts))
            if fine.n_filled[column] > max_levels and fine.is_ordered[column]:
                merged = (3 * (np.cumsum(counts) - counts / 2) / counts.sum()).astype(int)
            elif fine.n_filled[column] > max_levels:
                merged[np.argsort(-counts, kind="stable")[max_levels - 1 :]] = len(counts)
            _recode(table, column, np.searchsorted(np.unique(merged[counts > 0]), merged))
        return FactorColumns(table, min(max_levels, fine.counts.shape[1]), fine.is_ordered)


def _recode(table: PackedLevels, column: int, new_levels: ArrayLike) -> None:
    """Replace each level k of a column by ``new_levels[k]``. Missing entries stay so."""
    table.write([column], np.append(new_levels, MISSING).astype(np.int8)[table.read([column])])
