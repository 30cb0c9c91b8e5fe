"""The label as a short OR of ANDs."""

from sklearn_noisy.learners.dnf._classifier import DNFClassifier
