"""Designing a storage whose rounding a fitted model does not notice."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from sklearn_noisy._tables import column_names, rows_like
from sklearn_noisy.encoding.formats import (
    MAX_WIDTH,
    FixedPointEncoder,
    Levels,
    dense_column,
    name_column,
    quantile_levels,
    read_cells,
    with_levels,
    with_tables,
)
from sklearn_noisy.loss import CHANGE, distance

# Harm is the part of a classifier's predictions that change, or the mean change of a regressor's
# relative to their range. The aim leaves room for sampling error below a promise of 1%.
_AIM, _RUIN = 0.005, 0.05
# The model is asked about this many rows, and as many mixtures; fewer if they are wide.
_MAX_PROBES, _MIN_PROBES, _PROBE_CELLS = 2000, 200, 2**20
# Where harm is spread over many columns, to single each out would take two predictions a column.
_MANY_COLUMNS, _MAX_GROUPS = 64, 8
# Each two bits quarter the rounding error.
_WIDENING = 2
# A table is for values that each come this often on average; uneven levels are the last resort.
_MIN_REPEATS, _MAX_TABLE_WIDTH, _UNEVEN_WIDTH = 4, 8, 12


def design_storage(model: Any, X: Any, n_bits: int | str) -> FixedPointEncoder:
    """Even levels, with more bits or a table of codes for each column that the model needs so."""
    encoder = FixedPointEncoder(n_bits, categorical=()).fit(X)
    if encoder.widths_.max() == 1 and n_bits != 1:  # Two values are held exactly.
        return encoder
    design = _Design(model, X, encoder)
    if isinstance(n_bits, str):
        design.refine(MAX_WIDTH)
    else:
        design.refine(n_bits)
        _refuse_ruin(design, n_bits)
    design.list_refused_levels()
    return design.encoder


def rounding_loss(model: Any, X: Any, levels: Levels, loss: str, weights: Any = None) -> float:
    """The mean loss between the model's outputs on the rows as given and as stored."""
    cells = read_cells(X)
    stored = _as_stored(levels, cells)
    if not len(_changed_columns(stored, cells)):
        return 0.0
    before, after = (
        _predict(model, X, each).reshape(cells.shape[0], -1) for each in (cells, stored)
    )
    losses = before != after if loss == CHANGE else distance(loss, before, after)
    return float(np.average(losses.mean(axis=1), weights=weights))


