"""Pairs and triples of columns that add to their own main effects, and genotype files.

`_find` runs a scan in five steps:

1. `_trait` and `_columns` read the input, and `_duplicates` drops repeated rows.
2. `_null_model` fits the trait without any interaction, with `_background` and `_ridge`.
3. `_scan` goes through the sets of columns in `_scope`, and `_screen` scores each cheaply.
4. `_significance` tests the few sets that pass, with `_cells` and `_likelihood`.
5. `_linkage` merges the significant sets that carry the same signal.
"""

from sklearn_noisy.interactions._find import find_interactions
from sklearn_noisy.interactions._genotypes import Genotypes
from sklearn_noisy.interactions._plink import read_plink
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
