"""Carrying out the steps of a search, on one worker or many, against the clock."""
