import itertools

import numpy as np
import pytest
from scipy import stats

from sklearn_noisy.interactions._levels import PackedLevels
from sklearn_noisy.interactions._linkage import clump


def slow_clump(X, sets, log_p, log_alpha):
    r2, (z_needed, *z) = np.corrcoef(X.T) ** 2, stats.norm.isf(np.exp([log_alpha, *log_p]) / 2)

    def explains(a, b):
        for order in itertools.permutations(sets[b]):
            links = r2[sets[a], order]
            is_predicted = z[b] - links.prod() ** 0.5 * z[a] < z_needed * (1 - links.prod()) ** 0.5
            if links.min() > 0.2 or (is_predicted and links.min() * len(X) > 20):
                return True
        return False

    clumps = {}
    for later in range(len(sets)):
        best = next((best for best in clumps if explains(best, later)), None)
        clumps[later if best is None else best] = [] if best is None else [*clumps[best], later]
    return list(clumps.items())


@pytest.mark.parametrize(("r", "top"), [(2, None), (2, 40), (3, None)])
def test_clumps_are_those_of_comparing_each_set_with_the_better_ones(r, top):
    rng = np.random.default_rng(r)
    X = rng.binomial(2, 0.3, (500, 40))
    for j in range(1, 40):
        X[:, j] = np.where(rng.random(500) < 0.6, X[:, j - 1], X[:, j])
    sets = rng.permutation(list(itertools.combinations(range(40), r)))[:200]
    log_p, table = np.sort(-5 - rng.exponential(20, 200)), PackedLevels.empty(*X.shape, 3)
    table.write(slice(None), X.T.astype(np.int8))
    found = [(best, linked.tolist()) for best, linked in clump(table, sets, log_p, -5, top)]
    assert found == slow_clump(X, sets, log_p, -5)[:top]
    assert any(linked for _, linked in found)
