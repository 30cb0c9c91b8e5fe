"""Exact losses of trees and parities, through sums of products of the bits' chances.

A circuit is a list of gates ``value[target] += value[left] * value[right]``. It ends in one node
for each outcome of the model, which holds that outcome's chance. All terms are positive, so tiny
chances keep their precision, and running the gates backwards gives the gradient.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from sklearn_noisy._jit import kernel
from sklearn_noisy.loss._base import Estimate, Query, chunks, distance, exact
from sklearn_noisy.loss._rows import Rows

_ONE = 0


class Circuit(NamedTuple):
    """Node 0 is the constant 1, and node ``1 + 2 i + v`` the chance that bit i is read as v."""

    gates: np.ndarray
    n_nodes: int
    outcomes: np.ndarray
    """The nodes that hold the chances of the model's outcomes."""


class _Builder:
    def __init__(self, n_bits: int) -> None:
        self.gates: list[tuple[int, int, int]] = []
        self.n_nodes = 1 + 2 * n_bits

    @staticmethod
    def read(bit: int, value: int) -> int:
        return 1 + 2 * bit + value

    def add(self, *products: tuple[int, int]) -> int:
        """Make a node that holds a sum of products of two nodes."""
        self.gates += [(self.n_nodes, left, right) for left, right in products]
        self.n_nodes += 1
        return self.n_nodes - 1

    def finish(self, outcomes: list[int]) -> Circuit:
        return Circuit(
            np.array(self.gates, np.uint32).reshape(-1, 3), self.n_nodes, np.array(outcomes)
        )


def parity_circuit(n_bits: int) -> Circuit:
    """The outcomes are an even and an odd number of ones."""
    builder = _Builder(n_bits)
    even, odd = _ONE, builder.add()
    for bit in range(n_bits):
        zero, one = builder.read(bit, 0), builder.read(bit, 1)
        even, odd = builder.add((even, zero), (odd, one)), builder.add((odd, zero), (even, one))
    return builder.finish([even, odd])


def box_circuit(widths: np.ndarray, boxes: Iterable[Mapping[int, tuple[int, int]]]) -> Circuit:
    """The outcomes are boxes, each a range of codes (both ends included) for some columns.

    Column c is the next ``widths[c]`` bits, the highest first.
    """
    builder, ends = _Builder(int(widths.sum())), np.cumsum(widths).tolist()

    @cache
    def within(column: int, width: int, low: int, high: int) -> int:
        """The chance that the column's last ``width`` bits are read as a code in the range."""
        if low == 0 and high == 2**width - 1:
            return _ONE
        half, terms = 2 ** (width - 1), []
        for value in (0, 1):
            first, last = max(low - value * half, 0), min(high - value * half, half - 1)
            if first <= last:
                top = builder.read(ends[column] - width, value)
                terms.append((top, within(column, width - 1, first, last)))
        return builder.add(*terms)

    @cache
    def times(left: int, right: int) -> int:
        return right if left == _ONE else builder.add((left, right))

    outcomes = [
        reduce(times, (within(c, int(widths[c]), *ends_) for c, ends_ in box.items()), _ONE)
        for box in boxes
    ]
    return builder.finish(outcomes)


@dataclass
class CircuitLoss:
    """The loss of a model that gives ``outputs`` on the outcomes of a circuit."""

    circuit: Circuit
    outputs: np.ndarray
    rows: Rows
    references: np.ndarray
    loss: str

    @property
    def cost(self) -> float:
        return 1e5 + 4.0 * self.rows.n_rows * self.circuit.n_nodes

    def __call__(self, query: Query) -> Estimate:
        gates, n_nodes, outcomes = self.circuit
        samples, gradient = np.empty(self.rows.n_rows), np.zeros_like(query.rates)
        reads = slice(1, 1 + 2 * self.rows.n_bits)
        for part in chunks(self.rows.n_rows, max(2**16 // n_nodes, 32)):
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
                slopes[outcomes] = losses * query.shares[part]
                _run_backwards(gates, values, slopes)
                to_one = slopes[reads][1::2] - slopes[reads][0::2]
                gradient += [to_one.sum(axis=1, where=~ones), -to_one.sum(axis=1, where=ones)]
        return exact(samples, gradient)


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
