"""Looking through the wrappers that leave a model's predictions as they are."""

from functools import lru_cache
from inspect import getattr_static, isfunction
from typing import Any, NamedTuple

from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sklearn_noisy._structure import ColumnFunction, Delegation, Structured

_KNOWN_PACKAGES = "sklearn", "sklearn_noisy"
# A subclass may override methods that start like this without changing a prediction.
_NOT_PREDICTING = "__", "fit", "_fit", "partial_fit", "score", "get_", "set_"


class Chain(NamedTuple):
    """A model without its wrappers: what transforms the input, and what then predicts."""

    transformers: tuple[Any, ...]
    final: Any

    @property
    def steps(self) -> tuple[Any, ...]:
        return *self.transformers, self.final

    @property
    def first(self) -> Any:
        """The step that is given the rows."""
        return self.steps[0]

    def transform(self, X: Any) -> Any:
        for transformer in self.transformers:
            X = transformer.transform(X)
        return X


def is_unmodified(model: Any) -> bool:
    """Whether the model predicts as the classes of scikit-learn, or of this library, do."""
    kind: type = type(model)
    known = _known_methods(kind)
    return known is not None and known.isdisjoint(vars(model))


@lru_cache(256)
def _known_methods(kind: type) -> frozenset[str] | None:
    """The methods that known classes give to this one, or None if it overrides any of them."""
    known = [base for base in kind.__mro__ if base.__module__.split(".")[0] in _KNOWN_PACKAGES]
    names = {"predict", "transform"} | {
        name
        for base in known
        for name, member in vars(base).items()
        if isfunction(getattr(member, "fn", member))  # `available_if` keeps its function there.
        and not name.startswith(_NOT_PREDICTING)
        and not getattr(member, "__isabstractmethod__", False)
    }
    others = (base for base in kind.__mro__ if base not in known)
    is_kept = known and all(names.isdisjoint(vars(base)) for base in others)
    return frozenset(names) if is_kept else None


def declared_structure(model: Any) -> ColumnFunction | Delegation | None:
    """What one of this library's fitted estimators says of itself."""
    if not isinstance(model, Structured) or not is_unmodified(model):
        return None
    try:
        check_is_fitted(model)
    except NotFittedError:
        return None
    return model._structure()


def _delegation(model: Any) -> Delegation | None:
    """The estimator to which a wrapper hands its rows as they are."""
    if isinstance(model, FrozenEstimator) and is_unmodified(model):
        return Delegation(model.estimator)
    # All searches inherit one predict, from a class that is not public.
    if getattr_static(model, "predict", None) is getattr_static(GridSearchCV, "predict"):
        return Delegation(model.best_estimator_) if "best_estimator_" in vars(model) else None
    structure = declared_structure(model)
    return structure if isinstance(structure, Delegation) else None


def unwrap(model: Any) -> Chain:
    """Look through pipelines, searches, FrozenEstimator and this library's wrappers."""
    if isinstance(model, Pipeline) and is_unmodified(model):
        chains = [unwrap(step) for _, step in model.steps if step not in (None, "passthrough")]
        *transformers, final = (part for chain in chains for part in chain.steps)
        return Chain(tuple(transformers), final)
    delegation = _delegation(model)
    return Chain((), model) if delegation is None else unwrap(delegation.estimator)


def own_storage(model: Any) -> Any:
    """The fitted encoder that the model has learned for its input, if it has one."""
    if (delegation := _delegation(model)) is None:
        return None
    return own_storage(delegation.estimator) if delegation.storage is None else delegation.storage


def has_frozen_final(model: Any) -> bool:
    """Whether fitting a clone of this model leaves its final estimator as it is."""
    if isinstance(model, Pipeline):
        return has_frozen_final(model.steps[-1][1])
    inner = model.get_params(deep=False).get("estimator")
    return isinstance(model, FrozenEstimator) or (inner is not None and has_frozen_final(inner))
