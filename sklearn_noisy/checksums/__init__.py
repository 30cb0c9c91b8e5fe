"""Checksums and parity checks, from captured frames."""

from sklearn_noisy.checksums._checksum import Checksum
from sklearn_noisy.checksums._find import find_checksum
from sklearn_noisy.checksums._frames import Frames
from sklearn_noisy.checksums._parity_checks import ParityCheck, find_parity_checks
from sklearn_noisy.checksums._reading import read_frames
