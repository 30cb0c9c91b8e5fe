"""The cost model: the cheapest way to meet, or to rule out, the parities of some sizes."""

import itertools
import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from sklearn_noisy._bits import LANES
from sklearn_noisy.search.kernels import (
    MAX_TRANSFORM_COLUMNS,
    ColumnSpace,
    Margins,
    Reals,
    Rounds,
    Sample,
)
from sklearn_noisy.search.planning import _costs
from sklearn_noisy.search.planning._costs import Drawing, Target

ALGORITHMS = ("auto", "scan", "transform", "collisions", "elimination")

# Elimination counts towards the guarantee only while no round lacks the rank for its pivots.
# This many spare rows make that a 1 in 2**26 event on uniform bits.
SOUND_SPARE_ROWS = 26
_HEURISTIC_SPARE_ROWS = 4
_WORTH_ELIMINATING = 4e6  # Quicker searches are not worth planning an elimination for.
_N_PILOTS = 256
_EFFORT_GRID = np.array([0, 0.01, 0.03, 0.07, 0.15, 0.25, 0.4, 0.55, 0.75, 1.001])


class Sizes(NamedTuple):
    """A range of parity sizes that are searched together."""

    low: int
    high: int


class Scan(NamedTuple):
    """A scan of one size: exact, or after a screen of `n_words` words of drawn rows."""

    size: int
    n_words: int = 0
    floor: float = 0.0


class Route(NamedTuple):
    """The work that would rule some sizes out: a scan, or so many of each kind of rounds."""

    cost: float
    scan: Scan | None = None
    rounds: tuple[tuple[Rounds, int], ...] = ()

    @property
    def method(self) -> str:
        return self.rounds[0][0].method if self.rounds else "scan"


