"""What a search should do next, what that costs, and what it proves."""

from sklearn_noisy.search.planning._costs import check_cost
from sklearn_noisy.search.planning._coverage import Coverage, max_training_error
from sklearn_noisy.search.planning._estimate import count_rows_needed, forecast
from sklearn_noisy.search.planning._planner import (
    ALGORITHMS,
    Planner,
    Route,
    Scan,
    Sizes,
    planner_for,
    size_to_prove,
    uniform_planner,
)
