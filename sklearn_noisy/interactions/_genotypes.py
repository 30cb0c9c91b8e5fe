"""Genotypes at two bits a call."""

from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sklearn_noisy.interactions._levels import MISSING, PackedLevels


class Genotypes:
    """A table of people by SNPs that stays packed, at two bits a call.

    Make one with :func:`~sklearn_noisy.read_plink`. Each entry is how often a person has the
    SNP's ``allele_1``: 0, 1 or 2. It is an `X` for :func:`~sklearn_noisy.find_interactions` and
    for the learners.

    ``X[people]`` and ``X[people, snps]`` select by slice, indices or mask, each axis on its own,
    and stay packed. ``numpy.asarray(X)`` unpacks to floats, with NaN for missing calls.

    Parameters
    ----------
    calls : PackedLevels
        The packed calls.
    snps : structured ndarray of shape (n_snps,)
        The ``.bim`` file: `chromosome`, `name`, `centimorgans`, `position`, `allele_1` and
        `allele_2`. ``pandas.DataFrame(X.snps)`` makes a data frame of it.
    people : structured ndarray of shape (n_people,)
        The ``.fam`` file, as text: `family`, `name`, `father`, `mother`, `sex` and `phenotype`.
    trait : ndarray of shape (n_people,)
        The phenotype as a number, or NaN if it is missing. Cases are 1 and controls 0.

    Examples
    --------
    >>> import bed_reader, numpy as np, tempfile
    >>> from sklearn_noisy import read_plink
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bed_reader.to_bed(f"{folder}/study.bed", [[0, 1, 2], [2, np.nan, 0]])
    ...     X = read_plink(f"{folder}/study")
    >>> np.asarray(X[:, X.snps["name"] != "sid1"])
    array([[ 1.,  2.],
           [nan,  0.]], dtype=float32)
    """

    ndim = 2

    def __init__(
        self, calls: PackedLevels, snps: NDArray, people: NDArray, trait: NDArray[np.float64]
    ) -> None:
        self.calls, self.snps, self.people, self.trait = calls, snps, people, trait

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of people and of SNPs."""
        return len(self.people), len(self.snps)

    @property
    def feature_names(self) -> NDArray[np.object_]:
        """The names of the SNPs."""
        return self.snps["name"]

    def value_planes(self, columns: NDArray[np.intp]) -> tuple[NDArray, NDArray[np.uint64]]:
        """Give some SNPs to :class:`~sklearn_noisy.encoding.BitEncoder` without unpacking them.

        Parameters
        ----------
        columns : ndarray of int
            The indices of the SNPs.

        Returns
        -------
        values : ndarray of shape (4,)
            0, 1, 2 and NaN.
        planes : ndarray of shape (4, len(columns), ceil(n_people / 64))
            For each value and SNP, one bit a person.
        """
        planes = [self.calls.where(level, columns) for level in (0, 1, 2, MISSING)]
        return np.array([0, 1, 2, np.nan]), np.stack(planes)

    def __len__(self) -> int:
        return len(self.people)

    def __getitem__(self, key: Any) -> Self:
        keys = key if isinstance(key, tuple) else (key,)
        rows, columns = keys if len(keys) != 1 else (*keys, ...)
        rows, columns = _positions(rows, self.shape[0]), _positions(columns, self.shape[1])
        calls = self.calls
        if not np.array_equal(columns, np.arange(self.shape[1])):
            calls = calls.take_columns(columns)
        if not np.array_equal(rows, np.arange(self.shape[0])):
            calls = calls.take_rows(rows)
        return type(self)(calls, self.snps[columns], self.people[rows], self.trait[rows])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray:
        if copy is False:
            raise ValueError("Packed genotypes cannot be unpacked without a copy.")
        levels = self.calls.read(slice(None)).T
        missing, entries = levels == MISSING, levels.astype(dtype or np.float32)
        if missing.any():
            if entries.dtype.kind in "biu":
                raise ValueError(f"Some calls are missing, which {entries.dtype} cannot hold.")
            entries[missing] = np.nan
        return entries

    def __repr__(self) -> str:
        return f"<Genotypes of {self.shape[0]} people at {self.shape[1]} SNPs>"


def _positions(key: Any, length: int) -> NDArray[np.intp]:
    if np.asarray(key).dtype.kind in "SU":
        raise TypeError('Select by name with a mask, as in X[:, np.isin(X.snps["name"], names)].')
    return np.arange(length)[key].ravel()
