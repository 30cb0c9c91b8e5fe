"""From a model, rows and flip rates to the layout that loses least.

A `Workload` holds the rows to plan for, and their `Responses` say what flips do to the model's
outputs on them. The `Effects` of single flips make a quick `Surrogate` of the loss, which steers
the searches for copies and for blocks. The `LayoutPlanner` measures what the searches propose with
a `Simulation`, and keeps the best.
"""

from sklearn_noisy.robustness.protection.planning._copies import MAX_PAIRS_A_BIT
from sklearn_noisy.robustness.protection.planning._curve import loss_curve
from sklearn_noisy.robustness.protection.planning._planner import (
    AUTO,
    BCH,
    REPETITION,
    LayoutPlanner,
)
from sklearn_noisy.robustness.protection.planning._target import smallest_budget
from sklearn_noisy.robustness.protection.planning._widths import choose_widths, widest_storage
from sklearn_noisy.robustness.protection.planning._workload import Workload
