"""From a model, rows and flip rates to the layout that loses least."""

from sklearn_noisy.robustness.protection.planning._copies import MAX_PAIRS_A_BIT
from sklearn_noisy.robustness.protection.planning._planner import AUTO, CODES, REPETITION, Planner
from sklearn_noisy.robustness.protection.planning._study import FINE_WIDTH, Study, finest_widths
