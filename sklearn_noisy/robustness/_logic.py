"""Reading trees and this library's learners as circuits over the stored bits."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.tree import BaseDecisionTree

from sklearn_noisy.loss import Circuit, box_circuit, parity_circuit
from sklearn_noisy.robustness._models import StoredModel

_SCALERS = MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
Box = dict[int, tuple[int, int]]


class Logic(NamedTuple):
    """A circuit over some of the stored bits, and the model's outputs on its outcomes."""

    bits: np.ndarray
    circuit: Circuit
    outputs: np.ndarray


def used_bits(model: StoredModel) -> np.ndarray:
    """The stored bits on which the prediction can depend."""
    transformers, final = model.chain
    if hasattr(final, "formula_") and only_scales(transformers):
        return np.flatnonzero(np.isin(model.levels.bit_columns, final.support_))
    return np.arange(model.levels.n_bits)


def predict_patterns(model: StoredModel, bits: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """Predict rows that hold ``patterns`` in ``bits`` and 0 in all other bits."""
    if len(bits) == model.levels.n_bits:
        return model.predict(patterns)
    narrow = sparse.csr_array(patterns)
    layout = narrow.data, bits[narrow.indices], narrow.indptr
    return model.predict(sparse.csr_array(layout, shape=(len(patterns), model.levels.n_bits)))


def read_parity(model: StoredModel) -> Logic | None:
    """A parity model on one-bit columns, after a check on random rows."""
    if not hasattr(model.chain.final, "parity_bits_") or not only_scales(model.chain.transformers):
        return None
    bits = used_bits(model)
    if not len(bits) or np.any(model.levels.widths[model.levels.bit_columns[bits]] > 1):
        return None
    random = np.random.default_rng(0).integers(2, size=(64, len(bits)), dtype=np.uint8)
    probes = np.concatenate([np.eye(2, len(bits), k=-1, dtype=np.uint8), random])
    outputs = predict_patterns(model, bits, probes)
    if np.any(outputs != outputs[probes.sum(axis=1) % 2]):
        return None
    return Logic(bits, parity_circuit(len(bits)), outputs[:2])


def read_tree(model: StoredModel) -> Logic | None:
    """A single tree, alone or behind scalers: each leaf is a box of codes."""
    transformers, final = model.chain
    if not isinstance(final, BaseDecisionTree) or not only_scales(transformers):
        return None
    tree, levels = final.tree_, model.levels
    columns = np.unique(np.append(tree.feature[tree.feature >= 0], 0))
    leaves, boxes = zip(*_leaf_boxes(tree, _last_left_codes(model), levels.tops), strict=True)
    places = {column: place for place, column in enumerate(columns)}
    circuit = box_circuit(
        levels.widths[columns], ({places[c]: ends for c, ends in box.items()} for box in boxes)
    )
    values = tree.value[list(leaves)]
    outputs = values.argmax(axis=2).astype(float) if model.is_classifier else values[:, :, 0]
    return Logic(np.flatnonzero(np.isin(levels.bit_columns, columns)), circuit, outputs)


def only_scales(transformers: tuple) -> bool:
    """Whether each column is only scaled and shifted."""
    return all(type(each) in _SCALERS and not getattr(each, "clip", False) for each in transformers)


def _last_left_codes(model: StoredModel) -> np.ndarray:
    """For each node of the tree, the highest code that goes left, or -1. Found by bisection."""
    tree, levels = model.chain.final.tree_, model.levels
    columns = np.maximum(tree.feature, 0)
    low, high = model.scaled_range()[:, columns]
    tops = levels.tops[columns]
    last = np.full(len(columns), -1)
    for place in range(levels.widths.max(), -1, -1):
        trial = last + 2**place
        seen = np.where(trial == tops, high, low + (high - low) / tops * trial)
        # A tree compares in single precision.
        last = np.where((trial <= tops) & (seen.astype(np.float32) <= tree.threshold), trial, last)
    return last


def _leaf_boxes(tree: Any, last_left: np.ndarray, tops: np.ndarray) -> Iterator[tuple[int, Box]]:
    """Each leaf that some stored row can reach, with the range of codes that leads to it."""
    lefts, rights, columns = tree.children_left, tree.children_right, tree.feature
    stack: list[tuple[int, Box]] = [(0, {})]
    while stack:
        node, box = stack.pop()
        if lefts[node] < 0:
            yield node, box
            continue
        column, cut = int(columns[node]), int(last_left[node])
        low, high = box.get(column, (0, int(tops[column])))
        for child, ends in (
            (lefts[node], (low, min(high, cut))),
            (rights[node], (max(low, cut + 1), high)),
        ):
            if ends[0] <= ends[1]:
                stack.append((child, {**box, column: ends}))
