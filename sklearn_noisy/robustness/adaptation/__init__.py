"""Fitting a model to the noise in its features."""

from sklearn_noisy.robustness.adaptation._noise_aware import NoiseAwareLinearModel
