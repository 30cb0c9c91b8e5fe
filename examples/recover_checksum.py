"""Which checksum do these frames carry? Recover it from a short capture with damaged frames."""

from binascii import crc_hqx

import numpy as np

from sklearn_noisy import find_checksum

rng = np.random.default_rng(0)


def transmit(payload: bytes) -> bytes:
    """A preamble that the CRC leaves out, the payload, and the CRC with its low byte first."""
    return b"\xaa\xaa" + payload + crc_hqx(payload, 0xFFFF).to_bytes(2, "little")


frames = [bytearray(transmit(rng.bytes(rng.integers(4, 9)))) for _ in range(20)]
for frame in frames[::4]:
    frame[rng.integers(2, len(frame))] ^= 0x10

checksum = find_checksum([frame.hex(" ") for frame in frames])
print(checksum)
print("\nA new frame passes:", checksum.verify([transmit(b"hello")])[0])
