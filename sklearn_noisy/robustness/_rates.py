"""Flip rates: the forms in which users give them, and what a majority vote leaves of them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from sklearn_noisy._tables import series_labels
from sklearn_noisy.encoding.formats import Levels, StorageEncoder


class FlipRates(NamedTuple):
    """Separate rates for the two directions of a flip, to be passed as ``eps``.

    Parameters
    ----------
    zero_to_one : float or array-like
        The chance that a stored 0 is read as 1: one rate, or one for each feature or stored bit.
    one_to_zero : float or array-like
        The chance that a stored 1 is read as 0, in the same forms.

    Examples
    --------
    >>> from sklearn_noisy import FlipRates
    >>> FlipRates(zero_to_one=0.001, one_to_zero=0.05)
    FlipRates(zero_to_one=0.001, one_to_zero=0.05)
    """

    zero_to_one: ArrayLike
    one_to_zero: ArrayLike


def storage_rates(eps: Any, storage: StorageEncoder, name: str = "eps") -> np.ndarray:
    """The flip rates of the stored bits of a fitted encoder, as `expand_rates` gives them."""
    return stored_bit_rates(eps, storage.levels_, getattr(storage, "feature_names_in_", None), name)


def stored_bit_rates(eps: Any, levels: Levels, feature_names: Any, name: str = "eps") -> np.ndarray:
    """As `expand_rates`, but a Series with one rate for each stored bit may name the bits."""

    def in_order(rates: Any) -> Any:
        labels, names = series_labels(rates) or (), feature_names
        if names is not None and len(labels) == levels.n_bits and set(names) - set(labels):
            names = levels.bit_names(names)
        return _in_named_order(rates, names, name)

    ordered = FlipRates(*map(in_order, eps)) if isinstance(eps, FlipRates) else in_order(eps)
    return expand_rates(ordered, levels.bit_columns, None, name)


def expand_rates(
    eps: Any, bit_columns: np.ndarray, feature_names: Any = None, name: str = "eps"
) -> np.ndarray:
    """Expand any form of rates to shape (2, n_bits): from 0 to 1, and from 1 to 0.

    `name` is what the parameter is called in messages.
    """
    n_bits, n_features = len(bit_columns), int(bit_columns[-1]) + 1
    rates = np.empty((2, n_bits))
    for state, given in enumerate(_read_directions(eps, feature_names, name)):
        if given.shape not in ((), (n_features,), (n_bits,)):
            or_bits = f" or {n_bits} stored bits" if n_bits > n_features else ""
            raise ValueError(
                f"{name} has the wrong length: shape {given.shape} for {n_features} features"
                f"{or_bits}. For separate 0-to-1 and 1-to-0 rates, pass FlipRates(zero_to_one, "
                "one_to_zero)."
            )
        rates[state] = given[bit_columns] if given.shape == (n_features,) else given
    return rates


def check_rate_values(eps: Any) -> None:
    """Refuse rates that no table could make valid."""
    _read_directions(eps, None, "eps")


def _read_directions(eps: Any, feature_names: Any, name: str) -> list[np.ndarray]:
    """The rates from 0 to 1 and from 1 to 0, as two arrays with checked values."""
    pair = eps if isinstance(eps, FlipRates) else (eps, eps)
    ordered = [_in_named_order(each, feature_names, name) for each in pair]
    try:
        directions = [np.asarray(each, dtype=float) for each in ordered]
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be a number, an array of numbers or a FlipRates; got {eps!r}."
        ) from error
    for given in directions:
        if (outside := given[~((given >= 0) & (given <= 0.5))]).size:
            raise ValueError(f"{name} must lie in [0, 0.5], but it holds {outside[0]}.")
    return directions


def _in_named_order(rates: Any, names: Any, name: str) -> Any:
    """Put a pandas Series that is indexed by `names` into their order. Leave other rates be."""
    labels = series_labels(rates)
    if labels is None:
        return rates
    default_index = list(range(len(labels)))
    if names is None:
        if labels != default_index and set(labels) == set(default_index):
            raise ValueError(f"{name} has a shuffled index. Sort it, or pass an array.")
        return rates
    places = {label: place for place, label in enumerate(labels)}
    if missing := [each for each in names if each not in places]:
        if labels == default_index:
            return rates
        raise ValueError(
            f"{name} is indexed by names, but has no rate for {missing[0]!r}. To give the rates by "
            "position, pass an array."
        )
    if len(places) < len(labels):
        raise ValueError(f"{name} is indexed by column names, but has one of them twice.")
    return np.asarray(rates)[[places[each] for each in names]]


def residual_rate(eps: ArrayLike, copies: ArrayLike) -> np.ndarray:
    """The chance that the majority of an odd number of copies of a bit is wrong.

    Parameters
    ----------
    eps : float or array-like
        The flip rate of each copy, in [0, 0.5].
    copies : int or array-like of int
        The number of copies.

    Returns
    -------
    rate : float or ndarray
        The flip rate after decoding, to full relative precision however small it is.

    Examples
    --------
    >>> from sklearn_noisy import residual_rate
    >>> print(f"{residual_rate(0.1, 3):.3f} {residual_rate(0.001, 21):.2e}")
    0.028 3.49e-28
    """
    check_rate_values(np.ravel(eps))
    counts = np.asarray(copies)
    if np.any((counts < 1) | (counts % 2 != 1)):
        raise ValueError(f"copies must be odd and positive; got {copies!r}.")
    majority = (counts + 1) // 2
    rate = special.betainc(majority, majority, eps)
    return np.where((counts == 1) | np.equal(eps, 0.5), eps, rate)[()]
