"""The exact loss of any function of few bits, from its output on every input."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sklearn_noisy._jit import kernel
from sklearn_noisy.loss._base import CHANGE, LOSSES, Estimate, Query
from sklearn_noisy.loss._halves import CHUNK_PATTERNS, Halves
from sklearn_noisy.loss._rows import BitRows

MAX_TABLE_BITS = 20
# Up to this many classes, the rows of each share one matrix product.
_MAX_SHARED_TABLES = 16


@dataclass
class TruthTable:
    """Any function of few bits: bit i of an index into ``outputs`` is bit i of the row."""

    outputs: np.ndarray
    rows: BitRows
    references: np.ndarray
    loss: str

    @property
    def cost(self) -> float:
        return 5e4 + 0.2 * self.rows.n_rows * len(self.outputs)

    def __call__(self, query: Query) -> Estimate:
        # Matrix products want many rows at once; the sweep wants them in the cache.
        size = 16 * CHUNK_PATTERNS if self._misses else CHUNK_PATTERNS
        return self._halves.evaluate(self._conditional, query, size)

    @cached_property
    def _halves(self) -> Halves:
        return Halves(self.rows, np.arange(self.rows.n_bits))

    @cached_property
    def _table(self) -> np.ndarray:
        """Indexed by the right half's pattern, then by the left half's."""
        return self.outputs.reshape(-1, 1 << len(self._halves.bits[0]))

    @cached_property
    def _lines(self) -> list[np.ndarray]:
        """The table with a line for each pattern of the left half, and for each of the right."""
        return [np.array(each, dtype=float, order="C") for each in (self._table.T, self._table)]

    @cached_property
    def _misses(self) -> dict[float, np.ndarray]:
        """For each of a few classes, where the table differs from it. Otherwise empty."""
        classes = np.unique(self.references)
        if self.loss != CHANGE or len(classes) > _MAX_SHARED_TABLES:
            return {}
        return {label: (self._table != label).astype(float) for label in classes}

    def _conditional(self, side: int, part: slice, trees: np.ndarray) -> np.ndarray:
        references = self.references[part].astype(float)
        if not self._misses:
            return _sweep_table(self._lines[side], references, trees, LOSSES.index(self.loss))
        chances = trees[:, trees.shape[1] // 2 :]
        losses = np.empty((len(trees), self._table.shape[1 - side]))
        for label, misses in self._misses.items():
            members = references == label
            losses[members] = chances[members] @ (misses.T if side else misses)
        return losses


@kernel(fastmath=True)
def _sweep_table(
    table: np.ndarray, references: np.ndarray, trees: np.ndarray, power: int
) -> np.ndarray:
    losses = np.empty((len(trees), len(table)))
    size = np.uint64(table.shape[1])
    for a in range(len(table)):
        for row, reference in enumerate(references):
            total = 0.0
            for b in range(size):
                gap = abs(table[a, b] - reference)
                loss = min(gap, 1.0) if power == 0 else gap if power == 1 else gap * gap
                total += trees[row, size + b] * loss
            losses[row, a] = total
    return losses
