"""Estimators that find the columns behind noisy labels."""
