"""What each bit tests, and how the tests are chosen from a column's histogram."""

from enum import Enum, IntEnum, auto
from typing import NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

_RARE_FRACTION = 0.01  # Among too many categories, a rarer one gets no bit.
# A dosage column has this fraction of its cells this near to 0, 1 or 2. A uniform one has half.
_DOSAGE_FRACTION, _DOSAGE_RADIUS = 0.8, 0.25


class Scale(Enum):
    """What a column holds."""

    NUMERIC = auto()
    NOMINAL = auto()  # categories
    ORDINAL = auto()  # categories with an order


class Kind(IntEnum):
    """What a bit says about a cell."""

    FLAG = 0  # AT_LEAST 1, on a 0/1 or -1/+1 column: the bit takes the column's own name.
    AT_LEAST = 1
    ABOVE = 2
    EQUAL = 3
    MISSING = 4


class Rules(NamedTuple):
    """One entry a bit, which is 1 where ``low < cell <= high`` or, for MISSING, where it is NaN.

    A column of text is tested through the positions of its categories.
    """

    column: NDArray[np.intp]
    kind: NDArray[np.uint8]
    value: NDArray[np.float64]  # The number in the bit's name.
    below: NDArray[np.float64]  # For FLAG and AT_LEAST, the column's next lower value.
    low: NDArray[np.float64]
    high: NDArray[np.float64]

    @classmethod
    def of(
        cls,
        column: NDArray[np.intp],
        kind: ArrayLike,
        *,
        value: ArrayLike = np.nan,
        below: ArrayLike = np.nan,
        low: ArrayLike = np.nan,
        high: ArrayLike = np.inf,
    ) -> Self:
        """Make rules from arrays, or from scalars that they all share."""
        numbers = (np.full(len(column), field, np.float64) for field in (value, below, low, high))
        return cls(column, np.full(len(column), kind, np.uint8), *numbers)

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        """Join rules, in the order given."""
        if len(parts) == 1:
            return parts[0]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, index: NDArray) -> Self:
        """Select rules."""
        return type(self)(*(field[index] for field in cast(tuple[NDArray, ...], self)))

    def recode(self, codes: NDArray) -> Self:
        """Restate the rules of one text column, whose category i is now category ``codes[i]``."""
        value, equal = self.value.copy(), self.kind == Kind.EQUAL
        value[equal] = codes[value[equal].astype(np.intp)]
        return self._replace(value=value, low=value - 0.5, high=value + 0.5)

    def levels(self) -> NDArray[np.intp]:
        """Return what `BitEncoder.bit_levels_` describes."""
        is_step = self.kind < Kind.EQUAL
        has_steps = np.bincount(self.column, is_step)[self.column] > 0
        ranked = np.flatnonzero(is_step | (self.kind == Kind.EQUAL) & ~has_steps)
        ranked = ranked[np.lexsort((self.low[ranked], self.column[ranked]))]
        levels, columns = -(self.kind == Kind.MISSING).astype(np.intp), self.column[ranked]
        levels[ranked] = 1 + np.arange(len(ranked)) - np.searchsorted(columns, columns)
        return levels

    def hold(self, cells: NDArray) -> NDArray[np.bool_]:
        """Test row i of the 2-D `cells` (or its only row) by rule i."""
        passed = cells > self.low[:, None]
        if (self.high < np.inf).any():
            passed &= cells <= self.high[:, None]
        if (missing := self.kind == Kind.MISSING).any():
            passed |= np.isnan(cells) & missing[:, None]
        return passed


class Histogram(NamedTuple):
    """The distinct values of some columns, sorted by column and then by value.

    NaN stands for missing cells. Every column has an entry, and weights are positive whole numbers.
    """

    column: NDArray[np.intp]
    value: NDArray[np.float64]
    weight: NDArray[np.float64]

    def take(self, index: NDArray | slice) -> Self:
        """Select entries."""
        return type(self)(*(field[index] for field in cast(tuple[NDArray, ...], self)))

    def n_values(self) -> NDArray[np.intp]:
        """Count each column's values, missing cells aside."""
        bounds = np.searchsorted(self.column, np.arange(self.column[-1] + 2))
        return np.diff(bounds) - np.isnan(self.value[bounds[1:] - 1])


def flag_rules(n_columns: int) -> Rules:
    """Return what `choose_rules` gives for columns that hold nothing but 0 and 1."""
    return Rules.of(np.arange(n_columns), Kind.FLAG, value=1, below=0, low=0.5)


