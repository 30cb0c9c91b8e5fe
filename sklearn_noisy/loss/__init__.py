"""Weights and flip rates in, expected losses and their gradients out. No scikit-learn."""

from sklearn_noisy.loss._base import (
    ABSOLUTE,
    CHANGE,
    LOSSES,
    SQUARED,
    Estimate,
    Loss,
    Query,
    chunks,
    distance,
    loss_without_output,
)
from sklearn_noisy.loss._circuit import Circuit, CircuitLoss, Span, box_circuit, parity_circuit
from sklearn_noisy.loss._combinators import (
    Averaged,
    Bucketed,
    Complemented,
    Restricted,
    bucket_weights,
)
from sklearn_noisy.loss._effort import Effort
from sklearn_noisy.loss._enumeration import MAX_TABLE_BITS, TruthTable, pattern_sums
from sklearn_noisy.loss._flips import FlipSource, check_noisy_size, draw_masks, noisy_copies
from sklearn_noisy.loss._rows import BitRows
from sklearn_noisy.loss._sampling import SampledLoss
from sklearn_noisy.loss.linear import (
    COLUMN,
    AbsoluteShift,
    ArgmaxChange,
    ColumnSampledLoss,
    ColumnTerms,
    SignChange,
    SquaredShift,
)
