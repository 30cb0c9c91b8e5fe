"""Deciding how a model's input is stored, and reading a table as those bits."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import BernoulliNB
from sklearn.preprocessing import Binarizer
from sklearn.utils import check_array

from sklearn_noisy.encoding._fixed_point import FixedPointEncoder
from sklearn_noisy.robustness._models import unwrap


def check_numbers(X: Any, estimator: Any = None) -> Any:
    """Return a finite array or CSR matrix, or say why the table has no stored form."""
    if np.ma.is_masked(X):
        X = X.astype(float).filled(np.nan)
    try:
        return check_array(X, accept_sparse="csr", input_name="X", estimator=estimator)
    except ValueError as error:
        if "contains NaN" in str(error):
            raise ValueError(
                "X has missing cells (NaN), which have no stored bits. Fill them in, or store a "
                "column that marks them."
            ) from None
        if "string" in str(error):
            raise ValueError(
                f"X holds text, which has no stored bits ({error}). Encode it first, and pass the "
                "part of the model that takes the encoded columns."
            ) from None
        raise


def fit_storage(model: Any, X: Any, storage: Any, n_bits: int) -> FixedPointEncoder:
    """The given encoder, fitted if it is not yet, or else the one that suits the model."""
    if storage is None:
        return FixedPointEncoder(n_bits, threshold=_binarizes_at(model)).fit(X)
    encoder = storage.estimator if isinstance(storage, FrozenEstimator) else storage
    if not isinstance(encoder, FixedPointEncoder):
        raise TypeError(f"storage must be a FixedPointEncoder; got {storage!r}.")
    return encoder if hasattr(encoder, "levels_") else clone(encoder).fit(X)


def find_storage(model: Any, X: Any, storage: Any) -> FixedPointEncoder:
    """As ``fit_storage``, but without a guess at how numbers other than bits are stored."""
    check_numbers(X)
    if storage is None:
        storage = getattr(getattr(model, "best_estimator_", model), "storage_", None)
    encoder = fit_storage(model, X, storage, n_bits=2)
    if storage is None and encoder.threshold is None:
        is_plain = (encoder.widths_ == 1) & (encoder.high_ == 1) & np.isin(encoder.low_, (0, -1))
        if not is_plain.all():
            raise ValueError(
                f"X is not binary (see column {is_plain.argmin()}), so the loss depends on how it "
                "is stored. Pass storage=FixedPointEncoder(n_bits), best fitted on the training "
                "rows."
            )
    return encoder


def _binarizes_at(model: Any) -> float | None:
    """The threshold at which the model's first step makes bits of its input, if it does."""
    transformers, final = unwrap(model)
    first = transformers[0] if transformers else final
    if isinstance(first, BernoulliNB):
        return first.binarize
    return first.threshold if isinstance(first, Binarizer) else None
