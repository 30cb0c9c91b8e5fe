"""Carries out the steps of a search, and reports what was done to the ledger."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from sklearn_noisy.search.kernels import (
    BATCH_SIZE,
    BkwPlan,
    Find,
    Goal,
    RoundPlan,
    Sample,
    count_rows_to_eliminate,
    find_column_space,
    metered_cost,
    offer_each,
    read_top_k,
    run_bkw,
    scan_spectrum,
    transform,
)
from sklearn_noisy.search.planning import (
    CostModel,
    Ledger,
    RankCheck,
    Rounds,
    Scan,
    Sizes,
    Step,
    Transform,
)
from sklearn_noisy.search.running._clock import Meter
from sklearn_noisy.search.running._finds import Finds
from sklearn_noisy.search.running._tasks import MAX_TASK_COST, Outcome, Task, run_task
from sklearn_noisy.search.running._workers import Workers

# A step is cut into so many tasks, so that little is lost when an early one ends it, unless they
# would be so short that setting them up matters.
_TASKS_A_STEP, _MIN_TASK_COST = 40, 6e6
_MAX_TASK_PREFIXES = 1 << 17  # A task lists them all in memory.
_SPECTRUM_CHUNK = 1 << 19  # entries of the transform between two looks at the clock

# Rounds are planned anew if they meter this many times their expected cost. Single rounds vary
# widely, so that is first raised by a fraction of their fixed cost, and by a least excess.
_OVERRUN_FACTOR, _FIXED_COST_SLACK, _MIN_OVERRUN = 2.5, 0.2, MAX_TASK_COST / 4

# The rank is checked just for the sake of the result if its score is below the first of these,
# and the check costs at most the second plus a fraction of the search.
_CREDIBLE_SCORE, _CHEAP_RANK_CHECK, _RANK_CHECK_FRACTION = math.log(0.05), 2e5, 0.1


class Executor:
    """Runs each step until it ends, improves on the best parity, or the meter says to stop."""

    def __init__(
        self,
        workers: Workers[Sample],
        costs: CostModel,
        ledger: Ledger,
        goal: Goal,
        meter: Meter,
        rng: np.random.Generator,
    ) -> None:
        self.workers, self.costs, self.ledger, self.meter = workers, costs, ledger, meter
        self.sample, self.rng, self.finds = workers.data, rng, Finds(workers.data, goal, rng)

    def take(self, step: Step) -> None:
        match step.work:
            case Scan() as scan:
                self._scan(scan, step.cost)
            case Rounds(sizes, counts, is_proof):
                for plan, count in counts:
                    if not self._run_rounds(sizes, plan, count):
                        break
                if is_proof:
                    self.ledger.close_if_proved(sizes)
            case Transform():
                self._transform(step.cost)
            case BkwPlan() as bkw:
                self._run_bkw(bkw, step.cost)
            case RankCheck():
                self._check_rank()

    def shorten_best(self) -> None:
        """Give the best parity its shortest form, if dependent columns are cheap to find."""
        ledger, finds, n_columns = self.ledger, self.finds, self.sample.n_columns
        affordable = _CHEAP_RANK_CHECK + _RANK_CHECK_FRACTION * self.meter.spent
        if (
            ledger.column_space is None
            and finds.ranked[0].score < _CREDIBLE_SCORE
            and self.costs.rank_check() < affordable
            and count_rows_to_eliminate(self.sample.n_rows, n_columns) > n_columns
        ):
            self._check_rank()
        if finds.equivalents(ledger.column_space)[0] != finds.ranked[0].support:
            self._keep(finds.neighbours(ledger.column_space))

    def _check_rank(self) -> None:
        self.ledger.record_column_space(find_column_space(self.sample, self.rng))
        self.meter.charge("elimination", self.costs.rank_check())

    def _run_bkw(self, plan: BkwPlan, cost: float) -> None:
        support, top_k = run_bkw(self.sample.rows, plan), self.finds.new_top_k()
        if len(support) <= self.ledger.max_size:
            offer_each(self.sample.columns, top_k, support[None])
        self.meter.charge("bkw", cost)
        self.ledger.record_bkw(plan)
        self._keep(read_top_k(top_k))

    def _transform(self, cost: float) -> None:
        spectrum, top_k = transform(self.sample), self.finds.new_top_k()
        for start in range(0, len(spectrum), _SPECTRUM_CHUNK):
            if start and self.meter.clock.expired:
                break
            scan_spectrum(self.sample.columns, top_k, spectrum, start, start + _SPECTRUM_CHUNK)
        else:
            self.ledger.record_transform()
        self.meter.charge("transform", cost + metered_cost(top_k))
        self._keep(read_top_k(top_k))

    def _scan(self, scan: Scan, effort: float) -> None:
        """Carry a scan on for about `effort`, or to its end if that is what it was priced at."""
        costs, meter, first = self.costs, self.meter, self.ledger.prefixes_done[scan]
        is_partial = effort < costs.scan(scan, first)
        stop_at = meter.spent + effort if is_partial else math.inf

        def take(outcome: Outcome) -> bool:
            fixed = costs.timings.task + costs.scan(scan, outcome.task.start, outcome.reached)
            meter.charge("scan", fixed + outcome.metered_cost)
            self.ledger.record_scan(scan, outcome.reached, outcome.imbalances)
            improved = self._keep(outcome.finds)
            has_effort = meter.may_go_on() and meter.spent < stop_at
            return has_effort and not improved and outcome.has_ended

        task_cost = _task_cost(effort) if is_partial or effort > _MIN_TASK_COST else None
        self._run(self._cut_scan(scan, first, task_cost, self._new_seed()), take, effort)

    def _cut_scan(
        self, scan: Scan, start: int, task_cost: float | None, seed: int
    ) -> Iterator[Task]:
        """Cut the rest of a scan into tasks of about this cost, or as long as they may be."""
        n_prefixes, sizes = scan.count_prefixes(self.sample.n_columns), Sizes(scan.size, scan.size)
        metered_costs = self.costs.for_draws(sizes).metered_costs(RoundPlan(scan.size))
        while start < n_prefixes:
            count = min(n_prefixes - start, _MAX_TASK_PREFIXES)
            if task_cost is not None:
                per_prefix = max(1, self.costs.scan(scan, start, start + 1))
                count = min(count, BATCH_SIZE + int(task_cost / per_prefix))
            yield Task(scan, start, start + count, seed, metered_costs)
            start += count

    def _run_rounds(self, sizes: Sizes, plan: RoundPlan, count: int) -> bool:
        """Run `count` rounds, and tell whether no reason came up to plan again."""
        model, seed = self.costs.for_rounds(sizes, plan), self._new_seed()
        fixed, metered, _ = map(float, model.round(plan))
        series = _Series(plan, fixed, metered, self.ledger.pivots_count)
        effort, metered_costs = count * (fixed + metered), model.metered_costs(plan)
        length = max(1, int(_task_cost(effort) / (fixed + metered)))
        starts = range(0, count, length)
        tasks = (Task(plan, i, min(count, i + length), seed, metered_costs) for i in starts)
        self._run(tasks, partial(self._take_rounds, series), effort)
        return series.is_as_planned

    def _take_rounds(self, series: "_Series", outcome: Outcome) -> bool:
        """Record a task of rounds, resume it if it paused, and tell whether to go on."""
        improved = False
        while True:
            improved |= self._record_rounds(series, outcome)
            must_stop = not self.meter.may_go_on() or (improved and self.finds.goal.stop_at_first)
            if must_stop or outcome.has_ended:
                break
            # A slow round may be the very one that succeeds, so it is always finished.
            stop = outcome.reached + 1 if series.overruns else outcome.task.stop
            rest = outcome.task._replace(start=outcome.reached, stop=stop, cursor=outcome.cursor)
            outcome = run_task(self.finds.goal, self.sample, rest)
        if series.overruns:
            self.costs.corrections[series.plan.method] *= series.metered / series.tolerated
        lost_pivots = series.pivots_counted != self.ledger.pivots_count
        series.is_as_planned = not (must_stop or improved or series.overruns or lost_pivots)
        return series.is_as_planned

    def _record_rounds(self, series: "_Series", outcome: Outcome) -> bool:
        n_rounds = outcome.reached - outcome.task.start
        series.n_done += n_rounds
        series.metered += outcome.metered_cost
        cost = self.costs.timings.task + n_rounds * series.fixed_each + outcome.metered_cost
        self.meter.charge(series.plan.method, cost)
        self.ledger.record_rounds(series.plan, n_rounds, outcome.lacked_rank)
        return self._keep(outcome.finds)

    def _run(self, tasks: Iterable[Task], take: Callable[[Outcome], bool], effort: float) -> None:
        self.workers.run(partial(run_task, self.finds.goal), tasks, take, effort)

    def _new_seed(self) -> int:
        return int(self.rng.integers(2**62))

    def _keep(self, found: list[Find]) -> bool:
        """Merge finds, and tell whether there is a new best one."""
        finds, n_extended = self.finds, self.finds.n_extended
        improved = bool(found) and finds.add(found, self.ledger.column_space)
        if improved:
            self.meter.charge("scan", (finds.n_extended - n_extended) * self.costs.scan(Scan(1)))
        self.ledger.record_cutoff(finds.cutoff)
        return improved


@dataclass
class _Series:
    """The rounds of one plan in one step: what was expected of them, and how they have gone."""

    plan: RoundPlan
    fixed_each: float
    metered_each: float  # expected
    pivots_counted: bool  # when they were planned
    n_done: int = 0
    metered: float = 0.0
    is_as_planned: bool = True

    @property
    def tolerated(self) -> float:
        """The metered cost that the rounds so far, and the one in hand, may well have."""
        return (self.n_done + 1) * (self.metered_each + _FIXED_COST_SLACK * self.fixed_each)

    @property
    def overruns(self) -> bool:
        return self.metered > _OVERRUN_FACTOR * self.tolerated + _MIN_OVERRUN


def _task_cost(effort: float) -> float:
    return min(MAX_TASK_COST, max(_MIN_TASK_COST, effort / _TASKS_A_STEP))