def size_to_prove(size: int) -> int:
    """Return the size up to which bias must be bounded for all splits of a parity to count."""
    return 2 * (size // 4) + (size % 4 == 3) if size < 10 else 0


def size_ranges(max_size: int) -> list[Sizes]:
    """List the sizes singly at first, then in ranges that only elimination could search."""
    ranges = [Sizes(size, size) for size in range(1, min(max_size, 32) + 1)]
    while ranges and ranges[-1].high < max_size:
        low = ranges[-1].high + 1
        ranges.append(Sizes(low, min(max_size, int(1.1 * low))))
    return ranges


class Planner:
    """Prices the methods on one table, and keeps account of the rounds that have run.

    `pilot(size, count)` gives the two classes' error rates of random parities. Without it the bits
    are taken to be uniform.
    """

    def __init__(
        self,
        n_columns: int,
        n_words: int,
        margins: Margins,
        max_weights: tuple[int, int],
        delta: float,
        algorithm: str,
        pilot: Callable[[int, int], Reals] | None = None,
    ) -> None:
        if algorithm == "transform" and n_columns > MAX_TRANSFORM_COLUMNS:
            raise ValueError(
                f"algorithm='transform' takes at most {MAX_TRANSFORM_COLUMNS} distinct bits, as it "
                f"stores every parity; X has {n_columns}. Use algorithm='auto'."
            )
        self.n_columns, self.n_words, self.margins = n_columns, n_words, margins
        self.max_weights, self.algorithm, self.pilot = max_weights, algorithm, pilot
        self.delta, self.needed = delta, -math.log(delta)
        self.rounds_run: Counter[Rounds] = Counter()
        self.elimination_is_sound = True
        self.rows_for_rank = np.arange(n_columns + 1)
        self.biases: list[Reals] = [np.zeros(2)]  # by size: the most up to it, in each class
        self._drawings: dict[tuple[int, float], Drawing] = {}
        self._tuned: dict[tuple, tuple[Rounds, float]] = {}

    def allows(self, method: str) -> bool:
        return self.algorithm in ("auto", method)

    def note(self, space: ColumnSpace) -> None:
        """Take in a survey. Dependent or sparse columns would leave some round short of rank."""
        self.rows_for_rank = space.rows_for_rank
        self._tuned.clear()
        dependent = space.null_basis is not None and len(space.null_basis) > 0
        self.elimination_is_sound &= not dependent and space.wasted_rows < SOUND_SPARE_ROWS

    def check_cost(self, size: int) -> float:
        """Return the cost of one false candidate."""
        blocks = -(-self.n_words // LANES)
        cached = self.n_columns * self.n_words < 1e5
        return 42 + blocks * (1.5 + size * (0.7 if cached else 3.0))

    def transform_cost(self) -> float:
        if self.n_columns > MAX_TRANSFORM_COLUMNS or not self.allows("transform"):
            return math.inf
        return 2.0**self.n_columns * (1.5 + 0.15 * self.n_columns) + 500 * self.n_words

    def scan_cost(self, scan: Scan, n_columns: int | None = None) -> float:
        """Return the cost of a scan, or of its prefixes that end among the first `n_columns`."""
        n, size, n_words = self.n_columns, scan.size, scan.n_words or self.n_words
        used = n - 1 if n_columns is None else n_columns
        n_prefixes = _choose(used, size - 1)
        n_parities = _choose(used, size) + n_prefixes * (n - used)
        per_block = 5 + 0.85 * n_words
        if scan.n_words:
            per_block += LANES * self.check_cost(size) * math.erfc(math.sqrt(scan.floor / 2))
        per_prefix = 4 + size * (1.5 + 0.05 * n_words) + 0.7 * per_block
        return n_parities / LANES * per_block + n_prefixes * per_prefix

    def drawing(self, sizes: Sizes, share: float) -> Drawing:
        """Describe drawing class 1 at this share, in a search for these sizes."""
        key = min(sizes.high, 16), share  # Longer parities all look alike.
        if key not in self._drawings:
            negatives, positives, _ = self.margins
            self._drawings[key] = Drawing(
                self.n_columns,
                share,
                max(
                    (1 - share) * self.max_weights[0] / negatives,
                    share * self.max_weights[1] / positives,
                ),
                self.check_cost(key[0]),
                self.rows_for_rank,
                self._collision_table(*key),
                np.ones(2),
            )
        return self._drawings[key]._replace(rows_for_rank=self.rows_for_rank)

    def _collision_table(self, size: int, share: float) -> Reals:
        agreements, shares = np.array([0.5]), np.array([1.0])
        if self.pilot is not None:
            errors = np.array([1 - share, share]) @ self.pilot(size, _N_PILOTS)
            # The few most lopsided parities cause most collisions, so they are kept apart.
            edges = np.array([0, 1, 3, 8, 24, 80])
            counts = np.diff(edges, append=_N_PILOTS)
            ranked = np.sort(np.maximum(errors, 1 - errors))[::-1]
            agreements, shares = np.add.reduceat(ranked, edges) / counts, counts / _N_PILOTS
        table = np.zeros((_costs.MAX_KEY_BITS + 1, 65))
        both_signs = np.concatenate([agreements, 1 - agreements]), np.tile(shares, 2)
        _costs.tabulate_collisions(*both_signs, np.empty(65), table)
        return table

    def typical_bias(self) -> Reals:
        """Guess what an exact scan of all pairs would put in `biases`."""
        n_rows = np.array(self.margins[:2]) * self.margins.scale
        by_chance = np.sqrt(np.log(self.n_columns + 1) / n_rows)
        if self.pilot is None:
            return by_chance
        return np.maximum(by_chance, np.abs(self.pilot(2, _N_PILOTS) - 0.5).max(axis=1))

    def _target(self, sizes: Sizes, share: float, heuristic: bool) -> Target:
        bias = (1 - share) * self.biases[-1][0] + share * self.biases[-1][1]
        return Target(*sizes, heuristic, len(self.biases) - 1, float(bias))

    def tune(
        self, sizes: Sizes, share: float, error: float, heuristic: bool
    ) -> tuple[Rounds, float]:
        """Return the best rounds against one error rate, and their hazard for a unit of cost."""
        drawing = self.drawing(sizes, share)
        learned = len(self.biases), self.elimination_is_sound, *drawing.surprise
        key = sizes, share, error, heuristic, learned
        if key not in self._tuned:
            self._tuned[key] = self._tune(drawing, sizes, error, heuristic)
        return self._tuned[key]

    def _tune(
        self, drawing: Drawing, sizes: Sizes, error: float, heuristic: bool
    ) -> tuple[Rounds, float]:
        arguments = (
            drawing,
            self._target(sizes, drawing.positive_rate, heuristic),
            error,
            _HEURISTIC_SPARE_ROWS if heuristic else SOUND_SPARE_ROWS,
            self.allows("collisions"),
        )
        plan, rate = _costs.tune(*arguments, False)
        may_eliminate = self.allows("elimination") and (heuristic or self.elimination_is_sound)
        if may_eliminate and rate * _WORTH_ELIMINATING < (1 if heuristic else self.needed):
            return _costs.tune(*arguments, True)
        return plan, rate

    def round_cost(self, sizes: Sizes, plan: Rounds) -> tuple[float, float, float]:
        return _costs.round_cost(self.drawing(sizes, plan.positive_rate), plan)

    def is_sound(self, plan: Rounds) -> bool:
        """Tell whether these rounds count towards the guarantee."""
        spare_rows = plan.n_trusted - plan.n_pivots
        return not plan.n_pivots or (self.elimination_is_sound and spare_rows >= SOUND_SPARE_ROWS)

    def hazards(self, sizes: Sizes, plan: Rounds, errors: Reals, heuristic: bool) -> Reals:
        """Return one round's hazard at each error rate of its drawn rows."""
        share, out = plan.positive_rate, np.empty(len(errors))
        target = self._target(sizes, share, heuristic)
        _costs.hazards(self.drawing(sizes, share), target, plan, errors, out)
        return out

    def hazard_so_far(
        self, sizes: Sizes, errors_at: Callable[[float], Reals], heuristic: bool
    ) -> Reals:
        """Add up the rounds that have run. `errors_at(share)` gives the error rates to judge."""
        total = np.zeros(len(errors_at(0.5)))
        for plan, count in self.rounds_run.items():
            relevant = plan.size <= sizes.low if plan.n_pivots else plan.size == sizes.high
            if relevant and (heuristic or self.is_sound(plan)):
                total += count * self.hazards(sizes, plan, errors_at(plan.positive_rate), heuristic)
        return total

    def route(self, sizes: Sizes, fits: Reals) -> Route:
        """Return the cheapest way to rule out all `fits`, which are error rates by class."""
        needs = self.needed - self.hazard_so_far(sizes, lambda share: _mix(fits, share), False)
        fits, needs = fits[:, needs > 0], needs[needs > 0]
        if not len(needs):
            return Route(0.0)
        routes = [self._route_by_rounds(sizes, fits, needs)]
        if sizes.low == sizes.high and (self.allows("scan") or sizes.high == 1):
            scans = [Scan(sizes.high), *self._screens(sizes.high, float(_mix(fits, 0.5).max()))]
            routes += [Route(self.scan_cost(scan), scan) for scan in scans]
        return min(routes, key=lambda route: route.cost)

    def _screens(self, size: int, error: float) -> list[Scan]:
        """List scans whose screen passes a parity of this balanced error, but for `delta`."""
        n_words = np.unique(2 * np.rint(1.4 ** np.arange(30)).astype(int))
        n_words = n_words[n_words < self.n_words]
        n_rows = 64 * n_words
        # Two half-sized binomials are more concentrated than one (Hoeffding, 1956), provided that
        # the limit is past the mean by 1.
        most = np.ceil(special.bdtrik(1 - self.delta, n_rows, max(error, 1e-9)))
        most = np.fmax(most, np.ceil(n_rows * error + 1))
        min_chi2 = (n_rows - 2 * most) ** 2 / n_rows * (1 - 1e-9)
        usable = most < n_rows / 2
        return [
            Scan(size, *pair)
            for pair in zip(n_words[usable].tolist(), min_chi2[usable].tolist(), strict=True)
        ]

    def _route_by_rounds(self, sizes: Sizes, fits: Reals, needs: Reals) -> Route:
        """Combine rounds that draw from both classes with rounds that favour one.

        A rare parity can be significant with nearly half of all labels wrong, but then it is almost
        always right in one class. Drawing mostly from that class meets it cheaply.
        """
        if not (self.allows("collisions") or self.allows("elimination")):
            return Route(math.inf)
        natural = self.margins.positive_rate
        shares = [natural if abs(natural - 0.5) < 0.05 else 0.5, 0.125, 0.875]
        errors = np.array([_mix(fits, share) for share in shares])
        hardest = float(errors.min(axis=0).max())
        plans, costs, rates = [], [], []
        for share, errors_here in zip(shares, errors, strict=True):
            plan, rate = self.tune(sizes, share, hardest, False)
            if rate > 0:
                plans.append(plan)
                costs.append(sum(self.round_cost(sizes, plan)[:2]))
                rates.append(self.hazards(sizes, plan, errors_here, False) / costs[-1])
        if not plans:
            return Route(math.inf)
        efforts = _share_out(np.array(rates) + 1e-100, needs)
        if efforts.sum() > 1e18:
            return Route(math.inf)
        counts = np.ceil(efforts / costs * (1 + 1e-9))
        rounds = tuple((plan, int(n)) for plan, n in zip(plans, counts, strict=True) if n)
        return Route(float(counts @ costs), rounds=rounds)


def planner_for(sample: Sample, delta: float, algorithm: str, rng: np.random.Generator) -> Planner:
    """Return a planner that learns from random parities how often wrong halves collide."""
    n_columns, margins = sample.n_columns, sample.margins

    def pilot(size: int, count: int) -> Reals:
        # Steps of at most n / size round a circle give distinct columns.
        steps = rng.integers(max(1, n_columns // size), size=(count, size)) + 1
        starts = rng.integers(n_columns, size=(count, 1))
        ones0, ones1 = sample.tally((starts + steps.cumsum(axis=1)) % n_columns)
        return np.stack([ones0 / margins.negatives, 1 - ones1 / margins.positives])

    n_words = sample.columns.words.shape[1]
    return Planner(n_columns, n_words, margins, sample.max_weights, delta, algorithm, pilot)


def uniform_planner(n_rows: int, n_columns: int, delta: float, algorithm: str) -> Planner:
    """Return a planner for uniform bits and balanced labels."""
    margins = Margins(float(n_rows // 2), float(n_rows - n_rows // 2), 1.0)
    return Planner(n_columns, n_rows // 64 + 1, margins, (1, 1), delta, algorithm)


def _share_out(rates: Reals, needs: Reals) -> Reals:
    """Return small efforts for the plans such that ``efforts @ rates >= needs``.

    All plans but the first try efforts on a grid, and the first makes up the rest. No plan needs
    more than the hardest fit costs alone.
    """
    grid = _EFFORT_GRID * (needs / rates.max(axis=0)).max()
    others = np.array(list(itertools.product(grid, repeat=len(rates) - 1)))
    first = ((needs - others @ rates[1:]) / rates[0]).max(axis=1, initial=0)
    efforts = np.column_stack([first, others])
    return efforts[efforts.sum(axis=1).argmin()]


def _mix(fits: Reals, share: float) -> Reals:
    return (1 - share) * fits[0] + share * fits[1]


def _choose(n: int, k: int) -> float:
    return float(min(math.comb(n, k), 10**100))