def choose_rules(histogram: Histogram, scale: Scale, max_bits: int, n_cuts: int) -> Rules:
    """Give every column of the histogram at least one rule; the result is sorted by column.

    Unless the `scale` is numeric, the histogram has one column.
    """
    n_columns = histogram.column[-1] + 1
    missing = np.isnan(histogram.value)
    incomplete = histogram.column[missing]
    if len(incomplete):
        histogram = histogram.take(~missing)
    bounds = np.searchsorted(histogram.column, np.arange(n_columns + 1))  # of each one's entries
    n_levels = np.diff(bounds)
    # One value beside missing cells makes a two-valued column, and so one bit.
    n_levels[incomplete[n_levels[incomplete] == 1]] = 0

    if scale is Scale.NUMERIC:
        parts = _numeric_rules(histogram, bounds, n_levels, max_bits, n_cuts)
    elif scale is Scale.ORDINAL and n_levels[0] > max(max_bits, 2):
        gaps = _quantile_gaps(histogram, bounds, np.array([0]), min(n_cuts, max_bits))
        below, value = histogram.value[gaps - 1], histogram.value[gaps]
        parts = [_step_rules(histogram.column[gaps], below, value, is_alone=False)]
    else:
        parts = [_category_rules(histogram, n_levels[0], max_bits)]
    rules = Rules.concatenate([*parts, Rules.of(incomplete, Kind.MISSING)])
    return rules.take(np.argsort(rules.column, kind="stable"))


def _numeric_rules(
    histogram: Histogram,
    bounds: NDArray[np.intp],
    n_levels: NDArray[np.intp],
    max_bits: int,
    n_cuts: int,
) -> list[Rules]:
    """Keep every level of a column that has few, and cut the others."""
    has_many = n_levels > max_bits + 1
    parts = _level_rules(histogram, bounds[:-1], np.where(has_many, 0, n_levels), max_bits)
    if not len(columns := np.flatnonzero(has_many)):
        return parts
    if max_bits > 2 and (dosages := _find_dosages(histogram, bounds, columns)):
        columns = np.setdiff1d(columns, dosages)
        parts += _dosage_rules(histogram, bounds, np.array(dosages))
    gaps = _quantile_gaps(histogram, bounds, columns, min(n_cuts, max_bits))
    cuts = short_decimal_between(histogram.value[gaps - 1], histogram.value[gaps])
    return [*parts, Rules.of(histogram.column[gaps], Kind.ABOVE, value=cuts, low=cuts)]


def _level_rules(
    histogram: Histogram, first: NDArray[np.intp], n_levels: NDArray[np.intp], max_bits: int
) -> list[Rules]:
    """Put a step at every value but the lowest, and single out the middle one of three."""
    column, value, _ = histogram
    constant = first[n_levels == 1]
    upper = concatenate_ranges(first + 1, np.maximum(n_levels - 1, 0))
    middle = first[(n_levels == 3) & (max_bits >= 3)] + 1
    # A constant 0, 1 or -1 is read as the bit column that it would be with more rows.
    only = value[constant]
    is_bit = np.isin(only, (-1, 0, 1))
    below_only = np.where(is_bit, np.minimum(only, 0), -np.inf)
    return [
        _step_rules(column[constant], below_only, np.where(is_bit, 1, only), True),
        _step_rules(column[upper], value[upper - 1], value[upper], n_levels[column[upper]] == 2),
        Rules.of(
            column[middle],
            Kind.EQUAL,
            value=value[middle],
            low=midpoint(value[middle - 1], value[middle]),
            high=midpoint(value[middle], value[middle + 1]),
        ),
    ]


def _step_rules(column: NDArray, below: NDArray, value: NDArray, is_alone: NDArray | bool) -> Rules:
    """Test for at least `value`. A step that `is_alone` in a column of bits is a flag."""
    is_flag = is_alone & (value == 1) & ((below == 0) | (below == -1))
    kind = np.where(is_flag, Kind.FLAG, Kind.AT_LEAST)
    return Rules.of(column, kind, value=value, below=below, low=midpoint(below, value))


def midpoint(low: NDArray, high: NDArray) -> NDArray[np.float64]:
    """Part two values halfway, so that a number unseen at fit reads as the nearer one."""
    middle = low / 2 + high / 2
    return np.where(middle < high, middle, low)


