"""What the two meta-estimators share: fitting the wrapped model and its storage."""

from copy import copy, deepcopy
from typing import Any, ClassVar

from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from sklearn_noisy._sklearn_private import HasMethods, StrOptions
from sklearn_noisy._tables import is_frame
from sklearn_noisy.encoding.formats import N_BITS_CONSTRAINT, read_cells
from sklearn_noisy.loss import LOSSES
from sklearn_noisy.robustness._arguments import resolve_loss
from sklearn_noisy.robustness._problem import Problem
from sklearn_noisy.robustness._rates import check_rate_values
from sklearn_noisy.robustness._rounding import rounding_loss
from sklearn_noisy.robustness._storage import STORAGE_CONSTRAINT, fit_storage, settle_coding
from sklearn_noisy.robustness.readers import own_storage


class StoredInputEstimator(MetaEstimatorMixin, BaseEstimator):
    """The base of the estimators that wrap a model whose input is read from noisy storage."""

    estimator: Any
    eps: Any
    loss: str
    n_bits: int | str
    storage: Any
    random_state: Any
    estimator_: Any

    _parameter_constraints: ClassVar[dict] = {
        "estimator": [HasMethods(["fit", "predict"]), None],
        "eps": "no_validation",
        "loss": [StrOptions({"auto", *LOSSES})],
        "n_bits": N_BITS_CONSTRAINT,
        "storage": STORAGE_CONSTRAINT,
        "random_state": ["random_state"],
    }

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self._template())
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        tags.input_tags.positive_only = inner.input_tags.positive_only
        tags.target_tags = copy(inner.target_tags)
        tags.target_tags.required &= not isinstance(self.estimator, FrozenEstimator)
        return tags

    def _template(self) -> Any:
        """The unfitted model, of which ``estimator_`` is a fitted clone."""
        return LogisticRegression() if self.estimator is None else self.estimator

    def _check_rows(self, X: Any, reset: bool) -> Any:
        """Check the table. A data frame stays one, for a model that picks columns by name."""
        if not reset:
            check_is_fitted(self)
        table = X if is_frame(X) else read_cells(X, self)
        return validate_data(self, table, reset=reset, skip_check_array=True)

    def _fit_model_and_storage(self, X: Any, y: Any) -> None:
        """Set ``estimator_``, ``storage_`` and ``rounding_loss_``."""
        self._fit_estimator(X, y)
        self._fit_storage(X)
        self._set_rounding_loss(X)

    def _fit_estimator(self, X: Any, y: Any, sample_weight: Any = None) -> None:
        check_rate_values(self.eps)  # Before a fit that may be long.
        if y is None and get_tags(self).target_tags.required:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. Wrap a "
                "model that is already fitted in FrozenEstimator."
            )
        # X is read again afterwards, and a model with copy=False would have overwritten it.
        self.estimator_ = _fit_weighted(clone(self._template()), deepcopy(X), y, sample_weight)
        resolve_loss(self.estimator_, self.loss)

    def _fit_storage(self, X: Any) -> None:
        """Set ``storage_`` to suit ``estimator_``."""
        is_frozen, storage = isinstance(self.estimator, FrozenEstimator), self.storage
        if storage is None and is_frozen:
            storage = own_storage(self.estimator)
        self.storage_ = fit_storage(self.estimator_, X, storage, self.n_bits)
        if storage is None and is_frozen:  # X need not be the rows that the model was fitted on.
            self.storage_ = settle_coding(self.estimator, X, self.storage_)

    def _set_rounding_loss(self, X: Any, weights: Any = None) -> None:
        loss = resolve_loss(self.estimator_, self.loss)
        self.rounding_loss_ = rounding_loss(
            self.estimator_, X, self.storage_.levels_, loss, weights
        )

    def _problem(self, X: Any, **options: Any) -> Problem:
        return Problem(
            self.estimator_, X, self.storage_, self.loss, random_state=self.random_state, **options
        )


def _fit_weighted(model: Any, X: Any, y: Any, sample_weight: Any) -> Any:
    """Give the weights to the parts that have requested them, or else to the final estimator."""
    if sample_weight is None:
        return model.fit(X, y)
    is_routed = get_config()["enable_metadata_routing"]
    if is_routed and get_routing_for_object(model).consumes("fit", ["sample_weight"]):
        return model.fit(X, y, sample_weight=sample_weight)
    with config_context(enable_metadata_routing=False):
        return model.fit(X, y, **{_weight_parameter(model): sample_weight})


def _weight_parameter(model: Any) -> str:
    """The name under which weights reach the final estimator, through pipelines and searches."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return f"{name}__{_weight_parameter(last)}"
    inner = model.get_params(deep=False).get("estimator")
    if inner is None or has_fit_parameter(model, "sample_weight"):
        return "sample_weight"
    return _weight_parameter(inner)
