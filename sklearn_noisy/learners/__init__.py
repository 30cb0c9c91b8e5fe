"""Estimators that find the columns behind noisy labels."""

from sklearn_noisy.learners._core import (
    CONSTRAINTS,
    DistinctRows,
    NothingFoundWarning,
    TruthTableWarning,
    discount_duplicates,
    is_varied,
    new_generator,
    rows_by_chance,
    warn_out_of_time,
    xor_formula,
)
