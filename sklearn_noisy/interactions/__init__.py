"""Pairs and triples of columns that add to their own main effects, and genotype files."""

from sklearn_noisy.interactions._find import find_interactions
from sklearn_noisy.interactions._genotypes import Genotypes, read_plink
from sklearn_noisy.interactions._results import CellTable, Interaction, InteractionList, ScanReport

__all__ = [
    "CellTable",
    "Genotypes",
    "Interaction",
    "InteractionList",
    "ScanReport",
    "find_interactions",
    "read_plink",
]
