"""The label as any function of a few columns."""
