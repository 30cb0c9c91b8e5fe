"""The best layout for a budget, or for a target loss.

Searches propose layouts, steered by rough losses. Accurate losses decide among those and the
baselines, so a plan is never worse than the baselines of its own code.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_noisy.loss import SQUARED
from sklearn_noisy.robustness._rates import residual_rate
from sklearn_noisy.robustness.protection.codes import Layout
from sklearn_noisy.robustness.protection.planning._blocks import BlockSearch, one_block
from sklearn_noisy.robustness.protection.planning._copies import (
    MAX_PAIRS_A_BIT,
    CopySearch,
    spread_evenly,
)
from sklearn_noisy.robustness.protection.planning._new_rows import bit_depths
from sklearn_noisy.robustness.protection.planning._simulation import Simulation
from sklearn_noisy.robustness.protection.planning._surrogate import Surrogate

CODES = REPETITION, BCH, AUTO = ("repetition", "bch", "auto")

# Nanoseconds of `Loss.cost`, not of the clock, so that a plan is the same on every machine.
_EXACT_EFFORT = 3e8
# The surrogate has one valley, so more evaluations than this gain nothing.
_SURROGATE_EVALUATIONS = 32
# How the effects of flips combine: see `Surrogate`.
_POWERS = {"linear score": 2.0, "unknown": 1.5, "squared loss": 1.1}
# The parts of the budget at which a curve of surrogate losses is set right.
_ANCHORS = 1 / 16, 1 / 4, 1 / 2
# The part of the usual draws that is enough for a loss that decides nothing.
_ROUGH_EFFORT = 1 / 4
# A simulated plan must beat a baseline by this factor, as a smaller gain may be luck.
_SAMPLING_ERROR = 1.05
# A budget is searched for to this relative precision.
_BUDGET_PRECISION = 3e-3


class Candidate(NamedTuple):
    layout: Layout
    loss: float


class _Proposal(NamedTuple):
    """What one search found, and its rough losses at the budgets up to that one."""

    layout: Layout
    baseline: Layout
    budgets: np.ndarray
    losses: np.ndarray
    layout_at: Callable[[int], Layout] | None
    """The layout for ``budgets[i]``, if the rough loss is not the true one."""


class Planner:
    """With ``is_exact``, losses without blocks come from the simulation's problem itself."""

    def __init__(
        self, simulation: Simulation, is_exact: bool, on_step: Callable[[], object] = lambda: None
    ) -> None:
        self.simulation, self._is_exact, self._on_step = simulation, is_exact, on_step
        self.problem, self._rates = simulation.responses.problem, simulation.rates
        self.n_bits, self._depths = self._rates.shape[1], bit_depths(self.problem.levels)
        self._losses: dict[tuple, float] = {}
        self._proposals: dict[tuple[int, str], _Proposal] = {}

    def even(self, budget: int) -> Layout:
        return Layout(1 + 2 * spread_evenly(budget // 2, self._depths))

    def one_block(self, budget: int) -> Layout:
        return one_block(self.n_bits, budget)

    def measure(self, layout: Layout, effort: float = 1.0) -> float:
        blocks = [(block.bits.tobytes(), block.strength) for block in layout.blocks]
        if (key := (effort, layout.copies.tobytes(), *blocks)) not in self._losses:
            if self._is_exact and not blocks:
                self._losses[key] = self.problem.mean(residual_rate(self._rates, layout.copies))
            else:
                self._losses[key] = self.simulation.measure(layout, effort)
            self._on_step()
        return self._losses[key]

    def best(self, budget: int, code: str) -> Candidate:
        """The best layout found within the budget. A tie goes to fewer bits."""
        proposals = self._propose(budget, code)
        baselines = [self.even(0), *(each.baseline for each in proposals)]
        handicap = 1.0 if self._is_exact else _SAMPLING_ERROR
        handicaps = dict.fromkeys(baselines, 1.0) | {each.layout: handicap for each in proposals}
        layout = min(handicaps, key=lambda x: (self.measure(x) * handicaps[x], x.extra_bits))
        return Candidate(layout, self.measure(layout))

    def preview(self, budget: int) -> float:
        """About the loss of `best` with any code, without the seconds that a decoder compiles.

        Miscorrections would add at most a fifth, and only to the part from the weakest blocks.
        """
        blocks = self._propose(budget, AUTO)[-1]
        layouts = blocks.layout, blocks.baseline
        losses = [
            self.simulation.measure(each, _ROUGH_EFFORT, miscorrect=False)
            for each in layouts
            if each.blocks
        ]
        return min([self.best(budget, REPETITION).loss, *losses])

    def curve(self, budgets: np.ndarray, budget: int, code: str) -> np.ndarray:
        """The loss that is reached within each of ``budgets``, which rise from 0 to ``budget``."""
        curves = [
            self._calibrate(found)[np.searchsorted(found.budgets, budgets, "right") - 1]
            for found in self._propose(budget, code)
        ]
        curve = np.maximum(np.min(curves, axis=0), lowest := self.best(budget, code).loss)
        curve[0], curve[-1] = self.measure(self.even(0)), lowest
        return np.minimum.accumulate(curve)

    def reach(self, target: float, limit: int, code: str) -> int:
        """The smallest budget found at which `best` has a loss of at most the target."""
        if (low_loss := self.measure(self.even(0))) <= target:
            return 0
        if target == 0:
            raise ValueError(
                "target_loss=0 cannot be reached: protection makes flips rare but never impossible."
            )
        refusal = f"target_loss={target} cannot be reached within {limit} extra bits"
        n_copies = 2 * min(limit // 2, MAX_PAIRS_A_BIT) + 1
        if (lowest := self.measure(Layout(np.full(self.n_bits, n_copies)))) > target:
            raise ValueError(
                f"{refusal}: even {n_copies} copies of every bit leave a loss of {lowest:.3g}."
            )

        unit = 2 if code == REPETITION else 1
        low, high = 0, min(2 * (self.n_bits // 4 + 1), limit)
        while (high_loss := self.best(high, code).loss) > target:
            if high == limit:
                raise ValueError(f"{refusal}: the best plan found has a loss of {high_loss:.3g}.")
            low, low_loss, high = high, high_loss, min(4 * high, limit)
        high, width = high // unit * unit, np.inf
        while high - low > max(unit, _BUDGET_PRECISION * high):
            # The log of the loss is nearly straight. Where that gains little, halve instead.
            logs = np.log(np.maximum([low_loss, target, high_loss], np.finfo(float).tiny))
            part = (logs[0] - logs[1]) / (logs[0] - logs[2]) if 2 * (high - low) <= width else 0.5
            width = high - low
            middle = low + int(np.clip(unit * np.rint(part * width / unit), unit, width - unit))
            if (loss := self.best(middle, code).loss) <= target:
                high, high_loss = middle, loss
            else:
                low, low_loss = middle, loss
        return high

    def _propose(self, budget: int, code: str) -> list[_Proposal]:
        searches = [REPETITION, AUTO] if code == AUTO else [code]
        for each in searches:
            if (budget, each) not in self._proposals:
                self._proposals[budget, each] = (
                    self._copies(budget) if each == REPETITION else self._blocks(budget, each)
                )
        return [self._proposals[budget, each] for each in searches]

    def _copies(self, budget: int) -> _Proposal:
        if self._is_exact:
            effort = int(_EXACT_EFFORT / self.problem.loss.cost)
            search = CopySearch(self._rough_loss, self._rates, self._depths, effort)
        else:
            search = CopySearch(self._surrogate, self._rates, self._depths, _SURROGATE_EVALUATIONS)
        pairs, losses = search.spend(budget // 2)

        def layout_at(n_pairs: int) -> Layout:
            return Layout(1 + 2 * search.spend(n_pairs)[0])

        layouts = Layout(1 + 2 * pairs), self.even(budget)
        budgets = 2 * np.arange(len(losses))
        return _Proposal(*layouts, budgets, losses, None if self._is_exact else layout_at)

    def _blocks(self, budget: int, code: str) -> _Proposal:
        frequencies = self.simulation.responses.state_frequencies
        search = BlockSearch(self._surrogate, self._rates, frequencies, may_repeat=code == AUTO)
        layout, solution = search.solve(budget)
        return _Proposal(
            layout,
            self.one_block(budget),
            solution.budgets,
            solution.losses,
            lambda step: search.layout(solution, step),
        )

    def _calibrate(self, found: _Proposal) -> np.ndarray:
        """Scale surrogate losses by a factor that runs smoothly through a few true ones."""
        if found.layout_at is None:
            return found.losses
        last = len(found.budgets) - 1
        losses = {last: self.measure(found.layout), 0: self.measure(self.even(0))}
        for step in {int(part * last) for part in _ANCHORS} - losses.keys():
            losses[step] = self.measure(found.layout_at(step), _ROUGH_EFFORT)
        steps = [step for step in sorted(losses) if losses[step] > 0 and found.losses[step] > 0]
        if not steps:
            return 0 * found.losses
        log_factors = [np.log(losses[step]) - np.log(found.losses[step]) for step in steps]
        return found.losses * np.exp(np.interp(np.arange(last + 1), steps, log_factors))

    def _rough_loss(self, rates: np.ndarray) -> tuple[float, np.ndarray]:
        estimate = self.problem.evaluate(rates, gradient=True, rough=True)
        self._on_step()
        return float(self.problem.row_weights @ estimate.samples), estimate.gradient

    @cached_property
    def _surrogate(self) -> Surrogate:
        kind = "unknown" if self.problem.affine is None else "linear score"
        power = _POWERS["squared loss" if self.problem.loss_name == SQUARED else kind]
        return Surrogate(self.simulation.effects, power)
