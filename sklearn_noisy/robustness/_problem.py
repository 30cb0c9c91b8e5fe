"""A fitted model and its stored rows, as a loss that depends on the flip rates."""

from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.utils.validation import validate_data

from sklearn_noisy._tables import check_column_order, column_names, first_row
from sklearn_noisy.encoding.formats import StorageEncoder, read_cells
from sklearn_noisy.loss import (
    Averaged,
    Estimate,
    Loss,
    Progress,
    Query,
    Restricted,
    TruthTable,
    no_progress,
)
from sklearn_noisy.robustness._arguments import N_DRAWS, check_weights, draw_seed, resolve_loss
from sklearn_noisy.robustness.readers import (
    Cases,
    LinearReading,
    Reading,
    Request,
    StoredModel,
    as_estimator,
    read_model,
    unwrap,
)


class Problem:
    """A model, the rows that it reads from storage, and its loss as a function of flip rates.

    The loss is measured from the model's clean outputs, or from ``targets`` if given. A caller
    who will evaluate it about ``n_queries`` times gets a reading that takes longer to make. If
    the loss is sampled, all rows together get at most about ``max_total_draws`` draws.

    ``cells`` and ``bits`` are the rows as given and as stored, and ``clean`` the outputs on the
    latter. ``loss`` is the mean of ``parts``, one for each output. ``affine`` is the model's form
    if it is linear in the bits, and ``is_sampled`` tells whether the loss comes from random draws.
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
        max_total_draws: int | None = None,
        n_queries: int = 1,
        random_state: Any = 0,
        progress: Progress = no_progress,
    ) -> None:
        model = as_estimator(model, X, loss)
        self.loss_name = resolve_loss(model, loss)
        self.cells, self.levels = read_cells(X), storage.levels_
        _check_columns(model, storage, X)
        self.model = StoredModel(model, self.levels, X)
        self.bits = self.levels.encode(self.cells, column_names(X))
        weights = check_weights(sample_weight, self.cells)
        self.row_weights = weights / weights.sum()

        seed = draw_seed(random_state)
        request = Request(
            self.model, self.bits, self.loss_name, method, n_draws, seed, n_queries, progress
        )
        reading = read_model(request)
        self.is_sampled = reading.is_sampled
        if self.is_sampled and max_total_draws is not None:
            request.n_draws = min(n_draws, 2 + max_total_draws // len(weights))
        self.affine = reading.affine if isinstance(reading, LinearReading) else None
        if method == "buckets" and (self.affine is None or self.model.n_classes > 2):
            raise ValueError(
                'method="buckets" needs a linear regressor or two-class classifier, on bits or on '
                "fixed-point or integer columns."
            )

        self.clean = reading.clean_outputs()
        if self.model.is_refused(self.clean).any():
            model.predict(self.model.decode(self.bits))  # It says why, if it can.
            raise ValueError(
                "The model predicts non-finite values for the stored rows. Are its weights finite?"
            )
        references = self.clean if targets is None else self.model.encode_outputs(targets)
        if references.shape != self.clean.shape:
            raise ValueError(
                f"y has shape {references.shape}, but the model predicts {self.clean.shape}."
            )
        self.parts = [
            _restrict(reading, output, self.clean[:, output], references[:, output])
            for output in range(self.clean.shape[1])
        ]
        self.loss: Loss = self.parts[0] if len(self.parts) == 1 else Averaged(self.parts)

    @property
    def used_bits(self) -> np.ndarray:
        """The stored bits that can matter to any output."""
        return np.unique(np.concatenate([part.bits for part in self.parts]))

    def evaluate(self, rates: np.ndarray, **options: Any) -> Estimate:
        """The loss at these rates. The options are those of a `Query`."""
        return self.loss(Query(rates, self.row_weights, **options))

    def mean(self, rates: np.ndarray, **options: Any) -> float:
        """The mean loss at these rates, which takes less work than that of each row."""
        return float(self.row_weights @ self.evaluate(rates, mean_only=True, **options).samples)


def _check_columns(model: Any, storage: StorageEncoder, X: Any) -> None:
    """Let the storage and the model check the width and names of X, before any probe is made."""
    first = unwrap(model).first
    names = [getattr(each, "feature_names_in_", ()) for each in (storage, first)]
    widths = {getattr(each, "n_features_in_", None) for each in (storage, first)}
    if isinstance(X, np.ndarray) and widths == {X.shape[1]} and not any(map(len, names)):
        return
    validate_data(storage, X, reset=False, skip_check_array=True)
    model.predict(first_row(X))
    # Not every model minds the order of its columns. A ColumnTransformer picks them by name.
    for expected in names[: 1 if isinstance(first, ColumnTransformer) else 2]:
        check_column_order(X, expected)


def _restrict(
    reading: Reading, output: int, clean: np.ndarray, references: np.ndarray
) -> Restricted:
    """One output's loss, on the bits that matter to it and the rows that differ in those."""
    request, bits = reading.request, reading.bits(output)
    if is_constant := not len(bits):
        bits = np.zeros(1, int)  # Any one bit will do.
    rows = request.rows if len(bits) == request.rows.n_bits else request.rows.keep(bits)
    # Rows that are equal in those bits can still get different classes on a tie, by rounding.
    labels = 2 * references + (references != clean) if request.model.is_classifier else references
    first, numbers = rows.distinct(labels)
    cases = Cases(output, rows.take(first), first, clean[first], references[first])
    if is_constant:
        table = TruthTable(clean[[0, 0]], cases.rows, cases.references, request.loss)
        return Restricted(table, bits, numbers)
    return Restricted(reading.loss(cases), bits, numbers)
