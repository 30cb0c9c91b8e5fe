"""What a search should do next, what that costs, and what it proves.

The guarantee rests on two modules: `_bounds` holds the probabilities, and `_ledger` records the
finished work and rules sizes out. A fault in any other can make a search slow, but not wrong.

- `_steps` lists the kinds of work, and `_timings`, `_costs` and `_round_costs` say what they cost.
- `_tuning` and `_bkw_tuning` choose a method's parameters, and `_planner` chooses the method.
- `_hunts` plans work that should find a parity soon, and `_proofs` work that rules a size out.
- `_schedule` puts hunts and proofs in order, and `_estimate` forecasts a whole search.

All costs are *effort*: the nanoseconds that the work would take on the machine of `_timings`.
"""

from sklearn_noisy.search.planning._costs import CostModel, cost_model_for, uniform_cost_model
from sklearn_noisy.search.planning._estimate import count_rows_needed, forecast
from sklearn_noisy.search.planning._ledger import Ledger
from sklearn_noisy.search.planning._planner import ALGORITHMS, Planner
from sklearn_noisy.search.planning._proofs import cost_to_complete
from sklearn_noisy.search.planning._schedule import BestFind, SearchState, Sweep, next_step
from sklearn_noisy.search.planning._steps import RankCheck, Rounds, Scan, Sizes, Step, Transform
from sklearn_noisy.search.planning._timings import Timings
