"""Any table to named bits, for the learners."""

from sklearn_noisy.encoding.binarize._bit_encoder import BitEncoder
from sklearn_noisy.encoding.binarize._codebook import Encoded
from sklearn_noisy.encoding.binarize._reading import parse_column
from sklearn_noisy.encoding.binarize._refiner import Refiner
from sklearn_noisy.encoding.binarize._splits import MIN_LEVEL_ROWS, Splits
from sklearn_noisy.encoding.binarize._texts import HEX_ADVICE, plain_spelling
