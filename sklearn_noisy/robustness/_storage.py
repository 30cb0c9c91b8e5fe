"""Deciding how a model's input is stored."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import BernoulliNB
from sklearn.preprocessing import Binarizer
from sklearn.utils import get_tags

from sklearn_noisy._sklearn_private import StrOptions
from sklearn_noisy._tables import column_names, declared_categories, first_row
from sklearn_noisy.encoding.formats import (
    NATIVE_WIDTHS,
    FixedPointEncoder,
    NativeEncoder,
    StorageEncoder,
    fitted_version,
    name_column,
    read_cells,
)
from sklearn_noisy.robustness._design import design_storage
from sklearn_noisy.robustness.readers import StoredModel, own_storage, unwrap

STORAGE_CONSTRAINT = [StorageEncoder, FrozenEstimator, StrOptions({"native", *NATIVE_WIDTHS}), None]

_N_PROBES = 32
# Fewer rows span under half of a bell curve's range, and cannot stand in for the training rows.
_ROWS_FOR_LEVELS = 10


def fit_storage(model: Any, X: Any, storage: Any, n_bits: int | str) -> StorageEncoder:
    """The storage of a fitted model's training rows: as given, or else designed for the model."""
    if storage is not None:
        encoder = _as_encoder(storage)
        return fitted_version(encoder) or clone(encoder).fit(X)
    if (threshold := _binarizes_at(model)) is not None:
        return FixedPointEncoder(threshold=threshold).fit(X)
    return design_storage(model, X, n_bits)


def find_storage(model: Any, X: Any, storage: Any) -> StorageEncoder:
    """The storage of rows that are being scored, without a guess at what they do not show."""
    storage = own_storage(model) if storage is None else storage
    if storage is None:
        threshold = _binarizes_at(model)
        if _is_bit_array(X) and 0 <= (threshold or 0) < 1:
            return _bit_storage(X.shape[1])
        template: StorageEncoder = FixedPointEncoder(2, threshold=threshold)
    elif (fitted := fitted_version(template := _as_encoder(storage))) is not None:
        return fitted
    encoder = clone(template).fit(X)
    is_open = _depends_on_rows(encoder, X)
    place = name_column(is_open.argmax(), column_names(X))
    if is_open.any() and storage is None:
        raise ValueError(
            f"{place} is not binary, so the loss depends on how it is stored. Pass "
            'storage=FixedPointEncoder().fit(X_train), or storage="native".'
        )
    if is_open.any() and read_cells(X).shape[0] < _ROWS_FOR_LEVELS:
        raise ValueError(
            f"storage is not fitted, and fewer than {_ROWS_FOR_LEVELS} rows do not show which "
            f"values it has to hold ({place}). Fit it on the training rows: "
            f"storage={template!r}.fit(X_train)."
        )
    check_coding(model, X, encoder)
    return encoder


def check_coding(model: Any, X: Any, encoder: StorageEncoder) -> None:
    """Refuse to guess whether a 1 flips to 0 or to -1, if a fitted model tells those apart."""
    levels = encoder.levels_
    if levels.threshold is not None or not levels.is_flag.all() or _has_range(encoder).all():
        return
    cells = read_cells(X)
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
        f"{name_column(is_open.argmax(), column_names(X))} holds only 1, and these rows do not "
        "show whether that flips to 0 or to -1. Pass storage=FixedPointEncoder().fit(X_train), or "
        "0/1 rows as bool."
    )


def _is_bit_array(X: Any) -> bool:
    """Whether X is an array of 0/1 in a type that leaves no doubt about it."""
    is_unsigned = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "bu"
    return is_unsigned and X.size > 0 and X.max() <= 1


@lru_cache(maxsize=8)
def _bit_storage(n_columns: int) -> StorageEncoder:
    """Fitting this anew would take a fifth of the time of a small noise loss."""
    return FixedPointEncoder().fit(np.ones((1, n_columns), bool))


def _as_encoder(storage: Any) -> StorageEncoder:
    if isinstance(storage, str):
        return NativeEncoder(None if storage == "native" else storage)
    encoder = storage.estimator if isinstance(storage, FrozenEstimator) else storage
    if not isinstance(encoder, StorageEncoder):
        raise TypeError(f"storage must be a FixedPointEncoder or a NativeEncoder; got {storage!r}.")
    return encoder


def _depends_on_rows(encoder: StorageEncoder, X: Any) -> np.ndarray:
    """Which columns other rows of the same table could have given other levels."""
    levels = encoder.levels_
    is_fixed = levels.is_flag | np.isin(levels.kinds, list(NATIVE_WIDTHS))
    is_fixed[list(declared_categories(X))] = True
    return ~(is_fixed | _has_range(encoder) | (levels.threshold is not None))


def _has_range(encoder: StorageEncoder) -> np.ndarray:
    """Which columns have the range that the user gave."""
    ends = encoder.get_params().get("value_range")
    low, high = (np.nan, np.nan) if ends is None else ends
    return (encoder.low_ == np.asarray(low)) & (encoder.high_ == np.asarray(high))


def _binarizes_at(model: Any) -> float | None:
    """The threshold at which the model's first step makes bits of its input, if it does."""
    transformers, final = unwrap(model)
    first = transformers[0] if transformers else final
    if isinstance(first, BernoulliNB):
        return first.binarize
    return first.threshold if isinstance(first, Binarizer) else None
