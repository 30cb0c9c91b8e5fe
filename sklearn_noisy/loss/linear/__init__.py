"""The losses of models whose scores are linear in the bits.

The flip of a bit adds its *push* to a score, and the pushes of all flips add up to the *shift*. A
class changes when the shift exceeds the row's *margin*.

==================================  =============================================================
Loss, and when                      Method
==================================  =============================================================
`SignChange`, two classes
  up to 26 bits that can flip       ``_few_bits`` enumerates all outcomes.
  more                              ``tail`` inverts the shift's characteristic function.
`ArgmaxChange`, more classes
  a mean, or many classes           ``_score_sampling`` draws the scores.
  each row, or very rare changes    ``_many_classes`` solves one two-class problem for each rival.
`AbsoluteShift`, a regressor
  up to 26 bits that can flip       ``_few_bits`` again.
  more                              ``_regression`` integrates the characteristic function.
`SquaredShift`, a regressor         ``_regression`` has a closed form.
`with_buckets`, if asked for        ``_buckets`` rounds the weights first, as the paper does.
==================================  =============================================================
"""

from sklearn_noisy.loss.linear._buckets import with_buckets
from sklearn_noisy.loss.linear._many_classes import ArgmaxChange
from sklearn_noisy.loss.linear._regression import AbsoluteShift, SquaredShift
from sklearn_noisy.loss.linear._two_classes import SignChange
