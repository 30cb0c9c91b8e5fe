"""Running the screen and the exact tests over every set of a scope."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy.interactions._levels import PackedLevels
from sklearn_noisy.interactions._null import NullModels
from sklearn_noisy.interactions._pair_scores import WIDTH
from sklearn_noisy.interactions._scope import Scope
from sklearn_noisy.interactions._screen import Screen, ScreenTile
from sklearn_noisy.interactions._views import Views
from sklearn_noisy.search import Clock, Progress, Workers

MAX_UNSCREENED = 1000  # Up to this many sets, all get the exact test.
_FEWEST_PASSING = 200  # by chance alone, for each of the two scores
_LOWEST_PASS_RATE = 1e-6  # Tests of this fraction take a twentieth of the screen's time.
_SAFETY = 0.5  # The threshold is at most this fraction of the score that significance takes.
_TASK_WORK = 1e11  # pairs times rows: about 0.2 s
_WORK_A_NANOSECOND = 400
_TILE_OVERHEAD = 1e9  # the work that it takes to set a tile up
_MAX_TILE_PANELS = 256  # Their scores stay in the cache.
_QUIET_SECONDS = 3.0


class ExactTests(NamedTuple):
    """The exact tests of one study."""

    models: NullModels
    table: PackedLevels
    n_levels: NDArray[np.intp]

    def run(self, sets: NDArray[np.intp]) -> NDArray:
        """Return each set's result under the deciding model that gives it the least evidence."""
        results = np.array([m.test(self.table, self.n_levels, sets) for m in self.models.deciding])
        return results[results["log_p"].argmax(axis=0), np.arange(len(sets))]

    def effects(self, sets: NDArray[np.intp]) -> NDArray[np.float64]:
        """Return the effects in the trait's own units."""
        return self.models.original.test(self.table, self.n_levels, sets)["effect"]


class TestedSets(NamedTuple):
    """The sets that got the exact test, their results, and how many sets were screened."""

    sets: NDArray[np.intp]
    results: NDArray
    n_covered: int


def pass_rate(n_sets: int, alpha: float, top: int) -> float:
    """Return the fraction of sets that should pass each score of the screen by chance."""
    if n_sets <= MAX_UNSCREENED:
        return 1.0
    significant = special.chdtri(1, alpha / n_sets)
    rate = max(_FEWEST_PASSING, 10 * top) / n_sets
    return min(max(rate, _LOWEST_PASS_RATE, special.chdtrc(1, _SAFETY * significant)), 1.0)


def scan_sets(
    tests: ExactTests,
    scope: Scope,
    rate: float,
    clock: Clock,
    n_jobs: int | None,
    verbose: int | str,
) -> TestedSets:
    """Test the sets that pass the screen, until all are covered or the clock runs out."""
    if rate == 1:
        sets = scope.every_set()
        return TestedSets(sets, tests.run(sets), scope.n_sets)
    views = Views(tests.table, tests.n_levels, scope.groups)
    screen = Screen(views, tests.models.deciding[-1].fit.residuals, scope.r)
    parts, n_covered = [], 0

    def take(tested: TestedSets) -> bool:
        nonlocal n_covered
        parts.append(tested)
        n_covered += tested.n_covered
        progress.show(n_covered, scope.n_sets)
        return not clock.expired

    cost = scope.n_sets * tests.table.n_rows / _WORK_A_NANOSECOND
    delay = _QUIET_SECONDS if verbose == "auto" else 0
    with (
        Progress("Pairs" if scope.r == 2 else "Triples", bool(verbose), delay) as progress,
        Workers((screen, float(special.chdtri(1, rate)), tests), n_jobs) as workers,
    ):
        workers.run(_run_task, _tasks(views, scope), take, cost)
    sets, first = np.unique(np.concatenate([p.sets for p in parts]), axis=0, return_index=True)
    return TestedSets(sets, np.concatenate([p.results for p in parts])[first], n_covered)


def _run_task(shared: tuple[Screen, float, ExactTests], tiles: list[ScreenTile]) -> TestedSets:
    screen, threshold, tests = shared
    sets = np.concatenate([screen.passing_sets(tile, threshold) for tile in tiles])
    sets = np.unique(np.sort(sets), axis=0)
    return TestedSets(sets, tests.run(sets), sum(_count_sets(screen.views, tile) for tile in tiles))


def _tasks(views: Views, scope: Scope) -> Iterator[list[ScreenTile]]:
    """Gather tiles into tasks of about equal work."""
    tiles, work = [], 0.0
    for tile in _tiles(views, scope):
        tiles.append(tile)
        work += len(tile.left) * len(tile.right) * WIDTH**2 * views.table.n_rows + _TILE_OVERHEAD
        if work >= _TASK_WORK / 2:
            yield tiles
            tiles, work = [], 0.0
    if tiles:
        yield tiles


def _tiles(views: Views, scope: Scope) -> Iterator[ScreenTile]:
    """Cover each set once, with its members in the order of the views."""
    side = min(math.ceil(math.sqrt(_TASK_WORK / views.table.n_rows) / WIDTH), _MAX_TILE_PANELS)
    for block in scope.blocks:
        *outer, left, right = (views.panels[group] for group in block)
        thirds = range(outer[0].start * WIDTH, outer[0].stop * WIDTH) if outer else [None]
        for third in thirds:
            if third is not None and views.columns[third] < 0:
                continue
            for i in range(max(left.start, (third or 0) // WIDTH), left.stop, side):
                rows = range(i, min(i + side, left.stop))
                for j in range(max(right.start, i), right.stop, side):
                    yield ScreenTile(rows, range(j, min(j + side, right.stop)), third)


def _count_sets(views: Views, tile: ScreenTile) -> int:
    """Count the sets of columns whose first views lie in a tile."""
    parts = (slice(run.start * WIDTH, run.stop * WIDTH) for run in (tile.left, tile.right))
    left, right = (views.ranks[part][views.is_first[part]] for part in parts)
    if tile.third is not None:
        left = left[(left > views.ranks[tile.third]) & views.is_first[tile.third]]
    return int((len(right) - np.searchsorted(right, left, side="right")).sum())
