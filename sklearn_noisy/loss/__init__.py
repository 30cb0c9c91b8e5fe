"""Models and flip rates in, expected losses and their gradients out. No scikit-learn.

Every method is a `Loss`, which answers a `Query` with an `Estimate`.

==========================================  ==============================  ================
Model                                       Loss                            Where
==========================================  ==============================  ================
Linear in the bits                          see that package                ``linear``
A sum over columns, such as of floats       `ColumnSampledLoss`             ``additive``
A tree, a parity or a junta                 `CircuitLoss`                   ``_circuit``
Any function of few bits                    `TruthTable`                    ``_truth_table``
Anything else                               `SampledLoss`                   ``_sampling``
==========================================  ==============================  ================
"""

from sklearn_noisy.loss._base import (
    ABSOLUTE,
    CHANGE,
    LOSSES,
    SQUARED,
    Estimate,
    Loss,
    Progress,
    Query,
    distance,
    loss_without_output,
    no_progress,
)
from sklearn_noisy.loss._circuit import Circuit, CircuitLoss, CodeRange, box_circuit, parity_circuit
from sklearn_noisy.loss._combinators import Averaged, Complemented, Restricted
from sklearn_noisy.loss._effort import Effort
from sklearn_noisy.loss._flips import FlipSource, check_noisy_size, draw_masks
from sklearn_noisy.loss._halves import pattern_sums
from sklearn_noisy.loss._rows import BitRows
from sklearn_noisy.loss._sampling import SampledLoss
from sklearn_noisy.loss._truth_table import MAX_TABLE_BITS, TruthTable
from sklearn_noisy.loss.additive import COLUMN, ColumnSampledLoss, ScoreTerms
from sklearn_noisy.loss.linear import (
    AbsoluteShift,
    ArgmaxChange,
    SignChange,
    SquaredShift,
    with_buckets,
)
