"""Random bits whose noisy labels follow a planted rule."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Bunch, check_random_state

from sklearn_noisy._chunks import chunks
from sklearn_noisy._sklearn_private import Interval, validate_params

__all__ = ["make_dnf", "make_junta", "make_sparse_parity"]

# These limits turn a mistyped size into an error before it exhausts the memory.
_MAX_JUNTA_ORDER = 24  # The table then has 16 million labels.
_MAX_SAMPLES, _MAX_FEATURES = 2**26, 2**24
_MAX_ENTRIES = 2**31  # X takes one byte an entry.
_BATCH_ENTRIES = 1 << 18  # So many bits are drawn at a time, as each takes a float of eight bytes.

_POSITIVE_INTEGER = [Interval(Integral, 1, None, closed="left")]
_CONSTRAINTS = {
    "n_samples": [Interval(Integral, 1, _MAX_SAMPLES, closed="both")],
    "n_features": [Interval(Integral, 1, _MAX_FEATURES, closed="both")],
    "r": _POSITIVE_INTEGER,
    "eta": [Interval(Real, 0, 0.5, closed="both")],
    "p": [Interval(Real, 0, 1, closed="both"), "array-like"],
    "return_truth": ["boolean"],
    "random_state": ["random_state"],
}


@validate_params(_CONSTRAINTS, prefer_skip_nested_validation=True)
def make_sparse_parity(
    n_samples: int = 1000,
    n_features: int = 50,
    r: int = 3,
    *,
    eta: float = 0.1,
    p: ArrayLike = 0.5,
    return_truth: bool = False,
    random_state: Any = None,
) -> tuple:
    """Generate random bits, labelled by the XOR of `r` of them.

    Such an XOR is called a parity. With the default `p`, no smaller set of columns says anything
    about the label, which makes the problem hard for trees and linear models.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of rows, at most ``2**26``. `X` may have up to ``2**31`` entries.
    n_features : int, default=50
        The number of columns, at most ``2**24``.
    r : int, default=3
        The number of columns in the parity.
    eta : float, default=0.1
        The probability that a label is wrong, independently for each row.
    p : float or array-like of shape (n_features,), default=0.5
        The probability that a bit is 1, for all columns or for each.
    return_truth : bool, default=False
        Whether to return the planted rule too.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same data at every call.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        Independent bits, as uint8.
    y : ndarray of shape (n_samples,)
        The noisy labels, 0 or 1.
    truth : Bunch
        Only with `return_truth`. ``support`` holds the sorted columns of the parity, and
        ``y_clean`` the labels before noise.

    Examples
    --------
    >>> from sklearn_noisy.datasets import make_sparse_parity
    >>> X, y, truth = make_sparse_parity(200, 20, r=3, eta=0, return_truth=True, random_state=0)
    >>> bool((X[:, truth.support].sum(axis=1) % 2 == y).all())
    True
    """
    rng = check_random_state(random_state)
    support = _draw_columns(rng, n_features, r)
    X = _draw_bits(rng, n_samples, n_features, p)
    y_clean = np.bitwise_xor.reduce(X[:, support], axis=1).astype(np.int64)
    y = _corrupt(rng, y_clean, np.arange(2), eta)
    return (X, y, Bunch(support=support, y_clean=y_clean)) if return_truth else (X, y)


@validate_params(
    {
        **_CONSTRAINTS,
        "r": [Interval(Integral, 1, _MAX_JUNTA_ORDER, closed="both")],
        "table": ["array-like", None],
    },
    prefer_skip_nested_validation=True,
)
def make_junta(
    n_samples: int = 1000,
    n_features: int = 50,
    r: int = 3,
    *,
    table: ArrayLike | None = None,
    eta: float = 0.1,
    p: ArrayLike = 0.5,
    return_truth: bool = False,
    random_state: Any = None,
) -> tuple:
    """Generate random bits, labelled by any function of `r` of them.

    A function that depends on only a few of its inputs is called a junta.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of rows, at most ``2**26``. `X` may have up to ``2**31`` entries.
    n_features : int, default=50
        The number of columns, at most ``2**24``.
    r : int, default=3
        The number of columns that the label depends on, at most 24.
    table : array-like of shape (2,) * r or (2 ** r,), default=None
        The label for each value of those columns; in a flat table, the first column is the most
        significant bit of the index. It may hold any number of classes. By default, a random 0/1
        table in which every one of the `r` columns matters.
    eta : float, default=0.1
        The probability that a label is replaced by another class, independently for each row.
    p : float or array-like of shape (n_features,), default=0.5
        The probability that a bit is 1, for all columns or for each.
    return_truth : bool, default=False
        Whether to return the planted rule too.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same data at every call.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        Independent bits, as uint8.
    y : ndarray of shape (n_samples,)
        The noisy labels.
    truth : Bunch
        Only with `return_truth`. ``support`` holds the sorted columns, ``table`` the labels with
        one axis for each of them, and ``y_clean`` the labels before noise.

    Examples
    --------
    >>> from sklearn_noisy.datasets import make_junta
    >>> majority = [0, 0, 0, 1, 0, 1, 1, 1]
    >>> X, y, truth = make_junta(r=3, table=majority, eta=0, return_truth=True, random_state=0)
    >>> bool(((X[:, truth.support].sum(axis=1) >= 2) == y).all())
    True
    """
    rng = check_random_state(random_state)
    support = _draw_columns(rng, n_features, r)
    table = _draw_table(rng, r) if table is None else np.array(table)
    if table.shape not in ((2,) * r, (2**r,)):
        raise ValueError(
            f"With r={r}, table needs shape {(2,) * r} or {(2**r,)}, but has {table.shape}."
        )
    table, classes = table.reshape((2,) * r), np.unique(table)
    if len(classes) < 2:
        raise ValueError("table must hold at least two classes.")
    X = _draw_bits(rng, n_samples, n_features, p)
    y_clean = table[tuple(X[:, support].T)]
    y = _corrupt(rng, y_clean, classes, eta)
    return (X, y, Bunch(support=support, table=table, y_clean=y_clean)) if return_truth else (X, y)


@validate_params(
    {**_CONSTRAINTS, "n_terms": _POSITIVE_INTEGER, "negations": ["boolean"]},
    prefer_skip_nested_validation=True,
)
def make_dnf(
    n_samples: int = 1000,
    n_features: int = 50,
    r: int = 3,
    *,
    n_terms: int = 3,
    negations: bool = True,
    eta: float = 0.1,
    p: ArrayLike = 0.5,
    return_truth: bool = False,
    random_state: Any = None,
) -> tuple:
    """Generate random bits, labelled by an OR of ANDs of some of them.

    Such a formula is said to be in disjunctive normal form (DNF), and each AND is called a term.
    No two terms share a column, so no other formula for these labels is as short.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of rows, at most ``2**26``. `X` may have up to ``2**31`` entries.
    n_features : int, default=50
        The number of columns, from ``n_terms * r`` to ``2**24``.
    r : int, default=3
        The number of columns in each AND.
    n_terms : int, default=3
        The number of ANDs.
    negations : bool, default=True
        Whether each column of a term is negated with probability 1/2, or never.
    eta : float, default=0.1
        The probability that a label is wrong, independently for each row.
    p : float or array-like of shape (n_features,), default=0.5
        The probability that a bit is 1, for all columns or for each.
    return_truth : bool, default=False
        Whether to return the planted rule too.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same data at every call.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        Independent bits, as uint8.
    y : ndarray of shape (n_samples,)
        The noisy labels, 0 or 1.
    truth : Bunch
        Only with `return_truth`. ``terms`` holds the columns of each AND, and ``negated`` which of
        them must be 0; both have shape (n_terms, r). ``support`` holds all those columns, sorted,
        and ``y_clean`` the labels before noise.

    Examples
    --------
    >>> from sklearn_noisy.datasets import make_dnf
    >>> X, y, truth = make_dnf(n_terms=2, eta=0, return_truth=True, random_state=0)
    >>> bool(((X[:, truth.terms] != truth.negated).all(axis=2).any(axis=1) == y).all())
    True
    """
    rng = check_random_state(random_state)
    support = _draw_columns(rng, n_features, int(n_terms) * int(r))
    terms = np.sort(rng.permutation(support).reshape(n_terms, r))
    terms = terms[np.argsort(terms[:, 0])]
    negated = negations & (rng.random_sample(terms.shape) < 0.5)
    X = _draw_bits(rng, n_samples, n_features, p)
    y_clean = (X[:, terms] != negated).all(axis=2).any(axis=1).astype(np.int64)
    y = _corrupt(rng, y_clean, np.arange(2), eta)
    truth = Bunch(support=support, terms=terms, negated=negated, y_clean=y_clean)
    return (X, y, truth) if return_truth else (X, y)


def _draw_columns(rng: np.random.RandomState, n_features: int, size: int) -> NDArray[np.intp]:
    """Draw the sorted columns of a planted rule."""
    if size > n_features:
        raise ValueError(f"The planted rule needs {size} columns, but n_features={n_features}.")
    return np.sort(rng.choice(n_features, size, replace=False))


def _draw_bits(
    rng: np.random.RandomState, n_samples: int, n_features: int, p: ArrayLike
) -> NDArray[np.uint8]:
    """Draw independent bits that are 1 with probability `p`."""
    size = int(n_samples) * int(n_features)  # A product of narrow numpy integers would overflow.
    if size > _MAX_ENTRIES:
        raise ValueError(f"n_samples * n_features is {size}, but the limit is 2**31 entries.")
    p = np.asarray(p, np.float64)
    if p.shape not in ((), (n_features,)) or not ((p >= 0) & (p <= 1)).all():
        raise ValueError(f"p must be one probability, or one for each of {n_features} columns.")
    if (p == 0.5).all():  # One random byte then gives eight entries.
        octets = np.frombuffer(rng.bytes(-(-size // 8)), np.uint8)
        return np.unpackbits(octets, count=size).reshape(n_samples, n_features)
    X = np.empty((n_samples, n_features), np.uint8)
    for rows in chunks(n_samples, 1 + _BATCH_ENTRIES // int(n_features)):
        X[rows] = rng.random_sample(X[rows].shape) < p
    return X


def _draw_table(rng: np.random.RandomState, r: int) -> NDArray[np.int64]:
    """Draw uniformly among the 0/1 tables that depend on all `r` columns."""
    while True:
        table = rng.randint(2, size=(2,) * r, dtype=np.int64)
        if all(np.diff(table, axis=axis).any() for axis in range(r)):
            return table


def _corrupt(rng: np.random.RandomState, y: NDArray, classes: NDArray, eta: float) -> NDArray:
    """Replace each label, with probability `eta`, by one of the other sorted `classes`."""
    shift = (rng.random_sample(len(y)) < eta) * rng.randint(1, len(classes), size=len(y))
    return classes[(np.searchsorted(classes, y) + shift) % len(classes)]
