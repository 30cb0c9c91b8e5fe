"""The order in which a search spends its effort: a function from its state to its next step.

The search makes *sweeps* over the open sizes, each with more effort than the last. In its *turn*,
a size gets a proof if that costs little more than its part of the effort, and otherwise a hunt.
So whatever the true parity is, the work that is cheaper than finding it comes first.
"""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from sklearn_noisy.search.planning._bounds import max_training_error
from sklearn_noisy.search.planning._hunts import MIN_HUNT, can_meet, plan_hunt, unhunted_errors
from sklearn_noisy.search.planning._planner import Planner
from sklearn_noisy.search.planning._proofs import bias_scan, cheapest_proof, total_cost
from sklearn_noisy.search.planning._steps import RankCheck, Scan, Sizes, Step

# The effort of a sweep
_FIRST_EFFORT = 5e5
_FIRST_EFFORT_IN_A_RACE = 3e7  # It is larger, as each other size takes a millisecond to plan.
_GROWTH = 3  # from one sweep to the next; squared after a sweep that had nothing to do
_FAR_BEYOND = 100  # times the budget: work of this cost will never be worth starting

# The likeliest size gets a sweep's whole effort. Each of n others gets _OTHER_SIZES / n**_SHARING
# of it, which shrinks more slowly than n grows, as a large `r` says little about the size.
_OTHER_SIZES, _SHARING = 0.25, 0.7

# A proof is preferred to a hunt if it costs at most so many times the hunt's effort.
_PROOF_FACTOR = 6
_SCAN_FACTOR = 18  # for a scan, which also meets the parity as it goes
_RANKING_FACTOR = 400  # for a scan that ranks insignificant parities, which no hunt can spare
_LATE = 0.1  # Past this fraction of the budget, a proof may cost as much as all work so far.
_WORTH_PRICING = 5e6  # Before a find, smaller turns price no proof: that would cost as much.
_SCAN_TO_MEET = 1 / 4  # of an exact scan: it meets a parity half way, and sooner with a screen

_STRONG_ERROR = 0.25  # A find with a lower error is seldom beaten, so the proofs start at once.
_IMPLAUSIBLE = 1e-5  # A first find must not be so noisy that `eta` gives it less than this chance.

# After a find, a search that cannot be completed spends only these fractions of its budget.
_ON_HOPELESS_SIZES = 0.02  # on hunts in sizes that it cannot rule out
_ON_SHORTER_SIZES = 0.25  # on proofs for sizes up to the find's
_CLEARLY_BETTER = 2 / 3  # Only errors below this fraction of the find's are hunted to the end.


class BestFind(NamedTuple):
    """The best parity so far."""

    score: float
    size: int
    error: float


