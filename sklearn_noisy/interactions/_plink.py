"""PLINK's binary file sets."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.interactions._genotypes import Genotypes
from sklearn_noisy.interactions._levels import N_GENOTYPES, PackedLevels

MISSING_VALUE = -9  # in place of a phenotype or a covariate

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
_MAGIC = b"\x6c\x1b"  # A .bed file starts with these bytes, and then with one for its layout.
_SAMPLE_MAJOR, _SNP_MAJOR = b"\x00", b"\x01"
_SNPS_CHECKED = 200  # Among so many, a person who was left out would not have only equal calls.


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
        for batch in calls.batches():
            counts = source.read(np.s_[:, batch], dtype="int8").T
            calls.write(batch, counts | (counts >> 7))  # -127, for a missing call, becomes -1.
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
    """Refuse a file in another format, or one that does not belong to the other two."""
    with path.open("rb") as file:
        magic, mode = file.read(2), file.read(1)
        size, bytes_per_snp = path.stat().st_size, -(-n_people // 4)
        if magic != _MAGIC:
            raise ValueError(f"{path} is not a PLINK 1 .bed file: its first two bytes are wrong.")
        if mode == _SAMPLE_MAJOR:
            raise ValueError(f"{path} is sample-major. Rewrite it with plink --make-bed.")
        if mode not in (_SNP_MAJOR, b""):
            raise ValueError(f"{path} is in PLINK 2's format. Rewrite it with plink2 --make-bed.")
        if size != 3 + n_snps * bytes_per_snp:
            raise ValueError(
                f"{path} has {size} bytes, but {n_people} people (.fam) at {n_snps} SNPs (.bim) "
                f"take {3 + n_snps * bytes_per_snp}. A file is truncated, or is from another set."
            )
        # The size cannot tell if a .fam lacks up to three people, but the bits after them can.
        if n_people % 4:
            last_bytes = []
            for snp in range(min(n_snps, _SNPS_CHECKED)):
                file.seek(2 + (snp + 1) * bytes_per_snp)
                last_bytes.append(file.read(1)[0] >> 2 * (n_people % 4))
            if len(set(last_bytes)) > 1:
                raise ValueError(f"{path} has calls for more people than the .fam's {n_people}.")


def _read_phenotypes(phenotypes: NDArray[np.object_]) -> NDArray[np.float64]:
    """Read the last column of a .fam file by PLINK's rules."""
    values = parse_numbers(phenotypes)
    values[(values == MISSING_VALUE) | np.isinf(values)] = np.nan
    if np.isin(values[~np.isnan(values)], (0, 1, 2)).all():
        return np.where(values == 0, np.nan, values - 1)
    return values


def parse_numbers(texts: NDArray[np.object_]) -> NDArray[np.float64]:
    """Convert a field of a PLINK file to numbers, with NaN for any other text."""
    numbers = np.full(len(texts), np.nan)
    for place, text in enumerate(texts):
        with suppress(ValueError):
            numbers[place] = float(text)
    return numbers
