"""Which kinds of estimator can be linear. What is not listed here may hide a rare rule."""

from collections.abc import Iterator
from typing import Any

from sklearn import cross_decomposition, decomposition, impute, naive_bayes, preprocessing, svm
from sklearn.cluster import FeatureAgglomeration
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import BaggingRegressor, StackingRegressor, VotingRegressor
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.feature_selection import RFE, SelectorMixin
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RANSACRegressor
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor, RegressorChain
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import FeatureUnion
from sklearn.random_projection import GaussianRandomProjection, SparseRandomProjection

from sklearn_noisy.robustness.readers._wrappers import Chain, is_unmodified, unwrap

_SCALERS = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)
_PROJECTIONS = (
    cross_decomposition.CCA,
    cross_decomposition.PLSCanonical,
    cross_decomposition.PLSRegression,
    cross_decomposition.PLSSVD,
    decomposition.FactorAnalysis,
    decomposition.FastICA,
    decomposition.IncrementalPCA,
    decomposition.PCA,
    decomposition.SparsePCA,
    decomposition.TruncatedSVD,
    FeatureAgglomeration,
    GaussianRandomProjection,
    LinearDiscriminantAnalysis,
    SparseRandomProjection,
)
# Each output of these is some function of one column.
_BY_COLUMN = (
    *_SCALERS,
    impute.MissingIndicator,
    impute.SimpleImputer,
    preprocessing.Binarizer,
    preprocessing.KBinsDiscretizer,
    preprocessing.OneHotEncoder,
    preprocessing.OrdinalEncoder,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.SplineTransformer,
    preprocessing.TargetEncoder,
    TfidfTransformer,  # Its norm, if it has one, fails any probe.
)
# Besides all that descends from a class of sklearn.linear_model.
_LINEAR_MODELS = (
    cross_decomposition.CCA,
    cross_decomposition.PLSCanonical,
    cross_decomposition.PLSRegression,
    naive_bayes.BernoulliNB,
    naive_bayes.CategoricalNB,
    naive_bayes.ComplementNB,
    naive_bayes.GaussianNB,
    naive_bayes.MultinomialNB,
    NearestCentroid,
)
_KERNEL_MODELS = KernelRidge, svm.NuSVC, svm.NuSVR, svm.SVC, svm.SVR


def only_scales(transformers: tuple) -> bool:
    """Whether each column is only scaled and shifted."""
    return all(type(each) in _SCALERS and not getattr(each, "clip", False) for each in transformers)


def is_affine_kind(chain: Chain) -> bool:
    """Whether this is a linear model behind steps that are affine in the values."""
    return _is_linear_kind(chain, by_column=False)


def is_additive_kind(chain: Chain) -> bool:
    """Like `is_affine_kind`, but the first steps may be any functions of single columns."""
    return _is_linear_kind(chain, by_column=True)


def checks_all_cells(estimator: Any) -> bool:
    """Whether this is scikit-learn's own estimator, and hands its rows on to no other."""
    if not type(estimator).__module__.startswith("sklearn.") or not is_unmodified(estimator):
        return False
    return not any("__" in name or name == "estimator" for name in estimator.get_params())


def _is_linear_kind(chain: Chain, by_column: bool) -> bool:
    is_mixed = False  # After a projection, a function of one column is one of many.
    for step in _leaves(chain.transformers):
        if not _is_affine(step) and not (by_column and type(step) in _BY_COLUMN and not is_mixed):
            return False
        is_mixed |= type(step) in _PROJECTIONS

    final = chain.final
    if not is_unmodified(final):
        return False
    if (parts := _parts(final)) is not None:
        return bool(parts) and all(_is_linear_kind(p, by_column and not is_mixed) for p in parts)
    if isinstance(final, _KERNEL_MODELS):
        return final.kernel == "linear"
    modules = (kind.__module__ for kind in type(final).__mro__)
    return isinstance(final, _LINEAR_MODELS) or any("sklearn.linear_model." in m for m in modules)


def _parts(model: Any) -> list[Chain] | None:
    """The models whose scores a meta-estimator combines linearly. None if it is not one."""
    match model:
        case RANSACRegressor() | RFE():
            return [unwrap(model.estimator_)]
        case TransformedTargetRegressor():
            is_affine = all(map(_is_affine, _leaves([model.transformer_])))
            return [unwrap(model.regressor_)] if is_affine else []
        case StackingRegressor():
            return [*map(unwrap, model.estimators_), unwrap(model.final_estimator_)]
        case BaggingRegressor() | MultiOutputRegressor() | RegressorChain() | VotingRegressor():
            return list(map(unwrap, model.estimators_))
        case OneVsRestClassifier():
            return [] if model.multilabel_ else list(map(unwrap, model.estimators_))
    return None


def _leaves(transformers: Any) -> Iterator[Any]:
    """The steps inside pipelines, column transformers and unions, without "drop" and the like."""
    for transformer in transformers:
        if isinstance(transformer, str):
            continue
        earlier, last = unwrap(transformer)
        yield from _leaves(earlier)
        if type(last) is ColumnTransformer:
            yield from _leaves(branch[1] for branch in last.transformers_)
        elif type(last) is FeatureUnion:
            yield from _leaves(branch[1] for branch in last.transformer_list)
        else:
            yield last


def _is_affine(step: Any) -> bool:
    if type(step) is preprocessing.FunctionTransformer:
        return step.func is None
    if type(step).__module__.startswith("sklearn.impute"):  # If no stored level is NaN.
        return step.missing_values is None or str(step.missing_values) in ("nan", "<NA>")
    if type(step) is preprocessing.PolynomialFeatures:
        return step.degree == 1
    is_selector = isinstance(step, SelectorMixin) and is_unmodified(step)
    return is_selector or type(step) in _PROJECTIONS or only_scales((step,))
