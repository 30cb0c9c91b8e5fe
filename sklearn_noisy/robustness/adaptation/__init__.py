"""Fitting a model to the noise in its features."""
