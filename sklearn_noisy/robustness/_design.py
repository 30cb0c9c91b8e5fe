"""Designing a storage whose rounding a fitted model does not notice.

The *change* that rounding causes is the fraction of a classifier's predictions that change, or the
mean change of a regressor's predictions relative to their range. The design starts from the levels
that suit the values. It finds the columns that cause too much change, improves those, and repeats.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from sklearn_noisy._tables import column_names
from sklearn_noisy.encoding.formats import (
    MAX_WIDTH,
    FixedPointEncoder,
    dense_column,
    name_column,
    quantile_levels,
    read_cells,
    with_levels,
    with_tables,
)
from sklearn_noisy.robustness._rounding import predict_cells, round_cells

# Half of the 1% that the manual promises, which leaves room for sampling error.
_TARGET_CHANGE = 0.005
# A user's `n_bits` that causes more change than this is refused.
_MAX_CHANGE = 0.05
# The model is asked about this many rows. Wide tables get fewer, to stay near the number of cells.
_MAX_PROBES, _MIN_PROBES, _PROBE_CELLS = 2000, 200, 2**20
# Singling out every harmful column takes two predictions a column. So if more columns than the
# first number are rounded, the halving stops at the second number of harmful groups.
_MANY_COLUMNS, _MAX_GROUPS = 64, 8
# The bits that a column gains in one round, which quarter its rounding error.
_WIDENING = 2
# A column may get a table of this many bits if each of its values comes this often on average.
_MAX_TABLE_WIDTH, _MIN_REPEATS = 8, 4
# The bits of a column for which even levels of the greatest width are still too coarse.
_UNEVEN_WIDTH = 12


def design_storage(model: Any, X: Any, n_bits: int | str) -> FixedPointEncoder:
    """Even levels, with more bits or a table of values in the columns where the model needs it."""
    encoder = FixedPointEncoder(n_bits, categorical=()).fit(X)
    if encoder.widths_.max() == 1 and n_bits != 1:  # Two values are held exactly.
        return encoder
    design = _Design(model, X, encoder)
    if isinstance(n_bits, str):
        design.refine(MAX_WIDTH)
    else:
        design.refine(n_bits)
        _check_enough_bits(design, n_bits)
    design.list_refused_columns()
    return design.encoder


class _Probes:
    """Rows on which the model judges a storage. The first `n_given` are the user's own."""

    def __init__(self, model: Any, X: Any, cells: Any, n_given: int) -> None:
        self.model, self.X, self.cells, self.n_given = model, X, cells, n_given

    def changes(self, altered: Any, columns: np.ndarray) -> np.ndarray:
        """Each row's change if only these columns are altered; infinite if the model refuses."""
        if not len(columns):
            return np.zeros(1)
        is_altered = np.isin(np.arange(self.cells.shape[1]), columns)
        if sparse.issparse(altered):
            mixed = altered.multiply(is_altered) + self.cells.multiply(~is_altered)
        else:
            mixed = np.where(is_altered, altered, self.cells)
        before = self._outputs
        try:
            after = predict_cells(self.model, self.X, mixed)
        except (ValueError, IndexError):
            return np.full(1, np.inf)
        if is_classifier(self.model):
            return before != after
        # A range that a few outliers cannot stretch, unless all else is constant.
        spans = np.ptp(np.quantile(before, [0.1, 0.9], axis=0), axis=0)
        spans = np.where(spans > 0, spans, np.ptp(before, axis=0))
        return np.abs(after - before) / np.where(spans > 0, spans, np.inf)

    def harmful_columns(
        self, altered: Any, columns: np.ndarray, limit: float, max_groups: float = np.inf
    ) -> list[int]:
        """Find, by halving, the smallest groups of columns that cause more change than `limit`.

        Once `max_groups` groups each do so, they are returned whole.
        """

        def is_harmful(group: np.ndarray) -> bool:
            # The given rows may be a small part of the probes, so they are also judged alone.
            # NaN counts as harm.
            changes = self.changes(altered, group)
            return not (changes.mean() <= limit and changes[: self.n_given].mean() / 2 <= limit)

        smallest, groups = [], [columns] if is_harmful(columns) else []
        while 0 < len(groups) < max_groups:
            parents, groups = groups, []
            for parent in parents:
                halves = np.array_split(parent, 2) if len(parent) > 1 else []
                if harmful := [half for half in halves if is_harmful(half)]:
                    groups += harmful
                else:
                    smallest.append(parent)
        return sorted(column for group in smallest + groups for column in group.tolist())

    @cached_property
    def _outputs(self) -> np.ndarray:
        return predict_cells(self.model, self.X, self.cells)


