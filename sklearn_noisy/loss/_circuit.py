"""Exact losses of trees and parities, through sums of products of the bits' chances.

A circuit is a list of gates ``value[target] += value[left] * value[right]``. It ends in one node
for each outcome of the model, which holds that outcome's chance. All terms are positive, so tiny
chances keep their precision, and running the gates backwards gives the gradient.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from sklearn_noisy._chunks import chunks
from sklearn_noisy._jit import kernel
from sklearn_noisy.loss._base import Estimate, Query, distance, exact_estimate
from sklearn_noisy.loss._rows import BitRows

# The node that holds the constant 1.
_ONE = 0
# Rows are evaluated in chunks whose values stay in the cache, but which fill the vector loops.
_CHUNK_VALUES, _MIN_CHUNK_ROWS = 2**16, 32
# The first and the last of some consecutive codes of a column.
CodeRange = tuple[int, int]


class Circuit(NamedTuple):
    """Node 0 is the constant 1, and node ``1 + 2 i + v`` the chance that bit i is read as v."""

    gates: np.ndarray
    n_nodes: int
    outcomes: np.ndarray
    """The nodes that hold the chances of the model's outcomes."""


class _Builder:
    """Collects gates. Column c is the next ``widths[c]`` bits, the highest first."""

    def __init__(self, widths: np.ndarray) -> None:
        self._widths, self._ends = widths.tolist(), widths.cumsum().tolist()
        self._gates: list[tuple[int, int, int]] = []
        self._nodes: dict[tuple, int] = {}
        self._n_inputs = 1 + 2 * self._ends[-1]

    def add(self, *products: tuple[int, int]) -> int:
        """The node that holds a sum of products of two nodes. Equal sums share one."""
        if len(products) == 1 and _ONE in products[0]:
            return max(products[0])
        if products not in self._nodes:
            self._nodes[products] = node = self._n_inputs + len(self._nodes)
            self._gates += [(node, left, right) for left, right in products]
        return self._nodes[products]

    def within(self, column: int, codes: CodeRange, width: int | None = None) -> int:
        """The chance that a column, or its last ``width`` bits, is read as one of the codes."""
        width = self._widths[column] if width is None else width
        if codes == (0, 2**width - 1):
            return _ONE
        half, terms = 2 ** (width - 1), []
        for value in (0, 1):
            rest = max(codes[0] - value * half, 0), min(codes[1] - value * half, half - 1)
            if rest[0] <= rest[1]:
                top = 1 + 2 * (self._ends[column] - width) + value
                terms.append((top, self.within(column, rest, width - 1)))
        return self.add(*terms)

    def among(self, column: int, ranges: Iterable[CodeRange]) -> int:
        """The chance that a column is read as a code in any of some disjoint ranges."""
        return self.add(*((self.within(column, codes), _ONE) for codes in ranges))

    def finish(self, outcomes: list[int]) -> Circuit:
        gates = np.array(self._gates, np.uint32).reshape(-1, 3)
        return Circuit(gates, self._n_inputs + len(self._nodes), np.array(outcomes))


def parity_circuit(
    widths: np.ndarray, sides: Iterable[tuple[list[CodeRange], list[CodeRange]]]
) -> Circuit:
    """Each column's codes form two sides. The outcomes: an even or an odd number on the second."""
    builder = _Builder(widths)
    even, odd = _ONE, builder.add()
    for column, ranges in enumerate(sides):
        zero, one = (builder.among(column, side) for side in ranges)
        even, odd = builder.add((even, zero), (odd, one)), builder.add((odd, zero), (even, one))
    return builder.finish([even, odd])


def box_circuit(
    widths: np.ndarray, boxes: Iterable[Mapping[int, tuple[CodeRange, ...]]]
) -> Circuit:
    """The outcomes are boxes, each a few ranges of codes for some of the columns."""
    builder, outcomes = _Builder(widths), []
    among = cache(builder.among)
    for box in boxes:
        node = _ONE
        for column, ranges in box.items():
            node = builder.add((node, among(column, ranges)))
        outcomes.append(node)
    return builder.finish(outcomes)


@dataclass
class CircuitLoss:
    """The loss of a model that gives ``outputs`` on the outcomes of a circuit."""

    circuit: Circuit
    outputs: np.ndarray
    rows: BitRows
    references: np.ndarray
    loss: str

    @property
    def cost(self) -> float:
        return 1e5 + 4.0 * self.rows.n_rows * self.circuit.n_nodes

    def __call__(self, query: Query) -> Estimate:
        gates, n_nodes, outcomes = self.circuit
        samples, gradient = np.empty(self.rows.n_rows), np.zeros_like(query.rates)
        reads = slice(1, 1 + 2 * self.rows.n_bits)
        for part in chunks(self.rows.n_rows, max(_CHUNK_VALUES // n_nodes, _MIN_CHUNK_ROWS)):
            ones = self.rows.take(part).dense().T == 1
            flip = np.where(ones, query.rates[1, :, None], query.rates[0, :, None])
            values = np.zeros((n_nodes, ones.shape[1]))
            values[_ONE] = 1
            values[reads][0::2] = np.where(ones, flip, 1 - flip)
            values[reads][1::2] = np.where(ones, 1 - flip, flip)
            _run_forwards(gates, values)
            losses = distance(self.loss, self.outputs[:, None], self.references[part])
            samples[part] = np.einsum("or,or->r", values[outcomes], losses)
            if query.gradient:
                slopes = np.zeros_like(values)
                slopes[outcomes] = losses * query.row_weights[part]
                _run_backwards(gates, values, slopes)
                to_one = slopes[reads][1::2] - slopes[reads][0::2]
                gradient += [to_one.sum(axis=1, where=~ones), -to_one.sum(axis=1, where=ones)]
            query.progress(query.row_weights[part].sum())
        return exact_estimate(samples, gradient, query)


@kernel(fastmath=True)
def _run_forwards(gates: np.ndarray, values: np.ndarray) -> None:
    for gate in range(len(gates)):
        target, left, right = gates[gate, 0], gates[gate, 1], gates[gate, 2]
        for row in range(values.shape[1]):
            values[target, row] += values[left, row] * values[right, row]


@kernel(fastmath=True)
def _run_backwards(gates: np.ndarray, values: np.ndarray, slopes: np.ndarray) -> None:
    for gate in range(len(gates) - 1, -1, -1):
        target, left, right = gates[gate, 0], gates[gate, 1], gates[gate, 2]
        for row in range(values.shape[1]):
            slopes[left, row] += slopes[target, row] * values[right, row]
            slopes[right, row] += slopes[target, row] * values[left, row]
