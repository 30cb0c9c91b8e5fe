"""The best layout for a budget.

Searches propose layouts, steered by quick stand-ins for the loss. Accurate losses then decide among
those layouts and the baselines, so a plan is never worse than the baselines of its own code.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_noisy.loss import CHANGE, SQUARED
from sklearn_noisy.robustness._rates import residual_rate
from sklearn_noisy.robustness.protection.codes import Layout
from sklearn_noisy.robustness.protection.planning._blocks import BlockSearch, one_block
from sklearn_noisy.robustness.protection.planning._copies import CopySearch, spread_evenly
from sklearn_noisy.robustness.protection.planning._simulation import SimulatedLoss, Simulation
from sklearn_noisy.robustness.protection.planning._surrogate import Surrogate

REPETITION, BCH, AUTO = "repetition", "bch", "auto"

# What a search on exact losses may spend, in the nominal nanoseconds of `Loss.cost`. Unlike the
# clock, those are the same on every machine.
_EXACT_EFFORT = 3e8
# The surrogate has one valley, so more evaluations than this gain nothing.
_SURROGATE_EVALUATIONS = 32
# The surrogate's power. Flips partly cancel in a linear score, but their squares nearly add up.
_LINEAR_POWER, _OTHER_POWER, _SQUARED_POWER = 2.0, 1.5, 1.1
# A simulated plan must beat a baseline by this factor, as a smaller gain may be luck.
_SAMPLING_ERROR = 1.05
# The loss on real new rows lies within a factor of exp(hypot(a, b * error / mean)) of a simulated
# one. The first term is for what no made-up row can show. The second is more than the usual two
# standard errors, as new rows also share their lenders. Both are fitted to held-out losses.
_LEAST_LOG_WIDTH, _ERRORS_IN_WIDTH = 0.4, 5.0


class Measured(NamedTuple):
    """A layout and its loss."""

    layout: Layout
    loss: float


class SearchResult(NamedTuple):
    """The layout that one search found, and the baseline that it has to beat."""

    layout: Layout
    baseline: Layout
    budgets: np.ndarray
    losses: np.ndarray
    """The losses that steered the search, at each of the smaller ``budgets``."""
    layout_at: Callable[[int], Layout] | None
    """Gives the layout for ``budgets[i]``. It is None if ``losses`` need no calibrating."""


class LayoutPlanner:
    """Finds and measures layouts for the rows and flip rates of a simulation.

    With ``is_exact``, the loss of a layout without blocks is computed instead of simulated.
    """

    def __init__(
        self, simulation: Simulation, is_exact: bool, on_step: Callable[[], object] = lambda: None
    ) -> None:
        self.simulation, self._is_exact, self._on_step = simulation, is_exact, on_step
        self._problem, self._rates = simulation.responses.problem, simulation.rates
        self.n_bits, self._depths = self._rates.shape[1], self._problem.levels.bit_depths
        self._losses: dict[tuple, SimulatedLoss] = {}
        self._results: dict[tuple[int, str], SearchResult] = {}

    def even(self, budget: int) -> Layout:
        """The baseline for copies: equally many of every bit."""
        return Layout(1 + 2 * spread_evenly(budget // 2, self._depths))

    def one_block(self, budget: int) -> Layout:
        """The baseline for blocks: one over the whole row."""
        return one_block(self.n_bits, budget)

    def measure(self, layout: Layout, rough: bool = False) -> float:
        """Return a layout's loss. A rough one is simulated with fewer draws."""
        return self._measure(layout, rough).mean

    def interval(self, layout: Layout) -> tuple[float, float]:
        """Return a range that holds a layout's loss on real new rows about nine times in ten."""
        mean, error = self._measure(layout)
        relative_error = min(error / mean, 1) if mean else 0
        factor = math.exp(math.hypot(_LEAST_LOG_WIDTH, _ERRORS_IN_WIDTH * relative_error))
        highest = 1.0 if self._problem.loss_name == CHANGE else math.inf
        return mean / factor, min(mean * factor, highest)

    def best(self, budget: int, code: str) -> Measured:
        """Return the best layout found within the budget. A tie goes to fewer bits."""
        results = self.search(budget, code)
        baselines = [self.even(0), *(each.baseline for each in results)]
        handicap = 1.0 if self._is_exact else _SAMPLING_ERROR
        handicaps = dict.fromkeys(baselines, 1.0) | {each.layout: handicap for each in results}
        layout = min(handicaps, key=lambda x: (self.measure(x) * handicaps[x], x.extra_bits))
        return Measured(layout, self.measure(layout))

    def preview(self, budget: int, code: str) -> float:
        """Estimate the loss of `best` quickly, and without compiling the BCH decoder.

        That leaves out miscorrections, which add at most a fifth to the loss of the weakest blocks.
        """
        layout = self._search(budget, code).layout
        return self.simulation.simulate(layout, rough=True, miscorrect=False).mean

    def search(self, budget: int, code: str) -> list[SearchResult]:
        """Run the searches for a code. AUTO has two: for copies alone, and for blocks with them."""
        return [
            self._search(budget, each) for each in ([REPETITION, AUTO] if code == AUTO else [code])
        ]

    def _measure(self, layout: Layout, rough: bool = False) -> SimulatedLoss:
        blocks = [(block.bits.tobytes(), block.strength) for block in layout.blocks]
        if (key := (rough, layout.copies.tobytes(), *blocks)) not in self._losses:
            if self._is_exact and not blocks:
                loss = self._problem.mean(residual_rate(self._rates, layout.copies))
                self._losses[key] = SimulatedLoss(loss, 0.0)
            else:
                self._losses[key] = self.simulation.simulate(layout, rough)
            self._on_step()
        return self._losses[key]

    def _search(self, budget: int, code: str) -> SearchResult:
        if (budget, code) not in self._results:
            self._results[budget, code] = (
                self._search_copies(budget)
                if code == REPETITION
                else self._search_blocks(budget, may_repeat=code == AUTO)
            )
        return self._results[budget, code]

    def _search_copies(self, budget: int) -> SearchResult:
        if self._is_exact:
            n_evaluations = int(_EXACT_EFFORT / self._problem.loss.cost)
            search = CopySearch(self._loss_and_gradient, self._rates, self._depths, n_evaluations)
        else:
            search = CopySearch(self._surrogate, self._rates, self._depths, _SURROGATE_EVALUATIONS)
        pairs, losses = search.spend(budget // 2)

        def layout_at(n_pairs: int) -> Layout:
            return Layout(1 + 2 * search.spend(n_pairs)[0])

        return SearchResult(
            Layout(1 + 2 * pairs),
            self.even(budget),
            2 * np.arange(len(losses)),
            losses,
            None if self._is_exact else layout_at,
        )

    def _search_blocks(self, budget: int, may_repeat: bool) -> SearchResult:
        frequencies = self.simulation.responses.state_frequencies
        search = BlockSearch(self._surrogate, self._rates, frequencies, may_repeat)
        layout, solution = search.solve(budget)
        return SearchResult(
            layout,
            self.one_block(budget),
            solution.budgets,
            solution.losses,
            lambda step: search.layout(solution, step),
        )

    def _loss_and_gradient(self, rates: np.ndarray) -> tuple[float, np.ndarray]:
        estimate = self._problem.evaluate(rates, gradient=True, rough=True)
        self._on_step()
        return float(self._problem.row_weights @ estimate.samples), estimate.gradient

    @cached_property
    def _surrogate(self) -> Surrogate:
        power = _OTHER_POWER if self._problem.affine is None else _LINEAR_POWER
        is_squared = self._problem.loss_name == SQUARED
        return Surrogate(self.simulation.effects, _SQUARED_POWER if is_squared else power)
