"""How often, and how fast, planted CRCs and the checks of a low-density code are recovered."""

import time

import numpy as np
from crccheck.crc import ALLCRCCLASSES
from threadpoolctl import threadpool_limits

from sklearn_noisy import find_checksum, find_parity_checks


def frames_of(crc, n_frames, lengths, byte_order, rng):
    payloads = (rng.bytes(rng.choice(lengths)) for _ in range(n_frames))
    n_bytes = -(-crc.width() // 8)
    return [bytearray(p + crc.calc(p).to_bytes(n_bytes, byte_order)) for p in payloads]


def race_crcs(n_frames, n_damaged, lengths, rng):
    """Plant each catalogued CRC of 4 to 64 bits, and judge the result on new frames."""
    found, seconds = [], []
    for crc in (crc for crc in ALLCRCCLASSES if 4 <= crc.width() <= 64):
        frames = frames_of(crc, n_frames + 30, lengths, rng.choice(["big", "little"]), rng)
        for frame in frames[:n_damaged]:
            frame[rng.integers(len(frame))] ^= int(rng.integers(1, 256))
        start = time.perf_counter()
        checksum = find_checksum([frames[k] for k in rng.permutation(n_frames)])
        seconds.append(time.perf_counter() - start)
        new = frames[n_frames:]
        is_right = (checksum.verify(new) | ~checksum.determined(new)).all()
        found.append(is_right and (checksum.kind, checksum.poly) == ("crc", crc.poly()))
    print(
        f"{n_frames} frames, {n_damaged} damaged, payloads of {lengths} bytes: {sum(found)} of "
        f"{len(found)} found, median {np.median(seconds):.3f} s, longest {max(seconds):.2f} s",
        flush=True,
    )


def low_density_code(n_bits, n_words, rng):
    """Return Gallager's checks of 6 bits, two of them redundant, and random words that pass."""
    checks = np.eye(n_bits, dtype=np.uint8)[[rng.permutation(n_bits) for _ in range(3)]]
    checks = checks.reshape(-1, 6, n_bits).sum(axis=1, dtype=np.uint8)
    reduced, words = checks.copy(), rng.integers(2, size=(n_words, n_bits), dtype=np.uint8)
    for row in reduced:
        pivot = row.copy()
        reduced[reduced[:, pivot.argmax()] == 1] ^= pivot
        row[:] = pivot
    reduced = reduced[reduced.any(axis=1)]
    pivots = reduced.argmax(axis=1)
    words[:, pivots] ^= words @ reduced.T % 2
    return checks, words


def race_code(r, rng):
    checks, words = low_density_code(504, 2000, rng)
    planted = {tuple(np.flatnonzero(check).tolist()) for check in checks}
    noisy = words ^ (rng.random(words.shape) < 0.005)
    find_parity_checks(noisy, r, max_time=1)  # Load the kernels.
    start = time.perf_counter()
    found = {check.support for check in find_parity_checks(noisy, r, random_state=0)}
    print(
        f"Low-density code, r={r}: {len(found & planted)} of {len(planted)} checks and "
        f"{len(found - planted)} others in {time.perf_counter() - start:.1f} s"
    )


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    with threadpool_limits(1):
        for sizes in (8, 0, [12]), (40, 13, [12]), (8, 0, range(4, 20)), (40, 13, range(4, 20)):
            race_crcs(*sizes, generator)
        for most_bits in 6, None:
            race_code(most_bits, generator)
