"""The cheapest way to meet, or to rule out, the parities of some sizes."""

import bisect
import functools
import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from sklearn_noisy.search.kernels import MAX_TRANSFORM_COLUMNS, Reals, Rounds, Sample
from sklearn_noisy.search.planning._bounds import Premises, hazard, list_screens
from sklearn_noisy.search.planning._costs import N_PILOTS, CostModel
from sklearn_noisy.search.planning._ledger import ERROR_LEVELS, Ledger, Table, mix
from sklearn_noisy.search.planning._steps import Batches, Scan, Sizes, Step, Transform
from sklearn_noisy.search.planning._tuning import (
    MAX_JOIN_SIZE,
    NOTHING,
    BkwChoices,
    Ranks,
    Tuned,
    best_promises,
    max_bkw_columns,
    shortlist,
    tune_join,
)

ALGORITHMS = ("auto", "scan", "transform", "collisions", "elimination", "decoding", "bkw")
IMPOSSIBLE = Step(Transform(), math.inf)

_WORTH_TUNING = 2e6  # Once a plan is this quick, looking for a better one costs more than it saves.
_MIN_SIZE_FOR_PIVOTS = 4  # Listing the halves of shorter parities is quicker than eliminating.
_WORTH_ROUTING = 1.5e6  # A quicker scan is not worth comparing with anything.
_OPTIMISM = 2.2  # An untuned plan promises at least this many times the rate that it comes to.
_DENSE = 1.25  # times as many bits as a window has wrong labels: then decoding beats elimination
_RETUNING_LOSS = 1.5  # A plan is tuned anew for other draws only if it does this much worse there.
_ERROR_STEP = 1.04  # Proofs are tuned for errors on such a grid, so that sizes can share plans.
_ONE_SIDED_RATES = 0.125, 0.875
_EFFORT_GRID = np.array([0, 0.01, 0.03, 0.07, 0.15, 0.25, 0.4, 0.55, 0.75, 1.001])


