"""Class labels as users hold them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from sklearn_noisy.encoding import plain_spelling

MAX_CLASSES = 1024


def encode_labels(y: Any) -> tuple[NDArray, NDArray[np.intp]]:
    """Return the sorted classes, and each label's position among them."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = _check_labels(y)
    if y.dtype.kind in "biu" and len(y) and int(y.max()) - int(y.min()) == 1:  # two whole numbers
        return np.array([y.min(), y.max()]), (y == y.max()).astype(np.intp)
    classes = np.unique(y)
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes)} classes, but the limit is {MAX_CLASSES}, as each needs its own "
            "search. Is it an identifier, or a measurement that should be binned?"
        )
    _refuse_misspellings([label for label in classes.tolist() if isinstance(label, str)])
    return classes, np.searchsorted(classes, y)


def _refuse_misspellings(labels: list[str]) -> None:
    spellings: dict[str, str] = {}
    for label in labels:
        if (first := spellings.setdefault(plain_spelling(label), label)) != label:
            raise ValueError(
                f"y has the labels {first!r} and {label!r}, which differ only in case or spaces. "
                "Spell them alike or, if they are two classes, rename one."
            )


def _check_labels(y: Any) -> NDArray:
    """Return labels as a flat array of the type that they have, none of them missing."""
    missing = ValueError("y contains missing values (NaN or None). Drop those rows.")
    if np.ma.is_masked(y):
        raise missing
    dtype = getattr(y, "dtype", None)
    if isinstance(y, list | tuple) or getattr(dtype, "kind", None) == "T":
        y = np.array(y, dtype=object)  # Beside text, numpy would turn NaN into a class "nan".
    elif hasattr(dtype, "na_value"):  # scikit-learn would read nullable integers as floats.
        y = y.to_numpy()
    if type(y) is not np.ndarray or y.ndim != 1:  # The check would slow a small fit.
        y = column_or_1d(y, warn=True)
    if y.dtype == object:
        distinct = set(y)
        # None equals itself, NaN does not, and pandas.NA will not say.
        if any(x is None or str(x == x) != "True" for x in distinct):
            raise missing
        n_texts = sum(isinstance(x, str) for x in distinct)
        if 0 < n_texts < len(distinct):
            raise ValueError("y mixes text with other labels. Convert it to one type.")
        if not n_texts or dtype is None:
            y = np.array(y.tolist())
    if y.dtype.kind == "f" and np.isnan(y).any():
        raise missing
    if y.dtype.kind not in "biu":
        check_classification_targets(y)
    return y
