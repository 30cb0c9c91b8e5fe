"""Carrying out the steps of a search, on one worker or many, against the clock."""

from sklearn_noisy.search.running._clock import Clock, Meter, effort_budget, max_time_for
from sklearn_noisy.search.running._executor import Executor
from sklearn_noisy.search.running._progress import Progress
from sklearn_noisy.search.running._workers import Workers
