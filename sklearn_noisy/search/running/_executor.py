"""Carries out the steps of a search, and reports what was done to the ledger."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from sklearn_noisy.search.kernels import (
    BATCH,
    COST,
    Bkw,
    Find,
    Goal,
    Rounds,
    Sample,
    offer_each,
    read_top_k,
    rows_to_survey,
    run_bkw,
    scan_spectrum,
    survey_columns,
    transform,
)
from sklearn_noisy.search.planning import (
    Batches,
    CostModel,
    Ledger,
    Scan,
    Sizes,
    Step,
    Survey,
    Transform,
)
from sklearn_noisy.search.running._clock import Meter
from sklearn_noisy.search.running._finds import Finds
from sklearn_noisy.search.running._tasks import TASK_COST, Outcome, Task, run_task
from sklearn_noisy.search.running._workers import Workers

_SURPRISE = 2.5  # Rounds this much slower than foreseen are planned anew.
_MIN_TASK_COST = 6e6
_SPECTRUM_CHUNK = 1 << 19
_MAX_PREFIXES = 1 << 17  # in one task, which lists them
_CHEAP_SURVEY = 2e5  # One this cheap, or a tenth of the search, is made just to check the result,
_CREDIBLE = math.log(0.05)  # if its score is below this.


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
            case Scan() as plan:
                self._scan(plan, step.cost)
            case Batches(sizes, counts, is_proof):
                for rounds, count in counts:
                    if not self._rounds(sizes, rounds, count):
                        break
                if is_proof:
                    self.ledger.review(sizes)
            case Transform():
                self._transform(step.cost)
            case Bkw() as plan:
                self._bkw(plan, step.cost)
            case Survey():
                self._survey()

    def settle_form(self) -> None:
        """Shorten a significant best parity by dependent columns, if they are cheap to find."""
        n_rows, n_columns = self.costs.table.n_rows, self.sample.n_columns
        is_cheap = self.costs.survey() < _CHEAP_SURVEY + self.meter.spent / 10
        can_tell = rows_to_survey(n_rows, n_columns) > n_columns
        if (
            not self.ledger.space
            and is_cheap
            and can_tell
            and self.finds.ranked[0].score < _CREDIBLE
        ):
            self._survey()
        if self.finds.forms(self.ledger.space)[0] != self.finds.ranked[0].support:
            self._keep(self.finds.neighbours(self.ledger.space))

    def _survey(self) -> None:
        self.ledger.record_survey(survey_columns(self.sample, self.rng))
        self.meter.charge("elimination", self.costs.survey())

    def _bkw(self, plan: Bkw, cost: float) -> None:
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
        self.meter.charge("transform", cost + top_k.state[COST])
        self._keep(read_top_k(top_k))

    def _scan(self, plan: Scan, effort: float) -> None:
        """Carry a scan on for about `effort`, or to its end if that is what it was priced at."""
        costs, meter, first = self.costs, self.meter, self.ledger.prefixes_done[plan]
        n_prefixes = math.comb(self.sample.n_columns - 1, plan.size - 1)
        stop_at = meter.spent + effort if effort < costs.scan(plan, first) else math.inf
        task_cost, seed = _task_cost(effort), self._new_seed()
        prices = costs.rough(Sizes(plan.size, plan.size)).prices(Rounds(plan.size))

        def tasks(start: int) -> Iterator[Task]:
            while start < n_prefixes:
                count = min(n_prefixes - start, _MAX_PREFIXES)
                if effort > task_cost or stop_at < math.inf:
                    each = max(1, costs.scan(plan, start, start + 1))
                    count = min(count, BATCH + int(task_cost / each))
                yield Task(plan, start, start + count, seed, prices)
                start += count

        def take(outcome: Outcome) -> bool:
            fixed = costs.timings.task + costs.scan(plan, outcome.task.start, outcome.reached)
            meter.charge("scan", fixed + outcome.metered_cost)
            self.ledger.record_scan(plan, outcome.reached, outcome.biases)
            improved = self._keep(outcome.finds)
            going = meter.may_go_on() and meter.spent < stop_at
            return going and not improved and outcome.reached == outcome.task.stop

        self.workers.run(partial(run_task, self.finds.goal), tasks(first), take, effort)

    def _rounds(self, sizes: Sizes, plan: Rounds, count: int) -> bool:
        """Run `count` rounds, and tell whether no reason came up to plan again."""
        costs, ledger, meter = self.costs, self.ledger, self.meter
        pricing = costs.rounds(sizes, plan)
        fixed, expected, _ = map(float, pricing.round(plan))
        total, prices, seed = (
            count * (fixed + expected),
            pricing.prices(plan),
            self._new_seed(),
        )
        done, metered, as_planned, pivots_counted = 0, 0.0, True, ledger.pivots_count

        def take(outcome: Outcome) -> bool:
            nonlocal done, metered, as_planned
            improved = False
            while True:
                n_rounds = outcome.reached - outcome.task.start
                done, metered = done + n_rounds, metered + outcome.metered_cost
                meter.charge(
                    plan.method, costs.timings.task + n_rounds * fixed + outcome.metered_cost
                )
                ledger.record_rounds(plan, n_rounds, outcome.lacked_rank)
                improved |= self._keep(outcome.finds)
                # Rounds vary widely, so a few slow ones are no reason to doubt the cost model.
                foreseen = (done + 1) * (expected + 0.2 * fixed)
                surprising = metered > _SURPRISE * foreseen + TASK_COST / 4
                must_stop = not meter.may_go_on() or (improved and self.finds.goal.stop_at_first)
                if must_stop or outcome.reached == outcome.task.stop:
                    break
                # A slow round may be the very one that succeeds, so it is always finished.
                stop = outcome.reached + 1 if surprising else outcome.task.stop
                rest = outcome.task._replace(
                    start=outcome.reached, stop=stop, cursor=outcome.cursor
                )
                outcome = run_task(self.finds.goal, self.sample, rest)
            if surprising:
                costs.corrections[plan.method] *= metered / foreseen
            as_planned = not (must_stop or surprising or improved)
            as_planned &= pivots_counted == ledger.pivots_count
            return as_planned

        step = max(1, int(_task_cost(total) / (fixed + expected)))
        tasks = (Task(plan, i, min(count, i + step), seed, prices) for i in range(0, count, step))
        self.workers.run(partial(run_task, self.finds.goal), tasks, take, total)
        return as_planned

    def _new_seed(self) -> int:
        return int(self.rng.integers(2**62))

    def _keep(self, found: list[Find]) -> bool:
        """Merge finds, and tell whether there is a new best one."""
        finds, n_scans = self.finds, self.finds.n_scans
        improved = bool(found) and finds.add(found, self.ledger.space)
        if improved:
            self.meter.charge("scan", (finds.n_scans - n_scans) * self.costs.scan(Scan(1)))
        self.ledger.record_cutoff(finds.cutoff)
        return improved


def _task_cost(total: float) -> float:
    """Cut work so that little is lost when an early task ends it."""
    return min(TASK_COST, max(_MIN_TASK_COST, total / 40))
