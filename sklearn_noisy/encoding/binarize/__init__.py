"""Any table to named bits, for the learners."""

from sklearn_noisy.encoding.binarize._bit_encoder import BitEncoder
