"""What all learners share: the training set, the budgeted search and the base classes."""

from sklearn_noisy.learners._core._base import (
    CONSTRAINTS,
    BitClassifier,
    BitLearner,
    NothingFoundWarning,
    Training,
    encode_training_set,
    join_conditions,
    known_eta,
    new_generator,
    parity_values,
    warn_out_of_time,
    xor_formula,
)
from sklearn_noisy.learners._core._boost_base import (
    LAST_RESORT,
    QUICK,
    THOROUGH,
    Bits,
    Packed,
    Reals,
    Rows,
    WeakLearner,
    as_mask,
    bits_of_same_columns,
    column_importances,
    distinct_rows,
    log_likelihoods,
    smoothed,
    xor_columns,
)
from sklearn_noisy.learners._core._residuals import Census, Contrast, Scout, fisher_log_p
from sklearn_noisy.learners._core._truth_table import at_face_value, deciding_bits
