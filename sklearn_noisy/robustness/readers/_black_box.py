"""Models with no structure to use: the whole truth table, or else sampling."""

from dataclasses import dataclass

import numpy as np

from sklearn_noisy._chunks import chunks
from sklearn_noisy.loss import MAX_TABLE_BITS, Loss, SampledLoss, TruthTable
from sklearn_noisy.robustness.readers._base import Cases, Reading, Request

# Lines of a truth table that are predicted between two reports of progress.
_BATCH_ROWS = 2**15


@dataclass
class SampledReading(Reading):
    """Nothing is known but ``predict``, and perhaps that some bits do not matter."""

    is_sampled = True

    def bits(self, output: int) -> np.ndarray:
        return self.request.used_bits

    def loss(self, cases: Cases) -> Loss:
        request = self.request
        return SampledLoss(
            lambda bits: request.predict_patterns(request.used_bits, bits)[:, cases.output],
            cases.rows,
            cases.clean,
            cases.references,
            request.loss,
            request.effort(cases.rows),
        )

    def agrees_with_predict(self) -> bool:
        return True  # It is predict, and `used_bits` has been checked.


@dataclass
class _TableReading(SampledReading):
    """``outputs[i]`` is the prediction where the used bits, lowest first, spell i."""

    outputs: np.ndarray

    is_sampled = False

    def loss(self, cases: Cases) -> Loss:
        column = self.outputs[:, cases.output]
        return TruthTable(column, cases.rows, cases.references, self.request.loss)


def read_table(request: Request) -> Reading | None:
    """Ask the model about every input, if that takes little more than sampling would."""
    n_bits = len(request.used_bits)
    if n_bits > MAX_TABLE_BITS or not request.can_afford(2**n_bits):
        return None
    outputs = predict_lines(request, np.arange(2**n_bits))
    return None if np.isnan(outputs).any() else _TableReading(request, outputs)


def predict_lines(request: Request, numbers: np.ndarray) -> np.ndarray:
    """Predict the lines of the truth table that have these numbers."""
    bits, outputs = request.used_bits, []
    for part in chunks(len(numbers), _BATCH_ROWS):
        octets = numbers[part, None].astype("<u4").view(np.uint8)
        patterns = np.unpackbits(octets, axis=1, bitorder="little")[:, : len(bits)]
        outputs.append(request.predict_patterns(bits, patterns))
        request.progress(len(patterns) / len(numbers))
    return np.concatenate(outputs)
