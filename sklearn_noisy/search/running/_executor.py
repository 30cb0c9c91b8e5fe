"""Carries out the steps of a search, and keeps the finds and the account of effort."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from sklearn_noisy._bits import nth_subset
from sklearn_noisy.search.kernels import (
    BATCH,
    COST,
    UNSOUND,
    ColumnSpace,
    Find,
    Goal,
    Rounds,
    best_of,
    equivalents,
    new_top_k,
    offer_each,
    read_top_k,
    rows_to_survey,
    scan,
    scan_spectrum,
    survey_columns,
    survey_cost,
    training_error,
    transform,
)
from sklearn_noisy.search.planning import Planner, Scan, Sizes, check_cost
from sklearn_noisy.search.running._clock import Clock
from sklearn_noisy.search.running._progress import Progress
from sklearn_noisy.search.running._tasks import TASK_COST, Outcome, Task, run_task
from sklearn_noisy.search.running._workers import Workers

_SURPRISE = 2.5  # Rounds this much slower than foreseen are planned anew.
_MIN_TASK_COST = 6e6
_TASK_OVERHEAD = 1e5
_SPECTRUM_CHUNK = 1 << 19
_MAX_PREFIXES = 1 << 17  # in one task, which lists them


class Executor:
    """Runs scans and rounds until they end, improve on the best parity, or must stop."""

    def __init__(
        self,
        workers: Workers,
        planner: Planner,
        goal: Goal,
        rng: np.random.Generator,
        budget: float,
        clock: Clock,
        progress: Progress,
    ) -> None:
        self.workers, self.planner, self.goal, self.rng = workers, planner, goal, rng
        self.budget, self.clock, self.progress = budget, clock, progress
        self.sample, self.max_size = workers.data, len(goal.penalties) - 1
        self.timed_out, self.end = False, budget
        self.finds: list[Find] = []
        self.costs: Counter[str] = Counter()  # by method
        self.prefixes_done: Counter[Scan] = Counter()
        self.space: ColumnSpace | None = None
        self._biases: dict[int, np.ndarray] = {}
        self._known_forms: dict[tuple[int, ...], list[tuple[int, ...]]] = {}

    @property
    def spent(self) -> float:
        return sum(self.costs.values())

    @property
    def best(self) -> Find | None:
        return self.finds[0] if self.finds else None

    @property
    def left(self) -> float:
        return self.budget - self.spent

    def best_error(self) -> float:
        """Return the training error of the best parity."""
        ones = self.sample.tally(np.array([self.finds[0].support]))[:, 0]
        return training_error(np.array([self.sample.margins[:2] - ones, ones]))[0]

    def may_go_on(self) -> bool:
        """Show progress, and tell whether budget and time are left."""
        self.progress.show(self.spent, self.end)
        self.timed_out = self.left > 0 and self.clock.expired
        return self.left > 0 and not self.timed_out

    def expect(self, cost: float) -> None:
        """Tell the progress bar how much work is ahead."""
        self.end = min(self.budget, self.spent + cost)

    def survey(self) -> ColumnSpace:
        """Find the columns' rank and dependencies, once."""
        if self.space is None:
            self.space = survey_columns(self.sample, self.rng)
            self.planner.note(self.space)
            self.costs["elimination"] += int(survey_cost(self.sample))
        return self.space

    def transform(self) -> bool:
        """Try every parity at once, and tell whether that has come to its end."""
        columns, spectrum = self.sample.columns, transform(self.sample)
        self.costs["transform"] += int(self.planner.transform_cost())
        top_k, done = new_top_k(self.goal._replace(stop_at_first=False), columns), 0
        while done < len(spectrum) and not self.timed_out:
            scan_spectrum(columns, top_k, spectrum, done, done + _SPECTRUM_CHUNK)
            done += _SPECTRUM_CHUNK
            self.may_go_on()
        self.costs["transform"] += int(top_k.state[COST])
        self._keep(read_top_k(top_k))
        return done >= len(spectrum)

    def scan_cost_left(self, plan: Scan) -> float:
        return self.planner.scan_cost(plan) - self._scan_cost_before(plan, self.prefixes_done[plan])

    def _scan_cost_before(self, plan: Scan, rank: int) -> float:
        """Return the cost of the prefixes before `rank`. Those with one last column cost alike."""
        if rank == 0 or plan.size == 1:
            return rank * self.planner.scan_cost(plan)
        last = int(nth_subset(plan.size - 1, rank, self.sample.n_columns)[-1])
        low, high = (self.planner.scan_cost(plan, n) for n in (last, last + 1))
        share = (rank - math.comb(last, plan.size - 1)) / math.comb(last, plan.size - 2)
        return low + share * (high - low)

    def scan(self, plan: Scan, effort: float = math.inf) -> bool:
        """Carry a scan on for up to `effort`, and tell whether it has come to its end."""
        n_prefixes = math.comb(self.sample.n_columns - 1, plan.size - 1)
        cost = min(effort, self.scan_cost_left(plan))
        step, seed, stop_at = _task_cost(cost), self._new_seed(), self.spent + effort

        def tasks(start: int) -> Iterator[Task]:
            while start < n_prefixes:
                left = min(n_prefixes - start, _MAX_PREFIXES)
                each = self._scan_cost_before(plan, start + 1) - self._scan_cost_before(plan, start)
                stop = start + (
                    left if cost <= step else min(left, BATCH + int(step / max(1, each)))
                )
                yield Task(plan, start, stop, seed, self.planner.check_cost(plan.size), TASK_COST)
                start = stop

        def take(outcome: Outcome) -> bool:
            before = self._scan_cost_before(plan, outcome.task.start)
            fixed = self._scan_cost_before(plan, outcome.reached) - before
            self.costs["scan"] += int(fixed + _TASK_OVERHEAD + outcome.metered_cost)
            self.prefixes_done[plan] = outcome.reached
            if not plan.n_words:
                self._biases[plan.size] = np.maximum(self._biases.get(plan.size, 0), outcome.biases)
            improved = self._keep(outcome.finds)
            going = self.may_go_on() and self.spent < stop_at
            return going and not improved and outcome.reached == outcome.task.stop

        self.workers.run(partial(run_task, self.goal), tasks(self.prefixes_done[plan]), take, cost)
        self._prove_biases()
        return self.prefixes_done[plan] == n_prefixes

    def _prove_biases(self) -> None:
        """Tell the planner how biased short parities can be, as far as exact scans have ended."""
        biases, n_columns = self.planner.biases, self.sample.n_columns
        while len(biases) <= n_columns:
            size = len(biases)
            if self.prefixes_done[Scan(size)] < math.comb(n_columns - 1, size - 1):
                break
            biases.append(np.maximum(biases[-1], self._biases[size] / self.sample.margins[:2] / 2))

    def rounds(self, sizes: Sizes, plan: Rounds, count: int) -> int:
        """Run `count` rounds, or fewer if there is reason to plan again. Return how many."""
        planner = self.planner
        drawing = planner.drawing(sizes, plan.positive_rate)
        fixed, expected, _ = planner.round_cost(sizes, plan)
        cost, per_check = count * (fixed + expected), check_cost(drawing, plan)
        step, seed = max(1, int(_task_cost(cost) / (fixed + expected))), self._new_seed()
        method, sound, before = plan.method, planner.is_sound(plan), planner.rounds_run[plan]
        metered = 0.0

        def take(outcome: Outcome) -> bool:
            nonlocal metered
            improved = False
            while True:
                n_rounds = outcome.reached - outcome.task.start
                self.costs[method] += int(n_rounds * fixed + _TASK_OVERHEAD + outcome.metered_cost)
                planner.rounds_run[plan] += n_rounds
                metered += outcome.metered_cost
                planner.elimination_is_sound &= not (sound and outcome.cursor[UNSOUND])
                improved |= self._keep(outcome.finds)
                if not self.may_go_on() or (improved and self.goal.stop_at_first):
                    return False
                # Rounds vary widely, so a few slow ones are no reason to doubt the cost model.
                foreseen = (planner.rounds_run[plan] - before + 1) * (expected + 0.2 * fixed)
                surprising = metered > _SURPRISE * foreseen + TASK_COST / 4
                if outcome.reached == outcome.task.stop:
                    break
                # A slow round may be the very one that succeeds, so it is always finished.
                stop = outcome.reached + 1 if surprising else outcome.task.stop
                rest = outcome.task._replace(
                    start=outcome.reached, stop=stop, cursor=outcome.cursor
                )
                outcome = run_task(self.goal, self.sample, rest)
            if surprising:
                drawing.surprise[int(plan.n_pivots > 0)] *= metered / foreseen
            return not (surprising or improved or sound != planner.is_sound(plan))

        tasks = (
            Task(plan, start, min(count, start + step), seed, per_check, TASK_COST)
            for start in range(0, count, step)
        )
        self.workers.run(partial(run_task, self.goal), tasks, take, cost)
        return planner.rounds_run[plan] - before

    def _new_seed(self) -> int:
        return int(self.rng.integers(2**62))

    def _keep(self, finds: list[Find]) -> bool:
        """Merge finds, improve a new best one, and tell whether there was one."""
        first = previous = self.best
        self._merge(finds)
        while self.best is not None and self.best != previous:
            previous = self.best
            self._merge(self._neighbours(previous.support))
        return self.best != first

    def _merge(self, finds: list[Find]) -> None:
        self.finds = best_of(self.finds + finds, self.goal.top)
        if len(self.finds) == self.goal.top:
            self.goal = self.goal._replace(cutoff=self.finds[-1].score)

    def _neighbours(self, support: tuple[int, ...]) -> list[Find]:
        """Try single adds, drops and swaps, and shorter forms of the same parity."""
        sample, size = self.sample, len(support)
        top_k = new_top_k(self.goal._replace(stop_at_first=False), sample.columns)
        whole = np.array([support])
        dropped = np.tile(whole, (size, 1))[~np.eye(size, dtype=bool)].reshape(size, size - 1)
        offer_each(sample.columns, top_k, dropped)
        if size > 1:  # Every single column has been tried already.
            scan(sample, top_k, dropped, np.zeros(size, np.int64))
        if size < self.max_size:
            scan(sample, top_k, whole, np.zeros(1, np.int64))
        if self.space is not None:
            offer_each(sample.columns, top_k, np.array(self._forms(support)[:1]))
        self.costs["scan"] += int((size + 1) * self.planner.scan_cost(Scan(1)))
        return read_top_k(top_k)

    def _forms(self, support: tuple[int, ...]) -> list[tuple[int, ...]]:
        """Return the shortest column sets known to give the same parity."""
        null_basis = self.survey().null_basis
        if null_basis is None or not len(null_basis):
            return [support]
        if support not in self._known_forms:
            forms = equivalents(support, null_basis, self.sample.n_columns, self.rng)
            self._known_forms[support] = self._known_forms[forms[0]] = forms
        return self._known_forms[support]

    def settle_form(self) -> bool | None:
        """Shorten the best parity if that is cheap to try, and tell whether it is unique."""
        sample, best = self.sample, self.best
        if best is None:
            return None
        is_cheap = survey_cost(sample) < 2 * _TASK_OVERHEAD + self.spent / 10
        if self.space is None and is_cheap and rows_to_survey(sample) > sample.n_columns:
            if len(self._forms(best.support)) > 1:
                self._keep(self._neighbours(best.support))
            best = self.finds[0]
        if sample.has_twin[sample.kept[list(best.support)]].any():
            return False
        if self.space is None or self.space.null_basis is None:
            return None
        others = [form for form in self._forms(best.support) if form != best.support]
        return not any(len(form) <= self.max_size for form in others)


def _task_cost(total: float) -> float:
    """Cut work so that little is lost when an early task ends it."""
    return min(TASK_COST, max(_MIN_TASK_COST, total / 40))
