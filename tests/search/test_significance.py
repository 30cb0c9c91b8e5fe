import itertools

import naive_search
import numpy as np
import pytest

from sklearn_noisy.search.kernels._significance import (
    Margins,
    chi_square_floor,
    error_frontier,
    log_p_value,
)


def all_tables(negatives, positives):
    margins = Margins(float(negatives), float(positives), 1.0)
    for ones0, ones1 in itertools.product(range(negatives + 1), range(positives + 1)):
        yield margins, ones0, ones1, log_p_value(margins, float(ones0), float(ones1), 0.0)


@pytest.mark.parametrize(("negatives", "positives"), [(2, 2), (25, 25), (45, 5), (1, 30)])
def test_p_values_are_exact_and_pass_the_quick_filter(negatives, positives):
    y = np.repeat([0, 1], [negatives, positives])
    for margins, ones0, ones1, log_p in all_tables(negatives, positives):
        values = np.concatenate([np.arange(negatives) < ones0, np.arange(positives) < ones1])
        assert log_p == pytest.approx(naive_search.log_p_value(values, y), abs=1e-9)
        if 0 < values.sum() < len(y):
            assert len(y) * np.corrcoef(values, y)[0, 1] ** 2 > chi_square_floor(margins, log_p)


@pytest.mark.parametrize(("negatives", "positives"), [(150, 150), (400, 40), (30, 300)])
@pytest.mark.parametrize(("limit", "max_error"), [(-5.0, 1.0), (-40.0, 1.0), (-5.0, 0.1)])
def test_frontier_bounds_every_wanted_fit(negatives, positives, limit, max_error):
    points = error_frontier(Margins(float(negatives), float(positives), 1.0), limit, max_error)
    wanted = np.array(
        [
            (ones0 / negatives, 1 - ones1 / positives)
            for _, ones0, ones1, log_p in all_tables(negatives, positives)
            if log_p <= limit
            and ones1 / positives > ones0 / negatives
            and ones0 + positives - ones1 <= max_error * (negatives + positives)
        ]
    )
    assert (wanted[:, :, None] <= points + 1e-12).all(axis=1).any(axis=1).all()
    assert points.sum(axis=0).max() < wanted.sum(axis=1).max() + 0.03
