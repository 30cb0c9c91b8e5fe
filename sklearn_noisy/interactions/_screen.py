"""Screening: a quick score for every set, which decides whether it gets the exact test."""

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
from sklearn_noisy.interactions._levels import slabs
from sklearn_noisy.interactions._pair_scores import PRICE_OF_A_TERM, WIDTH, Singles, score_pairs
from sklearn_noisy.interactions._views import Views

_RESIDUAL_LEVELS = 8  # They keep 96% of a normal residual's variance.
_LEFT_PANELS = 4  # Scored against the right panels at a time, from the cache.
_SLACK = 1.15  # A damped score may fall short by this factor, which the threshold has room for.
_TILTS = np.geomspace(0.05, 30, 40)


class ScreenTile(NamedTuple):
    """The pairs of views from two runs of panels. For triples, each is joined by the `third`."""

    left: range
    right: range
    third: int | None = None


class Screen:
    """Scores tiles against a null model's residuals.

    A triple's interaction is a pair's interaction for the residuals times a contrast of the third
    column. So a tile of triples is scored as pairs, once for each such contrast.
    """

    def __init__(self, views: Views, residuals: NDArray[np.float64], r: int) -> None:
        self.views, self._residuals = views, residuals
        if r == 2:
            self._target = _Target.of(residuals)
            self._panels = _ViewPanels.of(views, range(views.n_panels), self._target)

    def passing_sets(self, tile: ScreenTile, threshold: float) -> NDArray[np.intp]:
        """Return the columns of each set whose score exceeds the threshold, one set a row."""
        found = [np.empty((0, 2), np.intp)]
        for left, right, scores in self.scores(tile):
            places = np.divmod(np.flatnonzero(scores > threshold), scores.shape[1])
            found.append(np.column_stack(places) + np.array([left, right]))
        views = np.concatenate(found)
        if tile.third is not None:
            views = np.insert(views, 0, tile.third, axis=1)
        ranks = self.views.ranks[views]
        return self.views.columns[views[(np.diff(ranks, prepend=-1) > 0).all(axis=1)]]

    def scores(self, tile: ScreenTile) -> Iterator[tuple[int, int, Singles]]:
        """Yield blocks of scores, each after its first left and right view. Blocks share memory.

        A score is the larger of the product's and the table's, on the product's scale.
        """
        parts = list(self._parts(tile))
        joint = aligned((2, _LEFT_PANELS * PANEL, PANEL), np.float32)
        space = aligned((len(parts), 2 * _LEFT_PANELS * len(tile.right) * WIDTH**2), np.float32)
        for start in tile.left[::_LEFT_PANELS] if parts else ():
            rows = range(start, min(start + _LEFT_PANELS, tile.left.stop))
            columns = range(max(start, tile.right.start), tile.right.stop)
            shape = 2, len(rows) * WIDTH, len(columns) * WIDTH
            blocks = [numbers[: np.prod(shape)].reshape(shape) for numbers in space]
            for (target, left, right), block in zip(parts, blocks, strict=True):
                bits, margins = left.take(rows)
                by_row = np.ascontiguousarray(bits.mT).reshape(-1, bits.shape[1])
                _, bounds, weights = target.segments
                arguments = by_row, margins, *right.take(columns), bounds, weights, target.damping
                score_pairs(*arguments, joint, block)
            product, table = blocks[0]
            for block in blocks[1:]:
                table += block[1]
            table += PRICE_OF_A_TERM
            yield rows.start * WIDTH, columns.start * WIDTH, np.maximum(product, table, out=table)

    def _parts(self, tile: ScreenTile) -> Iterator[tuple["_Target", "_ViewPanels", "_ViewPanels"]]:
        if tile.third is None:
            yield self._target, self._panels, self._panels
            return
        for contrast in _contrasts(self.views, tile.third):
            target = _Target.of(self._residuals * contrast)
            left = _ViewPanels.of(self.views, tile.left, target)
            is_square = tile.left == tile.right
            yield (
                target,
                left,
                left if is_square else _ViewPanels.of(self.views, tile.right, target),
            )


def _contrasts(views: Views, view: int) -> Iterator[NDArray[np.float64]]:
    """Yield a view's centred level and, if it has three, the contrast that is orthogonal to it."""
    ones, twos = unpack_columns(views.planes(slice(view, view + 1))[:, 0], views.table.n_rows).T
    trend, bend = (values - values.mean() for values in (ones + 2.0 * twos, 1.0 * ones))
    if trend.any():
        yield trend
        bend -= trend * (bend @ trend) / (trend @ trend)
        if bend @ bend > 1e-6:
            yield bend


class _Target(NamedTuple):
    """Standardised residuals, rounded to a few levels so that popcounts can sum them."""

    segments: Segments
    totals: NDArray[np.float32]  # the number of rows, and the sum of their residuals
    damping: tuple[np.float32, np.float32]

    @classmethod
    def of(cls, residuals: NDArray[np.float64]) -> Self:
        groups, means = quantize(residuals, _RESIDUAL_LEVELS)
        fractions = np.bincount(groups) / len(groups)
        means = means - fractions @ means
        means /= max(np.sqrt(fractions @ means**2), 1e-3 * np.abs(residuals).max(), 1e-30)
        weights = np.column_stack([np.ones(len(means)), means]).astype(np.float32)
        damping = _damping(means, fractions), -_damping(-means, fractions)
        totals = np.array([len(groups), 0], np.float32)
        return cls(segment_by_group(groups, weights), totals, damping)


def _damping(values: NDArray, fractions: NDArray) -> np.float32:
    """Return the largest k for which x^2 / (1 + k x) is about the deviance of a mean x, or more.

    Without it, a rare disease would flood the exact tests with cells that hold one or two cases.
    """
    exponents = np.outer(_TILTS, values) + np.log(fractions)
    cumulants = np.logaddexp.reduce(exponents, axis=1)
    means = np.maximum(special.softmax(exponents, axis=1) @ values, 1e-9)
    deviances = np.maximum(2 * (_TILTS * means - cumulants), 1e-12)
    return np.float32(max(np.min((_SLACK * means**2 / deviances - 1) / means), 0))


class _ViewPanels(NamedTuple):
    """A run of views, laid out for one target as `score_pairs` takes them."""

    first: int
    bits: HalfWords
    margins: Singles

    @classmethod
    def of(cls, views: Views, panels: range, target: _Target) -> Self:
        rows, bounds, weights = target.segments
        word_weights = np.repeat(weights, (np.diff(bounds)[:, 0] + 1) // 2, axis=0)
        bits = aligned((len(panels), len(rows) // 32, PANEL), np.int32)
        margins = np.empty((len(panels), 2, 3, WIDTH), np.float32)
        for part in slabs(len(rows) * WIDTH, len(panels)):
            start, stop = (WIDTH * (panels.start + end) for end in (part.start, part.stop))
            planes = views.planes(slice(start, stop)).reshape(2, len(bits[part]), WIDTH, -1)
            packed = pick_rows(planes.swapaxes(0, 1).reshape(-1, planes.shape[-1]), rows)
            bits[part] = interleave(packed)
            sums = np.bitwise_count(packed).astype(np.float32) @ word_weights
            margins[part, :, 1:] = sums.reshape(-1, 2, WIDTH, 2).transpose(0, 3, 1, 2)
        margins[:, :, 0] = target.totals[:, None] - margins[:, :, 1] - margins[:, :, 2]
        return cls(panels.start, bits, margins)

    def take(self, panels: range) -> tuple[HalfWords, Singles]:
        part = slice(panels.start - self.first, panels.stop - self.first)
        return self.bits[part], self.margins[part]