class Planner:
    """Weighs the costs of the methods against what the ledger leaves open. It changes neither."""

    def __init__(self, costs: CostModel, ledger: Ledger, algorithm: str) -> None:
        n_columns = costs.table.n_columns
        if algorithm == "transform" and n_columns > MAX_TRANSFORM_COLUMNS:
            raise ValueError(
                f"algorithm='transform' takes at most {MAX_TRANSFORM_COLUMNS} distinct bits, as it "
                f"stores every parity; X has {n_columns}. Use algorithm='auto'."
            )
        self.costs, self.ledger, self.algorithm = costs, ledger, algorithm

    def allows(self, method: str) -> bool:
        return self.algorithm in ("auto", method)

    def transform(self) -> Step:
        table = self.costs.table
        if table.n_columns > MAX_TRANSFORM_COLUMNS or not self.allows("transform"):
            return IMPOSSIBLE
        return Step(Transform(), self.costs.transform(table.n_columns, table.n_rows))

    def rest_of(self, scan: Scan) -> Step:
        """Return the step that ends a scan."""
        return Step(scan, self.costs.scan(scan, self.ledger.prefixes_done[scan]))

    def exact_scan(self, sizes: Sizes) -> Step:
        allowed = sizes.low == sizes.high and (self.allows("scan") or sizes.high == 1)
        return self.rest_of(Scan(sizes.high)) if allowed else IMPOSSIBLE

    @functools.cached_property
    def _bkw(self) -> BkwChoices | None:
        table = self.costs.table
        may_serve = self.allows("bkw") and table.n_columns <= max_bkw_columns(table.n_rows)
        return BkwChoices(self.costs) if may_serve else None

    @functools.cached_property
    def hunted_errors(self) -> Reals:
        """The errors at which hunts aim: a fixed series, `eta`, and the most that BKW can bear."""
        most = max(0.0, self._bkw.max_error) if self._bkw else 0.0
        return np.array(sorted({*ERROR_LEVELS.tolist(), self.ledger.eta or 0.0, most}))

    def guess_rate(self, sizes: Sizes, error: float) -> float:
        """Guess, cheaply, the rate of `quickest` at the first hunted error from this one on."""
        errors, natural = tuple(self.hunted_errors.tolist()), self.costs.table.margins.positive_rate
        place = bisect.bisect_left(errors, error, hi=len(errors) - 1)
        guess, premises = self._tune_bkw(error).rate, self._premises(natural, heuristic=True)
        for aim, template in self._methods(sizes, natural, error, heuristic=True):
            rough = self.costs.rough(aim)
            rates = best_promises(rough, premises, aim, template, errors, self._ranks)
            guess = max(guess, rates[place] / _OPTIMISM)
        return guess

    def quickest(self, sizes: Sizes, error: float, min_rate: float = 0.0) -> Tuned:
        """Return the quickest way to meet a parity of uniform bits with this error."""
        bkw, natural = self._tune_bkw(error), self.costs.table.margins.positive_rate
        rounds = self.tune(sizes, natural, error, True, max(min_rate, bkw.rate))
        return bkw if bkw.rate > rounds.rate else rounds

    def _tune_bkw(self, error: float) -> Tuned:
        return self._bkw.tune(error) if self._bkw else NOTHING

    def tune(
        self, sizes: Sizes, positive_rate: float, error: float, heuristic: bool, min_rate: float = 0
    ) -> Tuned:
        """Return the best rounds against one error, for rows drawn from class 1 at this rate.

        Plans that cannot reach `min_rate` are not looked into.
        """
        best, quick_enough = NOTHING, (1 if heuristic else self.ledger.needed) / _WORTH_TUNING
        costs, premises = self.costs, self._premises(positive_rate, heuristic)
        for aim, template in self._methods(sizes, positive_rate, error, heuristic):
            starts = shortlist(costs.rough(aim), premises, aim, template, error, self._ranks)
            for promise, start in starts:
                if promise > max(min_rate, _OPTIMISM * best.rate):
                    prices = costs.rounds(aim, start._replace(positive_rate=positive_rate))
                    plan, cost, rate = tune_join(prices, premises, aim, start, error)
                    if rate > best.rate and isinstance(plan, Rounds):
                        best = Tuned(plan._replace(positive_rate=positive_rate), cost, rate)
                if best.rate > quick_enough:
                    return best
        return best

    @property
    def _ranks(self) -> Ranks:
        if self.ledger.pivots_count or self.ledger.space is None:
            return None
        return tuple(self.ledger.space.rows_for_rank.tolist())

    def _methods(
        self, sizes: Sizes, positive_rate: float, error: float, heuristic: bool
    ) -> Iterator[tuple[Sizes, Rounds]]:
        """Yield a template for each method that may serve, after the sizes that it serves."""
        ledger, table, is_free = self.ledger, self.costs.table, self.algorithm == "auto"
        plain = Rounds(sizes.high, positive_rate=round(8 * positive_rate) / 8)  # as in `_premises`
        if self.allows("collisions") and sizes.low == sizes.high <= MAX_JOIN_SIZE:
            yield sizes, plain
        is_short = is_free and sizes.high < _MIN_SIZE_FOR_PIVOTS
        if is_short or not (heuristic or ledger.pivots_count):
            return
        if self.allows("decoding"):
            yield Sizes(1, ledger.max_size), plain._replace(size=0, decodes=True)
        decodes_well = is_free and ledger.pivots_count and table.n_rows > 2 * table.n_columns
        is_dense = sizes.low > 1 + _DENSE * error * table.n_columns
        if self.allows("elimination") and not (decodes_well and is_dense):
            yield sizes, plain._replace(n_pivots=1)

    def _premises(self, positive_rate: float, heuristic: bool) -> Premises:
        """Round the ledger's premises, so that like tables share plans. These prove nothing."""
        exact = self.ledger.premises(positive_rate, heuristic)
        rounded = exact._replace(n_rows=round(exact.n_rows))
        if heuristic:
            return rounded._replace(evenness=1.0, proved_size=0, bias=0.0)
        bias = math.ceil(50 * exact.bias) / 50
        return rounded._replace(evenness=round(exact.evenness, 1), bias=bias)

    def route(self, sizes: Sizes, limit: float = math.inf) -> Step:
        """Return the cheapest step that rules these sizes out, if that costs at most `limit`."""
        ledger, exact = self.ledger, self.exact_scan(sizes)
        if exact.cost < _WORTH_ROUTING:
            return exact
        fits, lacks = ledger.shortfall(sizes)
        if not len(lacks):
            return Step(Batches(sizes, (), is_proof=True), 0.0)
        routes = [exact]
        if exact is not IMPOSSIBLE:
            worst, n_words = float(mix(fits, 0.5).max()), self.costs.table.n_words
            screens = list_screens(sizes.high, worst, n_words, ledger.delta)
            begun = [scan for scan in ledger.prefixes_done if scan.size == sizes.high]
            routes += map(self.rest_of, screens + begun)
        limit = min(limit, *(route.cost for route in routes))
        routes.append(self._route_by_rounds(sizes, fits, lacks, limit))
        return min(routes, key=lambda route: route.cost)

    def _route_by_rounds(self, sizes: Sizes, fits: Reals, lacks: Reals, limit: float) -> Step:
        """Combine rounds that draw from both classes with rounds that favour one.

        A rare parity can be significant with nearly half of all labels wrong, but then it is almost
        always right in one class. Drawing mostly from that class meets it cheaply.
        """
        natural = self.costs.table.margins.positive_rate
        positive_rates = natural if abs(natural - 0.5) < 0.05 else 0.5, *_ONE_SIDED_RATES
        errors = np.array([mix(fits, positive_rate) for positive_rate in positive_rates])
        worst = errors.min(axis=0).argmax()
        hardest, min_rate = float(errors[:, worst].min()), lacks[worst] / limit
        hardest = hardest and min(0.5, _ERROR_STEP ** round(math.log(hardest, _ERROR_STEP)))
        plans, costs, rates = [], [], []
        balanced = self.tune(sizes, positive_rates[0], hardest, False, min_rate)
        for positive_rate, errors_here in zip(positive_rates, errors, strict=True):
            plan, cost, rate = self._adapt(sizes, balanced, positive_rate, hardest)
            if rate * _RETUNING_LOSS <= balanced.rate:
                plan, cost, rate = self.tune(sizes, positive_rate, hardest, False, min_rate)
            if isinstance(plan, Rounds) and rate > 0:
                premises = self.ledger.premises(positive_rate, heuristic=False)
                plans.append(plan)
                costs.append(cost)
                rates.append(hazard(premises, sizes, plan, errors_here) / cost)
        if not plans:
            return IMPOSSIBLE
        efforts = _divide_effort(np.array(rates) + 1e-100, lacks)
        if efforts.sum() > 1e18:
            return IMPOSSIBLE
        counts = np.ceil(efforts / costs * (1 + 1e-9))
        batches = tuple((plan, int(n)) for plan, n in zip(plans, counts, strict=True) if n)
        return Step(Batches(sizes, batches, is_proof=True), float(counts @ costs))

    def _adapt(self, sizes: Sizes, tuned: Tuned, positive_rate: float, error: float) -> Tuned:
        """Return the same rounds on rows that are drawn from class 1 at another rate."""
        plan = tuned.plan
        if not isinstance(plan, Rounds) or not tuned.rate or plan.positive_rate == positive_rate:
            return tuned
        plan = plan._replace(positive_rate=positive_rate)
        cost = float(self.costs.rounds(sizes, plan).round(plan).total)
        chance = hazard(self.ledger.premises(positive_rate, heuristic=False), sizes, plan, error)
        return Tuned(plan, cost, float(chance) / cost)


