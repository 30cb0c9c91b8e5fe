"""Reading this library's learners, which declare a few features of single columns.

The codes of a column that give the same features form a group, which the learner cannot tell apart.
"""

import math
from collections import defaultdict
from itertools import chain, compress, product

import numpy as np

from sklearn_noisy._structure import ColumnFunction
from sklearn_noisy.loss import MAX_TABLE_BITS, CodeRange, box_circuit, parity_circuit
from sklearn_noisy.robustness.readers._base import Request
from sklearn_noisy.robustness.readers._circuits import (
    MAX_LISTED_WIDTH,
    PREDICTIONS_A_BOX,
    CircuitReading,
    max_boxes,
)

# Some codes of one column.
Group = tuple[CodeRange, ...]


def read_declared(request: Request) -> CircuitReading | None:
    """The circuit of a parity, or of a learner with few cells."""
    structure, levels = request.declared, request.model.levels
    if structure is None or not len(structure.columns):
        return None
    support = np.unique(structure.columns)
    if levels.widths[support].max() > MAX_LISTED_WIDTH:
        return None
    reader = _LearnerReader(request, structure, support)
    groups = reader.find_groups()
    return reader.read_parity(groups) if structure.is_parity else reader.read_grid(groups)


class _LearnerReader:
    """Asks a learner about the columns in ``support``, which are all that it reads."""

    def __init__(self, request: Request, structure: ColumnFunction, support: np.ndarray) -> None:
        self._request, self._structure, self._support = request, structure, support
        self._levels = levels = request.model.levels
        self._bits = np.flatnonzero(np.isin(levels.bit_columns, support))
        self._widths = levels.widths[support]

    def find_groups(self) -> list[list[Group]]:
        """The groups of each column, found by trying all of its codes."""
        model, (columns, features, _) = self._request.quick_model, self._structure
        tops = self._levels.tops[self._support].astype(int)
        sweep = self._patterns(np.minimum(np.arange(tops.max() + 1)[:, None], tops))
        seen = model.call(
            lambda X: features(model.chain.transform(X)), self._request.widen(self._bits, sweep)
        )
        return [
            _to_groups(seen[: top + 1, columns == column])
            for column, top in zip(self._support, tops, strict=True)
        ]

    def read_parity(self, groups: list[list[Group]]) -> CircuitReading:
        """Try each group with code 0 in all other columns, to see whether it toggles the class."""
        counts = list(map(len, groups))
        alone = np.zeros((sum(counts), len(groups)), int)
        owners = np.arange(len(groups)).repeat(counts)
        alone[np.arange(len(alone)), owners] = [group[0][0] for group in chain(*groups)]
        outputs = self._predict(alone)
        toggles = outputs[:, 0] != outputs[0, 0]
        sides = (
            (list(chain(*compress(own, ~flags))), list(chain(*compress(own, flags))))
            for own, flags in zip(groups, np.split(toggles, np.cumsum(counts)[:-1]), strict=True)
        )
        circuit = parity_circuit(self._widths, sides)
        return CircuitReading(self._request, self._bits, circuit, outputs[[0, toggles.argmax()]])

    def read_grid(self, groups: list[list[Group]]) -> CircuitReading | None:
        """One box for each combination of groups, unless a truth table on the bits is cheaper."""
        n_boxes, n_bits = math.prod(map(len, groups)), len(self._bits)
        is_table_quicker = n_bits <= MAX_TABLE_BITS and PREDICTIONS_A_BOX * n_boxes > 2**n_bits
        if is_table_quicker or n_boxes > max_boxes(self._request):
            return None
        boxes = list(product(*groups))
        outputs = self._predict(np.array([[g[0][0] for g in box] for box in boxes]))
        circuit = box_circuit(self._widths, (dict(enumerate(box)) for box in boxes))
        return CircuitReading(self._request, self._bits, circuit, outputs)

    def _predict(self, codes: np.ndarray) -> np.ndarray:
        return self._request.predict_patterns(self._bits, self._patterns(codes))

    def _patterns(self, codes: np.ndarray) -> np.ndarray:
        """The bits of rows that are given as one code for each column of the support."""
        places = np.searchsorted(self._support, self._levels.bit_columns[self._bits])
        return (codes[:, places] >> self._levels.bit_places[self._bits] & 1).astype(np.uint8)


def _to_groups(features: np.ndarray) -> list[Group]:
    """Group a column's codes by their rows of features."""
    lasts = np.flatnonzero((features[1:] != features[:-1]).any(axis=1)).tolist()
    code_ranges = defaultdict(list)
    for span in zip([0, *(last + 1 for last in lasts)], [*lasts, len(features) - 1], strict=True):
        code_ranges[tuple(features[span[0]].tolist())].append(span)
    return list(map(tuple, code_ranges.values()))
