"""Which address bits choose the memory bank? Recover the masks from noisy measurements."""

import numpy as np

from sklearn_noisy import find_parity_checks, read_frames

MASKS = 0x2040, 0x44000, 0x1188000
N_ADDRESSES, WRONG = 2000, 0.05

rng = np.random.default_rng(0)
addresses = rng.integers(2**26, size=N_ADDRESSES) & ~0x3F  # Cache lines are 64 bytes long.
banks = sum(np.bitwise_count(addresses & mask) % 2 << k for k, mask in enumerate(MASKS))
measured = np.where(rng.random(N_ADDRESSES) < WRONG, rng.integers(8, size=N_ADDRESSES), banks)

checks = find_parity_checks(read_frames(addresses, width=26), groups=measured, random_state=0)
for check in checks:
    print(f"{check.mask}: {check.formula}, wrong on {check.error:.1%} of the addresses")
print(checks.search)
