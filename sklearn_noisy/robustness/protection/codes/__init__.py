"""Error-correcting codes on rows of bits: repetition and BCH. They know nothing of models."""

from sklearn_noisy.robustness.protection.codes._bch import MAX_LENGTH, BCHCode
from sklearn_noisy.robustness.protection.codes._field import PRIMITIVE_POLYNOMIALS, count_checks
from sklearn_noisy.robustness.protection.codes._layout import Block, Layout
from sklearn_noisy.robustness.protection.codes._planes import to_planes, to_rows
