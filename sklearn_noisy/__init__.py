"""scikit-learn estimators for noise in bits."""

from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.learners._base import NothingFoundWarning
from sklearn_noisy.learners._estimate import SearchEstimate, estimate_search, rows_needed
from sklearn_noisy.learners._find import RankedParity, find_parities
from sklearn_noisy.learners._parity import SparseParityClassifier
from sklearn_noisy.search import SearchReport

__all__ = [
    "BitEncoder",
    "NothingFoundWarning",
    "RankedParity",
    "SearchEstimate",
    "SearchReport",
    "SparseParityClassifier",
    "estimate_search",
    "find_parities",
    "rows_needed",
]
