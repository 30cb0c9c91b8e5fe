"""Bits in, parities out. This package does not use scikit-learn."""

from sklearn_noisy.search._report import Parity, SearchReport
from sklearn_noisy.search._search import Settings, search_parities
from sklearn_noisy.search.kernels import (
    BitMatrix,
    ColumnSpace,
    Margins,
    Sample,
    find_column_space,
    log_choose,
    log_p_value,
    size_penalties,
    training_error,
)
from sklearn_noisy.search.planning import (
    ALGORITHMS,
    CostModel,
    cost_model_for,
    count_rows_needed,
    forecast,
    uniform_cost_model,
)
from sklearn_noisy.search.running import (
    Clock,
    Progress,
    Workers,
    effort_budget,
    max_time_for,
)
