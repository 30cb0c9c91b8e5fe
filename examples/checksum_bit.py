"""Which payload bits does a checksum bit cover? Recover them from frames with bit errors.

Every bit of a CRC is a parity of about half the payload: far too many bits to try all subsets.
"""

import zlib

import numpy as np

from sklearn_noisy import SparseParityClassifier

N_FRAMES, N_BYTES, BIT_ERROR_RATE = 3000, 12, 0.0005


def lowest_crc_bit(payloads):
    return np.array([zlib.crc32(np.packbits(bits)) & 1 for bits in payloads], np.uint8)


rng = np.random.default_rng(0)
payloads = rng.integers(2, size=(N_FRAMES, 8 * N_BYTES), dtype=np.uint8)
frames = np.column_stack([payloads, lowest_crc_bit(payloads)])
received = frames ^ (rng.random(frames.shape) < BIT_ERROR_RATE)

model = SparseParityClassifier(r=None, random_state=0).fit(received[:, :-1], received[:, -1])
print(f"The check bit covers {len(model.support_)} of {8 * N_BYTES} payload bits:")
print(model.support_)
print(f"{model.eta_:.1%} of the received frames fail this check.")

fresh = rng.integers(2, size=payloads.shape, dtype=np.uint8)
accuracy = model.score(fresh, lowest_crc_bit(fresh))
print(f"It predicts the true CRC bit of {accuracy:.1%} of new frames.")