def _find_dosages(
    histogram: Histogram, bounds: NDArray[np.intp], columns: NDArray[np.intp]
) -> list[int]:
    """Return the columns whose values cluster at 0, 1 and 2, as imputed genotypes do."""
    lowest, highest = histogram.value[bounds[columns]], histogram.value[bounds[columns + 1] - 1]
    in_range = (lowest > -0.5) & (highest < 2.5) & (np.rint(lowest) < np.rint(highest))
    dosages = []
    for column in columns[in_range].tolist():
        _, value, weight = histogram.take(np.s_[bounds[column] : bounds[column + 1]])
        genotype = np.rint(value).astype(np.intp)
        sizes = np.bincount(genotype, weight)
        near = np.bincount(genotype, weight * (np.abs(value - genotype) < _DOSAGE_RADIUS))
        # The rarer genotypes must cluster too, or any skewed fraction would pass.
        excess, commonest = near - _DOSAGE_FRACTION * sizes, sizes.argmax()
        if excess[commonest] >= 0 and np.delete(excess, commonest).sum() >= 0:
            dosages.append(column)
    return dosages


def _dosage_rules(
    histogram: Histogram, bounds: NDArray[np.intp], columns: NDArray[np.intp]
) -> list[Rules]:
    """Cut between the genotypes that occur, and single out the middle one of three."""
    has_0 = histogram.value[bounds[columns]] <= 0.5
    has_2 = histogram.value[bounds[columns + 1] - 1] > 1.5
    return [
        Rules.of(columns[has_0], Kind.ABOVE, value=0.5, low=0.5),
        Rules.of(columns[has_2], Kind.ABOVE, value=1.5, low=1.5),
        Rules.of(columns[has_0 & has_2], Kind.EQUAL, value=1, low=0.5, high=1.5),
    ]


def _quantile_gaps(
    histogram: Histogram, bounds: NDArray[np.intp], columns: NDArray[np.intp], n_cuts: int
) -> NDArray[np.intp]:
    """Return the gaps in `columns` nearest to the quantiles 1/2, 1/4, 3/4, 1/8, 3/8 and so on.

    Gap g lies between the histogram's entries g - 1 and g.
    """
    rank = np.arange(1, n_cuts + 1)
    power = 2 ** np.floor(np.log2(rank))
    quantiles = (rank + 0.5) / power - 1

    weight_before = np.zeros(len(histogram.weight) + 1)
    np.cumsum(histogram.weight, out=weight_before[1:])
    start, stop = bounds[columns, None], bounds[columns + 1, None]
    target = weight_before[start] + quantiles * (weight_before[stop] - weight_before[start])
    gap = np.searchsorted(weight_before, target)
    gap -= target - weight_before[gap - 1] < weight_before[gap] - target
    gap = np.clip(gap, start + 1, stop - 1).ravel()
    return gap[np.sort(np.unique(gap, return_index=True)[1])]


def short_decimal_between(low: NDArray, high: NDArray) -> NDArray[np.float64]:
    """Round the midpoints to few digits, so that a bit's name is both short and exact."""
    with np.errstate(all="ignore"):  # Extreme gaps overflow or vanish, and are cut at `low`.
        middle, slack = midpoint(low, high), high / 4 - low / 4
        cut = low.copy()
        finest = np.floor(np.log10(slack))
        for exponent in finest, finest + 1, finest + 2:
            scale = 10.0 ** np.abs(exponent)
            rounded = np.where(
                exponent < 0, np.round(middle * scale) / scale, np.round(middle / scale) * scale
            )
            fits = (np.abs(rounded - middle) < slack) & (rounded < high)
            cut[fits] = rounded[fits]
    return cut


def _category_rules(histogram: Histogram, n_levels: int, max_bits: int) -> Rules:
    """Give a bit to each category of one column, or to the commonest if there are too many."""
    if n_levels <= 2:
        chosen = np.arange(n_levels)[-1:]
    elif n_levels <= max_bits:
        chosen = np.arange(n_levels)
    else:
        commonest = np.argsort(-histogram.weight, kind="stable")[:max_bits]
        common = histogram.weight[commonest] >= _RARE_FRACTION * histogram.weight.sum()
        chosen = np.sort(commonest[: max(common.sum(), 1)])
    column, code, _ = histogram.take(chosen)
    return Rules.of(column, Kind.EQUAL, value=code, low=code - 0.5, high=code + 0.5)


def concatenate_ranges(starts: NDArray[np.intp], lengths: NDArray[np.intp]) -> NDArray[np.intp]:
    """Join ``range(start, start + length)`` for every pair."""
    offsets = np.cumsum(lengths) - lengths
    return np.arange(lengths.sum()) + np.repeat(starts - offsets, lengths)
