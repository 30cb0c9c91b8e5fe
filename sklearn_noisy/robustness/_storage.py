"""Deciding how a model's input is stored."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import BernoulliNB
from sklearn.preprocessing import Binarizer
from sklearn.utils import get_tags

from sklearn_noisy._tables import check_numbers, first_row
from sklearn_noisy.encoding.formats import FixedPointEncoder
from sklearn_noisy.robustness.readers import StoredModel, unwrap

_N_PROBES = 32


def fit_storage(model: Any, X: Any, storage: Any, n_bits: int) -> FixedPointEncoder:
    """The given encoder, fitted if it is not yet, or else the one that suits the model."""
    if storage is None:
        return FixedPointEncoder(n_bits, threshold=_binarizes_at(model)).fit(X)
    encoder = storage.estimator if isinstance(storage, FrozenEstimator) else storage
    if not isinstance(encoder, FixedPointEncoder):
        raise TypeError(f"storage must be a FixedPointEncoder; got {storage!r}.")
    return encoder if hasattr(encoder, "levels_") else clone(encoder).fit(X)


def own_storage(model: Any) -> FixedPointEncoder | None:
    """The encoder that a fitted meta-estimator has learned, if the model is one."""
    return getattr(getattr(model, "best_estimator_", model), "storage_", None)


def find_storage(model: Any, X: Any, storage: Any) -> FixedPointEncoder:
    """As ``fit_storage``, but without a guess at how numbers other than bits are stored."""
    check_numbers(X)
    storage = own_storage(model) if storage is None else storage
    encoder = fit_storage(model, X, storage, n_bits=2)
    if storage is None and encoder.threshold is None:
        if not (is_plain := _holds_bits(encoder)).all():
            raise ValueError(
                f"X is not binary (see column {is_plain.argmin()}), so the loss depends on how it "
                "is stored. Pass storage=FixedPointEncoder(n_bits), best fitted on the training "
                "rows."
            )
        check_coding(model, X, encoder)
    return encoder


def check_coding(model: Any, X: Any, encoder: FixedPointEncoder) -> None:
    """Refuse to guess whether a 1 flips to 0 or to -1, if a fitted model tells those apart."""
    if encoder.threshold is not None or not _holds_bits(encoder).all():
        return
    cells, levels = check_numbers(X), encoder.levels_
    if sparse.issparse(cells) or cells.dtype.kind in "bu":
        return
    lowest = cells.min(axis=0)
    is_open = lowest == 1
    if not is_open.any() or len(np.unique(lowest[~is_open])) == 1:
        return
    transformers, final = unwrap(model)
    if get_tags((*transformers, final)[0]).input_tags.positive_only:
        return

    names = "decision_function", "predict_proba", "predict"
    method = next(getattr(model, name) for name in names if hasattr(model, name))
    method(first_row(X))  # The model's own checks of the width and the names come before any probe.
    probes = np.random.default_rng(0).integers(2, size=(_N_PROBES, levels.n_bits), dtype=np.uint8)
    readings = (replace(levels, low=np.where(is_open, low, levels.low)) for low in (0, -1))
    outputs = (StoredModel(model, each, X).call(method, probes) for each in readings)
    try:
        if np.array_equal(next(outputs), next(outputs)):
            return
    except ValueError:  # The model knows only one of the two, as a OneHotEncoder does.
        pass
    raise ValueError(
        f"Column {is_open.argmax()} of X holds only 1, and these rows do not show whether that "
        "flips to 0 or to -1. Pass storage=FixedPointEncoder().fit(X_train), or 0/1 rows as bool."
    )


def _holds_bits(encoder: FixedPointEncoder) -> np.ndarray:
    """Which columns are 0/1 or -1/+1."""
    return (encoder.widths_ == 1) & (encoder.high_ == 1) & np.isin(encoder.low_, (0, -1))


def _binarizes_at(model: Any) -> float | None:
    """The threshold at which the model's first step makes bits of its input, if it does."""
    transformers, final = unwrap(model)
    first = transformers[0] if transformers else final
    if isinstance(first, BernoulliNB):
        return first.binarize
    return first.threshold if isinstance(first, Binarizer) else None
