"""scikit-learn estimators for noise in bits."""
