"""The loss of models whose scores are a sum over the columns, but not over their bits."""

from sklearn_noisy.loss.additive._sampling import ColumnSampledLoss
from sklearn_noisy.loss.additive._terms import COLUMN, ScoreTerms
