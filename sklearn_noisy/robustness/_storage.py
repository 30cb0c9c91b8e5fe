"""Deciding how a model's input is stored."""

import warnings
from copy import copy
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import BernoulliNB
from sklearn.preprocessing import (
    Binarizer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
)
from sklearn.utils import get_tags

from sklearn_noisy._sklearn_private import StrOptions
from sklearn_noisy._tables import column_names, declared_categories, first_row
from sklearn_noisy.encoding.formats import (
    NATIVE_WIDTHS,
    FixedPointEncoder,
    Levels,
    NativeEncoder,
    StorageEncoder,
    fitted_version,
    name_column,
    read_cells,
    with_levels,
)
from sklearn_noisy.robustness._design import design_storage
from sklearn_noisy.robustness.readers import StoredModel, own_storage, unwrap

STORAGE_CONSTRAINT = [StorageEncoder, FrozenEstimator, StrOptions({"native", *NATIVE_WIDTHS}), None]

# The random rows on which a model is asked whether it tells 0 from -1.
_N_PROBES = 32
# Fewer rows cannot stand in for their table: they span under half of a normal column's range.
_ENOUGH_ROWS = 10


def fit_storage(model: Any, X: Any, storage: Any, n_bits: int | str) -> StorageEncoder:
    """The storage of a fitted model's training rows: as given, or else designed for the model."""
    if storage is not None:
        encoder = _as_encoder(storage)
        return fitted_version(encoder) or clone(encoder).fit(X)
    if (threshold := _binarizes_at(model)) is not None:
        return FixedPointEncoder(threshold=threshold).fit(X)
    if _is_bit_array(X):
        return copy(_zero_one_storage(X.shape[1]))
    return design_storage(model, X, n_bits)


def find_storage(model: Any, X: Any, storage: Any) -> StorageEncoder:
    """The storage of rows that are being scored, which need not be the model's training rows."""
    storage = own_storage(model) if storage is None else storage
    if storage is None:
        return _storage_of_bits(model, X)
    template = _as_encoder(storage)
    if (fitted := fitted_version(template)) is not None:
        return fitted
    encoder = clone(template).fit(X)
    if (is_guessed := _depends_on_rows(encoder, X)).any():
        subject = name_column(is_guessed.argmax(), column_names(X))
        remedy = f"Fit it on the training rows: storage={template!r}.fit(X_train)."
        if read_cells(X).shape[0] < _ENOUGH_ROWS:
            raise ValueError(
                f"storage is not fitted, and fewer than {_ENOUGH_ROWS} rows do not show which "
                f"values it has to hold ({subject}). {remedy}"
            )
        warnings.warn(
            "storage is not fitted, so it takes its range from the rows being scored "
            f"({subject}). If the real storage has a wider range, flips do more harm there than "
            f"this result says, often twice as much. {remedy}",
            stacklevel=2,
        )
    return settle_coding(model, X, encoder)


def settle_coding(model: Any, X: Any, encoder: StorageEncoder) -> StorageEncoder:
    """Decide whether a column that holds only 1, in a table of bits, flips to 0 or to -1.

    The model may remember that from its training rows. If not, the column is coded as the others
    are. Where those hold both or neither, and the model tells 0 from -1, the rows are refused.
    """
    levels, cells, first = encoder.levels_, read_cells(X), unwrap(model).first
    is_flag_table = levels.threshold is None and levels.is_flag.all()
    if not is_flag_table or sparse.issparse(cells) or cells.dtype.kind in "bu":
        return encoder
    if not (is_ones := (cells.min(axis=0) == 1) & ~_has_range(encoder)).any():
        return encoder
    low = np.where(is_ones, _training_lows(first, len(is_ones)), levels.low)
    is_open = np.isnan(low)
    if len(codings := np.unique(low[~is_open])) == 1:
        low[is_open] = codings[0]
    elif is_open.any():
        low[is_open] = 0
        if _tells_zero_from_minus_one(model, X, replace(levels, low=low), is_open):
            raise ValueError(
                f"{name_column(is_open.argmax(), column_names(X))} holds only 1, and these rows do "
                "not show whether that flips to 0 or to -1. Pass "
                "storage=FixedPointEncoder().fit(X_train), or 0/1 rows as bool."
            )
    return with_levels(encoder, replace(levels, low=low))


