"""What storage alone, without flips, does to the rows and to a model's output."""

from typing import Any

import numpy as np
from scipy import sparse

from sklearn_noisy._tables import rows_like
from sklearn_noisy.encoding.formats import Levels, read_cells
from sklearn_noisy.loss import CHANGE, distance


def rounding_loss(model: Any, X: Any, levels: Levels, loss: str, weights: Any = None) -> float:
    """The mean loss between the model's outputs on the rows as given and as stored."""
    cells = read_cells(X)
    stored, changed = round_cells(levels, cells)
    if not len(changed):
        return 0.0
    before, after = (
        predict_cells(model, X, each).reshape(cells.shape[0], -1) for each in (cells, stored)
    )
    losses = before != after if loss == CHANGE else distance(loss, before, after)
    return float(np.average(losses.mean(axis=1), weights=weights))


def round_cells(levels: Levels, cells: Any) -> tuple[Any, np.ndarray]:
    """The cells as they come back from storage, and the columns in which any has changed."""
    stored = levels.from_bits(levels.to_bits(cells)[0])
    if sparse.issparse(cells):
        return stored, np.unique(sparse.csr_array(stored != cells).indices)
    return stored, np.flatnonzero(((stored != cells) & (cells == cells)).any(axis=0))


def predict_cells(model: Any, X: Any, cells: Any) -> np.ndarray:
    """Predict for cells, which the model is given in the container and the types of `X`."""
    # A copy, because a model with copy=False overwrites what it is given.
    return np.asarray(model.predict(rows_like(X, cells.copy())))
