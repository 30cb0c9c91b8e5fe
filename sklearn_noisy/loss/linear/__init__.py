"""The losses of models whose scores are linear in the bits."""

from sklearn_noisy.loss.linear._column_sampling import ColumnSampledLoss
from sklearn_noisy.loss.linear._column_terms import COLUMN, ColumnTerms
from sklearn_noisy.loss.linear._multiclass import ArgmaxChange
from sklearn_noisy.loss.linear._regression import AbsoluteShift, SquaredShift
from sklearn_noisy.loss.linear._sign import SignChange
