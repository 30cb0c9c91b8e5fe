"""Parity checks from rows without labels."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sklearn_noisy._sklearn_private import Interval, validate_params
from sklearn_noisy.checksums._constant_parities import ConstantParitySearch, PackedBits
from sklearn_noisy.checksums._integers import Hex, to_mask
from sklearn_noisy.checksums._parity_evidence import ParityEvidence
from sklearn_noisy.checksums._reading import is_table, read_frames
from sklearn_noisy.checksums._short_basis import short_basis
from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.learners import (
    CONSTRAINTS,
    new_generator,
    warn_out_of_time,
    xor_formula,
)
from sklearn_noisy.search import Clock, SearchReport, Settings

MAX_COLUMNS = 2**14


class ParityCheck(NamedTuple):
    """One result of `find_parity_checks`.

    Attributes
    ----------
    support : tuple of int
        The sorted indices of its columns.
    formula : str
        The XOR, in column names.
    mask : int
        The same columns as the bits of a number, with the first column highest, so that it can be
        ANDed with a frame or an address. It prints in hex.
    error : float
        The fraction of the rows on which the XOR differs from its usual value. Rows that stand far
        more often than the others, such as idle frames, are thinned out first.
    p_value : float
        Corrected for all parities tried.
    value : int or None
        The usual value. None with `groups`, as each has its own.

    Examples
    --------
    >>> from sklearn_noisy import find_parity_checks
    >>> check = find_parity_checks([[0, 0, 1], [0, 1, 0], [1, 0, 0], [1, 1, 1]] * 20)[0]
    >>> check.formula, check.value, check.mask
    ('x0 XOR x1 XOR x2', 1, 0x7)
    """

    support: tuple[int, ...]
    formula: str
    mask: int
    error: float
    p_value: float
    value: int | None


class ParityChecks(list[ParityCheck]):
    """The list that `find_parity_checks` returns. Its `search` is the `SearchReport`."""

    search: SearchReport


@validate_params(
    {
        **CONSTRAINTS,
        "r": [*CONSTRAINTS["r"], None],
        "eta": [Interval(Real, 0, 0.5, closed="left")],
    },
    prefer_skip_nested_validation=True,
)
def find_parity_checks(
    X: Any,
    r: int | None = None,
    *,
    groups: ArrayLike | None = None,
    alpha: float = 0.01,
    eta: float = 0.25,
    delta: float = 0.01,
    max_time: float = 60.0,
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: int = 0,
) -> ParityChecks:
    """Find a basis of short XORs of columns that are nearly constant, overall or within groups.

    An XOR is left out if it is nearly constant only because its columns are. With `groups`, so is
    one that is nearly constant overall, as it does not tell the groups apart.

    Parameters
    ----------
    X : table of shape (n_rows, n_columns), or anything that `read_frames` takes
        At most 16384 columns of two values each.
    r : int or None, default=None
        The most columns in a check. None allows any number.
    groups : array-like of shape (n_rows,), default=None
        The group of each row, such as the memory bank of an address.
    alpha : float, default=0.01
        The greatest chance of reporting a check for independent columns.
    eta : float, default=0.25
        The greatest fraction of the rows on which a check may fail.
    delta : float, default=0.01
        The chance of missing any one check, if the search completes.
    max_time : float, default=60.0
        Seconds, as in `SparseParityClassifier`.
    n_jobs : int, default=None
        The number of joblib workers.
    random_state : int, RandomState instance or None, default=None
        Seeds the search.
    verbose : int, default=0
        Whether to show a progress bar.

    Returns
    -------
    checks : list of ParityCheck
        The cleanest first, and the shortest among equally clean ones. None is the XOR of others.
        ``pandas.DataFrame(checks)`` makes a table, and ``checks.search`` says whether further
        checks were ruled out.

    Examples
    --------
    >>> from sklearn_noisy import find_parity_checks, read_frames
    >>> addresses = range(0, 2**16, 61)
    >>> banks = [(address >> 7 ^ address >> 14) & 1 for address in addresses]
    >>> (check,) = find_parity_checks(read_frames(addresses, width=16), 2, groups=banks)
    >>> check.formula, check.mask
    ('bit14 XOR bit7', 0x4080)
    """
    clock, rng = Clock(max_time), new_generator(random_state)
    X, codes = X if is_table(X) else read_frames(X), _number_groups(groups)
    if (n_columns := np.shape(X)[1]) > MAX_COLUMNS:
        raise ValueError(f"X has {n_columns} columns, but the limit is {MAX_COLUMNS}.")
    encoder = BitEncoder()
    evidence = ParityEvidence(PackedBits(*encoder.fit_packed(X)), codes, r, rng)
    columns = _check_two_valued(encoder)
    searched, ceiling = evidence.searched, evidence.searched_error(eta)
    settings = Settings(r, ceiling, delta, alpha, n_jobs=n_jobs, verbose=verbose)
    search, checks = ConstantParitySearch(searched, settings, clock, rng), ParityChecks()
    checks.search = search.run()
    if checks.search.timed_out:
        warn_out_of_time(max_time, str(checks.search))

    def error_if_allowed(mask: int) -> float:
        return searched.error(mask) if mask.bit_count() <= (r or n_columns) else 1.0

    singles = searched.rare_columns(ceiling)
    for mask in short_basis(search.masks, singles, error_if_allowed, searched.n_rows):
        error, baseline, value = evidence.errors(mask)
        p_value = evidence.p_value(mask, baseline) if error_if_allowed(mask) < 1 else math.inf
        if p_value <= alpha and error <= 2 * eta * baseline:
            bits = searched.support(mask)
            support = tuple(columns[bits].tolist())
            mask = Hex(to_mask(support, n_columns))
            formula = xor_formula(encoder, bits)
            checks.append(ParityCheck(support, formula, mask, error, p_value, value))
    return checks


def _number_groups(groups: ArrayLike | None) -> NDArray[np.intp] | None:
    if groups is None:
        return None
    names = np.asarray(groups, object)
    if names.ndim != 1 or any(name is None or str(name == name) != "True" for name in set(names)):
        raise ValueError("groups must name one group for each row, with none missing.")
    numbers: dict[Any, int] = {}
    codes = np.array([numbers.setdefault(name, len(numbers)) for name in names])
    if len(numbers) < 2:
        raise ValueError("There is only one group. Leave groups out to find checks on all rows.")
    return codes


def _check_two_valued(encoder: BitEncoder) -> NDArray[np.intp]:
    """Return the column of each bit, which must be that column's only one."""
    columns = encoder.bit_columns_
    if len(repeats := np.flatnonzero(np.diff(columns) == 0)):
        bits = encoder.bit_names([repeats[0], repeats[0] + 1])
        raise ValueError(
            f"Column {columns[repeats[0]]} of X has more than two values, or missing cells, and "
            f"would need the bits {bits}. Drop the rows with missing cells, or split bytes and "
            "integers into bits with read_frames."
        )
    return columns
