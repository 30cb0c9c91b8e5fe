"""Matching the rows of a table of traits or covariates to the people of a PLINK file set."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._tables import NUMERIC_KINDS
from sklearn_noisy.interactions._plink import parse_numbers

ABSENT = -1


def id_name(label: Any) -> str | None:
    """Return "FID" or "IID" if a column's label is PLINK's for the family's or the person's ID."""
    name = str(label).removeprefix("#").upper()
    return name if name in ("FID", "IID") else None


def find_ids(columns: Mapping[Any, NDArray], index: Mapping[Any, NDArray]) -> dict[str, NDArray]:
    """Return the IDs among a table's columns and its index, under "IID" and perhaps "FID"."""
    ids = {
        name: ids for label, ids in (*index.items(), *columns.items()) if (name := id_name(label))
    }
    if not ids and len(index) == 1:
        (values,) = index.values()
        if values.dtype.kind not in NUMERIC_KINDS:  # Numbers may well be those of the rows.
            return {"IID": values}
    return ids if "IID" in ids else {}


def match_people(people: NDArray, ids: Mapping[str, NDArray], where: str) -> NDArray[np.intp]:
    """Return the table's row for each person of a .fam file, or `ABSENT`."""
    wanted, given = _comparable(people["name"], ids["IID"])
    # Files often disagree about families, so those are compared only where names need them.
    is_ambiguous = len(set(wanted)) < len(set(zip(people["family"], wanted, strict=True)))
    if "FID" in ids and (is_ambiguous or len(set(given)) < len(given)):
        wanted_families, given_families = _comparable(people["family"], ids["FID"])
        wanted = list(zip(wanted_families, wanted, strict=True))
        given = list(zip(given_families, given, strict=True))
    elif is_ambiguous:
        raise ValueError(f"Several families of X use one IID, so {where} needs an FID column too.")

    row_of = {key: row for row, key in enumerate(given)}
    rows = np.array([row_of.get(key, ABSENT) for key in wanted])
    if (rows == ABSENT).all():
        raise ValueError(
            f"None of the IDs in {where}, such as {given[0]!r}, is in the .fam file, which has "
            f"{people['name'][0]!r}. To match rows by position, pass an array."
        )
    repeated = {key for row, key in enumerate(given) if row_of[key] != row}.intersection(wanted)
    if repeated:
        raise ValueError(f"{where} has several rows for the person {min(repeated)!r}.")
    return rows


def _comparable(texts: NDArray[np.object_], ids: NDArray) -> tuple[list, list]:
    """Return a .fam file's IDs and a table's in one type. A CSV reader makes "007" into 7."""
    if ids.dtype.kind in NUMERIC_KINDS:
        return parse_numbers(texts).tolist(), ids.tolist()
    return texts.tolist(), [str(text).strip() for text in ids]
