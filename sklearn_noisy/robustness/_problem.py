"""A fitted model and its stored rows, as a loss that depends on the flip rates."""

from collections.abc import Callable
from copy import deepcopy
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from sklearn_noisy._sklearn_private import check_sample_weight
from sklearn_noisy._tables import check_column_order, column_names, first_row
from sklearn_noisy.encoding.formats import StorageEncoder, read_cells
from sklearn_noisy.loss import (
    ABSOLUTE,
    CHANGE,
    SQUARED,
    Averaged,
    Estimate,
    Loss,
    Query,
    Restricted,
    TruthTable,
    distance,
)
from sklearn_noisy.robustness.readers import (
    Cases,
    LinearReading,
    Request,
    StoredModel,
    as_estimator,
    read_model,
    unwrap,
)

N_DRAWS = 1000


def check_model(model: Any, loss: str) -> str:
    """Return the name of a loss that suits a classifier or regressor."""
    suitable = (CHANGE,) if is_classifier(model) else (ABSOLUTE, SQUARED)
    if loss not in ("auto", *suitable):
        kind = "classifier" if is_classifier(model) else "regressor"
        raise ValueError(f"loss={loss!r} does not suit a {kind}; use one of {suitable}.")
    return suitable[0] if loss == "auto" else loss


def check_columns(model: Any, storage: StorageEncoder, X: Any) -> None:
    """Let the storage and the model check the width and names of X, before any probe is made."""
    transformers, final = unwrap(model)
    first = (*transformers, final)[0]
    names = [getattr(each, "feature_names_in_", ()) for each in (storage, first)]
    widths = {getattr(each, "n_features_in_", None) for each in (storage, first)}
    if isinstance(X, np.ndarray) and widths == {X.shape[1]} and not any(map(len, names)):
        return
    validate_data(storage, X, reset=False, skip_check_array=True)
    model.predict(first_row(X))
    # Not every model minds the order of its columns. A ColumnTransformer picks them by name.
    for expected in names[: 1 if isinstance(first, ColumnTransformer) else 2]:
        check_column_order(X, expected)


def check_weights(sample_weight: Any, X: Any) -> np.ndarray:
    weights = check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def draw_seed(random_state: Any) -> int:
    draw = _cached_draw if isinstance(random_state, int) else _draw
    return draw(random_state)


def _draw(random_state: Any) -> int:
    return check_random_state(random_state).randint(2**31)


_cached_draw = lru_cache(64)(_draw)  # Seeding a RandomState takes as long as a small problem.


class Problem:
    """A model, the rows that it reads from storage, and its loss as a function of flip rates.

    The loss is measured from the model's clean outputs, or from ``targets`` if given. A caller
    who will evaluate it about ``n_queries`` times gets a reading that takes longer to make.
    """

    def __init__(
        self,
        model: Any,
        X: Any,
        storage: StorageEncoder,
        loss: str = "auto",
        *,
        targets: Any = None,
        sample_weight: Any = None,
        method: str = "auto",
        n_draws: int = N_DRAWS,
        n_queries: int = 1,
        random_state: Any = 0,
        progress: Callable[[float], object] = float,
    ) -> None:
        model = as_estimator(model, X, loss)
        self.loss_name = check_model(model, loss)
        self.cells, self.levels = read_cells(X), storage.levels_
        check_columns(model, storage, X)
        self.model = StoredModel(model, self.levels, X)
        self.bits = self.levels.encode(self.cells, column_names(X))
        weights = check_weights(sample_weight, self.cells)
        self.row_weights = weights / weights.sum()

        options = method, n_draws, draw_seed(random_state), n_queries, progress
        request = Request(self.model, self.bits, self.loss_name, *options)
        self._reading, self.rows = read_model(request), request.rows
        self.is_sampled = self._reading.is_sampled
        self.affine = self._reading.affine if isinstance(self._reading, LinearReading) else None
        if method == "buckets" and (self.affine is None or self.model.n_classes > 2):
            raise ValueError('method="buckets" needs a linear regressor or two-class classifier.')

        self.clean = self._reading.clean_outputs()
        if self.model.is_refused(self.clean).any():
            model.predict(self.model.decode(self.bits))  # It says why, if it can.
            raise ValueError("The model predicts non-finite values for the rows as stored.")
        self._references = self.clean if targets is None else self.model.encode_outputs(targets)
        if self._references.shape != self.clean.shape:
            raise ValueError(
                f"y has shape {self._references.shape}, but the model predicts {self.clean.shape}."
            )
        self.parts = [self._restrict(output) for output in range(self.clean.shape[1])]
        self.loss: Loss = self.parts[0] if len(self.parts) == 1 else Averaged(self.parts)

    @property
    def used_bits(self) -> np.ndarray:
        """The stored bits that can matter to any output."""
        return np.unique(np.concatenate([part.bits for part in self.parts]))

    def evaluate(self, rates: np.ndarray, **options: Any) -> Estimate:
        return self.loss(Query(rates, self.row_weights, **options))

    def mean(self, rates: np.ndarray, **options: Any) -> float:
        return float(self.row_weights @ self.evaluate(rates, mean_only=True, **options).samples)

    def rounding_loss(self) -> float:
        """The mean loss between the outputs on the rows as given and as stored."""
        if self.levels.threshold is None:
            differs = self.levels.from_bits(self.bits) != self.cells
            if not (differs.nnz if sparse.issparse(differs) else differs.any()):
                return 0.0
        given = self.model.encode_outputs(self.model.model.predict(deepcopy(self.model.X)))
        if self.levels.threshold is not None and np.allclose(given, self.clean, 1e-12, 0):
            return 0.0
        return float(self.row_weights @ distance(self.loss_name, given, self.clean).mean(axis=1))

    def _restrict(self, output: int) -> Restricted:
        """One output's loss, on the bits that matter to it and the rows that differ in those."""
        clean, references = self.clean[:, output], self._references[:, output]
        bits = self._reading.bits(output)
        if is_constant := not len(bits):
            bits = np.zeros(1, int)  # Any one bit will do.
        rows = self.rows if len(bits) == self.rows.n_bits else self.rows.keep(bits)
        labels = 2 * references + (references != clean) if self.model.is_classifier else references
        first, numbers = rows.distinct(labels)
        cases = Cases(output, rows.take(first), first, clean[first], references[first])
        if is_constant:
            table = TruthTable(clean[[0, 0]], cases.rows, cases.references, self.loss_name)
            return Restricted(table, bits, numbers)
        return Restricted(self._reading.loss(cases), bits, numbers)
