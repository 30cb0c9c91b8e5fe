"""Small searches, which run in numpy, against the compiled scan."""

import math
import subprocess
import sys

import numpy as np
import pytest
from naive_search import KINDS, plant, search


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"top": 10, "alpha": math.inf},
        {"top": 5, "minimal": True},
        {"top": 4, "keep_weak": True},
    ],
)
def test_a_small_search_equals_the_scan(kind, settings):
    rng = np.random.default_rng(0)
    for weights in None, rng.exponential(size=150), rng.integers(3, size=150) * 1.0:
        X, y, _ = plant(kind, 150, 13, 2, rng.uniform(0.05, 0.4), rng)
        (found, report), (expected, scanned) = (
            search(X, y, 4, weights=weights, algorithm=algorithm, **settings)
            for algorithm in ("auto", "scan")
        )
        assert [p.log_p_value for p in found] == pytest.approx([p.log_p_value for p in expected])
        assert [p.bits for p in found[:1]] == [p.bits for p in expected[:1]]
        assert (report.ruled_out, report.found) == (scanned.ruled_out, scanned.found)
        assert scanned.unique in (None, report.unique)  # The scan does not always check.


def test_a_small_fit_compiles_and_loads_no_kernel():
    program = """
from sklearn_noisy import SparseParityClassifier, _jit, datasets
X, y = datasets.make_sparse_parity(200, 20, r=3, eta=0.1, random_state=0)
before = _jit.compile_seconds()
assert SparseParityClassifier(r=3).fit(X, y).score(X, y) > 0.8
assert _jit.compile_seconds() == before
"""
    subprocess.run([sys.executable, "-c", program], check=True)
