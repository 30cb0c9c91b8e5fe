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
)
from sklearn_noisy.loss._circuit import Circuit, CircuitLoss, Span, box_circuit, parity_circuit
from sklearn_noisy.loss._combinators import (
    Averaged,
    Bucketed,
    Complemented,
    Restricted,
    bucket_weights,
)
from sklearn_noisy.loss._enumeration import MAX_TABLE_BITS, TruthTable, pattern_sums
from sklearn_noisy.loss._flips import FlipSource, check_noisy_size, draw_masks, noisy_copies
from sklearn_noisy.loss._rows import Rows
from sklearn_noisy.loss._sampling import SampledLoss
from sklearn_noisy.loss.linear._log_loss import expected_log_loss
from sklearn_noisy.loss.linear._multiclass import ArgmaxChange
from sklearn_noisy.loss.linear._regression import AbsoluteShift, SquaredShift
from sklearn_noisy.loss.linear._sign import SignChange

__all__ = [
    "ABSOLUTE",
    "CHANGE",
    "LOSSES",
    "MAX_TABLE_BITS",
    "SQUARED",
    "AbsoluteShift",
    "ArgmaxChange",
    "Averaged",
    "Bucketed",
    "Circuit",
    "CircuitLoss",
    "Complemented",
    "Estimate",
    "FlipSource",
    "Loss",
    "Query",
    "Restricted",
    "Rows",
    "SampledLoss",
    "SignChange",
    "Span",
    "SquaredShift",
    "TruthTable",
    "box_circuit",
    "bucket_weights",
    "check_noisy_size",
    "chunks",
    "distance",
    "draw_masks",
    "expected_log_loss",
    "noisy_copies",
    "parity_circuit",
    "pattern_sums",
]
