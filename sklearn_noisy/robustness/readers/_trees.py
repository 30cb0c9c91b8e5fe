"""Reading a decision tree: each leaf is a box, with a set of codes for each of a few columns.

A column's codes are ranked by value, so that a split sends a range of ranks to each side.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from sklearn.tree import BaseDecisionTree

from sklearn_noisy.encoding.formats import Levels
from sklearn_noisy.loss import CodeRange, box_circuit
from sklearn_noisy.robustness.readers._base import Request
from sklearn_noisy.robustness.readers._circuits import MAX_LISTED_WIDTH, CircuitReading, max_boxes
from sklearn_noisy.robustness.readers._kinds import only_scales
from sklearn_noisy.robustness.readers._stored_model import StoredModel
from sklearn_noisy.robustness.readers._wrappers import is_unmodified


def read_tree(request: Request) -> CircuitReading | None:
    """The circuit of one of scikit-learn's trees, at most behind scalers."""
    model, levels = request.model, request.model.levels
    transformers, final = model.chain
    if not (isinstance(final, BaseDecisionTree) and is_unmodified(final)):
        return None
    if model.may_refuse or not only_scales(transformers):
        return None
    tree = final.tree_
    columns = np.unique(np.append(tree.feature[tree.feature >= 0], 0))
    can_rank = (levels.is_affine | (levels.widths <= MAX_LISTED_WIDTH))[columns].all()
    is_single = tree.n_outputs == 1 or not model.is_classifier
    if not can_rank or not is_single or tree.n_leaves > max_boxes(request):
        return None

    ranks, places = _Ranks(levels, columns), {column: at for at, column in enumerate(columns)}
    code_ranges = cache(ranks.code_ranges)
    leaves, boxes = zip(*_leaf_boxes(tree, _count_left(model, ranks), levels.tops), strict=True)
    circuit = box_circuit(
        levels.widths[columns],
        (
            {places[column]: code_ranges(column, *ends) for column, ends in box.items()}
            for box in boxes
        ),
    )
    values = tree.value[list(leaves)]
    outputs = values.argmax(axis=2).astype(float) if model.is_classifier else values[:, :, 0]
    inputs = np.flatnonzero(np.isin(levels.bit_columns, columns))
    return CircuitReading(request, inputs, circuit, outputs)


class _Ranks:
    """The codes of some columns in the order of their values."""

    def __init__(self, levels: Levels, columns: np.ndarray) -> None:
        # In two's complement, the rank is the code with its sign bit turned over.
        is_signed = levels.bit_values[levels.widths.cumsum() - levels.widths] < 0
        self._signs = is_signed.astype(np.uint64) << (levels.widths - 1).astype(np.uint64)
        self._orders = {
            column: np.argsort(levels.code_values(column), kind="stable")
            for column in columns[~levels.is_affine[columns]].tolist()
        }

    def codes(self, columns: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """The code of each pair of a column and a rank."""
        codes = ranks ^ self._signs[columns]
        for column, order in self._orders.items():
            codes[columns == column] = order[ranks[columns == column]]
        return codes

    def code_ranges(self, column: int, first: int, last: int) -> tuple[CodeRange, ...]:
        """The codes of a range of ranks."""
        if column in self._orders:
            codes = np.sort(self._orders[column][first : last + 1])
            runs = np.split(codes, np.flatnonzero(np.diff(codes) > 1) + 1)
            return tuple((int(run[0]), int(run[-1])) for run in runs)
        sign = int(self._signs[column])
        halves = (first, min(last, sign - 1)), (max(first, sign), last)
        return tuple((low ^ sign, high ^ sign) for low, high in halves if low <= high)


def _count_left(model: StoredModel, ranks: _Ranks) -> list[int]:
    """For each node of the tree, how many of its column's codes go left."""
    tree, levels = model.chain.final.tree_, model.levels
    columns = np.maximum(tree.feature, 0)
    # The scalers are affine, so two values of each column give their slopes.
    low, high = levels.low, np.where(levels.high > levels.low, levels.high, levels.low + 1)
    scaled_low, scaled_high = model.scale(np.array([low, high], float))
    slopes, origins = (scaled_high - scaled_low) / (high - low), model.scale(0.0 * low[None])[0]

    def goes_left(at: np.ndarray) -> np.ndarray:
        seen = origins[columns] + slopes[columns] * levels.values(columns, ranks.codes(columns, at))
        return seen.astype(np.float32) <= tree.threshold  # A tree compares in single precision.

    # Build the last rank that goes left, from its highest bit down.
    tops, last = levels.tops[columns].astype(np.uint64), np.zeros(len(columns), np.uint64)
    for place in range(levels.widths[columns].max() - 1, -1, -1):
        trial = (last | np.uint64(1 << place)) & tops
        last = np.where(goes_left(trial), trial, last)
    return [
        rank + bool(is_left) for rank, is_left in zip(last.tolist(), goes_left(last), strict=True)
    ]


def _leaf_boxes(
    tree: Any, n_left: list[int], tops: np.ndarray
) -> Iterator[tuple[int, dict[int, CodeRange]]]:
    """Each leaf that some stored row can reach, with the ranges of ranks that lead to it."""
    lefts, rights, columns = tree.children_left, tree.children_right, tree.feature
    stack: list[tuple[int, dict[int, CodeRange]]] = [(0, {})]
    while stack:
        node, box = stack.pop()
        if lefts[node] < 0:
            yield node, box
            continue
        column, cut = int(columns[node]), n_left[node]
        low, high = box.get(column, (0, int(tops[column])))
        for child, ends in (
            (lefts[node], (low, min(high, cut - 1))),
            (rights[node], (max(low, cut), high)),
        ):
            if ends[0] <= ends[1]:
                stack.append((child, {**box, column: ends}))
