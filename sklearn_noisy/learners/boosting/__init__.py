"""Boosted combinations of parities, for labels and for real targets."""

from sklearn_noisy.learners.boosting._classifier import BoostedParityClassifier
from sklearn_noisy.learners.boosting._regressor import BoostedParityRegressor
