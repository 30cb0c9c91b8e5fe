import naive_loss as naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_noisy.loss import BitRows
from sklearn_noisy.robustness.adaptation._log_loss import expected_log_loss


def enumerated(weights, bias, bits, eps):
    def loss(patterns):
        scores = patterns @ weights + bias
        return np.logaddexp(scores / 2, -scores / 2)

    return naive.enumerated(loss, bits, eps, "absolute", np.zeros(len(bits))).mean()


@pytest.mark.parametrize(
    ("scale", "bias", "outlier", "eps"),
    [(0.3, 0, 0, 0.3), (2, 0, 0, 0.01), (2, 300, 0, 0.1), (8, 40, 0, 0.1), (1, 0, 1e5, 1e-6)],
    ids=["smooth", "rare", "far", "far and near", "outlier"],
)
def test_the_loss_and_its_gradient_are_those_of_all_readings(scale, bias, outlier, eps):
    rng = np.random.default_rng(0)
    weights, bits = scale * rng.normal(size=8), rng.integers(2, size=(20, 8))
    weights[0], bits[:, 0] = weights[0] + outlier, 0
    rows, rates = BitRows.from_matrix(bits), naive.both_ways(eps, 8)
    found = expected_log_loss(weights, bias, rows, rates, np.full(20, 0.05), 1e9)
    assert found.value == pytest.approx(enumerated(weights, bias, bits, eps), rel=1e-5)
    ups, downs = (
        np.array([enumerated(weights + step, bias, bits, eps) for step in h * np.eye(8)])
        for h in (1e-5, -1e-5)
    )
    assert_allclose(found.by_weights, (ups - downs) / 2e-5, atol=1e-5)
    up, down = (enumerated(weights, bias + h, bits, eps) for h in (1e-5, -1e-5))
    assert found.by_offset == pytest.approx((up - down) / 2e-5, abs=1e-5)