def _training_lows(step: Any, n_columns: int) -> np.ndarray:
    """0 or -1 where a model's first step remembers that as a column's lower value, or else NaN."""
    lows = np.full(n_columns, np.nan)
    if getattr(step, "n_features_in_", None) != n_columns:
        return lows
    if isinstance(step, MinMaxScaler):
        lows = step.data_min_
    elif isinstance(step, StandardScaler) and step.var_ is not None:
        # A column of two values has the variance (high - mean) * (mean - low).
        np.divide(step.var_, step.mean_ - 1, out=lows, where=step.mean_ < 1)
        lows = np.round(lows + step.mean_, 2)
    elif isinstance(step, OneHotEncoder | OrdinalEncoder):
        lows = np.array([each[0] for each in step.categories_], object)
    return np.select([lows == 0, lows == -1], [0, -1], np.nan)


def _tells_zero_from_minus_one(model: Any, X: Any, levels: Levels, columns: np.ndarray) -> bool:
    """Whether the model's outputs on random rows depend on the coding of these columns."""
    if get_tags(unwrap(model).first).input_tags.positive_only:
        return False
    names = "decision_function", "predict_proba", "predict"
    method = next(getattr(model, name) for name in names if hasattr(model, name))
    method(first_row(X))  # The model's own checks of the width and the names come before any probe.
    probes = np.random.default_rng(0).integers(2, size=(_N_PROBES, levels.n_bits), dtype=np.uint8)
    codings = (replace(levels, low=np.where(columns, low, levels.low)) for low in (0, -1))
    try:
        as_bits, as_signs = (StoredModel(model, each, X).call(method, probes) for each in codings)
    except ValueError:  # It refuses one of the two.
        return True
    return not np.array_equal(as_bits, as_signs)


def _storage_of_bits(model: Any, X: Any) -> StorageEncoder:
    """One bit a column, for a table of bits or a model that makes bits of its input."""
    threshold = _binarizes_at(model)
    if _is_bit_array(X) and 0 <= (threshold or 0) < 1:
        return _zero_one_storage(X.shape[1])
    encoder = FixedPointEncoder(2, threshold=threshold).fit(X)
    if (is_guessed := _depends_on_rows(encoder, X)).any():
        raise ValueError(
            f"{name_column(is_guessed.argmax(), column_names(X))} is not binary, so the loss "
            "depends on how it is stored. Pass storage=FixedPointEncoder().fit(X_train), or "
            'storage="native".'
        )
    return settle_coding(model, X, encoder)


def _is_bit_array(X: Any) -> bool:
    """Whether X is an array of 0/1 in a type that leaves no doubt about it."""
    is_unsigned = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "bu"
    return is_unsigned and X.size > 0 and X.max() <= 1


@lru_cache(maxsize=8)
def _zero_one_storage(n_columns: int) -> StorageEncoder:
    """Cached, as fitting it takes a fifth of the time of a small noise loss."""
    return FixedPointEncoder().fit(np.ones((1, n_columns), bool))


def _as_encoder(storage: Any) -> StorageEncoder:
    if isinstance(storage, str):
        return NativeEncoder(None if storage == "native" else storage)
    encoder = storage.estimator if isinstance(storage, FrozenEstimator) else storage
    if not isinstance(encoder, StorageEncoder):
        raise TypeError(f"storage must be a FixedPointEncoder or a NativeEncoder; got {storage!r}.")
    return encoder


def _depends_on_rows(encoder: StorageEncoder, X: Any) -> np.ndarray:
    """Tell which columns could have got other levels from other rows of the same table."""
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
    first = unwrap(model).first
    if isinstance(first, BernoulliNB):
        return first.binarize
    return first.threshold if isinstance(first, Binarizer) else None
