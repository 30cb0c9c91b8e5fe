"""What the two meta-estimators share: fitting the wrapped model and its storage."""

from copy import deepcopy
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_noisy._sklearn_private import HasMethods, Interval, StrOptions
from sklearn_noisy._tables import check_numbers, is_frame
from sklearn_noisy.encoding.formats import MAX_WIDTH, FixedPointEncoder
from sklearn_noisy.loss import LOSSES
from sklearn_noisy.robustness._problem import Problem
from sklearn_noisy.robustness._rates import storage_rates
from sklearn_noisy.robustness._storage import check_coding, fit_storage, own_storage


class StoredInputEstimator(MetaEstimatorMixin, BaseEstimator):
    """Wraps a model whose input is read from noisy storage."""

    estimator: Any
    eps: Any
    loss: str
    n_bits: int
    storage: Any
    random_state: Any
    estimator_: Any

    _parameter_constraints: ClassVar[dict] = {
        "estimator": [HasMethods(["fit", "predict"]), None],
        "eps": "no_validation",
        "loss": [StrOptions({"auto", *LOSSES})],
        "n_bits": [Interval(Integral, 1, MAX_WIDTH, closed="both")],
        "storage": [FixedPointEncoder, FrozenEstimator, None],
        "random_state": ["random_state"],
    }

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self._template())
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.input_tags.positive_only = inner.input_tags.positive_only
        tags.target_tags = deepcopy(inner.target_tags)
        tags.target_tags.required &= not isinstance(self.estimator, FrozenEstimator)
        return tags

    def __sklearn_clone__(self) -> Self:
        """A fitted storage describes the medium, so it stays as it is in a search."""
        twin = super().__sklearn_clone__()
        if hasattr(self.storage, "levels_"):
            twin.storage = deepcopy(self.storage)
        return twin

    def _template(self) -> Any:
        return LogisticRegression() if self.estimator is None else self.estimator

    def _check_rows(self, X: Any, reset: bool) -> Any:
        """Check the table. A data frame stays one, for a model that picks columns by name."""
        if not reset:
            check_is_fitted(self)
        table = X if is_frame(X) else check_numbers(X, self)
        validate_data(self, table, reset=reset, skip_check_array=True)
        if is_frame(X):
            check_numbers(X, self)
        return table

    def _fit_storage(self, X: Any) -> np.ndarray:
        """Set ``storage_`` and return the flip rates of its bits."""
        is_frozen, storage = isinstance(self.estimator, FrozenEstimator), self.storage
        if storage is None and is_frozen:
            storage = own_storage(self.estimator)
        self.storage_ = fit_storage(self._template(), X, storage, self.n_bits)
        if storage is None and is_frozen:
            check_coding(self.estimator, X, self.storage_)
        return storage_rates(self.eps, self.storage_)

    def _fit_estimator(self, X: Any, y: Any, sample_weight: Any = None) -> None:
        model, name = clone(self._template()), "sample_weight"
        if y is None and get_tags(self).target_tags.required:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. Wrap a "
                "model that is already fitted in FrozenEstimator."
            )
        if isinstance(model, Pipeline):
            name = f"{model.steps[-1][0]}__{name}"
        options = {} if sample_weight is None else {name: sample_weight}
        # X is read again afterwards, and a model with copy=False would have overwritten it.
        self.estimator_ = model.fit(deepcopy(X), y, **options)

    def _problem(self, X: Any, **options: Any) -> Problem:
        return Problem(
            self.estimator_, X, self.storage_, self.loss, random_state=self.random_state, **options
        )
