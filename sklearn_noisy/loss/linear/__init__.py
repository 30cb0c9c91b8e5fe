"""The losses of models whose scores are linear in the bits."""
