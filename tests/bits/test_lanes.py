"""Settings of numba that take effect at import, and so need a process of their own."""

import os
import platform
import subprocess
import sys

import pytest
from numba.core.codegen import get_host_cpu_features

CHECKED = """
import numpy as np, pytest
from sklearn_noisy._bits import *

@entry_point
def copy(source, start, target, place):
    store(target, place, load(source, start))

copy(np.arange(20), 4, padded(3), 3)
for start, target, place in (5, padded(3), 0), (-1, padded(3), 0), (0, padded(3), 4):
    with pytest.raises(IndexError):
        copy(np.arange(64)[:20], start, target, place)
with pytest.raises(IndexError):
    copy(np.arange(20), 0, np.zeros(64, np.int64)[:3], 0)

segments = segment_by_group(np.zeros(200, int), np.ones((1, 1)))
too_short = np.ones((3, 3), np.int64)
with pytest.raises(IndexError):
    count_overlaps(too_short, too_short, segments)
"""

WITHOUT_VECTOR_POPCOUNT = """
import numpy as np
from sklearn_noisy._bits import *

bits = np.random.default_rng(0).random((4000, 37)) < np.linspace(1, -0.2, 37)
packed = pack_columns(bits)
counts = count_overlaps(packed, packed, segment_by_group(np.zeros(4000, int), np.ones((1, 1))))
assert (counts[0] == bits.T @ (1.0 * bits)).all()

@entry_point
def compare(left, seams, panels, out):
    compare_panel(left, seams, panels, 0, out)

panels = fold_panels(interleave(packed), segment_by_group(np.zeros(4000, int), np.ones((1, 1))))
distances = np.empty((1, PANEL, PANEL), np.int32)
compare(fold(packed[:PANEL]).view(np.int32), panels.seams[0], panels, distances)
assert (distances[0] == (bits[:, :PANEL, None] != bits[:, None, :PANEL]).sum(axis=0)).all()
"""


CLOSE_WORDS = """
import numpy as np
from sklearn_noisy._bits import *

@entry_point
def is_close(rights, lefts, start, limit):
    return any_close(load(rights, 0), lefts, start, limit)

def check(rights, lefts):
    least = int(np.bitwise_count((rights[:, None] ^ lefts[1:5]).view(np.uint64)).min())
    found = [is_close(rights, lefts, 1, limit) for limit in (0, least, least + 1, 127)]
    assert found == [False, False, True, True]

rng = np.random.default_rng(0)
for lane, word, n_flips in np.ndindex(LANES, 6, 24):
    rights, lefts = (rng.integers(-(2**63), 2**63, n) for n in (LANES, 6))
    rights[lane] = lefts[word] ^ (1 << rng.choice(64, n_flips, replace=False)).sum()
    check(rights, lefts)
check(np.full(LANES, -1), np.zeros(6, np.int64))
"""


def run(program, folder, **settings):
    (folder / "program.py").write_text(program)
    environment = os.environ | settings | {"NUMBA_CACHE_DIR": str(folder)}
    subprocess.run([sys.executable, folder / "program.py"], env=environment, check=True)


def test_the_bounds_check_refuses_lanes_outside_an_array_and_its_padding(tmp_path):
    run(CHECKED, tmp_path, NUMBA_BOUNDSCHECK="1")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="Others always count by the byte.")
def test_counting_by_the_byte_does_not_overflow(tmp_path):
    run(WITHOUT_VECTOR_POPCOUNT, tmp_path, NUMBA_CPU_NAME="x86-64", NUMBA_CPU_FEATURES="+ssse3")


@pytest.mark.parametrize("features", [None, "+ssse3", "+avx2"])
def test_close_words_are_the_same_on_every_processor(tmp_path, features):
    if features and features not in get_host_cpu_features().split(","):
        pytest.skip(f"This processor lacks {features}.")
    settings = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features} if features else {}
    run(CLOSE_WORDS, tmp_path, **settings)
