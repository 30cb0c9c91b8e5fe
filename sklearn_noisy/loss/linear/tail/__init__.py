"""The chance that the shift of a linear score exceeds a margin, on many bits.

`upper_tail` tries these in turn, each on the rows that the one before it left open:

1. ``_bounds``: certain bounds, which meet where two flips or more are negligible.
2. ``_inversion``, on the products of ``_spectrum``, with ever more frequencies. Where single
   outcomes near the margin matter, ``_outcomes`` lists them. This finishes nearly all rows.
3. ``_bracket``: a convolution for one row at a time, for weights that no inversion resolves.
4. Sampling the scores, once the time is spent.
"""

from sklearn_noisy.loss.linear.tail._solver import upper_tail
