"""Reading trees and this library's learners as circuits over the stored bits."""

import math
from collections.abc import Iterator
from itertools import compress, product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.tree import BaseDecisionTree

from sklearn_noisy._bits import unpack_columns
from sklearn_noisy.loss import MAX_TABLE_BITS, Circuit, Span, box_circuit, parity_circuit
from sklearn_noisy.robustness.readers._kinds import only_scales
from sklearn_noisy.robustness.readers._models import StoredModel

_MAX_SWEPT_WIDTH = 16
_MAX_BOXES = 2**17
Box = dict[int, Span]


class Logic(NamedTuple):
    """A circuit over some of the stored bits, and the model's outputs on its outcomes."""

    bits: np.ndarray
    circuit: Circuit
    outputs: np.ndarray


def used_bits(model: StoredModel) -> np.ndarray:
    """The stored bits on which the prediction can depend."""
    transformers, final = model.chain
    if model.is_constant:
        return np.arange(0)
    if hasattr(final, "formula_") and only_scales(transformers):
        return np.flatnonzero(np.isin(model.levels.bit_columns, final.support_))
    return np.arange(model.levels.n_bits)


def predict_patterns(model: StoredModel, bits: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """Predict rows that hold ``patterns`` in ``bits`` and 0 in all other bits."""
    return model.predict(_widen(model, bits, patterns))


def _widen(model: StoredModel, bits: np.ndarray, patterns: np.ndarray) -> Any:
    if len(bits) == model.levels.n_bits:
        return patterns
    narrow = sparse.csr_array(patterns)
    layout = narrow.data, bits[narrow.indices], narrow.indptr
    return sparse.csr_array(layout, shape=(len(patterns), model.levels.n_bits))


def read_logic(model: StoredModel) -> Logic | None:
    """The circuit of a tree or of one of this library's learners, if there is a small one."""
    transformers, final = model.chain
    if not only_scales(transformers):
        return None
    if isinstance(final, BaseDecisionTree):
        return _read_tree(model)
    if not hasattr(final, "formula_") or not len(final.support_):
        return None
    if model.levels.widths[final.support_].max() > _MAX_SWEPT_WIDTH:
        return None
    spans = _find_spans(model)
    parity = _read_parity(model, spans) if hasattr(final, "parity_bits_") else None
    return parity or _read_grid(model, spans)


def _to_patterns(model: StoredModel, codes: np.ndarray) -> np.ndarray:
    """The used bits of rows with these codes in the support's columns."""
    bits, levels = used_bits(model), model.levels
    places = np.searchsorted(model.chain.final.support_, levels.bit_columns[bits])
    return (codes[:, places] >> levels.bit_places[bits] & 1).astype(np.uint8)


def _find_spans(model: StoredModel) -> list[list[Span]]:
    """For each column of a learner's support, the runs of codes that it cannot tell apart."""
    encoder, support = model.chain.final.encoder_, model.chain.final.support_
    tops, read = model.levels.tops[support], np.flatnonzero(np.isin(encoder.bit_columns_, support))
    sweep = _to_patterns(model, np.minimum(np.arange(tops.max() + 1)[:, None], tops))

    def encode(X: Any) -> np.ndarray:
        return unpack_columns(*encoder.transform_packed(model.chain.transform(X), read))

    changes = np.diff(model.call(encode, _widen(model, used_bits(model), sweep)), axis=0)
    spans = []
    for column, top in zip(support, tops.tolist(), strict=True):
        lasts = np.flatnonzero(changes[:, encoder.bit_columns_[read] == column].any(axis=1))
        spans.append(list(zip([0, *(lasts + 1).tolist()], [*lasts.tolist(), top], strict=True)))
    return spans


def _read_parity(model: StoredModel, spans: list[list[Span]]) -> Logic | None:
    """Find the runs that toggle the class, and check on random rows that they combine by XOR."""
    bits, widths = used_bits(model), model.levels.widths[model.chain.final.support_]
    counts = [len(runs) for runs in spans]
    starts = np.array([first for runs in spans for first, _ in runs])
    singles = np.zeros((len(starts), len(spans)), int)
    singles[np.arange(len(starts)), np.arange(len(spans)).repeat(counts)] = starts
    drawn = np.random.default_rng(0).integers(counts, size=(64, len(spans)))
    drawn += np.cumsum(counts) - counts
    probes = _to_patterns(model, np.concatenate([singles, starts[drawn]]))
    alone, combined = np.split(predict_patterns(model, bits, probes), [len(singles)])
    toggles = alone[:, 0] != alone[0, 0]
    outputs = alone[[0, toggles.argmax()]]
    if np.any(combined != outputs[toggles[drawn].sum(axis=1) % 2]):
        return None
    sides = (
        (list(compress(runs, ~flags)), list(compress(runs, flags)))
        for runs, flags in zip(spans, np.split(toggles, np.cumsum(counts)[:-1]), strict=True)
    )
    return Logic(bits, parity_circuit(widths, sides), outputs)


def _read_grid(model: StoredModel, spans: list[list[Span]]) -> Logic | None:
    """One box for each combination of runs, unless a truth table on the bits is cheaper."""
    bits, n_boxes = used_bits(model), math.prod(map(len, spans))
    if n_boxes > (2 ** len(bits) / 16 if len(bits) <= MAX_TABLE_BITS else _MAX_BOXES):
        return None
    boxes = list(product(*spans))
    outputs = predict_patterns(model, bits, _to_patterns(model, np.array(boxes)[:, :, 0]))
    widths = model.levels.widths[model.chain.final.support_]
    return Logic(bits, box_circuit(widths, (dict(enumerate(box)) for box in boxes)), outputs)


def _read_tree(model: StoredModel) -> Logic:
    """Each leaf is a box of codes."""
    tree, levels = model.chain.final.tree_, model.levels
    columns = np.unique(np.append(tree.feature[tree.feature >= 0], 0))
    leaves, boxes = zip(*_leaf_boxes(tree, _last_left_codes(model), levels.tops), strict=True)
    places = {column: place for place, column in enumerate(columns)}
    circuit = box_circuit(
        levels.widths[columns], ({places[c]: ends for c, ends in box.items()} for box in boxes)
    )
    values = tree.value[list(leaves)]
    outputs = values.argmax(axis=2).astype(float) if model.is_classifier else values[:, :, 0]
    return Logic(np.flatnonzero(np.isin(levels.bit_columns, columns)), circuit, outputs)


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
