"""Parity checks from rows without labels."""

import math
from collections import Counter
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from sklearn_noisy._bits import pack_columns, unpack_columns
from sklearn_noisy._sklearn_private import Interval, validate_params
from sklearn_noisy.checksums._constant_parities import ConstantParitySearch, PackedBits
from sklearn_noisy.checksums._integers import Hex, to_integers
from sklearn_noisy.checksums._reading import is_table, read_frames
from sklearn_noisy.checksums._short_basis import short_basis
from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.learners import (
    CONSTRAINTS,
    new_generator,
    warn_out_of_time,
    xor_formula,
)
from sklearn_noisy.search import Clock, SearchReport, Settings, size_penalties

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
        The fraction of the rows on which the XOR differs from its usual value.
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
    judge = _Judge(PackedBits(*encoder.fit_packed(X)), codes, r, rng)
    columns = _check_two_valued(encoder)
    searched, ceiling = judge.searched, eta if codes is None else _pair_error(eta)
    settings = Settings(r, ceiling, delta, alpha, n_jobs=n_jobs, verbose=verbose)
    search, checks = ConstantParitySearch(searched, settings, clock, rng), ParityChecks()
    checks.search = search.run()
    if checks.search.timed_out:
        warn_out_of_time(max_time, str(checks.search))

    rare = np.flatnonzero(searched.column_errors() <= ceiling).tolist()
    singles = [searched.mask([bit]) for bit in rare]

    def rank(mask: int) -> float:
        return searched.error(mask) if mask.bit_count() <= (r or n_columns) else 1.0

    for mask in short_basis(search.masks, singles, rank, searched.n_rows):
        error, baseline, value = judge.errors(mask)
        p_value = judge.p_value(mask, baseline) if rank(mask) < 1 else math.inf
        if p_value <= alpha and error <= 2 * eta * baseline:
            bits = searched.support(mask)
            support = tuple(columns[bits].tolist())
            mask = Hex(sum(1 << n_columns - 1 - column for column in support))
            formula = xor_formula(encoder, bits)
            checks.append(ParityCheck(support, formula, mask, error, p_value, value))
    return checks


class _Judge:
    """Holds the rows on which a check is constant, and compares its error with chance."""

    def __init__(
        self,
        bits: PackedBits,
        groups: NDArray[np.intp] | None,
        r: int | None,
        rng: np.random.Generator,
    ) -> None:
        self._bits, self._groups, self._biases = bits, groups, 1 - 2 * bits.column_errors()
        self._penalties = size_penalties(bits.n_columns, min(r or bits.n_columns, bits.n_columns))
        self.searched, cells = bits, unpack_columns(bits.packed, bits.n_rows)
        self._independent = _independent_fraction(cells)
        if groups is not None:  # A check is 0 on the XOR of two rows of one group.
            if len(groups) != bits.n_rows:
                raise ValueError(f"groups has {len(groups)} entries for {bits.n_rows} rows of X.")
            rows = np.lexsort([rng.random(bits.n_rows), groups])
            pairs = np.flatnonzero(np.diff(groups[rows]) == 0)
            cells = cells[rows[pairs]] ^ cells[rows[pairs + 1]]
            self.searched = PackedBits(pack_columns(cells), len(cells))
        if len(cells) < 2 or not bits.n_columns:
            within = "" if groups is None else " beyond the first of each group"
            raise ValueError(f"X needs at least two different rows{within}.")

    def errors(self, mask: int) -> tuple[float, float, int | None]:
        """Return a parity's error, the error that it would have by chance, and its usual value."""
        bits, groups = self._bits, self._groups
        values = unpack_columns(bits.values(mask)[None], bits.n_rows)[:, 0]
        if groups is None:
            by_chance = (1 - self._biases[bits.support(mask)].prod()) / 2
            return bits.error(mask), float(by_chance), int(values.mean() > 0.5)
        ones = np.bincount(groups, values)
        n_wrong = np.minimum(ones, np.bincount(groups) - ones).sum()
        return float(n_wrong / bits.n_rows), bits.error(mask), None

    def p_value(self, mask: int, baseline: float) -> float:
        n_rows = self.searched.n_rows * self._independent
        n_wrong = self.searched.error(mask) * n_rows
        by_chance = baseline if self._groups is None else _pair_error(baseline)
        tail = special.betainc(n_rows - n_wrong, n_wrong + 1, 1 - by_chance)  # of the binomial
        log_p = math.log(2 * tail) + self._penalties[mask.bit_count()] if tail else -math.inf
        return math.exp(min(0.0, log_p))


def _independent_fraction(cells: NDArray[np.uint8]) -> float:
    """Return the effective fraction of the rows, as repeats may be copies.

    With more rows than the columns have patterns, repeats are unavoidable, and all count.
    """
    if cells.shape[1] <= math.log2(len(cells)):
        return 1.0
    repeats = np.fromiter(Counter(to_integers(cells)).values(), float)
    return float(repeats.sum() / (repeats**2).sum())


def _pair_error(error: float) -> float:
    """Return the chance that exactly one of two rows fails a check."""
    return 2 * error * (1 - error)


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
