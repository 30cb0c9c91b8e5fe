"""Screening: a cheap score for every set, which decides whether the set is tested."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy._bits import (
    PANEL,
    HalfWords,
    Segments,
    aligned,
    interleave,
    pick_rows,
    quantize,
    segment_by_group,
    unpack_columns,
)
from sklearn_noisy.interactions._levels import column_batches
from sklearn_noisy.interactions._pair_scores import PENALTY_PER_TERM, WIDTH, Singles, score_pairs
from sklearn_noisy.interactions._recodings import Recodings

_N_RESIDUAL_BINS = 8  # They keep 96% of a normal residual's variance.
_LEFT_PANELS = 4  # So many are scored against the right panels at a time, and stay in the cache.
_DAMPING_SLACK = 1.15  # A damped score may fall short by this factor, which the threshold allows.
_TILTS = np.geomspace(0.05, 30, 40)  # They span the means at which the damping is checked.


class ScreenTile(NamedTuple):
    """The pairs of recodings from two runs of panels. For triples, each is joined by `third`."""

    left: range
    right: range
    third: int | None = None


class _Residuals(NamedTuple):
    """Standardised residuals, rounded to a few values so that popcounts can sum them."""

    segments: Segments  # Their two weights are 1, to count rows, and the rounded residual.
    n_rows: int
    damping: tuple[np.float32, np.float32]  # for positive and for negative sums

    @classmethod
    def from_values(cls, residuals: NDArray[np.float64]) -> Self:
        bins, means = quantize(residuals, _N_RESIDUAL_BINS)
        fractions = np.bincount(bins) / len(bins)
        means = means - fractions @ means
        means /= max(np.sqrt(fractions @ means**2), 1e-3 * np.abs(residuals).max(), 1e-30)
        weights = np.column_stack([np.ones(len(means)), means]).astype(np.float32)
        damping = _damping(means, fractions), -_damping(-means, fractions)
        return cls(segment_by_group(bins, weights), len(bins), damping)


def _damping(values: NDArray, fractions: NDArray) -> np.float32:
    """Return the largest k for which x^2 / (1 + k x) is about the deviance of a mean x, or more.

    A plain square overrates the mean of a few draws from a long tail. A rare disease would then
    flood the tests with pairs in which one cell holds one or two cases.
    """
    exponents = np.outer(_TILTS, values) + np.log(fractions)
    cumulants = np.logaddexp.reduce(exponents, axis=1)
    means = np.maximum(special.softmax(exponents, axis=1) @ values, 1e-9)
    deviances = np.maximum(2 * (_TILTS * means - cumulants), 1e-12)
    return np.float32(max(np.min((_DAMPING_SLACK * means**2 / deviances - 1) / means), 0))


class _SortedPanels(NamedTuple):
    """A run of panels with their rows sorted by residual, as `score_pairs` takes them."""

    start: int
    bits: HalfWords
    margins: Singles

    @classmethod
    def lay_out(cls, recodings: Recodings, panels: range, residuals: _Residuals) -> Self:
        rows, bounds, weights = residuals.segments
        word_weights = np.repeat(weights, (np.diff(bounds)[:, 0] + 1) // 2, axis=0)
        bits = aligned((len(panels), len(rows) // 32, PANEL), np.int32)
        margins = np.empty((len(panels), 2, 3, WIDTH), np.float32)
        for batch in column_batches(len(rows) * WIDTH, len(panels)):
            start, stop = (WIDTH * (panels.start + end) for end in (batch.start, batch.stop))
            planes = recodings.planes(slice(start, stop)).reshape(2, len(bits[batch]), WIDTH, -1)
            packed = pick_rows(planes.swapaxes(0, 1).reshape(-1, planes.shape[-1]), rows)
            bits[batch] = interleave(packed)
            sums = np.bitwise_count(packed).astype(np.float32) @ word_weights
            margins[batch, :, 1:] = sums.reshape(-1, 2, WIDTH, 2).transpose(0, 3, 1, 2)
        totals = np.array([[residuals.n_rows], [0]], np.float32)  # The residuals add up to 0.
        margins[:, :, 0] = totals - margins[:, :, 1] - margins[:, :, 2]
        return cls(panels.start, bits, margins)

    def take(self, panels: range) -> tuple[HalfWords, Singles]:
        part = slice(panels.start - self.start, panels.stop - self.start)
        return self.bits[part], self.margins[part]


class _Operands(NamedTuple):
    """What it takes to score the pairs of a tile against one vector of residuals."""

    residuals: _Residuals
    left: _SortedPanels
    right: _SortedPanels

    def score(self, left: range, right: range, out: Singles) -> None:
        bits, margins = self.left.take(left)
        bits_by_row = np.ascontiguousarray(bits.mT).reshape(-1, bits.shape[1])
        _, bounds, weights = self.residuals.segments
        joint = aligned((2, _LEFT_PANELS * PANEL, PANEL), np.float32)
        operands = bits_by_row, margins, *self.right.take(right)
        score_pairs(*operands, bounds, weights, self.residuals.damping, joint, out)


class Screen:
    """Scores tiles against a null model's residuals.

    A triple's interaction is a pair's interaction for the residuals times a contrast of the third
    column. So a tile of triples is scored as pairs, once for each such contrast.
    """

    def __init__(self, recodings: Recodings, residuals: NDArray[np.float64], r: int) -> None:
        self.recodings, self._residuals = recodings, residuals
        if r == 2:  # All tiles then share their operands.
            everything = range(recodings.n_panels)
            self._pair_operands = self._lay_out(residuals, everything, everything)

    def passing_sets(self, tile: ScreenTile, threshold: float) -> NDArray[np.intp]:
        """Return the columns of each set whose score exceeds the threshold, one set a row."""
        found = [np.empty((0, 2), np.intp)]
        for left, right, scores in self.scores(tile):
            places = np.divmod(np.flatnonzero(scores > threshold), scores.shape[1])
            found.append(np.column_stack(places) + np.array([left, right]))
        members = np.concatenate(found)
        if tile.third is not None:
            members = np.insert(members, 0, tile.third, axis=1)
        # Rising ranks leave out the padding, repeated columns, and all but one order of a set.
        ranks_rise = (np.diff(self.recodings.ranks[members], prepend=-1) > 0).all(axis=1)
        return self.recodings.columns[members[ranks_rise]]

    def scores(self, tile: ScreenTile) -> Iterator[tuple[int, int, Singles]]:
        """Yield blocks of scores, each after the indices of its first left and right recoding.

        A score is the larger of the product's and the table's, on the scale of a chi-square with
        one degree of freedom. Each block overwrites the one before.
        """
        parts = self._operands(tile)
        space = aligned((len(parts), 2 * _LEFT_PANELS * len(tile.right) * WIDTH**2), np.float32)
        for start in tile.left[::_LEFT_PANELS] if parts else ():
            left = range(start, min(start + _LEFT_PANELS, tile.left.stop))
            right = range(max(start, tile.right.start), tile.right.stop)
            shape = 2, len(left) * WIDTH, len(right) * WIDTH
            blocks = [numbers[: np.prod(shape)].reshape(shape) for numbers in space]
            for operands, block in zip(parts, blocks, strict=True):
                operands.score(left, right, block)
            product, table = blocks[0]
            for _, further_table in blocks[1:]:
                table += further_table
            table += PENALTY_PER_TERM  # The first term is free, as the product is.
            yield left.start * WIDTH, right.start * WIDTH, np.maximum(product, table, out=table)

    def _operands(self, tile: ScreenTile) -> list[_Operands]:
        if tile.third is None:
            return [self._pair_operands]
        contrasts = _contrasts(self.recodings, tile.third)
        return [self._lay_out(self._residuals * c, tile.left, tile.right) for c in contrasts]

    def _lay_out(self, values: NDArray[np.float64], left: range, right: range) -> _Operands:
        residuals = _Residuals.from_values(values)
        panels = {
            run: _SortedPanels.lay_out(self.recodings, run, residuals) for run in {left, right}
        }
        return _Operands(residuals, panels[left], panels[right])


def _contrasts(recodings: Recodings, index: int) -> Iterator[NDArray[np.float64]]:
    """Yield a recoding's centred level and, if it has three, the contrast orthogonal to that."""
    planes = recodings.planes(slice(index, index + 1))[:, 0]
    ones, twos = unpack_columns(planes, recodings.table.n_rows).T
    trend, bend = (values - values.mean() for values in (ones + 2.0 * twos, 1.0 * ones))
    if trend.any():
        yield trend
        bend -= trend * (bend @ trend) / (trend @ trend)
        if bend @ bend > 1e-6:
            yield bend
