"""Packed bits: their layout, vector lanes, popcounts and transposes."""