class _Design:
    """An encoder that is being improved, and the choices that have been made for its columns."""

    def __init__(self, model: Any, X: Any, encoder: FixedPointEncoder) -> None:
        self.model, self.X, self.cells, self.encoder = model, X, read_cells(X), encoder
        self.probes = _Probes(model, X, *_draw_probes(self.cells))
        levels = encoder.levels_
        self.widths = levels.widths.copy()
        self.categorical: list[int] = []
        self.uneven = {
            c: table for c, table in levels.tables.items() if levels.kinds[c] == "uneven"
        }

    def refine(self, max_width: int) -> None:
        """Improve the harmful columns, until none is left or nothing more helps."""
        while True:
            stored, changed = round_cells(self.encoder.levels_, self.probes.cells)
            max_groups = _MAX_GROUPS if len(changed) > _MANY_COLUMNS else np.inf
            harmful = self.probes.harmful_columns(stored, changed, _TARGET_CHANGE, max_groups)
            is_improved = [self._improve(column, max_width) for column in harmful]
            if not any(is_improved):
                return
            self._refit()

    def list_refused_columns(self) -> None:
        """Use tables where the model refuses a level that it never saw, as one-hot steps do."""
        levels = self.encoder.levels_
        columns = np.flatnonzero((levels.steps >= 1) & (levels.widths > 1))
        if sparse.issparse(self.cells) or not len(columns):
            return
        rows = np.arange(2 ** min(levels.widths[columns].max(), _MAX_TABLE_WIDTH))
        probes = _Probes(
            self.model, self.X, self.probes.cells[rows % self.probes.n_given], len(rows)
        )
        # The levels from the top down, as those are the ones that rounding up the width has added.
        codes = (levels.tops - rows[:, None]) & levels.tops
        swept, any_finite_change = levels.from_codes(codes.astype(np.uint64)), np.finfo(float).max
        if refused := probes.harmful_columns(swept, columns, any_finite_change):
            self.categorical += refused
            self._refit()

    def _improve(self, column: int, max_width: int) -> bool:
        """Give a column a table, more bits or uneven levels. Return whether any was possible."""
        if column in self.categorical or column in self.uneven:
            return False
        cells = dense_column(self.cells, column).astype(float)
        counts = np.unique(cells, return_counts=True)[1]
        # The values seen once foretell how often new rows will hold one that the table lacks.
        is_complete = np.count_nonzero(counts == 1) <= 1 + _TARGET_CHANGE * len(cells)
        max_values = min(2**max_width, 2**_MAX_TABLE_WIDTH, len(cells) / _MIN_REPEATS)
        if is_complete and len(counts) <= max_values:
            self.categorical.append(column)
        elif self.widths[column] < max_width:
            self.widths[column] = min(self.widths[column] + _WIDENING, max_width)
        elif max_width == MAX_WIDTH:
            self.uneven[column] = quantile_levels(cells, _UNEVEN_WIDTH)
        else:
            return False
        return True

    def _refit(self) -> None:
        encoder = FixedPointEncoder(self.widths.copy(), categorical=sorted(self.categorical))
        levels = with_tables(encoder.fit(self.X).levels_, self.uneven, "uneven")
        self.encoder = with_levels(encoder, levels)


def _check_enough_bits(design: _Design, n_bits: int) -> None:
    """Refuse a design that clearly changes too many predictions, and name a width that will do."""
    probes, widths = design.probes, design.encoder.widths_
    changes = probes.changes(*round_cells(design.encoder.levels_, probes.cells))
    changes = changes[: probes.n_given].clip(max=1.0)
    standard_error = changes.std() / np.sqrt(len(changes))
    if changes.mean() - 2 * standard_error <= _MAX_CHANGE:
        return
    design.refine(MAX_WIDTH)
    column = (design.encoder.widths_ - widths).argmax()
    subject, width = name_column(column, column_names(design.X)), design.encoder.widths_[column]
    raise ValueError(
        f"n_bits={n_bits} is too few: rounding alone would change the model's predictions by "
        f'{changes.mean():.0%}. {subject} needs {width} bits. Pass n_bits="auto" or '
        f"n_bits={width}, or to accept the rounding, storage=FixedPointEncoder({n_bits})."
    )


def _draw_probes(cells: Any) -> tuple[Any, int]:
    """Some of the rows, and their number. Dense ones are followed by mixtures of their cells.

    A model that has memorised its training rows hardly reacts to rounding them. The mixtures stand
    for new rows.
    """
    rng, (n_rows, n_columns) = np.random.default_rng(0), cells.shape
    width = 1 + cells.nnz // n_rows if sparse.issparse(cells) else n_columns
    count = np.clip(_PROBE_CELLS // width, _MIN_PROBES, _MAX_PROBES)
    given = cells[np.sort(rng.choice(n_rows, min(n_rows, count), replace=False))]
    if sparse.issparse(cells):
        return given, given.shape[0]
    sources = rng.integers(len(given), size=(count, n_columns))
    return np.concatenate([given, np.take_along_axis(given, sources, axis=0)]), len(given)
