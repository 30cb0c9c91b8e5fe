"""What trees and this library's learners are both read as: a circuit over some stored bits."""

from dataclasses import dataclass

import numpy as np

from sklearn_noisy.loss import SQUARED, BitRows, Circuit, CircuitLoss, Loss, Query
from sklearn_noisy.robustness.readers._base import Cases, Reading, Request

# The widest column whose codes are listed one by one.
MAX_LISTED_WIDTH = 16
# Building a box takes as long as this many sampled predictions.
PREDICTIONS_A_BOX = 16
# From this many boxes on, evaluating one row takes longer than sampling it.
_MAX_BOXES = 2**17
# So many boxes are always built.
_FEW_BOXES = 2**10


def max_boxes(request: Request) -> int:
    """The most outcomes with which a circuit is not the slow choice."""
    return min(max(request.n_predictions // PREDICTIONS_A_BOX, _FEW_BOXES), _MAX_BOXES)


@dataclass
class CircuitReading(Reading):
    """``outputs`` are the model's predictions on the outcomes of the circuit."""

    inputs: np.ndarray
    circuit: Circuit
    outputs: np.ndarray

    def bits(self, output: int) -> np.ndarray:
        return self.inputs

    def loss(self, cases: Cases) -> Loss:
        outputs = self.outputs[:, cases.output]
        return CircuitLoss(self.circuit, outputs, cases.rows, cases.references, self.request.loss)

    def agrees_with_predict(self) -> bool:
        """Without flips, the circuit must be at no distance from the predictions."""
        probes = self.request.probes
        rows = BitRows.from_matrix(probes[:, self.inputs])
        predicted = self.request.model.predict(probes)
        no_flips = Query(np.zeros((2, rows.n_bits)), np.zeros(rows.n_rows))
        return np.isfinite(self.outputs).all() and not any(
            CircuitLoss(self.circuit, ours, rows, theirs, SQUARED)(no_flips).samples.any()
            for ours, theirs in zip(self.outputs.T, predicted.T, strict=True)
        )
