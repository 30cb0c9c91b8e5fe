"""What a search should do next, what that costs, and what it proves.

`_bounds` holds the probabilities and `_ledger` the record that make up the guarantee. All else only
steers: `_timings`, `_costs` and `_round_costs` price the work, `_tuning` and `_planner` find the
cheapest, and `_schedule` puts it in order.
"""

from sklearn_noisy.search.planning._costs import CostModel
from sklearn_noisy.search.planning._estimate import (
    cost_to_complete,
    count_rows_needed,
    forecast,
    uniform_cost_model,
)
from sklearn_noisy.search.planning._ledger import Ledger
from sklearn_noisy.search.planning._planner import ALGORITHMS, Planner, cost_model_for
from sklearn_noisy.search.planning._schedule import Best, State, Sweep, next_step
from sklearn_noisy.search.planning._steps import Batches, Scan, Sizes, Step, Survey, Transform
from sklearn_noisy.search.planning._timings import Timings
