"""Settings of numba that take effect at import, and so need a process of their own."""

import os
import platform
import subprocess
import sys

import pytest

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


def run(program, folder, **settings):
    (folder / "program.py").write_text(program)
    environment = os.environ | settings | {"NUMBA_CACHE_DIR": str(folder)}
    subprocess.run([sys.executable, folder / "program.py"], env=environment, check=True)


def test_the_bounds_check_refuses_lanes_outside_an_array_and_its_padding(tmp_path):
    run(CHECKED, tmp_path, NUMBA_BOUNDSCHECK="1")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="Others always count by the byte.")
def test_counting_by_the_byte_does_not_overflow(tmp_path):
    run(WITHOUT_VECTOR_POPCOUNT, tmp_path, NUMBA_CPU_NAME="x86-64", NUMBA_CPU_FEATURES="+ssse3")