def total_cost(routes: Iterable[Step]) -> float:
    """Return the cost of all these routes. Decoding for one size serves every other."""
    routes = list(routes)
    decoding = max((route.cost for route in routes if route.method == "decoding"), default=0.0)
    return decoding + sum(route.cost for route in routes if route.method != "decoding")


def cost_model_for(sample: Sample, rng: np.random.Generator) -> CostModel:
    """Return a cost model that learns from random parities how often wrong halves collide."""
    n_columns, margins = sample.n_columns, sample.margins

    @functools.cache
    def pilot(size: int) -> Reals:
        # Steps of at most n / size round a circle give distinct columns.
        size = min(size, (n_columns + 1) // 2)
        steps = rng.integers(n_columns // size, size=(N_PILOTS, size)) + 1
        starts = rng.integers(n_columns, size=(N_PILOTS, 1))
        ones0, ones1 = sample.tally((starts + steps.cumsum(axis=1)) % n_columns)
        return np.stack([ones0 / margins.negatives, 1 - ones1 / margins.positives])

    n_rows, n_words = len(sample.rows.order), sample.columns.words.shape[1]
    table = Table(n_columns, n_rows, n_words, margins, sample.max_weights, sample.counted_fraction)
    return CostModel(table, pilot)


def _divide_effort(rates: Reals, lacks: Reals) -> Reals:
    """Return small efforts for the plans such that ``efforts @ rates >= lacks``.

    All plans but the first try efforts on a grid, and the first makes up the rest. No plan needs
    more than the hardest fit costs alone.
    """
    grid = _EFFORT_GRID * (lacks / rates.max(axis=0)).max()
    others = np.array(list(itertools.product(grid, repeat=len(rates) - 1)))
    first = ((lacks - others @ rates[1:]) / rates[0]).max(axis=1, initial=0)
    efforts = np.column_stack([first, others])
    return efforts[efforts.sum(axis=1).argmin()]
