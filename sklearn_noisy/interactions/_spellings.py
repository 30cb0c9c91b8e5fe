"""Genotypes that are written as text, such as AG or 0|1."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sklearn_noisy.interactions._levels import MISSING

# How PLINK, bed-reader, VCF and HapMap files write a failed call
FAILED_CALLS = {"-9", "-127", "./.", ".|.", ".", "00", "0 0", "NN", "N/N", "--", "NA"}
_ALLELE_COUNTS = ["0", "1", "2"]
_TWO_ALLELES = re.compile(r"[ABCDGITab][ /|]?[ABCDGITab]|[01][/|][01]")


class SpelledSnp(NamedTuple):
    """What the categories of a column mean as genotypes."""

    levels: list[int]  # for each category: its allele count, or `MISSING`
    names: list[str]  # for the allele counts 0, 1 and 2


def name_genotypes(other: str, counted: str) -> list[str]:
    """Name the genotypes that have the counted allele 0, 1 and 2 times."""
    return [f"{other}/{other}", f"{other}/{counted}", f"{counted}/{counted}"]


def read_spellings(categories: Sequence[str | None]) -> SpelledSnp | None:
    """Read categories as the genotypes of one SNP, if they are. The later allele is counted.

    None stands for a level that holds no category.
    """
    calls = [text for text in categories if text is not None and text not in FAILED_CALLS]
    alleles = sorted({text[end] for text in calls for end in (0, -1)})
    if calls and set(calls) <= set(_ALLELE_COUNTS):
        count_of, names = {text: int(text) for text in calls}, _ALLELE_COUNTS
    elif (
        all(map(_TWO_ALLELES.fullmatch, calls))
        and len(alleles) <= 2
        and any(text[0] == text[-1] for text in calls)  # AC and CA alone may be anything.
    ):
        count_of = {text: (text[0] != alleles[0]) + (text[-1] != alleles[0]) for text in calls}
        names = name_genotypes(alleles[0], alleles[-1])
    else:
        return None
    return SpelledSnp([count_of.get(text or "", MISSING) for text in categories], names)
