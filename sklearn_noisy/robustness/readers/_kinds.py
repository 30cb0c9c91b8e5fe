"""Which kinds of estimator can be affine. What is not listed here may hide a rare rule."""

from collections.abc import Iterator
from typing import Any

from sklearn import cross_decomposition, decomposition, impute, preprocessing
from sklearn.base import is_regressor
from sklearn.cluster import FeatureAgglomeration
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.feature_selection import RFE, SelectorMixin
from sklearn.multiclass import OneVsRestClassifier
from sklearn.random_projection import GaussianRandomProjection, SparseRandomProjection

from sklearn_noisy.robustness.readers._models import Chain, unwrap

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
# Each output is some function of one column. If it is affine, trying every level proves that.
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


def only_scales(transformers: tuple) -> bool:
    """Whether each column is only scaled and shifted."""
    return all(type(each) in _SCALERS and not getattr(each, "clip", False) for each in transformers)


def is_linear_kind(chain: Chain, by_column: bool = False) -> bool:
    """Whether a linear model follows affine steps, or with ``by_column`` functions of a column."""
    is_mixed = False
    for step in _leaves(chain.transformers):
        if not _is_affine(step) and not (by_column and type(step) in _BY_COLUMN and not is_mixed):
            return False
        is_mixed |= type(step) in _PROJECTIONS

    final = chain.final
    if not getattr(final.predict, "__module__", "").startswith("sklearn."):
        return False
    marks = "coef_", "centroids_", "predict_joint_log_proba"
    if any(hasattr(final, mark) for mark in marks) or getattr(final, "kernel", None) == "linear":
        return True
    if not is_regressor(final) and not isinstance(final, OneVsRestClassifier | RFE):
        return False
    if hasattr(final, "transformer_") and not all(map(_is_affine, _leaves([final.transformer_]))):
        return False
    parts = getattr(final, "estimators_", None)
    if parts is None:
        parts = [
            getattr(final, name) for name in ("estimator_", "regressor_") if hasattr(final, name)
        ]
    return len(parts) > 0 and all(
        is_linear_kind(unwrap(part), by_column and not is_mixed) for part in parts
    )


def _leaves(transformers: Any) -> Iterator[Any]:
    """The steps inside pipelines, column transformers and unions, without "drop" and the like."""
    for transformer in transformers:
        if isinstance(transformer, str):
            continue
        earlier, last = unwrap(transformer)
        yield from _leaves(earlier)
        branches = getattr(last, "transformers_", getattr(last, "transformer_list", None))
        yield from [last] if branches is None else _leaves(branch[1] for branch in branches)


def _is_affine(step: Any) -> bool:
    if type(step) is preprocessing.FunctionTransformer:
        return step.func is None
    if type(step).__module__.startswith("sklearn.impute"):  # No stored level is NaN.
        return step.missing_values is None or str(step.missing_values) in ("nan", "<NA>")
    if type(step) is preprocessing.PolynomialFeatures:
        return step.degree == 1
    return isinstance(step, SelectorMixin) or type(step) in _PROJECTIONS or only_scales((step,))
