"""The label as any function of a few columns."""

from sklearn_noisy.learners.junta._classifier import NoisyJuntaClassifier
