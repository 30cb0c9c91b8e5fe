"""Genotypes at two bits a call, and PLINK's binary file sets."""

import os
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sklearn_noisy.interactions._levels import MISSING, PackedLevels, slabs

N_GENOTYPES = 3
_SNP_FIELDS = np.dtype(
    [
        ("chromosome", object),
        ("name", object),
        ("centimorgans", np.float64),
        ("position", np.int64),
        ("allele_1", object),
        ("allele_2", object),
    ]
)
_PERSON_FIELDS = np.dtype(
    [(field, object) for field in ("family", "name", "father", "mother", "sex", "phenotype")]
)
_MAGIC, _SNP_MAJOR = b"\x6c\x1b", b"\x01"
_SNPS_CHECKED = 200


class Genotypes:
    """A table of people by SNPs that stays packed, at two bits a call.

    Make one with :func:`~sklearn_noisy.read_plink`. Each cell counts the copies of a SNP's
    ``allele_1``. It is an `X` for :func:`~sklearn_noisy.find_interactions` and for the learners.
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
        keys = [*key, ...] if isinstance(key, tuple) and len(key) == 1 else key
        rows, columns = keys if isinstance(key, tuple) else (key, ...)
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
        missing, cells = levels == MISSING, levels.astype(dtype or np.float32)
        if missing.any():
            if cells.dtype.kind in "biu":
                raise ValueError(f"Some calls are missing, which {cells.dtype} cannot hold.")
            cells[missing] = np.nan
        return cells

    def __repr__(self) -> str:
        return f"<Genotypes of {self.shape[0]} people at {self.shape[1]} SNPs>"


def _positions(key: Any, length: int) -> NDArray[np.intp]:
    if np.asarray(key).dtype.kind in "SU":
        raise TypeError('Select by name with a mask, as in X[:, np.isin(X.snps["name"], names)].')
    return np.arange(length)[key].ravel()


def read_plink(path: str | os.PathLike[str]) -> Genotypes:
    """Read a PLINK 1 binary file set: ``.bed``, ``.bim`` and ``.fam``.

    The calls take as much memory as the ``.bed`` file. This needs the `plink` extra.

    Parameters
    ----------
    path : str or path
        The common stem of the three files, or any one of them.

    Returns
    -------
    genotypes : Genotypes
        The calls, with the tables `snps` and `people`, and the `trait`. As in PLINK, a phenotype
        that is -9 or no number is missing. If all others are 0, 1 or 2, then 2 is a case (read as
        1), 1 is a control (read as 0) and 0 is missing too.

    Examples
    --------
    >>> import bed_reader, tempfile
    >>> from sklearn_noisy import read_plink
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     calls, properties = [[0, 1], [2, 1], [1, 0]], {"pheno": ["2", "1", "-9"]}
    ...     bed_reader.to_bed(f"{folder}/study.bed", calls, properties)
    ...     X = read_plink(f"{folder}/study.bed")
    >>> X
    <Genotypes of 3 people at 2 SNPs>
    >>> X.trait
    array([ 1.,  0., nan])
    """
    try:
        from bed_reader import open_bed
    except ImportError as error:
        raise ImportError("read_plink needs bed-reader: pip install bed-reader.") from error
    path, suffixes = Path(path).expanduser(), (".bed", ".bim", ".fam")
    stem = path.with_suffix("") if path.suffix in suffixes else path
    bed, bim, fam = (Path(f"{stem}{suffix}") for suffix in suffixes)
    snps, people = _read_records(bim, _SNP_FIELDS), _read_records(fam, _PERSON_FIELDS)
    _check_bed(bed, len(people), len(snps))
    calls = PackedLevels.empty(len(people), len(snps), N_GENOTYPES)
    with open_bed(bed, iid_count=len(people), sid_count=len(snps), num_threads=1) as source:
        for part in slabs(len(people), len(snps)):
            counts = source.read(np.s_[:, part], dtype="int8").T
            calls.write(part, counts | (counts >> 7))  # -127, for a missing call, becomes -1.
    return Genotypes(calls, snps, people, _read_phenotypes(people["phenotype"]))


def _read_records(path: Path, fields: np.dtype) -> NDArray:
    """Split on any white space, as PLINK does. bed-reader wants tabs, and takes # as a comment."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if not text.strip():
        raise ValueError(f"{path} is empty.")
    try:
        return np.loadtxt(text.split("\n"), fields, comments=None, usecols=range(6), ndmin=1)
    except ValueError as error:
        raise ValueError(
            f"{path} must have the columns {', '.join(fields.names or ())}: {error}"
        ) from None


def _check_bed(path: Path, n_people: int, n_snps: int) -> None:
    with path.open("rb") as file:
        magic, mode = file.read(2), file.read(1)
        size, bytes_a_snp = path.stat().st_size, -(-n_people // 4)
        if magic != _MAGIC:
            raise ValueError(f"{path} is not a PLINK 1 .bed file: its first two bytes are wrong.")
        if mode == b"\x00":
            raise ValueError(f"{path} is sample-major. Rewrite it with plink --make-bed.")
        if mode not in (_SNP_MAJOR, b""):
            raise ValueError(f"{path} is in PLINK 2's format. Rewrite it with plink2 --make-bed.")
        if size != 3 + n_snps * bytes_a_snp:
            raise ValueError(
                f"{path} has {size} bytes, but {n_people} people (.fam) at {n_snps} SNPs (.bim) "
                f"take {3 + n_snps * bytes_a_snp}. A file is truncated, or is from another set."
            )
        # The size cannot tell if a .fam lacks up to three people, but the bits after them can.
        if n_people % 4:
            last_bytes = []
            for snp in range(min(n_snps, _SNPS_CHECKED)):
                file.seek(2 + (snp + 1) * bytes_a_snp)
                last_bytes.append(file.read(1)[0] >> 2 * (n_people % 4))
            if len(set(last_bytes)) > 1:
                raise ValueError(f"{path} has calls for more people than the .fam's {n_people}.")


def _read_phenotypes(phenotypes: NDArray[np.object_]) -> NDArray[np.float64]:
    values = np.array([_as_number(text) for text in phenotypes])
    values[(values == -9) | np.isinf(values)] = np.nan
    if np.isin(values[~np.isnan(values)], (0, 1, 2)).all():
        return np.where(values == 0, np.nan, values - 1)
    return values


def _as_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
