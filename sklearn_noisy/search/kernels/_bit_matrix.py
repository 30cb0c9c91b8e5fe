"""The bits of a table, prepared once for any number of targets."""

from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import Words, as_words, digest_rows, first_equal_rows, pack_mask, transpose


class BitMatrix:
    """The distinct columns of a table of bits.

    Constant columns, and duplicates or complements of an earlier column, are left out: no best
    parity needs them. Kernels see positions among the rest.

    Parameters
    ----------
    packed : ndarray of shape (n_columns, n_words)
        The bits, as from `pack_columns`.
    n_rows : int
    used : ndarray of shape (n_rows,), optional
        The rows that count, at least one. By default all do.

    Attributes
    ----------
    kept : ndarray of int
        The distinct columns, ascending.
    has_duplicate : ndarray of shape (n_columns,)
        Whether a later column repeats or negates this one.
    has_constant : bool
        Whether some column is constant.
    """

    def __init__(
        self, packed: NDArray[np.uint64], n_rows: int, used: NDArray[np.bool_] | None = None
    ) -> None:
        self.packed, self.used = packed, np.ones(n_rows, bool) if used is None else used
        self._mask, self._first_row = pack_mask(self.used).view(np.int64), int(self.used.argmax())
        words = as_words(packed)
        self._words = words if self.used.all() else words & self._mask
        # Negating the columns that start with a 1 makes complements equal, and constants zero.
        self._flips = -(words[:, self._first_row // 64] >> self._first_row % 64 & 1)
        digests = digest_rows(self._words)
        negated = digest_rows(self._mask[None]) - digests
        self._digests = digests ^ ((digests ^ negated) & self._flips)  # Where flipped, `negated`.
        self.kept, self.has_duplicate = np.arange(len(words)), np.zeros(len(words), bool)
        self.has_constant = False
        self._drop_duplicates()

    def _drop_duplicates(self) -> None:
        # Only a column whose digest is repeated, or is 0, can be a duplicate or constant.
        ordered = np.sort(np.append(self._digests, 0))
        repeated = ordered[1:][ordered[1:] == ordered[:-1]]
        if not len(repeated):
            return
        suspects = np.flatnonzero(np.isin(self._digests, repeated))
        firsts = first_equal_rows(self._normalised(suspects))
        is_later = firsts != np.arange(len(suspects))
        self.kept = np.delete(self.kept, suspects[is_later])
        self.has_duplicate[suspects[firsts[is_later & (firsts >= 0)]]] = True
        self.has_constant = bool((firsts < 0).any())

    def on_rows(self, used: NDArray[np.bool_]) -> Self:
        """Return the matrix of these rows, on which other columns may be distinct."""
        if np.array_equal(used, self.used):
            return self
        return type(self)(self.packed, len(used), used)

    @cached_property
    def by_row(self) -> Words:
        """The distinct columns, packed by row and negated where the first used row has a 1."""
        rows = transpose(self._words, self.kept, len(self.used))
        rows ^= rows[self._first_row].copy()
        return rows

    @cached_property
    def ternary(self) -> Words:
        """The positions (u, v, u OR v) of each three neighbours in which u and v never meet.

        These are the three ways to split a column of three values, such as a genotype. Whatever is
        counted on the third follows from the counts on the first two.
        """
        digests, n_places, found = self._digests[self.kept], max(0, len(self.kept) - 2), []
        for roles in (0, 1, 2), (0, 2, 1), (1, 2, 0):
            u, v, union = (digests[role : role + n_places] for role in roles)
            found.append(np.flatnonzero(u + v == union)[:, None] + roles)
        ternary = np.concatenate(found)
        if not len(ternary):
            return ternary
        u, v, union = self._normalised(self.kept[ternary.T])  # Digests can add up by chance.
        union ^= u | v
        ternary = ternary[~(union.any(axis=1) | (u & v).any(axis=1))]
        ternary = ternary[np.argsort(ternary.min(axis=1))]
        return ternary[np.diff(ternary.min(axis=1), prepend=-3) >= 3]  # None may share a column.

    def _normalised(self, columns: Words) -> Words:
        """Return these columns on the used rows, negated where the first of those has a 1."""
        words = self._words[columns]
        words ^= self._flips[columns][..., None]
        words &= self._mask
        return words
