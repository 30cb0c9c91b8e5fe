"""What all learners share: the training set, the budgeted search and the base classes."""

from sklearn_noisy.learners._core._base import (
    CONSTRAINTS,
    BitClassifier,
    BitLearner,
    BitPredictor,
    NothingFoundWarning,
    known_eta,
    new_generator,
    warn_nothing_found,
)
from sklearn_noisy.learners._core._cells import (
    BitSet,
    Cells,
    Packed,
    Reals,
    as_mask,
    group_rows,
    group_values,
    parity_values,
    xor_columns,
)
from sklearn_noisy.learners._core._distinct_rows import DistinctRows
from sklearn_noisy.learners._core._duplicates import discount_duplicates
from sklearn_noisy.learners._core._searcher import (
    LAST_RESORT,
    QUICK,
    THOROUGH,
    Contrast,
    Coverage,
    Searcher,
    warn_out_of_time,
)
from sklearn_noisy.learners._core._statistics import (
    column_importances,
    fisher_log_p,
    log_likelihoods,
    smoothed,
)
from sklearn_noisy.learners._core._table import EncodedTable, encode_table
from sklearn_noisy.learners._core._training import TrainingSet, encode_training_set
from sklearn_noisy.learners._core._truth_table import (
    TruthTableWarning,
    at_face_value,
    take_at_face_value,
    truth_table_bits,
    warn_truth_table,
)
from sklearn_noisy.learners._core._unknown import Background
from sklearn_noisy.learners._core._variety import is_varied, rows_by_chance
from sklearn_noisy.learners._core._wording import join_conditions, xor_formula
