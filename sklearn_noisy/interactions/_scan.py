"""Running the screen and the tests over every set of a scope."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy.interactions._levels import FactorColumns
from sklearn_noisy.interactions._null_model import NullModels
from sklearn_noisy.interactions._pair_scores import WIDTH
from sklearn_noisy.interactions._recodings import Recodings
from sklearn_noisy.interactions._scope import Scope
from sklearn_noisy.interactions._screen import Screen, ScreenTile
from sklearn_noisy.search import Clock, Progress, Workers

_MAX_UNSCREENED = 1000  # Up to this many sets, all are tested.
_MIN_PASSING = 200  # At least so many sets pass the screen by chance alone.
_PASSING_PER_RESULT = 10  # And so many for each of the `top` results, as the screen ranks roughly.
_MIN_PASS_RATE = 1e-6  # Testing this fraction of the sets takes a twentieth of the screen's time.
_MAX_THRESHOLD = 0.5  # as a fraction of the score that a significant set has

# Work is counted in pairs times rows.
_WORK_PER_NANOSECOND = 400
_TASK_WORK = 1e11  # about 0.2 s
_TILE_SETUP_WORK = 1e9
_MAX_TILE_PANELS = 256  # along each side, so that a tile's scores stay in the cache
_QUIET_SECONDS = 3.0  # before the progress bar appears


class TestedSets(NamedTuple):
    """The sets that were tested, the `RESULT` of each, and how many sets were screened."""

    sets: NDArray[np.intp]
    results: NDArray
    n_covered: int


def pass_rate(n_sets: int, alpha: float, top: int) -> float:
    """Return the fraction of sets that should pass each of the screen's two scores by chance."""
    if n_sets <= _MAX_UNSCREENED:
        return 1.0
    for_significance = special.chdtrc(1, _MAX_THRESHOLD * special.chdtri(1, alpha / n_sets))
    for_ranking = max(_MIN_PASSING, _PASSING_PER_RESULT * top) / n_sets
    return min(max(for_significance, for_ranking, _MIN_PASS_RATE), 1.0)


def scan_sets(
    factors: FactorColumns,
    models: NullModels,
    scope: Scope,
    rate: float,
    clock: Clock,
    n_jobs: int | None,
    verbose: int | str,
) -> TestedSets:
    """Test the sets that pass the screen, until all are covered or the clock runs out."""
    if rate == 1:
        sets = scope.every_set()
        return TestedSets(sets, models.test(factors, sets), scope.n_sets)
    recodings = Recodings(factors, scope.groups)
    screen = Screen(recodings, models.deciding[-1].fit.residuals, scope.r)
    shared = _Shared(screen, float(special.chdtri(1, rate)), factors, models)
    parts, n_covered = [], 0

    def collect(tested: TestedSets) -> bool:
        nonlocal n_covered
        parts.append(tested)
        n_covered += tested.n_covered
        progress.show(n_covered, scope.n_sets)
        return not clock.expired

    nanoseconds = scope.n_sets * factors.table.n_rows / _WORK_PER_NANOSECOND
    delay = _QUIET_SECONDS if verbose == "auto" else 0
    with (
        Progress("Pairs" if scope.r == 2 else "Triples", bool(verbose), delay) as progress,
        Workers(shared, n_jobs) as workers,
    ):
        workers.run(_run_task, _tasks(recodings, scope), collect, nanoseconds)
    # A column with several recodings can bring a set up in several tasks.
    sets, first = np.unique(np.concatenate([p.sets for p in parts]), axis=0, return_index=True)
    return TestedSets(sets, np.concatenate([p.results for p in parts])[first], n_covered)


class _Shared(NamedTuple):
    """What every task needs. It is sent to each worker once."""

    screen: Screen
    threshold: float
    factors: FactorColumns
    models: NullModels


def _run_task(shared: _Shared, tiles: list[ScreenTile]) -> TestedSets:
    screen, threshold, factors, models = shared
    sets = np.concatenate([screen.passing_sets(tile, threshold) for tile in tiles])
    sets = np.unique(np.sort(sets), axis=0)
    n_covered = sum(_count_sets(screen.recodings, tile) for tile in tiles)
    return TestedSets(sets, models.test(factors, sets), n_covered)


def _tasks(recodings: Recodings, scope: Scope) -> Iterator[list[ScreenTile]]:
    """Gather tiles into tasks of about equal work."""
    tiles, work = [], 0.0
    for tile in _tiles(recodings, scope):
        tiles.append(tile)
        n_pairs = len(tile.left) * len(tile.right) * WIDTH**2
        work += n_pairs * recodings.table.n_rows + _TILE_SETUP_WORK
        if work >= _TASK_WORK / 2:
            yield tiles
            tiles, work = [], 0.0
    if tiles:
        yield tiles


def _tiles(recodings: Recodings, scope: Scope) -> Iterator[ScreenTile]:
    """Cover each set once, with its members in the order of the recodings: third, left, right."""
    side = math.ceil(math.sqrt(_TASK_WORK / recodings.table.n_rows) / WIDTH)
    side = min(side, _MAX_TILE_PANELS)
    for block in scope.blocks:
        *outer, left, right = (recodings.panels[group] for group in block)
        if not outer:
            yield from _pair_tiles(left, right, side)
            continue
        for third in range(outer[0].start * WIDTH, outer[0].stop * WIDTH):
            if recodings.columns[third] >= 0:
                later = range(max(left.start, third // WIDTH), left.stop)
                yield from (tile._replace(third=third) for tile in _pair_tiles(later, right, side))


def _pair_tiles(left: range, right: range, side: int) -> Iterator[ScreenTile]:
    """Cut the pairs of two runs of panels into squares, and leave out those below the diagonal."""
    for i in left[::side]:
        for j in range(max(right.start, i), right.stop, side):
            yield ScreenTile(
                range(i, min(i + side, left.stop)), range(j, min(j + side, right.stop))
            )


def _count_sets(recodings: Recodings, tile: ScreenTile) -> int:
    """Count the sets of columns whose first recodings lie in a tile."""
    ranks, is_first = recodings.ranks, recodings.is_first
    parts = (slice(run.start * WIDTH, run.stop * WIDTH) for run in (tile.left, tile.right))
    left, right = (ranks[part][is_first[part]] for part in parts)
    if tile.third is not None:
        left = left[(left > ranks[tile.third]) & is_first[tile.third]]
    return int((len(right) - np.searchsorted(right, left, side="right")).sum())