class SearchState(NamedTuple):
    """Where a search stands. The planner's ledger holds what it has proved."""

    planner: Planner
    stop_at_first: bool
    budget: float
    spent: float = 0.0
    best: BestFind | None = None

    @property
    def left(self) -> float:
        return self.budget - self.spent

    @property
    def is_race(self) -> bool:
        """Whether the search only races to a first find, and knows the noise rate to aim at."""
        return self.stop_at_first and self.planner.ledger.eta is not None

    @property
    def has_enough(self) -> bool:
        """Whether the search has all that was asked for."""
        ledger = self.planner.ledger
        if not self.stop_at_first or self.best is None or not ledger.open:
            return not ledger.open
        n_rows = ledger.table.margins.n_effective
        return self.best.error <= max_training_error(ledger.eta, n_rows, _IMPLAUSIBLE)

    @property
    def likeliest_size(self) -> int:
        """The size that most parities have."""
        ledger = self.planner.ledger
        return min(ledger.max_size, (ledger.table.n_columns + 1) // 2)


class Sweep(NamedTuple):
    """A search's place in its sweep."""

    effort: float = 0.0
    waiting: tuple[Sizes, ...] = ()  # for their turn
    # How things stood when the sweep began
    n_sizes: int = 0
    spent: float = 0.0
    best: BestFind | None = None
    # After a find, the proofs are priced
    proofs: Mapping[Sizes, Step] = MappingProxyType({})
    priced_at: float = 0.0  # the effort spent by then: later work may have covered part of them
    cost_ahead: float = math.inf  # of all proofs, when the sweep began
    out_of_reach_since: float | None = None  # the effort spent when that first exceeded the budget


def next_step(state: SearchState, sweep: Sweep) -> tuple[Step | None, Sweep]:
    """Return what to do next, or None to stop, and the sweep to pass in afterwards."""
    planner = state.planner
    if Sizes(1, 1) in planner.ledger.open:  # Single bits are tried however small the budget is.
        forced = planner.algorithm == "transform"
        return planner.transform() if forced else planner.rest_of(Scan(1)), sweep
    if state.has_enough or state.left <= 0:
        return None, sweep
    step = None
    while step is None:
        if not sweep.waiting or state.best != sweep.best:
            if state.spent == sweep.spent and sweep.effort > _FAR_BEYOND * state.budget:
                return None, sweep
            sweep = _begin_sweep(state, sweep)
            if _transform_pays(state, sweep.effort):
                return planner.transform(), sweep
        step, sweep = _take_turn(state, sweep)
    return step, sweep


def _begin_sweep(state: SearchState, last: Sweep) -> Sweep:
    """Choose the next sweep's effort, and the order of its turns."""
    effort = last.effort or (_FIRST_EFFORT_IN_A_RACE if state.is_race else _FIRST_EFFORT)
    if last.effort and state.best == last.best:
        effort *= _GROWTH**2 if state.spent == last.spent else _GROWTH
    ascending = tuple(state.planner.ledger.open)
    sweep = Sweep(effort, ascending, len(ascending), state.spent, state.best)
    # A single bit that is too noisy for `eta` must not hold up the first hunt of a race.
    if state.best is not None and (last.effort or not state.is_race):
        sweep = _price_proofs(state, sweep._replace(proofs=last.proofs, priced_at=last.priced_at))
        if sweep.cost_ahead > state.left:
            sweep = sweep._replace(out_of_reach_since=last.out_of_reach_since or state.spent)
        elif state.best.error < _STRONG_ERROR:  # Pivots for long parities cover shorter ones too.
            order = sorted(ascending, key=lambda sizes: (sizes not in sweep.proofs, -sizes.low))
            return sweep._replace(effort=max(effort, sweep.cost_ahead), waiting=tuple(order))
    if state.is_race:  # A find in the likeliest size spares the planning of the others.
        likeliest = state.likeliest_size
        order = sorted(ascending, key=lambda sizes: (sizes.low > likeliest, -sizes.low))
        return sweep._replace(waiting=tuple(order))
    return sweep


def _price_proofs(state: SearchState, sweep: Sweep) -> Sweep:
    """Price the waiting sizes, until the end is out of reach or a proof covers all longer ones."""
    proofs = []
    for sizes in sweep.waiting:
        sweep = _price_proof(state, sweep, sizes)
        proofs.append(sweep.proofs[sizes])
        if total_cost(proofs) > state.left or proofs[-1].method == "decoding":
            break
    return sweep._replace(cost_ahead=total_cost(proofs))


def _price_proof(state: SearchState, sweep: Sweep, sizes: Sizes) -> Sweep:
    """Return the sweep with a proof for these sizes that is up to date."""
    proofs = sweep.proofs if sweep.priced_at == state.spent else {}
    proof = proofs.get(sizes) or cheapest_proof(state.planner, sizes, state.left)
    return sweep._replace(proofs={**proofs, sizes: proof}, priced_at=state.spent)


def _transform_pays(state: SearchState, effort: float) -> bool:
    """Tell whether the transform is affordable by now, and quicker than scans or a race's hunt."""
    planner, step = state.planner, state.planner.transform()
    if step.cost > min(max(_PROOF_FACTOR * effort, state.spent), state.left):
        return False
    open_sizes, may_hunt = planner.ledger.open, state.is_race and state.spent < step.cost
    if may_hunt and _hunt_is_quicker(state, open_sizes[-1], step, effort):
        return False
    return step.cost < sum(planner.costs.scan(Scan(sizes.high)) for sizes in open_sizes)


def _take_turn(state: SearchState, sweep: Sweep) -> tuple[Step | None, Sweep]:
    """Return the step for the first waiting sizes, if there is one, and the sweep after it."""
    ledger, sizes, step = state.planner.ledger, sweep.waiting[0], None
    if sizes in ledger.open and sweep.proofs:
        sweep = _price_proof(state, sweep, sizes)
        step = _turn_after_find(state, sweep, sizes)
    elif sizes in ledger.open:
        step = _turn_before_find(state, sweep, sizes)
    # A rank check or a bias scan only prepares the turn, which is then planned anew.
    if step and ledger.column_space is None and any(p.n_pivots for p, _ in step.round_counts):
        return Step(RankCheck(), state.planner.costs.rank_check()), sweep
    if step and isinstance(step.work, Scan) and step.work.size < sizes.low:
        return step, sweep
    return step, sweep._replace(waiting=sweep.waiting[1:])


def _effort_fraction(state: SearchState, sweep: Sweep, sizes: Sizes) -> float:
    """Return the fraction of the sweep's effort that these sizes get."""
    if sizes.low <= state.likeliest_size <= sizes.high:
        return 1.0
    others = _OTHER_SIZES / 2 if state.is_race else _OTHER_SIZES
    return others / max(1, sweep.n_sizes - 1) ** _SHARING


def _max_proof_cost(state: SearchState, effort: float) -> float:
    """Return the most that a proof may cost in a turn of this effort."""
    is_late = state.spent > _LATE * state.budget  # Hunts must not crowd out what can be done.
    return min(max(_PROOF_FACTOR * effort, state.spent if is_late else 0), state.left)


def _turn_before_find(state: SearchState, sweep: Sweep, sizes: Sizes) -> Step | None:
    """Prove these sizes if that is cheap, or hunt in them, or else scan a part of them."""
    planner, left, fraction = state.planner, state.left, _effort_fraction(state, sweep, sizes)
    effort, proof = fraction * sweep.effort, planner.exact_scan(sizes)
    hunt_effort = min(effort, fraction * left / 2 + MIN_HUNT)  # The last hunts keep to proportion.
    hunts_first = state.is_race and _hunt_is_quicker(state, sizes, proof, hunt_effort)
    if hunts_first and (hunt := plan_hunt(planner, sizes, hunt_effort, left)):
        return hunt

    max_proof, max_scan = _max_proof_cost(state, effort), min(_SCAN_FACTOR * effort, left)
    if fraction < 1:  # A find in the likeliest size would make this scan needless.
        max_scan = min(max_scan, sweep.effort)
    may_scan = effort > _FIRST_EFFORT and proof.cost <= max_scan
    if effort >= _WORTH_PRICING or (may_scan and proof.cost > max_proof):
        proof = cheapest_proof(planner, sizes, max_proof)
        if scan := bias_scan(planner, sizes, proof, effort, left):
            return scan
    is_scan = isinstance(proof.work, Scan)
    if proof.cost <= max_proof or (may_scan and is_scan):
        return proof
    if hunt := plan_hunt(planner, sizes, hunt_effort, left):
        return hunt
    if is_scan and effort >= _WORTH_PRICING and left < proof.cost < _FAR_BEYOND * left:
        return proof._replace(cost=effort)  # It cannot end, but may well meet the parity.
    return None


def _hunt_is_quicker(state: SearchState, sizes: Sizes, exact: Step, effort: float) -> bool:
    """Tell whether a race should meet its parity sooner by a hunt than by trying every parity."""
    if min(exact.cost, effort) < MIN_HUNT:
        return False
    scan_cost = min(_SCAN_TO_MEET * exact.cost, state.left)
    return can_meet(state.planner, sizes, state.planner.ledger.eta or 0.0, scan_cost)


def _turn_after_find(state: SearchState, sweep: Sweep, sizes: Sizes) -> Step | None:
    """Prove these sizes if that is cheap, or else hunt for a better parity in them."""
    planner, left, proof = state.planner, state.left, sweep.proofs[sizes]
    effort = _effort_fraction(state, sweep, sizes) * sweep.effort
    max_proof = _max_proof_cost(state, sweep.effort)
    if scan := bias_scan(planner, sizes, proof, max_proof, left):
        return scan
    best, since = state.best, sweep.out_of_reach_since
    if since is None or best is None:
        if isinstance(proof.work, Scan):
            factor = _RANKING_FACTOR if planner.ledger.cutoff > 0 else _SCAN_FACTOR
            max_proof = max(max_proof, factor * sweep.effort)
        return proof if proof.cost <= max_proof else plan_hunt(planner, sizes, effort, left)

    # The search cannot be completed, so it goes on only where a better parity is likely.
    small = _ON_HOPELESS_SIZES * state.budget
    if proof.cost > small and not unhunted_errors(planner, sizes):
        return None
    # A weak short parity often precedes the true long one, but seldom the other way round.
    room = _ON_SHORTER_SIZES * state.budget - state.spent if sizes.high <= best.size else left
    if proof.cost <= room:
        return proof if proof.cost <= max_proof else plan_hunt(planner, sizes, effort, left)
    if (for_hunts := since + small - state.spent) > MIN_HUNT:
        return plan_hunt(planner, sizes, min(effort, for_hunts), left)
    return plan_hunt(planner, sizes, effort, left, _CLEARLY_BETTER * best.error)