class _Design:
    """An encoder that is being improved, and the rows on which the model judges it."""

    def __init__(self, model: Any, X: Any, encoder: FixedPointEncoder) -> None:
        self.model, self.X, self.cells, self.encoder = model, X, read_cells(X), encoder
        levels = encoder.levels_
        self.n_bits = levels.widths.copy()
        self.listed: list[int] = []
        self.uneven = {
            c: values for c, values in levels.tables.items() if levels.kinds[c] == "uneven"
        }
        self.probes, self.n_given = _probe_rows(self.cells)
        self._outputs: np.ndarray | None = None

    def refine(self, max_width: int) -> None:
        """Improve the columns that do most harm, until little is left or nothing more helps."""
        while True:
            stored = _as_stored(self.encoder.levels_, self.probes)
            changed = _changed_columns(stored, self.probes)
            max_groups = _MAX_GROUPS if len(changed) > _MANY_COLUMNS else np.inf
            blamed = self._blame(stored, changed, _AIM, max_groups)
            if not sum(self._improve(column, max_width) for column in blamed):
                return
            self._refit()

    def harms_to_given_rows(self) -> np.ndarray:
        stored = _as_stored(self.encoder.levels_, self.probes)
        return self._harms(stored, _changed_columns(stored, self.probes))[: self.n_given]

    def list_refused_levels(self) -> None:
        """Use tables where the model refuses a level that it never saw, as one-hot steps do."""
        levels = self.encoder.levels_
        columns = np.flatnonzero((levels.steps >= 1) & (levels.widths > 1))
        if sparse.issparse(self.cells) or not len(columns):
            return
        n_rows = 2 ** min(levels.widths[columns].max(), _MAX_TABLE_WIDTH)
        # The levels from the top down, as those are the ones that rounding up the width has added.
        codes = (levels.tops - np.arange(n_rows)[:, None]) & levels.tops
        self.probes, self._outputs = self.probes[np.arange(n_rows) % self.n_given], None
        swept = levels.from_codes(codes.astype(np.uint64))
        if refused := self._blame(swept, columns, np.finfo(float).max):
            self.listed += refused
            self._refit()

    def _improve(self, column: int, max_width: int) -> bool:
        if column in self.listed or column in self.uneven:
            return False
        cells = dense_column(self.cells, column).astype(float)
        counts = np.unique(cells, return_counts=True)[1]
        # Values seen once foretell how often new rows will hold one that the table lacks.
        is_closed = np.count_nonzero(counts == 1) <= 1 + _AIM * len(cells)
        most = min(2**max_width, 2**_MAX_TABLE_WIDTH, len(cells) / _MIN_REPEATS)
        if is_closed and len(counts) <= most:
            self.listed.append(column)
        elif self.n_bits[column] < max_width:
            self.n_bits[column] = min(self.n_bits[column] + _WIDENING, max_width)
        elif max_width == MAX_WIDTH:
            self.uneven[column] = quantile_levels(cells, _UNEVEN_WIDTH)
        else:
            return False
        return True

    def _refit(self) -> None:
        encoder = FixedPointEncoder(self.n_bits.copy(), categorical=sorted(self.listed)).fit(self.X)
        self.encoder = with_levels(encoder, with_tables(encoder.levels_, self.uneven, "uneven"))

    def _blame(
        self, altered: Any, columns: np.ndarray, limit: float, max_groups: float = np.inf
    ) -> list[int]:
        """Find by halving the fewest columns whose alteration does more harm than the limit.

        Once `max_groups` groups are each too harmful, they are blamed whole.
        """

        def is_harmful(group: np.ndarray) -> bool:
            harms = self._harms(altered, group)
            return not (harms.mean() <= limit and harms[: self.n_given].mean() / 2 <= limit)

        blamed, groups = [], [columns] if is_harmful(columns) else []
        while 0 < len(groups) < max_groups:
            parents, groups = groups, []
            for parent in parents:
                halves = np.array_split(parent, 2) if len(parent) > 1 else []
                groups += (harmful := list(filter(is_harmful, halves)))
                blamed += [] if harmful else [parent]
        return sorted(column for group in blamed + groups for column in group.tolist())

    def _harms(self, altered: Any, columns: np.ndarray) -> np.ndarray:
        """The harm to each probe if only these columns are altered; infinite for a refusal."""
        if not len(columns):
            return np.zeros(1)
        if self._outputs is None:
            self._outputs = _predict(self.model, self.X, self.probes)
        is_altered = np.isin(np.arange(self.probes.shape[1]), columns)
        if sparse.issparse(altered):
            mixed = altered.multiply(is_altered) + self.probes.multiply(~is_altered)
        else:
            mixed = np.where(is_altered, altered, self.probes)
        with suppress(ValueError, IndexError):
            before, after = self._outputs, _predict(self.model, self.X, mixed)
            if is_classifier(self.model):
                return before != after
            # A range that a few outliers cannot stretch, unless all else is constant.
            spans = np.ptp(np.quantile(before, [0.1, 0.9], axis=0), axis=0)
            spans = np.where(spans > 0, spans, np.ptp(before, axis=0))
            return np.abs(after - before) / np.where(spans > 0, spans, np.inf)
        return np.full(1, np.inf)


def _refuse_ruin(design: _Design, n_bits: int) -> None:
    harms, widths = design.harms_to_given_rows().clip(max=1.0), design.encoder.widths_
    if harms.mean() - 2 * harms.std() / np.sqrt(len(harms)) <= _RUIN:  # Less its sampling error.
        return
    design.refine(MAX_WIDTH)
    column = (design.encoder.widths_ - widths).argmax()
    place, width = name_column(column, column_names(design.X)), design.encoder.widths_[column]
    raise ValueError(
        f"n_bits={n_bits} is too few: rounding alone would change the model's predictions by "
        f'{harms.mean():.0%}. {place} needs {width} bits. Pass n_bits="auto" or n_bits={width}, '
        f"or to accept the rounding, storage=FixedPointEncoder({n_bits})."
    )


def _predict(model: Any, X: Any, cells: Any) -> np.ndarray:
    # A copy, because a model with copy=False overwrites what it is given.
    return np.asarray(model.predict(rows_like(X, cells.copy())))


def _probe_rows(cells: Any) -> tuple[Any, int]:
    """Some of the rows, and their number. Dense ones are followed by mixtures of their cells.

    A model that has learned its rows by heart is steady on them, and mixtures stand for new rows.
    """
    rng, (n_rows, n_columns) = np.random.default_rng(0), cells.shape
    width = 1 + cells.nnz // n_rows if sparse.issparse(cells) else n_columns
    count = np.clip(_PROBE_CELLS // width, _MIN_PROBES, _MAX_PROBES)
    given = cells[np.sort(rng.choice(n_rows, min(n_rows, count), replace=False))]
    if sparse.issparse(cells):
        return given, given.shape[0]
    sources = rng.integers(len(given), size=(count, n_columns))
    return np.concatenate([given, np.take_along_axis(given, sources, axis=0)]), len(given)


def _as_stored(levels: Levels, cells: Any) -> Any:
    return levels.from_bits(levels.to_bits(cells)[0])


def _changed_columns(stored: Any, cells: Any) -> np.ndarray:
    if sparse.issparse(cells):
        return np.unique(sparse.csr_array(stored != cells).indices)
    return np.flatnonzero(((stored != cells) & (cells == cells)).any(axis=0))
