"""The label as a boosted combination of parities."""
