"""Bits in, parities out. This package does not use scikit-learn."""

from sklearn_noisy._bits._lanes import entry_point, lowest_bit, popcount
from sklearn_noisy._bits._words import transpose
from sklearn_noisy.search._report import Parity, SearchReport
from sklearn_noisy.search._search import Settings, search_parities
from sklearn_noisy.search.kernels._elimination import survey_columns
from sklearn_noisy.search.kernels._sample import Sample
from sklearn_noisy.search.kernels._significance import (
    Margins,
    log_p_value,
    size_penalties,
    training_error,
)
from sklearn_noisy.search.planning._estimate import count_rows_needed, forecast
from sklearn_noisy.search.planning._planner import ALGORITHMS, planner_for, uniform_planner
from sklearn_noisy.search.running._clock import Clock, effort_budget, running_clock

__all__ = [
    "ALGORITHMS",
    "Clock",
    "Margins",
    "Parity",
    "Sample",
    "SearchReport",
    "Settings",
    "count_rows_needed",
    "effort_budget",
    "entry_point",
    "forecast",
    "log_p_value",
    "lowest_bit",
    "planner_for",
    "popcount",
    "running_clock",
    "search_parities",
    "size_penalties",
    "survey_columns",
    "training_error",
    "transpose",
    "uniform_planner",
]
