"""The label as a boosted combination of parities."""

from sklearn_noisy.learners.boosting._classifier import BoostedParityClassifier, explain_nothing
