"""The parities that the search finds, as columns for any other model."""

from sklearn_noisy.learners.features._transformer import ParityFeatures
